"""A throwaway copy of a project with a lock file, in which its manager can lock before the user is asked."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.installers.managers import Argv, Tooling
from cudacanary.installers.manifests import with_holds
from cudacanary.installers.resolving import run_installer
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.project.holds import HoldFile, Style
from cudacanary.inventory.project.lock import Manager
from cudacanary.messages import Message, say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.locks import Hold, LockedVersions
from cudacanary.repair.edits import FileEdit, text_of
from cudacanary.repair.trials.local_sources import LocalSources
from cudacanary.repair.trials.trial_copy import scratch_folder
from cudacanary.system.fence import link_to
from cudacanary.system.files.folders import Folders
from cudacanary.system.host import Variables

Bounds = Mapping[tuple[str, Ecosystem], str]
"""For each package, the versions that one trial allows, such as '<=1.5'."""


class ProjectCopy:
    """Its methods raise CanaryError and OSError."""

    def __init__(
        self, original: Tooling, environment: Environment, variables: Variables, sources: LocalSources
    ) -> None:
        """`environment` is the one that the copy's manager uses. It must be a copy too if anything is installed."""
        original.require_program()
        self._original, self._sources = original, sources
        self.tooling = original.moved_to(sources.uv_project(original.lock.folder), environment)
        self.variables = self.tooling.variables(variables)
        lock = self.tooling.lock
        self._manifests = {each.manifest: text_of(each.manifest) or "" for each in (original.lock, lock)}
        self._as_found = {path: text_of(path) for path in (original.lock.manifest, original.lock.file)}
        self._first_lock = text_of(lock.file) or ""
        self._holds: Sequence[Hold] = ()
        if lock.manager is Manager.PIXI and environment != original.environment:
            _link_pixis_environment(lock.folder / ".pixi/envs" / lock.environment, environment.prefix)

    @property
    def hold_file(self) -> HoldFile:
        return HoldFile(self.tooling.lock.manifest, Style[self.tooling.lock.manager.name])

    @property
    def locked(self) -> LockedVersions:
        return self.tooling.lock.read()

    def edit_manifest(self, change: Callable[[str], str]) -> None:
        """Change the copy's manifest, and the one that will be written. They differ in the paths that they name."""
        self._manifests = {path: change(text) for path, text in self._manifests.items()}

    def reset_lock(self) -> None:
        """Give the copy the lock file that it started with."""
        self.tooling.lock.file.write_bytes(self._first_lock.encode(errors="surrogateescape"))

    def lock(self, command: Argv, holds: Sequence[Hold], bounds: Bounds | None = None) -> None:
        """Run one of the manager's commands with these holds and bounds in the manifest."""
        self._holds, manifest = holds, self.tooling.lock.manifest
        text = with_holds(self.hold_file, self._manifests[manifest], holds, bounds or {})
        manifest.write_bytes(text.encode(errors="surrogateescape"))
        self.run(command)

    def run(self, command: Argv) -> None:
        run_installer(command, self.variables, self.tooling.lock.folder)

    def edits(self) -> list[FileEdit]:
        """Return the edits that give the real project the copy's lock file, and its manifest without the bounds."""
        real = self._original.lock
        texts = {
            real.manifest: with_holds(self.hold_file, self._manifests[real.manifest], self._holds),
            real.file: self._sources.with_real_paths(text_of(self.tooling.lock.file) or ""),
        }
        edits = (FileEdit(path, self._as_found[path], text) for path, text in texts.items())
        return [edit for edit in edits if edit.before != edit.after]


@contextlib.contextmanager
def project_copy(
    original: Tooling, variables: Variables, folders: Folders, progress: Callable[[Message], None]
) -> Iterator[ProjectCopy]:
    """Yield a copy in which the manager may lock, but not install. Raises CanaryError, also for an OSError."""
    try:
        with scratch_folder(folders, original.lock.folder) as scratch:
            yield ProjectCopy(original, original.environment, variables, LocalSources(scratch / "sources", progress))
    except OSError as error:
        message = say("cannot copy {path}: {reason}", path=error.filename, reason=error.strerror)
        raise CanaryError(message) from error


def _link_pixis_environment(place: Path, prefix: Path) -> None:
    """Put an environment where pixi looks for it. pixi would rebuild one that it takes to have been moved."""
    place.parent.mkdir(parents=True, exist_ok=True)
    link_to(str(prefix), str(place))
    (record := prefix / "conda-meta/pixi_env_prefix").unlink(missing_ok=True)
    record.write_text(str(place / "conda-meta"), encoding="utf-8")
