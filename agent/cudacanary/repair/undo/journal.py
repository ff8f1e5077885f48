"""Exchange files under a journal, so that whatever ends this run, the next one can finish the job."""

import os
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.pool import Pool
from cudacanary.history.kept.store import kept_lock
from cudacanary.inventory.environment.birth import Birth, birth_at, is_same_environment
from cudacanary.repair.undo.swaps import Exchange, Swap
from cudacanary.sentences import undo as say
from cudacanary.sentences.message import Message
from cudacanary.system.folders import Folders, write_private
from cudacanary.system.interrupts import interrupts_held


class Journal(Struct, frozen=True):
    id: str
    name: str
    prefix: str
    birth: Birth
    pool: str
    sites: tuple[str, ...]
    swaps: tuple[Swap, ...]
    """The pool has the files on both sides of each."""

    def exchange(self) -> Exchange:
        return Exchange(Path(self.prefix), Pool(Path(self.pool)), self.sites)


class TakenBack(CanaryError):
    """The exchange failed, and the environment is as it was before."""


class Finished(Struct, frozen=True):
    id: str
    message: Message


def carry_out(journal: Journal, folders: Folders) -> list[str]:
    """Returns the paths to which files were set aside. The caller holds the lock. Raises CanaryError."""
    with interrupts_held():
        try:
            write_private(folders.journal, to_json(journal), durable=True)
        except OSError as error:
            raise TakenBack(say.TAKEN_BACK(path=folders.journal, reason=error.strerror, name=journal.name)) from error
        return _all_or_nothing(journal, journal.swaps, folders)


def finish_interrupted(folders: Folders) -> Finished | None:
    """Finish what a killed run left, or take it back. One that is still at work is waited for. Raises CanaryError."""
    with kept_lock(folders), interrupts_held():
        try:
            journal = from_json(Journal, folders.journal.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            folders.journal.unlink()
            raise CanaryError(say.JOURNAL_UNREADABLE()) from error
        is_there = is_same_environment(journal.id, birth_at(journal.id), journal.id, journal.birth)
        if not (is_there and os.path.isdir(journal.prefix) and os.path.isdir(journal.pool)):
            folders.journal.unlink()
            return None
        overtaken = journal.exchange().overtaken(journal.swaps)
        _all_or_nothing(journal, tuple(swap for swap in journal.swaps if swap.package not in overtaken), folders)
    return Finished(journal.id, say.FINISHED_INTERRUPTED(name=journal.name))


def _all_or_nothing(journal: Journal, swaps: tuple[Swap, ...], folders: Folders) -> list[str]:
    exchange = journal.exchange()
    try:
        exchange.carry_out(swaps)
    except OSError as error:
        path, reason = error.filename2 or error.filename, error.strerror
        try:
            exchange.take_back(swaps)
        except OSError:
            raise CanaryError(say.HALF_DONE(path=path, reason=reason, name=journal.name)) from error
        folders.journal.unlink()
        raise TakenBack(say.TAKEN_BACK(path=path, reason=reason, name=journal.name)) from error
    folders.journal.unlink()
    return list(exchange.set_aside.values())
