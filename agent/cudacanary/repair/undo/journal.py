"""Replace files under a journal, so that the next run can finish an interrupted undo."""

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
from cudacanary.inventory.environment.locate import EnvironmentIdentity, identity_at, is_same_environment
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.conda import conda_packages
from cudacanary.inventory.packages.wheels import every_wheel_in
from cudacanary.messages import Message, Sentence, listing, paragraph, say, say_plural
from cudacanary.repair.undo.swaps import Exchange, Swap
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, write_private
from cudacanary.system.processes.own_process import interrupts_held

_ROLLED_BACK = Sentence("cannot write {path}: {reason:clause}. {name} is as it was before")
_HALF_RESTORED = Sentence(
    "cannot write {path}: {reason:clause}. {name} is half restored, and cudacanary's next run carries on"
)


class Journal(Struct, frozen=True):
    id: str
    name: str
    prefix: str
    birth: EnvironmentIdentity
    pool: str
    sites: tuple[str, ...]
    swaps: tuple[Swap, ...]
    """The `Pool` holds both the old and the new file of each."""
    records: tuple[str, ...]
    """The package records that existed beforehand. Any other that `swaps` does not add is from a later install."""

    def exchange(self) -> Exchange:
        return Exchange(Path(self.prefix), Pool(Path(self.pool)), self.sites)


class Finished(Struct, frozen=True):
    id: str
    message: Message


def carry_out(journal: Journal, file: Path) -> list[Message]:
    """Write the journal, apply it, and return remarks for the user. The caller holds the lock. Raises CanaryError."""
    with interrupts_held():
        journal.exchange().clear_stage()
        try:
            write_private(file, to_json(journal), durable=True)
        except OSError as error:
            raise CanaryError(_ROLLED_BACK(path=file, reason=error.strerror, name=journal.name)) from error
        return _apply_or_roll_back(journal, journal.swaps, file)


def finish_interrupted(file: Path, folders: Folders) -> Finished | None:
    """Finish or roll back the undo of a killed run. Wait for a run that is still active. Raises CanaryError."""
    with kept_lock(folders), interrupts_held():
        try:
            journal = from_json(Journal, file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            file.unlink()
            message = say("the journal of an interrupted undo cannot be read; run that `undo` again")
            raise CanaryError(message) from error
        if not (os.path.isdir(journal.prefix) and os.path.isdir(journal.pool)):  # the drive may be unmounted
            return None
        if not is_same_environment(journal.id, identity_at(journal.id), journal.id, journal.birth):
            file.unlink()
            return None
        if is_being_installed(Path(journal.prefix)):
            busy = Sentence("an undo of {name} was interrupted, and is finished once the installer there has ended")
            raise CanaryError(busy(name=journal.name))
        later = _installed_since(journal)
        reinstalled = later.keys() | journal.exchange().reinstalled(journal.swaps)
        _remove_restored_files(later, journal)
        remarks = _apply_or_roll_back(
            journal, [swap for swap in journal.swaps if swap.package not in reinstalled], file
        )
    finished = say("finished an undo of {name} that had been interrupted.", name=journal.name)
    return Finished(journal.id, paragraph([finished, *remarks]))


def records_in(prefix: Path, sites: Iterable[str]) -> dict[str, Package]:
    """Return each package by the path of its record, relative to the prefix."""
    wheels = (wheel for site in sites for wheel in every_wheel_in(SiteFolder(prefix / site, "environment")))
    records: dict[Path, Package] = {wheel.info: wheel for wheel in wheels}
    records |= {package.record: package for package in conda_packages(prefix, UNWATCHED)}
    return {os.path.relpath(path, prefix): package for path, package in records.items()}


def _installed_since(journal: Journal) -> dict[PackageKey, Package]:
    known = {*journal.records, *(path for swap in journal.swaps for path in (swap.path, os.path.dirname(swap.path)))}
    records = records_in(Path(journal.prefix), journal.sites)
    return {PackageKey(each.name, each.ecosystem): each for path, each in records.items() if path not in known}


def _remove_restored_files(later: dict[PackageKey, Package], journal: Journal) -> None:
    """Remove what the killed run had restored of these packages, so that none has two releases installed."""
    in_use = {os.path.relpath(file.path, journal.prefix) for package in later.values() for file in package.files()}
    begun = (swap for swap in journal.swaps if swap.package in later and not swap.going and swap.path not in in_use)
    with contextlib.suppress(OSError):  # the next step reports any disk error
        journal.exchange().carry_out([swap.reversed() for swap in begun])


def _apply_or_roll_back(journal: Journal, swaps: Sequence[Swap], file: Path) -> list[Message]:
    exchange = journal.exchange()
    try:
        exchange.carry_out(swaps)
    except OSError as error:
        path, reason = error.filename2 or error.filename, error.strerror
        try:
            exchange.revert(swaps)
        except OSError:
            raise CanaryError(_HALF_RESTORED(path=path, reason=reason, name=journal.name)) from error
        exchange.clear_stage()
        file.unlink()
        raise CanaryError(_ROLLED_BACK(path=path, reason=reason, name=journal.name)) from error
    exchange.clear_stage()
    file.unlink()
    if not exchange.set_aside:
        return []
    remark = say_plural(
        "A file that no package owns stood in the way, and is now {paths}",
        "Files that no package owns stood in the way, and are now {paths}",
        len(exchange.set_aside),
        paths=listing(exchange.set_aside.values()),
    )
    return [remark]
