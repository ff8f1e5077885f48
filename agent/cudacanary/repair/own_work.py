"""Keep the user's own work out of the way of the installers that `fix` runs."""

import contextlib
import filecmp
from collections.abc import Callable, Iterator, Sequence

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Form, Manifest, Owner, source_of_bytecode
from cudacanary.history.kept.rescue import Rescued, rescue
from cudacanary.history.kept.store import kept_lock
from cudacanary.model.fix import Command, Verb
from cudacanary.sentences import undo as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message


class OwnWork:
    """The edited files, the local builds and the links to checkouts in an environment, before some commands run."""

    def __init__(self, keeping: Keeping) -> None:
        self._keeping, self._prefix = keeping, keeping.environment.prefix
        try:
            self._present = keeping.present()
        except CanaryError:  # `fix` says that such an environment cannot be kept
            self._present = Manifest("", (), (), {})

    def obstacle(self, commands: Sequence[Command]) -> Message | None:
        """Why the commands must not run: an installer writes through a link into whatever it leads to."""
        actions = [command.action for command in commands if command.action]
        named = {name for command in commands for name in command.package_names}
        may_move_others = any(action.verb is Verb.INSTALL for action in actions)
        for owner in self._present.owners:
            if owner.outside_link and (may_move_others or owner.key.name in named):
                return say.WOULD_WRITE_THROUGH(package=owner, link=owner.outside_link)
        return None

    def warnings(self, commands: Sequence[Command]) -> Iterator[Message]:
        named = {name for command in commands for name in command.package_names}
        for owner in self._present.owners:
            if owner.key.name in named and (paths := self._edits_of(owner)):
                yield say.EDITS_GO(len(paths), files=listing(paths), package=owner)

    @contextlib.contextmanager
    def guarded(self, kept: KeptState | None, tell: Callable[[Message], None]) -> Iterator[None]:
        """Around the commands. What they take out is rescued, or is saved with the `kept` state. Raises CanaryError."""
        builds = [owner for owner in self._present.owners if owner.is_irreplaceable]
        is_kept = kept is not None and kept.digest == self._present.digest
        try:
            copies = [self._rescue(owner, paths) for owner in self._present.owners if (paths := self._edits_of(owner))]
            copies += [self._rescue(owner, self._files_of(owner), is_build=True) for owner in builds if not is_kept]
        except OSError as error:
            raise CanaryError(say.CANNOT_LINK(path=error.filename, reason=error.strerror)) from error
        try:
            yield
        finally:
            for copy in copies:
                if self._is_in_place(copy):
                    copy.discard()
                else:
                    tell(copy.message)
            if is_kept and (gone := [owner for owner in builds if not self._is_installed(owner)]):
                with contextlib.suppress(CanaryError, OSError), kept_lock(self._keeping.folders):
                    self._keeping.store().save(self._present.digest)
                    tell(say.BUILDS_ARE_SAVED(len(gone), packages=listing(gone)))

    def _files_of(self, owner: Owner) -> list[str]:
        files = self._present.files
        return [path for path in owner.paths if files[path].form is not Form.SYMLINK and not source_of_bytecode(path)]

    def _edits_of(self, owner: Owner) -> list[str]:
        return [path for path in owner.paths if self._present.files[path].is_edited]

    def _rescue(self, owner: Owner, paths: Sequence[str], *, is_build: bool = False) -> Rescued:
        files = {path: str(self._prefix / path) for path in paths}
        return rescue(self._keeping.folders, owner, files, is_build=is_build)

    def _is_in_place(self, copy: Rescued) -> bool:
        try:
            return all(filecmp.cmp(self._prefix / path, copy.folder / path) for path in copy.paths)
        except OSError:
            return False

    def _is_installed(self, owner: Owner) -> bool:
        pool = self._keeping.store().pool
        return all(
            pool.stands_at(self._present.files[path], str(self._prefix / path)) for path in self._files_of(owner)
        )
