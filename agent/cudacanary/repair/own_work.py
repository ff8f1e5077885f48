"""Protect the user's edits and local builds from the installers that `fix` runs."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Sequence

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.manifest import Form, Manifest, Owner, source_of_bytecode
from cudacanary.history.kept.rescue import SMALL_FILE, Rescued, raising_cannot_keep, rescue
from cudacanary.history.kept.saver import StateSaver
from cudacanary.history.kept.store import kept_lock
from cudacanary.messages import Message, Sentence, listing, say_plural
from cudacanary.model.fix import Command, Verb


class OwnWork:
    """An environment's edited and added files, local builds and links to checkouts, listed before commands run."""

    def __init__(self, saver: StateSaver) -> None:
        self._saver, self._prefix = saver, saver.environment.prefix
        try:
            self._present = saver.present()
        except CanaryError:  # `fix` reports elsewhere that this environment's files cannot be kept
            self._present = Manifest("", (), (), {})

    def obstacle(self, commands: Sequence[Command]) -> Message | None:
        """Return why the commands must not run, if an installer could write through a link to an outside folder."""
        actions = [command.action for command in commands if command.action]
        named = _package_names(commands)
        may_move_others = any(action.verb is Verb.INSTALL for action in actions)
        for owner in self._present.owners:
            if owner.outside_link and (may_move_others or owner.key.name in named):
                refusal = Sentence(
                    "an installer could write into the folder that {link} leads to. Replace that link by a copy of "
                    "{package} first"
                )
                return refusal(package=owner, link=owner.outside_link)
        return None

    def warnings(self, commands: Sequence[Command]) -> Iterator[Message]:
        named = _package_names(commands)
        for owner in self._present.owners:
            if owner.key.name in named and (paths := self._edits_of(owner)):
                yield replaced_edits_warning(owner, paths)

    @contextlib.contextmanager
    def guarded(
        self, commands: Sequence[Command], kept: KeptState | None, tell: Callable[[Message], None]
    ) -> Iterator[None]:
        """Protect the user's files while the commands run. Raises CanaryError.

        Files that the commands replace or remove are copied to the `rescued` folder, or saved with the `kept` state.
        """
        builds = [owner for owner in self._present.owners if owner.is_irreplaceable]
        is_kept = kept is not None and kept.digest == self._present.digest
        with raising_cannot_keep():
            added = self._added_files(_package_names(commands))
            own = ((owner, [*self._edits_of(owner), *added.get(owner, ())]) for owner in self._present.owners)
            copies = [self._rescue(owner, paths) for owner, paths in own if paths]
            copies += [self._rescue(owner, self._files_of(owner), is_build=True) for owner in builds if not is_kept]
        try:
            yield
        finally:
            for copy in copies:
                if lost := copy.drop_unneeded_copies(self._prefix):
                    tell(lost.message)
            if is_kept and (gone := [owner for owner in builds if not self._is_installed(owner)]):
                with contextlib.suppress(CanaryError, OSError), kept_lock(self._saver.folders):
                    self._saver.store().save(self._present.digest)
                    tell(saved_builds_warning(gone))

    def _files_of(self, owner: Owner) -> list[str]:
        files = self._present.files
        return [path for path in owner.paths if files[path].form is not Form.SYMLINK and not source_of_bytecode(path)]

    def _edits_of(self, owner: Owner) -> list[str]:
        return [path for path in owner.paths if self._present.files[path].is_edited]

    def _rescue(self, owner: Owner, paths: Sequence[str], *, is_build: bool = False) -> Rescued:
        files = {path: str(self._prefix / path) for path in paths}
        return rescue(self._saver.folders, owner, files, is_build=is_build)

    def _added_files(self, named: Collection[str]) -> dict[Owner, list[str]]:
        """Return the files that no package owns, grouped by the package whose folder holds them.

        An installer overwrites a file that is in its way, and deletes an egg's whole folder. Large files are included
        only for the `named` packages, since they may have to be copied.
        """
        sites = [os.path.join(site, "") for site in self._present.sites]
        added: dict[Owner, list[str]] = {}
        tops = {
            site + path.removeprefix(site).partition(os.sep)[0]: owner
            for owner in sorted(self._present.owners, key=lambda owner: owner.key.name in named)
            for path in owner.paths
            for site in sites
            if path.startswith(site)
        }
        for top, owner in tops.items():
            found = (os.path.join(folder, name) for folder, _, names in os.walk(self._prefix / top) for name in names)
            unowned = (path for path in found if path[len(str(self._prefix)) + 1 :] not in self._present.files)
            for path in unowned if not owner.outside_link else ():
                is_plain = not path.endswith(".pyc") and os.path.isfile(path) and not os.path.islink(path)
                if is_plain and (owner.key.name in named or os.path.getsize(path) <= SMALL_FILE):
                    added.setdefault(owner, []).append(os.path.relpath(path, self._prefix))
        return added

    def _is_installed(self, owner: Owner) -> bool:
        pool, files = self._saver.store().pool, self._present.files
        return all(pool.is_at(files[path], str(self._prefix / path)) for path in self._files_of(owner))


def replaced_edits_warning(owner: Owner, paths: Sequence[str]) -> Message:
    return say_plural(
        "Your edit of {package} is replaced, and you get a copy of it: {files}",
        "Your edits of {package} are replaced, and you get copies of them: {files}",
        len(paths),
        files=listing(paths),
        package=owner,
    )


def saved_builds_warning(builds: Sequence[Owner]) -> Message:
    return say_plural(
        "{packages} may be on no index, so the state that has it is saved.",
        "{packages} may be on no index, so the state that has them is saved.",
        len(builds),
        packages=listing(builds),
    )


def _package_names(commands: Sequence[Command]) -> set[str]:
    return {name for command in commands for name in command.package_names}
