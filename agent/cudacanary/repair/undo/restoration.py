"""The way from an environment's present files to kept ones: what it changes, and carrying it out."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import KeptFile, Manifest, Owner
from cudacanary.history.kept.ownership import INSTALLERS_OWN, with_half_installed
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.store import kept_lock
from cudacanary.history.store import History
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.environment.birth import birth_of
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.changes import Change, ChangeKind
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
    """The packages that cannot be exchanged, because nothing lists their files."""

    @classmethod
    def of_whole_state(cls, keeping: Keeping, present: Manifest, state: Manifest, pool: Pool) -> Self:
        present = with_half_installed(present, state, keeping.environment.prefix)
        moving = {swap.package for swap in swaps_between(present, state)}
        staying = {
            owner.key: owner
            for owner in (*state.owners, *present.owners)
            if owner.key in moving and not owner.is_listed
        }
        return cls(keeping, present, state.with_packages_of(present, staying), pool, tuple(staying.values()))

    @cached_property
    def swaps(self) -> list[Swap]:
        return swaps_between(self.present, self.target)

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
    def damaged(self) -> dict[Owner, dict[str, KeptFile]]:
        """The kept files that it needs, and that have been written to or lost since."""
        damaged: dict[Owner, dict[str, KeptFile]] = defaultdict(dict)
        for swap in self.swaps:
            if swap.coming and not swap.is_bytecode and not self.pool.is_intact(swap.coming):
                damaged[self.target.packages[swap.package]][swap.path] = swap.coming
        return damaged

    def warnings(self) -> Iterator[Message]:
        yield from (say.NEVER_LISTED(package=owner) for owner in self.staying)
        for owner, files in self.damaged.items():
            sentence = say.WILL_BE_FETCHED if can_be_fetched(owner) else say.CANNOT_BE_FETCHED
            yield sentence(files=listing(files), package=owner)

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
                swaps, remarks = self._with_intact_files(inventory)
                store = self.keeping.store()
                if seen.moved() or is_being_installed(environment.prefix) or store.journal.exists():
                    raise CanaryError(repair.BEING_CHANGED(name=environment.name))
                before = store.keep(environment, self.present, History(folders))
                # The agent may have dropped a state while the user made up their mind.
                if not all(store.pool.is_intact(swap.coming) for swap in swaps if swap.coming and not swap.is_bytecode):
                    raise CanaryError(say.NO_LONGER_KEPT())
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

    def _with_intact_files(self, inventory: Inventory) -> tuple[Sequence[Swap], list[Message]]:
        """The swaps with fetched files in place of the damaged ones, and a remark on each file that has to stay."""
        fetched: dict[str, KeptFile] = {}
        staying: set[str] = set()
        remarks = []
        for owner, files in self.damaged.items():
            fetched |= refetch(owner, files, self.target, self.pool, inventory)
            lost = [path for path in files if path not in fetched]
            # One that was edited, in a package that has not moved, is no worse for staying as it is.
            if not all(self.pool.stands_at(files[path], str(inventory.environment.prefix / path)) for path in lost):
                raise CanaryError(say.CANNOT_RESTORE(files=listing(lost), package=owner))
            staying.update(lost)
            remarks += [say.STAYS_EDITED(files=listing(lost), package=owner)] if lost else []
        swaps = (swap for swap in self.swaps if swap.path not in staying)
        return [replace(swap, coming=fetched.get(swap.path, swap.coming)) for swap in swaps], remarks
