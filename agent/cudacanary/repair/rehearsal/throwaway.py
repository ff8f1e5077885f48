"""A throwaway copy of an environment, in which an installer can run without reaching the original."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.frameworks.registry import find_builds
from cudacanary.installers.choice import pip_or_uv
from cudacanary.installers.tools import Conda, ManualStep, Pip, Uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.packages.wheels import Wheel, wheels_in
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.repair.rehearsal.clone import Clone, relocated
from cudacanary.repair.rehearsal.link_safety import unlinks_before_writing
from cudacanary.repair.rehearsal.scratch import scratch_folder
from cudacanary.sentences import common
from cudacanary.sentences import repair as say
from cudacanary.system.children import run_child
from cudacanary.system.folders import Folders
from cudacanary.system.host import Host, Variables

_WHERE_IT_INSTALLS = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_path(k) for k in ('platlib', 'scripts')]))"
)
# pip would uninstall the older copy of a package from what the first two name, and uv write to the others' project.
_LEAD_OUTSIDE = ("PYTHONPATH", "PYTHONHOME", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY")
Installer = Pip | Uv | Conda


class Original(Struct, frozen=True):
    """An environment, and all that a diagnosis of it depends on."""

    environment: Environment
    variables: Variables
    host: Host
    policy: Policy

    def inventory(self) -> Inventory:
        own, project = self.policy.variables, self.policy.project
        return take_inventory(self.environment, self.variables, self.host, run_scripts=False, own=own, project=project)


class Throwaway(Struct, frozen=True):
    setting: Original
    """The copy, with the original's variables and policy moved over to it."""
    clone: Clone
    installer: Installer
    variables: Variables
    """For the installer."""

    @property
    def scratch(self) -> Path:
        """The folder that holds it, and goes with it."""
        return self.clone.target.parent

    def diagnose(self, baselines: Baselines) -> Diagnosis:
        setting = self.setting
        environment = locate(setting.environment.python)  # an install can bring another Python
        return diagnose(environment, setting.variables, setting.host, baselines, setting.policy)


def pip_or_else_uv(inventory: Inventory) -> Pip | Uv:
    """Raises CanaryError."""
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep):
        raise CanaryError(installer.message)
    return installer


@contextlib.contextmanager
def throwaway_copy(
    original: Original, folders: Folders, installer_for: Callable[[Inventory], Installer], *, may_link: bool = True
) -> Iterator[Throwaway]:
    """Raises CanaryError, also for an OSError in the block."""
    inventory, prefix = original.inventory(), original.environment.prefix
    _refuse_what_cannot_be_contained(inventory, installer_for(inventory))
    with scratch_folder(folders, prefix) as scratch:
        try:
            clone = Clone(prefix, scratch / (prefix.name or "env"))
            clone.copy_small_files()
            # The copy has no project around it. An empty folder stands for none.
            (no_project := scratch / "no project").mkdir()
            setting = _moved(original, clone, inventory.project.folder or no_project)
            copied = setting.inventory()
            copy = Throwaway(setting, clone, installer_for(copied), _contained(copied.variables, clone))
            site = _site_of(copy)
            clone.add_binaries(link=may_link and not original.host.windows and _unlinks_first(copy, site))
            yield copy
        except OSError as error:
            raise CanaryError(say.CANNOT_COPY(path=error.filename or prefix, reason=error.strerror)) from error


def _refuse_what_cannot_be_contained(inventory: Inventory, installer: Installer) -> None:
    environment = inventory.environment
    if environment.kind == "system" and environment.prefix.name in ("usr", "local", ""):
        raise CanaryError(say.SYSTEM_PYTHON(python=environment.python))
    for build in find_builds(inventory):
        if build.site.origin in ("user", "PYTHONPATH"):
            raise CanaryError(say.FRAMEWORK_OUTSIDE(build=build, folder=build.site.path))
    for site in inventory.sites:
        # Outside a venv, pip uninstalls from wherever sys.path leads.
        is_outside = site.origin == "pth" and not site.path.is_relative_to(environment.prefix)
        if environment.kind != "venv" and is_outside and any(map(_can_be_uninstalled, wheels_in(site))):
            raise CanaryError(say.PTH_OUTSIDE(folder=site.path))
    if not isinstance(installer, Conda) and (
        option := setting_that_writes_outside(installer.tool, inventory, Path.cwd())
    ):
        raise CanaryError(say.WRITES_OUTSIDE(option=option))


def _can_be_uninstalled(wheel: Wheel) -> bool:
    return wheel.record.exists() or (wheel.info / "installed-files.txt").exists()


def _moved(original: Original, clone: Clone, project: Path) -> Original:
    def moved(variables: Variables) -> dict[str, str]:
        return {name: relocated(value, clone.source, clone.target) for name, value in variables.items()}

    environment = locate(clone.target / original.environment.python.relative_to(clone.source))
    policy = replace(original.policy, variables=moved(original.policy.variables), project=str(project))
    return Original(environment, moved(original.variables), original.host, policy)


def _contained(variables: Variables, clone: Clone) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in _LEAD_OUTSIDE} | {
        "PYTHONNOUSERSITE": "1",
        "PIP_SRC": str(clone.target.parent / "checkouts"),
        "UV_PROJECT_ENVIRONMENT": str(clone.target),
        "CONDA_REGISTER_ENVS": "false",
        "CONDA_SHORTCUTS": "false",
    }


def _unlinks_first(copy: Throwaway, site: Path) -> bool:
    if isinstance(copy.installer, Conda):  # its own files are links into its cache, so it never writes into one
        return True
    return unlinks_before_writing(copy.installer, site, copy.scratch, copy.variables, Path.cwd())


def _site_of(copy: Throwaway) -> Path:
    """Where the copy installs, by its own Python's word: some find their way back to where they were installed."""
    python = copy.setting.environment.python
    done = run_child([python, "-c", _WHERE_IT_INSTALLS], 60, variables=copy.variables, folder=copy.scratch)
    if done.status != 0:
        raise CanaryError(
            common.WITH_LAST_WORDS(ending=done.ending(say.THE_COPYS_PYTHON()), last_words=done.last_words)
        )
    places = [Path(path).resolve() for path in json.loads(done.stdout.splitlines()[-1])]
    if not all(place.is_relative_to(copy.clone.target) for place in places):
        raise CanaryError(say.COPY_LEADS_BACK(folder=places[0]))
    return places[0]
