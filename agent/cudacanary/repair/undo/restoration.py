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
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Form, KeptFile, Manifest, Owner
from cudacanary.history.kept.ownership import INSTALLERS_OWN, with_half_installed
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.rescue import rescue
from cudacanary.history.kept.store import kept_lock
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.environment.birth import birth_of
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.model.changes import Change, ChangeKind
from cudacanary.repair.undo.edits import Edits, edits_since, with_edits, without_blamed_libraries
from cudacanary.repair.undo.journal import Journal, carry_out, records_in
from cudacanary.repair.undo.refetch import can_be_fetched, refetch
from cudacanary.repair.undo.swaps import Swap, locked_folder, swaps_between
from cudacanary.sentences import repair
from cudacanary.sentences import undo as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.footprint import Footprint


class Restored(Struct, frozen=True):
    before: KeptState
    """The state that it left, which is kept in its turn."""
    remarks: tuple[Message, ...]


class Restoration(Struct, frozen=True, dict=True):
    keeping: Keeping
    present: Manifest
    target: Manifest
    pool: Pool
    staying: tuple[Owner, ...] = ()
    """The packages that cannot be exchanged, because nothing lists their files or a link leads out to them."""
    edits_that_stay: Edits = field(default_factory=dict)

    @classmethod
    def of_whole_state(
        cls, keeping: Keeping, present: Manifest, state: Manifest, pool: Pool, blamed: Collection[str]
    ) -> Self:
        """Edits since that state stay, unless they are all that has changed. `blamed` are the errors' packages."""
        prefix = keeping.environment.prefix
        present = with_half_installed(present, state, prefix)
        moving = {swap.package for swap in swaps_between(present, state)}
        staying = {
            owner.key: owner
            for owner in (*state.owners, *present.owners)
            if owner.key in moving and (not owner.is_listed or owner.outside_link)
        }
        target = state.with_packages_of(present, staying)
        edits = without_blamed_libraries(edits_since(target, present, prefix), blamed)
        sparing = cls(keeping, present, with_edits(target, present, edits), pool, tuple(staying.values()), edits)
        return sparing if sparing.changes else replace(sparing, target=target, edits_that_stay={})

    @cached_property
    def swaps(self) -> list[Swap]:
        """A kept file that is in its place needs none, even if no package owns it now."""
        prefix, swaps = self.keeping.environment.prefix, swaps_between(self.present, self.target)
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
        since = edits_since(self.target, self.present, self.keeping.environment.prefix)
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
        prefix, damaged = self.keeping.environment.prefix, {}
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
            yield say.BEHIND_A_LINK(package=owner, link=link) if link else say.NEVER_LISTED(package=owner)
        for owner, paths in self.edits_that_stay.items():
            yield say.EDITS_STAY(len(paths), files=listing(paths), package=owner)
        for owner, paths in self.edits_that_go.items():
            yield say.EDITS_GO(len(paths), files=listing(paths), package=owner)
        for owner, files in self._changed_in_pool.items():
            if lost := self.damaged.get(owner, {}):
                sentence = say.WILL_BE_FETCHED if can_be_fetched(owner) else say.CANNOT_BE_FETCHED
                yield sentence(files=listing(lost), package=owner)
            if edited := [path for path in files if path not in lost]:
                yield say.EDITS_RETURN(len(edited), files=listing(edited), package=owner)
        if builds := self.builds_that_go:
            yield say.BUILDS_ARE_SAVED(len(builds), packages=listing(builds))

    def obstacle(self) -> Message | None:
        environment = self.keeping.environment
        if environment.kind != "conda" and self.target.python != self.present.python:
            return say.OTHER_PYTHON(then=self.target.python, now=self.present.python)
        if folder := locked_folder(self.swaps, environment.prefix):
            return repair.READ_ONLY(folder=folder)
        return None

    def carry_out(self, seen: Footprint, inventory: Inventory) -> Restored:
        """Keep the present state, whose footprint is `seen`, and exchange the files. Raises CanaryError."""
        environment, folders = self.keeping.environment, self.keeping.folders
        with kept_lock(folders):
            try:
                swaps = self._with_fetched_files(inventory)
                store = self.keeping.store()
                if seen.moved() or is_being_installed(environment.prefix) or store.journal.exists():
                    raise CanaryError(repair.BEING_CHANGED(name=environment.name))
                is_precious = bool(self.builds_that_go)
                before = store.keep(environment, self.present, saved=is_precious, may_copy=True)
                # The agent may have dropped a state while the user made up their mind.
                if not all(store.pool.has(swap.coming) for swap in swaps if swap.coming and not swap.is_bytecode):
                    raise CanaryError(say.NO_LONGER_KEPT())
                remarks = self._rescue_edits()
            except CanaryError as error:
                unchanged = repair.UNCHANGED(name=environment.name)
                raise CanaryError(repair.REASON_AND_STATE(reason=error.message, state=unchanged)) from error
            journal = Journal(
                id=environment.id,
                name=environment.name,
                prefix=str(environment.prefix),
                birth=birth_of(environment),
                pool=store.index.pool,
                sites=self.target.sites,
                swaps=tuple(swaps),
                records=tuple(records_in(environment.prefix, self.target.sites)),
            )
            if aside := carry_out(journal, store.journal):
                remarks.append(say.SET_ASIDE(len(aside), paths=listing(aside)))
        return Restored(before, tuple(remarks))

    def is_reached(self) -> bool:
        """Whether each file that it was to exchange is now the target's very own."""
        prefix, swaps = self.keeping.environment.prefix, (swap for swap in self.swaps if not swap.is_bytecode)
        found = ((KeptFile.at(os.path.join(prefix, swap.path)), swap.coming) for swap in swaps)
        return all((there and there.name) == (wanted and wanted.name) for there, wanted in found)

    def _with_fetched_files(self, inventory: Inventory) -> list[Swap]:
        """The swaps with fetched files in place of the damaged ones. Raises CanaryError."""
        fetched: dict[str, KeptFile] = {}
        for owner, files in self.damaged.items():
            fetched |= refetch(owner, files, self.target, self.pool, inventory)
            if lost := [path for path in files if path not in fetched]:
                raise CanaryError(say.CANNOT_RESTORE(files=listing(lost), package=owner))
        return [replace(swap, coming=fetched.get(swap.path, swap.coming)) for swap in self.swaps]

    def _rescue_edits(self) -> list[Message]:
        """Copy the edits that go, and say where to. Raises CanaryError."""
        prefix, folders = self.keeping.environment.prefix, self.keeping.folders
        try:
            return [
                rescue(folders, owner, {path: os.path.join(prefix, path) for path in paths}).message
                for owner, paths in self.edits_that_go.items()
            ]
        except OSError as error:
            raise CanaryError(say.CANNOT_LINK(path=error.filename, reason=error.strerror)) from error
