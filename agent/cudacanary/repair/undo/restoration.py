"""Plan and carry out the return to a kept state, and download again any kept file that was overwritten."""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.manifest import Form, KeptFile, Manifest, Owner, sha256_of
from cudacanary.history.kept.ownership import INSTALLERS_OWN, with_half_installed
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.rescue import raising_cannot_keep, rescue
from cudacanary.history.kept.saver import StateSaver
from cudacanary.history.kept.store import kept_lock
from cudacanary.installers.activity import is_being_installed
from cudacanary.installers.tools import ManualStep, objection_to, pip_or_uv
from cudacanary.inventory.environment.locate import identity_of
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.changes import Change, ChangeKind
from cudacanary.model.fix import Pin
from cudacanary.remedies.pins import index_for
from cudacanary.repair.own_work import replaced_edits_warning, saved_builds_warning
from cudacanary.repair.undo.journal import Journal, carry_out, records_in
from cudacanary.repair.undo.swaps import (
    Edits,
    Swap,
    edits_since,
    locked_folder,
    swaps_between,
    with_edits,
    without_blamed_libraries,
)
from cudacanary.system.files.disk import BINARY_NAME, Footprint
from cudacanary.system.processes.children import run_child

_FETCH_LIMIT_S = 3600
BEING_CHANGED = Sentence("{name} is being changed by another program; try again when that has finished")


def can_be_fetched(owner: Owner) -> bool:
    """Return whether a package is safe to download. An index may have an unrelated one under a local package's name."""
    return owner.is_from_index and not objection_to(_pin(owner))


def refetch(
    owner: Owner, damaged: Mapping[str, KeptFile], state: Manifest, pool: Pool, inventory: Inventory
) -> dict[str, KeptFile]:
    """Download a wheel, add to the pool its copies of the damaged files whose hashes match, and return those."""
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep) or not can_be_fetched(owner):
        return {}
    folder = pool.spare_path()
    try:
        argv = installer.unpack_argv(_pin(owner), folder)
        run_child(argv, _FETCH_LIMIT_S, variables=inventory.variables, folder=inventory.environment.prefix)
        fetched = {}
        for path, file in damaged.items():
            for site in (site for site in state.sites if Path(path).is_relative_to(site)):
                copy = str(folder / os.path.relpath(path, site))
                if os.path.isfile(copy) and sha256_of(copy) == file.sha256 and (new := KeptFile.at(copy, file.sha256)):
                    os.replace(copy, pool.path_of(new))
                    fetched[path] = new
        return fetched
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _pin(owner: Owner) -> Pin:
    return Pin(owner.key.name, f"=={owner.release}", index_for(owner.release))


class Restored(Struct, frozen=True):
    before: KeptState
    """The state before the restoration, which is kept too."""
    remarks: tuple[Message, ...]


