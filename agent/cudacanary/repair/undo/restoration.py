"""The way from an environment's present files to kept ones: what it changes, and carrying it out."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.manifest import Form, KeptFile, Manifest, Owner
from cudacanary.history.kept.ownership import INSTALLERS_OWN, with_half_installed
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.rescue import rescue
from cudacanary.history.kept.saver import StateSaver
from cudacanary.history.kept.store import kept_lock
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.environment.identity import identity_of
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.changes import Change, ChangeKind
from cudacanary.repair.undo.journal import Journal, carry_out, records_in
from cudacanary.repair.undo.refetch import can_be_fetched, refetch
from cudacanary.repair.undo.swaps import (
    Edits,
    Swap,
    edits_since,
    locked_folder,
    swaps_between,
    with_edits,
    without_blamed_libraries,
)
from cudacanary.system.files.disk import Footprint


class Restored(Struct, frozen=True):
    before: KeptState
    """The state that it left, which is kept in its turn."""
    remarks: tuple[Message, ...]


class Restoration(Struct, frozen=True, dict=True):
    saver: StateSaver
    present: Manifest
    target: Manifest
    pool: Pool
    staying: tuple[Owner, ...] = ()
    """The packages that cannot be exchanged, because nothing lists their files or a link leads out to them."""
    edits_that_stay: Edits = field(default_factory=dict)

    @classmethod
    def of_whole_state(
        cls, saver: StateSaver, present: Manifest, state: Manifest, pool: Pool, blamed: Collection[str]
    ) -> Self:
        """Edits since that state stay, unless they are all that has changed. `blamed` are the errors' packages."""
        prefix = saver.environment.prefix
        present = with_half_installed(present, state, prefix)
        moving = {swap.package for swap in swaps_between(present, state)}
        staying = {
            owner.key: owner
            for owner in (*state.owners, *present.owners)
            if owner.key in moving and (not owner.is_listed or owner.outside_link)
        }
        target = state.with_packages_of(present, staying)
        edits = without_blamed_libraries(edits_since(target, present, prefix), blamed)
        sparing = cls(saver, present, with_edits(target, present, edits), pool, tuple(staying.values()), edits)
        return sparing if sparing.changes else replace(sparing, target=target, edits_that_stay={})

    @cached_property
    def swaps(self) -> list[Swap]:
        """A kept file that is in its place needs none, even if no package owns it now."""
        prefix, swaps = self.saver.environment.prefix, swaps_between(self.present, self.target)
        return [
            swap
            for swap in swaps
            if swap.going or not (swap.coming and self.pool.stands_at(swap.coming, os.path.join(prefix, swap.path)))
        ]

    @cached_property
    def changes(self) -> list[Change]:
        """One for each package whose files it exchanges. The release stays the same for one that was only rebuilt."""
        releases = [
            {key: owner.release for key, owner in each.packages.items()} for each in (self.present, self.target)
        ]
        keys = {swap.package for swap in self.swaps} - {INSTALLERS_OWN}
        changes = (Change(key.name, releases[0].get(key), releases[1].get(key), ChangeKind.PACKAGE) for key in keys)
        return sorted(changes, key=lambda change: (change.after is None, change.what))

    @cached_property
    def edits_that_go(self) -> Edits:
        """The edited files that it takes out of the environment."""
        since = edits_since(self.target, self.present, self.saver.environment.prefix)
        edited = {path for paths in since.values() for path in paths}
        going = {swap.path: swap.going for swap in self.swaps if swap.going and swap.going.form is not Form.SYMLINK}
        paths = {path for path, file in going.items() if file.is_edited or path in edited}
        return {owner: own for owner in self.present.owners if (own := sorted(paths.intersection(owner.paths)))}

    @property
    def only_takes_edits_back(self) -> bool:
        edits = {path for paths in self.edits_that_go.values() for path in paths if not BINARY_NAME.search(path)}
        return bool(edits) and all(
            swap.path in edits or swap.is_bytecode or swap.package == INSTALLERS_OWN for swap in self.swaps
        )

    @cached_property
    def builds_that_go(self) -> list[Owner]:
        """The packages that it takes out or replaces, and that no index has."""
        builds = (owner for owner in self.present.owners if owner.is_irreplaceable)
        return [owner for owner in builds if not self.present.has_same_install(self.target, owner.key)]

    @cached_property
    def _changed_in_pool(self) -> dict[Owner, dict[str, KeptFile]]:
        """The kept files that it needs, and that have been written to or lost since."""
        changed: dict[Owner, dict[str, KeptFile]] = defaultdict(dict)
        for swap in self.swaps:
            if swap.coming and not swap.is_bytecode and not self.pool.is_intact(swap.coming):
                changed[self.target.packages[swap.package]][swap.path] = swap.coming
        return changed

    @cached_property
    def damaged(self) -> dict[Owner, dict[str, KeptFile]]:
        """Those of them that must be fetched. The others were edited in place, and come back with the edit."""
        prefix, damaged = self.saver.environment.prefix, {}
        for owner, files in self._changed_in_pool.items():
            # Poetry writes a package's files into those of another that has the same paths.
            shared = {path for other in self.present.owners if other.key != owner.key for path in other.paths}
            is_overwritten = can_be_fetched(owner) and any(map(BINARY_NAME.search, files))
            if lost := {
                path: file
                for path, file in files.items()
                if is_overwritten
                or path in shared
                or not self.pool.has(file)
                or self.pool.stands_at(file, os.path.join(prefix, path))
            }:
                damaged[owner] = lost
        return damaged

    def warnings(self) -> Iterator[Message]:
        for owner in self.staying:
            link = owner.outside_link
            yield (
                say(
                    "{package} stays as it is, since {link} is a link to a folder outside the environment.",
                    package=owner,
                    link=link,
                )
                if link
                else say("{package} has no list of its files, so that package stays as it is.", package=owner)
            )
        for owner, paths in self.edits_that_stay.items():
            yield say_plural(
                "Your edit of {package} stays: {files}",
                "Your edits of {package} stay: {files}",
                len(paths),
                files=listing(paths),
                package=owner,
            )
        for owner, paths in self.edits_that_go.items():
            yield say_plural(
                "Your edit of {package} is replaced, and you get a copy of it: {files}",
                "Your edits of {package} are replaced, and you get copies of them: {files}",
                len(paths),
                files=listing(paths),
                package=owner,
            )
        for owner, files in self._changed_in_pool.items():
            if lost := self.damaged.get(owner, {}):
                sentence = (
                    Sentence("{files} of {package} changed after it was kept, and will be fetched from the index.")
                    if can_be_fetched(owner)
                    else Sentence("{files} of {package} changed after it was kept, and no index has it.")
                )
                yield sentence(files=listing(lost), package=owner)
            if edited := [path for path in files if path not in lost]:
                yield say_plural(
                    "{package} comes back with the edit that was made after it was kept: {files}",
                    "{package} comes back with the edits that were made after it was kept: {files}",
                    len(edited),
                    files=listing(edited),
                    package=owner,
                )
        if builds := self.builds_that_go:
            yield say_plural(
                "{packages} may be on no index, so the state that has it is saved.",
                "{packages} may be on no index, so the state that has them is saved.",
                len(builds),
                packages=listing(builds),
            )

    def obstacle(self) -> Message | None:
        environment = self.saver.environment
        if environment.kind != "conda" and self.target.python != self.present.python:
            return say(
                "that state's files are for Python {then}, and the environment now has Python {now}",
                then=self.target.python,
                now=self.present.python,
            )
        if folder := locked_folder(self.swaps, environment.prefix):
            return say("{folder} is read-only for you, and cudacanary never asks for more rights", folder=folder)
        return None

    def carry_out(self, seen: Footprint, inventory: Inventory) -> Restored:
        """Keep the present state, whose footprint is `seen`, and exchange the files. Raises CanaryError."""
        environment, folders = self.saver.environment, self.saver.folders
        with kept_lock(folders):
            try:
                swaps = self._with_fetched_files(inventory)
                store = self.saver.store()
                if seen.moved() or is_being_installed(environment.prefix) or store.journal.exists():
                    raise CanaryError(
                        say(
                            "{name} is being changed by another program; try again when that has finished",
                            name=environment.name,
                        )
                    )
                is_precious = bool(self.builds_that_go)
                before = store.keep(environment, self.present, saved=is_precious, may_copy=True)
                # The agent may have dropped a state while the user made up their mind.
                if not all(store.pool.has(swap.coming) for swap in swaps if swap.coming and not swap.is_bytecode):
                    raise CanaryError(say("that state is no longer kept"))
                remarks = self._rescue_edits()
            except CanaryError as error:
                unchanged = say("{name} is unchanged", name=environment.name)
                raise CanaryError(say("{reason:clause}. {state}", reason=error.message, state=unchanged)) from error
            journal = Journal(
                id=environment.id,
                name=environment.name,
                prefix=str(environment.prefix),
                birth=identity_of(environment),
                pool=store.index.pool,
                sites=self.target.sites,
                swaps=tuple(swaps),
                records=tuple(records_in(environment.prefix, self.target.sites)),
            )
            if aside := carry_out(journal, store.journal):
                remarks.append(
                    say_plural(
                        "A file that no package owns stood in the way, and is now {paths}",
                        "Files that no package owns stood in the way, and are now {paths}",
                        len(aside),
                        paths=listing(aside),
                    )
                )
        return Restored(before, tuple(remarks))

    def is_reached(self) -> bool:
        """Whether each file that it was to exchange is now the target's very own."""
        prefix, swaps = self.saver.environment.prefix, (swap for swap in self.swaps if not swap.is_bytecode)
        found = ((KeptFile.at(os.path.join(prefix, swap.path)), swap.coming) for swap in swaps)
        return all((there and there.name) == (wanted and wanted.name) for there, wanted in found)

    def _with_fetched_files(self, inventory: Inventory) -> list[Swap]:
        """The swaps with fetched files in place of the damaged ones. Raises CanaryError."""
        fetched: dict[str, KeptFile] = {}
        for owner, files in self.damaged.items():
            fetched |= refetch(owner, files, self.target, self.pool, inventory)
            if lost := [path for path in files if path not in fetched]:
                raise CanaryError(
                    say(
                        "{files} of {package} changed after it was kept, and could not be fetched from an index",
                        files=listing(lost),
                        package=owner,
                    )
                )
        return [replace(swap, coming=fetched.get(swap.path, swap.coming)) for swap in self.swaps]

    def _rescue_edits(self) -> list[Message]:
        """Copy the edits that go, and say where to. Raises CanaryError."""
        prefix, folders = self.saver.environment.prefix, self.saver.folders
        try:
            return [
                rescue(folders, owner, {path: os.path.join(prefix, path) for path in paths}).message
                for owner, paths in self.edits_that_go.items()
            ]
        except OSError as error:
            raise CanaryError(
                say("cannot keep {path}: {reason}", path=error.filename, reason=error.strerror)
            ) from error
