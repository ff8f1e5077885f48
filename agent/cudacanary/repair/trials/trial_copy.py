"""A throwaway copy of an environment, in a locked temporary folder, that can take other packages for a trial."""

import contextlib
import json
import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import filelock
from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.frameworks.builds import find_builds
from cudacanary.history.kept.manifest import Form, Manifest, bytecode_of, source_of_bytecode
from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.pool import Pool
from cudacanary.installers.tools import Conda, Pip, Uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.packages.wheels import Wheel, wheels_in
from cudacanary.messages import Sentence, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.probes.session import EarlierPackages
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.repair.trials.clone import Clone, relocated, unlinks_before_writing
from cudacanary.repair.undo.swaps import remove_emptied_folders, swaps_between
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.files.folders import PRIVATE, Folders
from cudacanary.system.host import Host, Variables
from cudacanary.system.processes.children import run_child

_NAME = ".cudacanary-{}"
_SHORT_PATH = 30
_WHERE_IT_INSTALLS = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_path(k) for k in ('platlib', 'scripts')]))"
)
# pip would uninstall packages from the folders in the first two, and uv would write to the project in the others.
_UNSAFE_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY")
WRITES_OUTSIDE = Sentence("{option} would write outside the copy, so `try` refuses it")
T = TypeVar("T")
Installer = Pip | Uv | Conda


@contextlib.contextmanager
def scratch_folder(folders: Folders, near: Path) -> Iterator[Path]:
    """Yield an empty temporary folder, on the same file system as `near` if possible, so that hard links work."""
    folders.create_state()
    folders.rehearsals.mkdir(mode=PRIVATE, exist_ok=True)
    remove_leftovers(folders)
    id, parent = secrets.token_hex(3), folders.rehearsals
    if sys.platform == "win32":  # TensorFlow's deepest files leave little of the 260 characters that a path may have
        parent = min(parent, Path.home(), key=lambda place: len(str(place)))
    is_too_deep = sys.platform == "win32" and len(str(near.parent)) > max(len(str(parent)), _SHORT_PATH)
    device = near.stat().st_dev
    is_nearer = parent.stat().st_dev != device and near.parent.stat().st_dev == device
    if is_nearer and not is_too_deep and os.access(near.parent, os.W_OK):
        parent = near.parent
    folder = parent / _NAME.format(id)
    try:
        with filelock.FileLock(folders.rehearsals / f"{id}.lock", mode=0o600):
            (folders.rehearsals / f"{id}.path").write_bytes(str(folder).encode(errors="surrogateescape"))
            folder.mkdir(mode=PRIVATE)
            yield real_path(folder)
    finally:
        remove_leftovers(folders)


def remove_leftovers(folders: Folders) -> None:
    claims = (re.fullmatch(r"([0-9a-f]{6})\.(lock|path)", name) for name in UNWATCHED.names_in(folders.rehearsals))
    for id in {match[1] for match in claims if match}:
        lock, claim = folders.rehearsals / f"{id}.lock", folders.rehearsals / f"{id}.path"
        with contextlib.suppress(filelock.Timeout, OSError):
            with filelock.FileLock(lock, mode=0o600).acquire(timeout=0):
                folder = Path(UNWATCHED.text_of(claim))
                if folder.name == _NAME.format(id) and os.path.lexists(folder):
                    _remove_tree(folder)
                claim.unlink(missing_ok=True)
            lock.unlink(missing_ok=True)


def _remove_tree(folder: Path) -> None:
    if sys.platform == "win32":  # Windows cannot delete read-only files. None of them is a link to the original
        for parent, _, names in os.walk(folder):
            for name in names:
                with contextlib.suppress(OSError):
                    os.chmod(os.path.join(parent, name), stat.S_IWRITE)
    shutil.rmtree(folder)


class Original(Struct, frozen=True):
    """An environment, with everything else that its diagnosis depends on."""

    environment: Environment
    variables: Variables
    host: Host
    policy: Policy

    def inventory(self, *, run_scripts: bool = False) -> Inventory:
        return take_inventory(self.environment, self.variables, self.host, run_scripts=run_scripts, policy=self.policy)


class TrialCopy(Struct):
    """A throwaway copy, which can be moved from one set of packages to the next."""

    original: Original
    setting: Original
    """The copy, with the original's variables and policy rewritten to point to it."""
    clone: Clone
    variables: Variables
    """The environment variables for the installer."""
    _original_files: Manifest | None = None
    _files: Manifest | None = None
    """The copy's present files, if known."""
    _is_as_made: bool = True

    @property
    def original_files(self) -> Manifest:
        """The original's present files. Raises CanaryError."""
        self._original_files = self._original_files or list_files(self.original.environment, self.original.host)
        return self._original_files

    @property
    def files(self) -> Manifest:
        """The copy's present files. Raises CanaryError."""
        if not self._files:
            self._files = (
                self.original_files if self._is_as_made else list_files(locate(self.python), self.setting.host)
            )
        return self._files

    def move_to(self, state: Manifest, pool: Pool | None = None) -> None:
        """Give the copy a state's files, replacing only those that differ. They come from `pool` or the original."""
        prefix = self.clone.target
        swaps = swaps_between(self.files, state)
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
        """Call `run`, which changes the copy with an installer, and forget the copy's file list."""
        self._files, self._is_as_made = None, False
        return run()

    @property
    def python(self) -> Path:
        return self.setting.environment.python

    @property
    def scratch(self) -> Path:
        """The temporary folder that holds the copy."""
        return self.clone.target.parent

    def diagnose(self, baselines: Baselines, earlier: EarlierPackages | None = None) -> Diagnosis:
        setting = self.setting
        environment = locate(self.python)  # an install can bring another Python
        return diagnose(environment, setting.variables, setting.host, baselines, setting.policy, earlier=earlier)