class Restoration(Struct, frozen=True, dict=True):
    """The file changes that turn the `present` state into the `target` state."""

    saver: StateSaver
    present: Manifest
    target: Manifest
    pool: Pool
    staying: tuple[Owner, ...] = ()
    """The packages that are left alone, because they have no file list or are linked from outside the environment."""
    edits_that_stay: Edits = field(default_factory=dict)

    @classmethod
    def of_whole_state(
        cls, saver: StateSaver, present: Manifest, state: Manifest, pool: Pool, blamed: Collection[str]
    ) -> Self:
        """Plan the return to a whole state. `blamed` names the packages that the errors blame.

        Edits made since that state are preserved, unless they are the only change.
        """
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
        keeping_edits = cls(saver, present, with_edits(target, present, edits), pool, tuple(staying.values()), edits)
        return keeping_edits if keeping_edits.changes else replace(keeping_edits, target=target, edits_that_stay={})

    @cached_property
    def swaps(self) -> list[Swap]:
        """The files to change. A kept file that is already in place is skipped, even if no package owns it."""
        prefix, swaps = self.saver.environment.prefix, swaps_between(self.present, self.target)
        return [
            swap
            for swap in swaps
            if swap.going or not (swap.coming and self.pool.is_at(swap.coming, os.path.join(prefix, swap.path)))
        ]

    @cached_property
    def changes(self) -> list[Change]:
        """One change for each affected package. A package that was only rebuilt has the same release on both sides."""
        before = {key: owner.release for key, owner in self.present.packages.items()}
        after = {key: owner.release for key, owner in self.target.packages.items()}
        keys = {swap.package for swap in self.swaps} - {INSTALLERS_OWN}
        changes = (Change(key.name, before.get(key), after.get(key), ChangeKind.PACKAGE) for key in keys)
        return sorted(changes, key=lambda change: (change.after is None, change.what))

    @cached_property
    def replaced_edits(self) -> Edits:
        """The edited files that are replaced or removed."""
        since = edits_since(self.target, self.present, self.saver.environment.prefix)
        edited = {path for paths in since.values() for path in paths}
        going = {swap.path: swap.going for swap in self.swaps if swap.going and swap.going.form is not Form.SYMLINK}
        paths = {path for path, file in going.items() if file.is_edited or path in edited}
        return {owner: own for owner in self.present.owners if (own := sorted(paths.intersection(owner.paths)))}

    @property
    def only_reverts_edits(self) -> bool:
        edits = {path for paths in self.replaced_edits.values() for path in paths if not BINARY_NAME.search(path)}
        return bool(edits) and all(
            swap.path in edits or swap.is_bytecode or swap.package == INSTALLERS_OWN for swap in self.swaps
        )

    @cached_property
    def replaced_builds(self) -> list[Owner]:
        """The packages that are replaced or removed, and that no index has."""
        builds = (owner for owner in self.present.owners if owner.is_irreplaceable)
        return [owner for owner in builds if not self.present.has_same_install(self.target, owner.key)]

    @cached_property
    def _changed_in_pool(self) -> dict[Owner, dict[str, KeptFile]]:
        """The needed files that were modified or lost after they were kept."""
        changed: dict[Owner, dict[str, KeptFile]] = defaultdict(dict)
        for swap in self.swaps:
            if swap.coming and not swap.is_bytecode and not self.pool.is_intact(swap.coming):
                changed[self.target.packages[swap.package]][swap.path] = swap.coming
        return changed

    @cached_property
    def damaged(self) -> dict[Owner, dict[str, KeptFile]]:
        """The files of `_changed_in_pool` to download. The others were edited in place, and are restored as edited."""
        prefix, damaged = self.saver.environment.prefix, {}
        for owner, files in self._changed_in_pool.items():
            # Poetry overwrites another package's files in place when both have the same paths.
            shared = {path for other in self.present.owners if other.key != owner.key for path in other.paths}
            is_overwritten = can_be_fetched(owner) and any(map(BINARY_NAME.search, files))
            if lost := {
                path: file
                for path, file in files.items()
                if is_overwritten
                or path in shared
                or not self.pool.has(file)
                or self.pool.is_at(file, os.path.join(prefix, path))
            }:
                damaged[owner] = lost
        return damaged

    def warnings(self) -> Iterator[Message]:
        for owner in self.staying:
            if owner.outside_link:
                linked = Sentence(
                    "{package} stays as it is, since {link} is a link to a folder outside the environment."
                )
                yield linked(package=owner, link=owner.outside_link)
            else:
                yield say("{package} has no list of its files, so that package stays as it is.", package=owner)
        for owner, paths in self.edits_that_stay.items():
            yield say_plural(
                "Your edit of {package} stays: {files}",
                "Your edits of {package} stay: {files}",
                len(paths),
                files=listing(paths),
                package=owner,
            )
        for owner, paths in self.replaced_edits.items():
            yield replaced_edits_warning(owner, paths)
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
        if self.replaced_builds:
            yield saved_builds_warning(self.replaced_builds)

    def obstacle(self) -> Message | None:
        environment = self.saver.environment
        if environment.kind != "conda" and self.target.python != self.present.python:
            mismatch = Sentence("that state's files are for Python {then}, and the environment now has Python {now}")
            return mismatch(then=self.target.python, now=self.present.python)
        if folder := locked_folder(self.swaps, environment.prefix):
            return say("{folder} is read-only for you, and cudacanary never asks for more rights", folder=folder)
        return None

    def carry_out(self, seen: Footprint, inventory: Inventory) -> Restored:
        """Keep the present state, whose footprint is `seen`, and then replace the files. Raises CanaryError."""
        environment, folders = self.saver.environment, self.saver.folders
        with kept_lock(folders):
            try:
                swaps = self._with_fetched_files(inventory)
                store = self.saver.store()
                if seen.moved() or is_being_installed(environment.prefix) or store.journal.exists():
                    raise CanaryError(BEING_CHANGED(name=environment.name))
                is_saved, lock = bool(self.replaced_builds), self.saver.lock
                before = store.keep(environment, self.present, saved=is_saved, may_copy=True, lock=lock)
                # The agent may have deleted the state while the user was deciding.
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
            remarks += carry_out(journal, store.journal)
        return Restored(before, tuple(remarks))

    def is_applied(self) -> bool:
        """Return whether every changed path holds exactly the target's file."""
        prefix, swaps = self.saver.environment.prefix, (swap for swap in self.swaps if not swap.is_bytecode)
        found = ((KeptFile.at(os.path.join(prefix, swap.path)), swap.coming) for swap in swaps)
        return all((there and there.name) == (wanted and wanted.name) for there, wanted in found)

    def _with_fetched_files(self, inventory: Inventory) -> list[Swap]:
        """Download the damaged files, and return `swaps` updated to use them. Raises CanaryError."""
        fetched: dict[str, KeptFile] = {}
        for owner, files in self.damaged.items():
            fetched |= refetch(owner, files, self.target, self.pool, inventory)
            if lost := [path for path in files if path not in fetched]:
                failure = Sentence(
                    "{files} of {package} changed after it was kept, and could not be fetched from an index"
                )
                raise CanaryError(failure(files=listing(lost), package=owner))
        return [replace(swap, coming=fetched.get(swap.path, swap.coming)) for swap in self.swaps]

    def _rescue_edits(self) -> list[Message]:
        """Copy the replaced edits to the `rescued` folder, and return messages that say where. Raises CanaryError."""
        prefix, folders = self.saver.environment.prefix, self.saver.folders
        with raising_cannot_keep():
            return [
                rescue(folders, owner, {path: os.path.join(prefix, path) for path in paths}).message
                for owner, paths in self.replaced_edits.items()
            ]
