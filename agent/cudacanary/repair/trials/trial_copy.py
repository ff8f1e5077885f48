"""A throwaway copy of an environment, in which an installer can run without reaching the original."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.frameworks.builds import find_builds
from cudacanary.history.kept.manifest import Form, Manifest, bytecode_of, source_of_bytecode
from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.pool import Pool
from cudacanary.installers.tools import Conda, ManualStep, Pip, Uv, pip_or_uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.packages.wheels import Wheel, wheels_in
from cudacanary.messages import say
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.repair.trials.clone import Clone, relocated, unlinks_before_writing
from cudacanary.repair.trials.scratch import scratch_folder
from cudacanary.repair.undo.swaps import remove_emptied_folders, swaps_between
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Host, Variables
from cudacanary.system.processes.children import run_child

_WHERE_IT_INSTALLS = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_path(k) for k in ('platlib', 'scripts')]))"
)
# pip would uninstall the older copy of a package from what the first two name, and uv write to the others' project.
_LEAD_OUTSIDE = ("PYTHONPATH", "PYTHONHOME", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY")
T = TypeVar("T")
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


class TrialCopy(Struct):
    """A throwaway copy, which can be moved from one set of packages to the next."""

    original: Original
    setting: Original
    """The copy, with the original's variables and policy moved over to it."""
    clone: Clone
    installer: Installer
    variables: Variables
    """For the installer."""
    _original_files: Manifest | None = None
    _files: Manifest | None = None
    """What it holds now, where that is known."""
    _is_as_made: bool = True

    @property
    def original_files(self) -> Manifest:
        """The original's present state. Raises CanaryError."""
        self._original_files = self._original_files or list_files(self.original.environment, self.original.host)
        return self._original_files

    def move_to(self, state: Manifest, pool: Pool | None = None) -> None:
        """Give it the files of a state, by exchanging only those that differ. Each is the pool's or the original's."""
        prefix, host = self.clone.target, self.setting.host
        now = self._files or (self.original_files if self._is_as_made else list_files(locate(self.python), host))
        swaps = swaps_between(now, state)
        going = {swap.path for swap in swaps if swap.going}
        for path in {*going, *bytecode_of(going, prefix)}:
            (prefix / path).unlink(missing_ok=True)
        remove_emptied_folders(prefix, going, needed=state.sites)
        for path, file in ((swap.path, swap.coming) for swap in swaps if swap.coming):
            source = pool.path_of(file) if pool and pool.has(file) else os.path.join(self.clone.source, path)
            os.makedirs(os.path.dirname(target := os.path.join(prefix, path)), exist_ok=True)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(target)
            if file.form is Form.SYMLINK:
                os.symlink(relocated(file.name, self.clone.source, prefix), target)
            elif os.path.exists(source) or not source_of_bytecode(path):
                self.clone.add_file(source, target, file.size)
        self._files = state

    def install(self, run: Callable[[], T]) -> T:
        """Call a function that has an installer change it."""
        self._files, self._is_as_made = None, False
        return run()

    @property
    def python(self) -> Path:
        return self.setting.environment.python

    @property
    def scratch(self) -> Path:
        """The folder that holds it, and goes with it."""
        return self.clone.target.parent

    def diagnose(self, baselines: Baselines) -> Diagnosis:
        setting = self.setting
        environment = locate(self.python)  # an install can bring another Python
        return diagnose(environment, setting.variables, setting.host, baselines, setting.policy)


def pip_or_else_uv(inventory: Inventory) -> Pip | Uv:
    """Raises CanaryError."""
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep):
        raise CanaryError(installer.message)
    return installer


@contextlib.contextmanager
def trial_copy(
    original: Original,
    folders: Folders,
    installer_for: Callable[[Inventory], Installer],
    *,
    may_link: bool = True,
    files: Manifest | None = None,
) -> Iterator[TrialCopy]:
    """A copy for the time of a block. `files` are the original's, if the caller has listed them.

    Raises CanaryError, also for an OSError in the block.
    """
    inventory, prefix = original.inventory(), original.environment.prefix
    _refuse_what_cannot_be_contained(inventory, installer_for(inventory))
    with scratch_folder(folders, prefix) as scratch:
        try:
            clone = Clone(prefix, scratch / (prefix.name or "env"), links_small_files=not original.policy.test)
            clone.make()
            # The copy has no project around it. An empty folder stands for none.
            (no_project := scratch / "no project").mkdir()
            setting = _moved(original, clone, inventory.project.folder or no_project)
            copied = setting.inventory()
            copy = TrialCopy(
                original, setting, clone, installer_for(copied), _contained(copied.variables, clone), files
            )
            site = _site_of(copy)
            if not (may_link and not original.host.windows and _unlinks_first(copy, site)):
                clone.unshare()
            yield copy
        except OSError as error:
            raise CanaryError(
                say("cannot copy {path}: {reason}", path=error.filename or prefix, reason=error.strerror)
            ) from error


def _refuse_what_cannot_be_contained(inventory: Inventory, installer: Installer) -> None:
    environment = inventory.environment
    if environment.kind == "system" and environment.prefix.name in ("usr", "local", ""):
        raise CanaryError(
            say("{python} is the system's own Python, which cannot be copied; a venv can", python=environment.python)
        )
    for build in find_builds(inventory):
        if build.site.origin in ("user", "PYTHONPATH"):
            raise CanaryError(
                say(
                    "{build} is in {folder}, outside the environment, which cannot be rehearsed",
                    build=build,
                    folder=build.site.path,
                )
            )
    for site in inventory.sites:
        # Outside a venv, pip uninstalls from wherever sys.path leads.
        is_outside = site.origin == "pth" and not site.path.is_relative_to(environment.prefix)
        if environment.kind != "venv" and is_outside and any(map(_can_be_uninstalled, wheels_in(site))):
            raise CanaryError(
                say("a .pth file adds the packages in {folder}, which pip could uninstall from there", folder=site.path)
            )
    if not isinstance(installer, Conda) and (
        option := setting_that_writes_outside(installer.tool, inventory, Path.cwd())
    ):
        raise CanaryError(say("{option} would write outside the copy, so `try` refuses it", option=option))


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


def _unlinks_first(copy: TrialCopy, site: Path) -> bool:
    if isinstance(copy.installer, Conda):  # its own files are links into its cache, so it never writes into one
        return True
    return unlinks_before_writing(copy.installer, site, copy.scratch, copy.variables, Path.cwd())


def _site_of(copy: TrialCopy) -> Path:
    """Where the copy installs, by its own Python's word: some find their way back to where they were installed."""
    python = copy.setting.environment.python
    done = run_child([python, "-c", _WHERE_IT_INSTALLS], 60, variables=copy.variables, folder=copy.scratch)
    if done.status != 0:
        raise CanaryError(
            say("{ending}: {last_words}", ending=done.ending(say("the copy's Python")), last_words=done.last_words)
        )
    places = [Path(path).resolve() for path in json.loads(done.stdout.splitlines()[-1])]
    if not all(place.is_relative_to(copy.clone.target) for place in places):
        raise CanaryError(say("a copy of this Python would still install into {folder}", folder=places[0]))
    return places[0]