@contextlib.contextmanager
def trial_copy(
    original: Original,
    folders: Folders,
    installer_for: Callable[[Inventory], Installer] | None,
    *,
    may_link: bool = True,
    files: Manifest | None = None,
    near: Path | None = None,
) -> Iterator[TrialCopy]:
    """Yield a temporary copy. `files` are the original's, if the caller has already listed them.

    Without `installer_for`, no installer may run in it. Raises CanaryError, also for an OSError in the block.
    """
    inventory, prefix = original.inventory(), original.environment.prefix
    _require_isolation(inventory, installer_for(inventory) if installer_for else None)
    with contextlib.ExitStack() as cleanup:
        try:
            scratch = cleanup.enter_context(scratch_folder(folders, near or prefix))
            clone = Clone(prefix, scratch / (prefix.name or "env"), links_small_files=not original.policy.test)
            clone.make()
            # The copy is not inside a project. An empty folder means that the original has none either.
            (no_project := scratch / "no project").mkdir()
            setting = _pointed_at_clone(original, clone, inventory.project.folder or no_project)
            copied = setting.inventory()
            variables = _isolated_variables(copied.variables, clone)
            copy = TrialCopy(original, setting, clone, variables, files)
            installer = installer_for(copied) if installer_for else None
            if not (may_link and not original.host.windows and _unlinks_first(copy, installer)):
                clone.unshare()
            yield copy
        except OSError as error:
            message = say("cannot copy {path}: {reason}", path=error.filename or prefix, reason=error.strerror)
            raise CanaryError(message) from error


def _require_isolation(inventory: Inventory, installer: Installer | None) -> None:
    environment = inventory.environment
    if environment.kind == "system" and environment.prefix.name in ("usr", "local", ""):
        system_python = Sentence("{python} is the system's own Python, which cannot be copied; a venv can")
        raise CanaryError(system_python(python=environment.python))
    for build in find_builds(inventory):
        if build.site.origin in ("user", "PYTHONPATH"):
            outside = Sentence("{build} is in {folder}, outside the environment, which cannot be rehearsed")
            raise CanaryError(outside(build=build, folder=build.site.path))
    for site in inventory.sites:
        # Outside a venv, pip uninstalls from wherever sys.path leads.
        is_outside = site.origin == "pth" and not site.path.is_relative_to(environment.prefix)
        if environment.kind != "venv" and is_outside and any(map(_can_be_uninstalled, wheels_in(site))):
            at_risk = Sentence("a .pth file adds the packages in {folder}, which pip could uninstall from there")
            raise CanaryError(at_risk(folder=site.path))
    if isinstance(installer, Pip | Uv) and (
        option := setting_that_writes_outside(installer.tool, inventory, Path.cwd())
    ):
        raise CanaryError(WRITES_OUTSIDE(option=option))


def _can_be_uninstalled(wheel: Wheel) -> bool:
    return wheel.record.exists() or (wheel.info / "installed-files.txt").exists()


def _pointed_at_clone(original: Original, clone: Clone, project: Path) -> Original:
    def moved(variables: Variables) -> dict[str, str]:
        return {name: relocated(value, clone.source, clone.target) for name, value in variables.items()}

    environment = locate(clone.target / original.environment.python.relative_to(clone.source))
    policy = replace(original.policy, variables=moved(original.policy.variables), project=str(project))
    return Original(environment, moved(original.variables), original.host, policy)


def _isolated_variables(variables: Variables, clone: Clone) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name not in _UNSAFE_VARIABLES} | {
        "PYTHONNOUSERSITE": "1",
        "PIP_SRC": str(clone.target.parent / "checkouts"),
        "UV_PROJECT_ENVIRONMENT": str(clone.target),
        "CONDA_REGISTER_ENVS": "false",
        "CONDA_SHORTCUTS": "false",
    }


def _unlinks_first(copy: TrialCopy, installer: Installer | None) -> bool:
    # conda's files are links into its cache, so it never writes into them.
    if not installer or isinstance(installer, Conda):
        return True
    return unlinks_before_writing(installer, _site_of(copy), copy.scratch, copy.variables, Path.cwd())


def _site_of(copy: TrialCopy) -> Path:
    """Ask the copy's Python where it installs, and check the answer: some Pythons still use their original location."""
    done = run_child([copy.python, "-c", _WHERE_IT_INSTALLS], 60, variables=copy.variables, folder=copy.scratch)
    if done.status != 0:
        ending = done.ending(say("the copy's Python"))
        raise CanaryError(say("{ending}: {last_words}", ending=ending, last_words=done.last_words))
    places = [Path(path).resolve() for path in json.loads(done.stdout.splitlines()[-1])]
    if not all(place.is_relative_to(copy.clone.target) for place in places):
        raise CanaryError(say("a copy of this Python would still install into {folder}", folder=places[0]))
    return places[0]
