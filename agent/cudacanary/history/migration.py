"""Bring a history of format 1 to format 2, within the transaction that has found it."""

import contextlib
import sqlite3
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.history.kept.manifest import Manifest
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.finding import Cause
from cudacanary.model.kinds import Kind
from cudacanary.model.report import timestamp
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import Folders


class _Told(Struct):
    reasons: tuple[str, ...] = ()
    """Each is a finding's id and its culprits, with spaces between. The first release wrote only these."""
    standing: Standing = Standing.CURRENT
    causes: tuple[Cause, ...] | None = None
    broken: tuple[str, ...] = ()


class _KeptState(Struct):
    digest: str
    numbers: tuple[int, ...]
    kept_at: float


class _Index(Struct):
    states: tuple[_KeptState, ...]


def migrate_format_1(database: sqlite3.Connection, folders: Folders) -> None:
    """A row or a file that cannot be read is left as it is."""
    for key, text in database.execute("SELECT environment, state FROM told").fetchall():
        with contextlib.suppress(ValueError):
            state = _alert_state(from_json(_Told, text))
            database.execute("UPDATE told SET state = ? WHERE environment = ?", [to_json(state), key])
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        with contextlib.suppress(ValueError):
            for kept in from_json(_Index, UNWATCHED.text_of(folder / "index.json")).states:
                with contextlib.suppress(OSError, ValueError):
                    _link(database, kept, folder)


def _alert_state(told: _Told) -> AlertState:
    # Taken as one culprit, a reason's culprits still give the same text.
    reasons = (reason.split(" ", 1) for reason in told.reasons)
    causes = told.causes or tuple(Cause(Kind(id), tuple(culprits)) for id, *culprits in reasons)
    return AlertState(causes, told.standing, told.broken)


def _link(database: sqlite3.Connection, kept: _KeptState, folder: Path) -> None:
    """Link kept files to the rows that they name, if those have their packages.

    After a corrupt history was set aside, the numbers started again and may now be other states'.
    """
    manifest = from_json(Manifest, (folder / f"{kept.digest}.json").read_bytes())
    for number in kept.numbers:
        for first_seen, text in database.execute("SELECT first_seen, snapshot FROM states WHERE number = ?", [number]):
            snapshot = from_json(Snapshot, text)
            names = {owner.key.name for owner in manifest.owners}
            # A snapshot leaves out eggs, and has the user's site too. An older row cannot be one that took the number.
            is_older = first_seen <= timestamp(kept.kept_at)
            pairs = [
                (owner.release, snapshot.releases(owner.key.ecosystem).get(owner.key.name)) for owner in manifest.owners
            ]
            has_same_names = names - {""} == {*snapshot.wheels, *snapshot.conda}
            if all(theirs in (ours, None) for ours, theirs in pairs) and (has_same_names or is_older):
                database.execute("UPDATE states SET manifest = ? WHERE number = ?", [kept.digest, number])
