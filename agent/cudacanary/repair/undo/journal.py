"""Exchange files under a journal, so that whatever ends this run, the next one can finish the job."""

import contextlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import PackageKey
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.store import kept_lock
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.environment.identity import EnvironmentIdentity, identity_at, is_same_environment
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import conda_packages
from cudacanary.inventory.packages.wheels import every_wheel_in
from cudacanary.messages import Message, listing, paragraph, say, say_plural
from cudacanary.repair.undo.swaps import Exchange, Swap
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, write_private
from cudacanary.system.processes.own_process import interrupts_held


class Journal(Struct, frozen=True):
    id: str
    name: str
    prefix: str
    birth: EnvironmentIdentity
    pool: str
    sites: tuple[str, ...]
    swaps: tuple[Swap, ...]
    """The pool has the files on both sides of each."""
    records: tuple[str, ...]
    """The packages' records that were there before. Any other that no swap brings is from a later install."""

    def exchange(self) -> Exchange:
        return Exchange(Path(self.prefix), Pool(Path(self.pool)), self.sites)


class Finished(Struct, frozen=True):
    id: str
    message: Message


def carry_out(journal: Journal, file: Path) -> list[str]:
    """Returns the paths to which files were set aside. The caller holds the lock. Raises CanaryError."""
    with interrupts_held():
        journal.exchange().clear_stage()
        try:
            write_private(file, to_json(journal), durable=True)
        except OSError as error:
            raise CanaryError(
                say(
                    "cannot write {path}: {reason:clause}. {name} is as it was before",
                    path=file,
                    reason=error.strerror,
                    name=journal.name,
                )
            ) from error
        return _all_or_nothing(journal, journal.swaps, file)


def finish_interrupted(file: Path, folders: Folders) -> Finished | None:
    """Finish what a killed run left, or take it back. One that is still at work is waited for. Raises CanaryError."""
    with kept_lock(folders), interrupts_held():
        try:
            journal = from_json(Journal, file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            file.unlink()
            raise CanaryError(
                say("the journal of an interrupted undo cannot be read; run that `undo` again")
            ) from error
        if not (os.path.isdir(journal.prefix) and os.path.isdir(journal.pool)):  # its drive may come back
            return None
        if not is_same_environment(journal.id, identity_at(journal.id), journal.id, journal.birth):
            file.unlink()
            return None
        if is_being_installed(Path(journal.prefix)):
            raise CanaryError(
                say(
                    "an undo of {name} was interrupted, and is finished once the installer there has ended",
                    name=journal.name,
                )
            )
        later = _installed_since(journal)
        overtaken = later.keys() | journal.exchange().overtaken(journal.swaps)
        _make_way_for(later, journal)
        aside = _all_or_nothing(journal, [swap for swap in journal.swaps if swap.package not in overtaken], file)
    remarks = (
        [
            say_plural(
                "A file that no package owns stood in the way, and is now {paths}",
                "Files that no package owns stood in the way, and are now {paths}",
                len(aside),
                paths=listing(aside),
            )
        ]
        if aside
        else []
    )
    return Finished(
        journal.id,
        paragraph([say("finished an undo of {name} that had been interrupted.", name=journal.name), *remarks]),
    )


def records_in(prefix: Path, sites: Iterable[str]) -> dict[str, Package]:
    """Each package, by the path of its record from the prefix on."""
    wheels = (wheel for site in sites for wheel in every_wheel_in(SiteFolder(prefix / site, "environment")))
    records = {wheel.info: wheel for wheel in wheels} | {
        each.record: each for each in conda_packages(prefix, UNWATCHED)
    }
    return {os.path.relpath(path, prefix): package for path, package in records.items()}


def _installed_since(journal: Journal) -> dict[PackageKey, Package]:
    known = {*journal.records, *(path for swap in journal.swaps for path in (swap.path, os.path.dirname(swap.path)))}
    records = records_in(Path(journal.prefix), journal.sites)
    return {PackageKey(each.name, each.ecosystem): each for path, each in records.items() if path not in known}


def _make_way_for(later: dict[PackageKey, Package], journal: Journal) -> None:
    """Take out what the killed run had brought back of these packages, or two releases of one would be installed."""
    in_use = {os.path.relpath(file.path, journal.prefix) for package in later.values() for file in package.files()}
    begun = (swap for swap in journal.swaps if swap.package in later and not swap.going and swap.path not in in_use)
    with contextlib.suppress(OSError):  # the exchange that follows reports what is wrong with the disk
        journal.exchange().carry_out([swap.reversed() for swap in begun])


def _all_or_nothing(journal: Journal, swaps: Sequence[Swap], file: Path) -> list[str]:
    exchange = journal.exchange()
    try:
        exchange.carry_out(swaps)
    except OSError as error:
        path, reason = error.filename2 or error.filename, error.strerror
        try:
            exchange.take_back(swaps)
        except OSError:
            raise CanaryError(
                say(
                    "cannot write {path}: {reason:clause}. {name} is half restored, and cudacanary's next run carries "
                    "on",
                    path=path,
                    reason=reason,
                    name=journal.name,
                )
            ) from error
        exchange.clear_stage()
        file.unlink()
        raise CanaryError(
            say(
                "cannot write {path}: {reason:clause}. {name} is as it was before",
                path=path,
                reason=reason,
                name=journal.name,
            )
        ) from error
    exchange.clear_stage()
    file.unlink()
    return list(exchange.set_aside.values())
