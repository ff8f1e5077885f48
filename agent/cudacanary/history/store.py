"""The history database. docs/files.md describes its format."""

import contextlib
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from itertools import takewhile
from typing import Literal

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.baseline import baselines
from cudacanary.history.changes import changes_between
from cudacanary.model.past import Past, Proof
from cudacanary.model.report import Change, EnvironmentReport, timestamp
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.folders import Folders

FORMAT_VERSION = 1
STATES_KEPT = 200
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS states (
    number INTEGER PRIMARY KEY,
    environment TEXT NOT NULL,
    first_seen TEXT NOT NULL,
    seen_by TEXT NOT NULL,
    digest TEXT NOT NULL,
    good INTEGER NOT NULL,
    snapshot TEXT NOT NULL,
    report TEXT NOT NULL,
    proof TEXT
);
CREATE INDEX IF NOT EXISTS states_by_environment ON states (environment, number);
CREATE TABLE IF NOT EXISTS told (environment TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS milestones (name TEXT PRIMARY KEY);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Standing(StrEnum):
    CURRENT = "current"
    INHERITED = "inherited"
    """Found by the very first discovery, and not judged yet."""
    ALREADY_BROKEN = "wreck"
    """Already broken then, and ever since."""


@dataclass(frozen=True)
class AlertState:
    """What the user has been told about an environment."""

    reasons: tuple[str, ...] = ()
    standing: Standing = Standing.CURRENT


@dataclass(frozen=True)
class Entry:
    first_seen: str
    seen_by: str
    report: EnvironmentReport
    changes: tuple[Change, ...]
    """Since the entry before it."""


class History:
    """Each call is one transaction, and raises CanaryError where the database cannot be used."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders

    def past(self, environment: str) -> Past:
        with self._transaction() as database:
            query = "SELECT proof FROM states WHERE environment = ? AND proof NOT NULL ORDER BY number DESC"
            row = database.execute(query, [_key(environment)]).fetchone()
            last_good = _last_good(database, environment)
            since = baselines(_since_last_good(database, environment), last_good)
            return Past(last_good, from_json(Proof, row[0]) if row else None, since)

    def last_proven(self, environment: str) -> Snapshot | None:
        """The last good state in which the probes ran too."""
        query = "SELECT snapshot FROM states WHERE environment = ? AND good AND proof NOT NULL ORDER BY number DESC"
        with self._transaction() as database:
            row = database.execute(query, [_key(environment)]).fetchone()
            return from_json(Snapshot, row[0]) if row else None

    def record(self, diagnosis: Diagnosis, seen_by: Literal["agent", "check"]) -> EnvironmentReport:
        """Returns the report with its changes. An environment without a framework leaves no record."""
        report, snapshot = diagnosis.report, diagnosis.snapshot
        if not report.frameworks:
            return report
        key, good = _key(report.id), not report.errors
        proof = to_json(diagnosis.proof) if diagnosis.proof else None
        with self._transaction() as database:
            query = "SELECT number, digest, good, proof FROM states WHERE environment = ? ORDER BY number DESC"
            number, digest, was_good, was_probed = database.execute(query, [key]).fetchone() or (None,) * 4
            same_state = digest == snapshot.digest
            less_informed = was_probed and not proof and (good or not was_good)
            if same_state and not less_informed and (not was_probed or was_good == good):
                query = "UPDATE states SET good = ?, report = ?, proof = ? WHERE number = ?"
                database.execute(query, [good, to_json(report), proof, number])
            last_good = _last_good(database, report.id)
            if not same_state or (was_probed and not less_informed and was_good != good):
                database.execute(
                    "INSERT INTO states VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [key, report.checked_at, seen_by, snapshot.digest, good, to_json(snapshot), to_json(report), proof],
                )
                _prune(database, key)
        return replace(report, changes=changes_between(last_good, snapshot, report.findings) if last_good else ())

    def environments(self) -> list[str]:
        with self._transaction() as database:
            return [from_json(str, key) for (key,) in database.execute("SELECT DISTINCT environment FROM states")]

    def timeline(self, environment: str) -> list[Entry]:
        """Oldest first."""
        query = "SELECT first_seen, seen_by, report, snapshot FROM states WHERE environment = ? ORDER BY number"
        entries, previous = [], None
        with self._transaction() as database:
            for first_seen, seen_by, report_text, snapshot_text in database.execute(query, [_key(environment)]):
                report, snapshot = from_json(EnvironmentReport, report_text), from_json(Snapshot, snapshot_text)
                changes = changes_between(previous, snapshot, report.findings) if previous else ()
                entries.append(Entry(first_seen, seen_by, report, changes))
                previous = snapshot
        return entries

    def told(self) -> dict[str, AlertState]:
        with self._transaction() as database:
            rows = database.execute("SELECT environment, state FROM told")
            return {from_json(str, key): from_json(AlertState, state) for key, state in rows}

    def set_told(self, told: dict[str, AlertState]) -> None:
        with self._transaction() as database:
            rows = [(_key(environment), to_json(state)) for environment, state in told.items()]
            database.executemany("INSERT OR REPLACE INTO told VALUES (?, ?)", rows)

    def is_first(self, milestone: str) -> bool:
        """True once for each name, ever."""
        with self._transaction() as database:
            return database.execute("INSERT OR IGNORE INTO milestones VALUES (?)", [milestone]).rowcount == 1

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = self._folders.history
        self._folders.create_state()
        try:
            with contextlib.closing(self._connect()) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except (sqlite3.OperationalError, OSError) as error:
            raise CanaryError(f"cannot use {path}: {error}") from error
        except (sqlite3.DatabaseError, ValueError) as error:
            aside = path.with_name(f"{path.name}.corrupt-{timestamp()[:19].replace(':', '')}")
            with contextlib.suppress(OSError):
                path.rename(aside)
            raise CanaryError(f"{path} is corrupt ({error}); it was set aside as {aside.name}") from error

    def _connect(self) -> sqlite3.Connection:
        path = self._folders.history
        if not path.exists():
            path.touch(mode=0o600)
        database = sqlite3.connect(path, timeout=10, isolation_level=None)
        try:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise CanaryError(f"{path} was written by a later cudacanary, and is left as it is")
            if version == 0:
                database.executescript(_SCHEMA)
        except BaseException:
            database.close()
            raise
        return database


def _key(environment: str) -> str:
    """As JSON, because SQLite's text cannot hold a path that is not valid Unicode."""
    return to_json(environment)


def _last_good(database: sqlite3.Connection, environment: str) -> Snapshot | None:
    query = "SELECT snapshot FROM states WHERE environment = ? AND good ORDER BY number DESC"
    row = database.execute(query, [_key(environment)]).fetchone()
    return from_json(Snapshot, row[0]) if row else None


def _since_last_good(
    database: sqlite3.Connection, environment: str
) -> Iterator[tuple[EnvironmentReport, Callable[[], Snapshot]]]:
    query = "SELECT good, report, snapshot FROM states WHERE environment = ? ORDER BY number DESC"
    for _, report, snapshot in takewhile(lambda row: not row[0], database.execute(query, [_key(environment)])):
        yield from_json(EnvironmentReport, report), partial(from_json, Snapshot, snapshot)


def _prune(database: sqlite3.Connection, key: str) -> None:
    database.execute(
        """DELETE FROM states WHERE environment = :key
           AND number NOT IN (SELECT number FROM states WHERE environment = :key ORDER BY number DESC LIMIT :kept)
           AND number IS NOT (SELECT max(number) FROM states WHERE environment = :key AND good)""",
        {"key": key, "kept": STATES_KEPT},
    )
