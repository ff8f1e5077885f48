"""Read and write the history. A row that cannot be read is passed over and left as it is."""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import partial
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.history.baseline import baselines
from cudacanary.history.borrowing import borrow_last_good
from cudacanary.history.database import key_of, transaction
from cudacanary.history.identity import follow
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.changes import Change, changes_between
from cudacanary.model.finding import Cause, Finding
from cudacanary.model.imports import ImportRecord
from cudacanary.model.kinds import Kind, Trait
from cudacanary.model.past import Past, Proof
from cudacanary.model.report import EnvironmentReport, timestamp
from cudacanary.model.report_json import environment_from_json, environment_to_json
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.folders import Folders

T = TypeVar("T")
STATES_KEPT = 200
# An environment's states since the user last accepted one. Nothing is compared with those before.
_STATES_THAT_COUNT = """states WHERE environment = :key
    AND number >= coalesce((SELECT first_state FROM baselines WHERE environment = :key), 0)"""


class Entry(Struct, frozen=True):
    """One state in an environment's timeline."""

    number: int
    first_seen: str
    seen_by: str
    report: EnvironmentReport
    changes: tuple[Change, ...]
    """Since the entry before it."""


class WorkingState(NamedTuple):
    """A state in which every check ran and none found an error."""

    number: int
    was_tested: bool


class _Latest(NamedTuple):
    number: int
    digest: str
    good: bool
    probed: bool


class _Write(Enum):
    NOTHING = auto()
    OVER_LATEST = auto()
    NEW_ROW = auto()


class _AlertRow(Struct):
    """An alert state as the `told` table has it."""

    reasons: tuple[str, ...] = ()
    standing: Standing = Standing.CURRENT
    causes: tuple[Cause, ...] | None = None
    """The same as `reasons`, with each culprit apart. The first release did not write it."""
    broken: tuple[str, ...] = ()
    birth: tuple[str, ...] = ()


class History:
    """The history of every environment. Each call is one transaction, and raises CanaryError if that fails."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.unreadable = 0
        """How many states `timeline` has passed over."""

    @contextlib.contextmanager
    def _about(self, environment: str) -> Iterator[sqlite3.Connection]:
        """A transaction in which the rows under an id are those of the environment that stands there now."""
        with transaction(self._folders) as database:
            if top := self._folders.top:
                borrow_last_good(database, environment, top / self._folders.history.name)
            follow(database, environment)
            yield database

    def past(self, environment: str) -> Past:
        with self._about(environment) as database:
            proof = _latest(Proof, "proof", "proof NOT NULL", database, environment)
            last_good = _latest(Snapshot, "snapshot", "good", database, environment)
            broken = takewhile(lambda row: not row[0], _states(database, environment))
            since = baselines(((report, state) for _, report, state in broken), last_good)
            quiet = (state for good, report, state in _states(database, environment) if good and report.is_quiet)
            alarms: dict[str, tuple[str, ...]] = {}
            for _, report, state in takewhile(lambda _: len(alarms) < 2, _states(database, environment)):
                alarms.setdefault(state.digest, tuple(str(alarm.cause) for alarm in report.alarms))
            return Past(last_good, proof, since, next(quiet, None), _imports(database, environment), alarms)

    def accept(self, environment: str) -> None:
        """Make the latest state the first that counts, and excuse the imports that fail in it."""
        with self._about(environment) as database:
            state = _latest(Snapshot, "snapshot", "TRUE", database, environment) or Snapshot()
            imports = to_json(_imports(database, environment).accepting(state))
            latest = "SELECT max(number) FROM states WHERE environment = :key"
            database.execute(
                f"INSERT OR REPLACE INTO baselines VALUES (:key, :imports, ({latest}))",
                {"key": key_of(environment), "imports": imports},
            )

    def working_states(self, environment: str) -> list[WorkingState]:
        """Those to go back to, the best first: one that was never tested does not displace one known to work."""
        query = f"SELECT number, proof NOT NULL FROM {_STATES_THAT_COUNT} AND good ORDER BY 2 DESC, number DESC"
        with self._about(environment) as database:
            return [
                WorkingState(number, bool(tested))
                for number, tested in database.execute(query, {"key": key_of(environment)})
            ]

    def snapshot(self, environment: str, number: int) -> Snapshot | None:
        query = "SELECT snapshot FROM states WHERE environment = ? AND number = ?"
        with self._about(environment) as database:
            row = database.execute(query, [key_of(environment), number]).fetchone()
        return _decoded(Snapshot, row[0]) if row else None

    def latest_number(self, environment: str, *, unless_in: Collection[int] = ()) -> int | None:
        """The number of the latest state. It is stored again, as untested, for as long as its number is taken.

        Files can change where no snapshot shows it, as when an extension is compiled again.
        """
        latest = "SELECT max(number) FROM states WHERE environment = ?"
        repeat = """INSERT INTO states SELECT NULL, environment, ?, seen_by, digest, good, snapshot, report, NULL
            FROM states WHERE number = ?"""
        with self._about(environment) as database:
            number: int | None = database.execute(latest, [key_of(environment)]).fetchone()[0]
            while number in unless_in:
                number = database.execute(repeat, [timestamp(), number]).lastrowid
        return number

    def record(
        self, diagnosis: Diagnosis, seen_by: Literal["agent", "check"], *, even_without_framework: bool = False
    ) -> EnvironmentReport:
        """Store a diagnosis, and return its report with the changes since the last good state."""
        report, snapshot = diagnosis.report, diagnosis.snapshot
        if not (report.frameworks or report.errors or diagnosis.has_imports or even_without_framework):
            return report
        key, proof = key_of(report.id), to_json(diagnosis.proof) if diagnosis.proof else None
        columns = [snapshot.digest, report.is_good, to_json(snapshot), environment_to_json(report), proof]
        with self._about(report.id) as database:
            query = "SELECT number, digest, good, proof NOT NULL FROM states WHERE environment = ? ORDER BY number DESC"
            row = database.execute(query, [key]).fetchone()
            write = _what_to_write(_Latest(*row), diagnosis) if row else _Write.NEW_ROW
            if diagnosis.is_provisional and not report.errors:  # it must not become what the probes compare with
                write = _Write.NOTHING
            if diagnosis.import_record:
                query = "INSERT INTO baselines VALUES (?, ?, NULL) ON CONFLICT (environment) DO UPDATE SET imports = ?2"
                database.execute(query, [key, to_json(diagnosis.import_record)])
            if write is _Write.OVER_LATEST:  # this comes first, since it can take away what looked good
                query = "UPDATE states SET digest = ?, good = ?, snapshot = ?, report = ?, proof = ? WHERE number = ?"
                database.execute(query, [*columns, row[0]])
            last_good = _last_without(report.errors, database, report.id)
            if write is _Write.NEW_ROW:
                values = [key, report.checked_at, seen_by, *columns]
                database.execute("INSERT INTO states VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", values)
                _prune(database, key)
        return replace(report, changes=changes_between(last_good, snapshot, report.findings) if last_good else ())

    def environments(self) -> list[str]:
        with transaction(self._folders) as database:
            keys = database.execute("SELECT DISTINCT environment FROM states").fetchall()
        return [id for (key,) in keys if (id := _decoded(str, key))]

    def timeline(self, environment: str) -> list[Entry]:
        """An environment's states, oldest first."""
        query = "SELECT number, first_seen, seen_by, report, snapshot FROM states WHERE environment = ? ORDER BY number"
        with self._about(environment) as database:
            rows = database.execute(query, [key_of(environment)]).fetchall()
        entries, previous = [], None
        for number, first_seen, seen_by, report_text, snapshot_text in rows:
            report, snapshot = _readable(environment_from_json, report_text), _decoded(Snapshot, snapshot_text)
            if not report or not snapshot:
                self.unreadable += 1
                continue
            changes = changes_between(previous, snapshot, report.findings) if previous else ()
            entries.append(Entry(number, first_seen, seen_by, report, changes))
            previous = snapshot
        return entries

    def alert_states(self) -> dict[str, AlertState]:
        with transaction(self._folders) as database:
            rows = database.execute("SELECT environment, state FROM told").fetchall()
        pairs = ((_decoded(str, key), _readable(_alert_state, text)) for key, text in rows)
        return {id: state for id, state in pairs if id and state}

    def save_alert_states(self, states: Mapping[str, AlertState]) -> None:
        rows = [(key_of(id), to_json(_alert_row(state))) for id, state in states.items()]
        with transaction(self._folders) as database:
            database.executemany("INSERT OR REPLACE INTO told VALUES (?, ?)", rows)

    def is_first(self, milestone: str) -> bool:
        """True once for each name, ever."""
        with transaction(self._folders) as database:
            return database.execute("INSERT OR IGNORE INTO milestones VALUES (?)", [milestone]).rowcount == 1

    def milestones(self) -> set[str]:
        with transaction(self._folders) as database:
            return {name for (name,) in database.execute("SELECT name FROM milestones")}


def _what_to_write(latest: _Latest, diagnosis: Diagnosis) -> _Write:
    """What a diagnosis adds to the latest row. The same state is stored again only where it is now better known."""
    report = diagnosis.report
    # The first release knew no compilers, and finding them is no change.
    if latest.digest not in (diagnosis.snapshot.digest, replace(diagnosis.snapshot, toolchain=None).digest):
        return _Write.NEW_ROW
    if not report.is_complete:
        return _Write.NOTHING
    if not latest.probed:
        return _Write.OVER_LATEST
    if latest.good and not report.is_good:  # it did work, so that row stays
        return _Write.NEW_ROW
    if not diagnosis.proof:  # the checks alone cannot overrule a probe
        return _Write.NOTHING
    return _Write.OVER_LATEST if latest.good == report.is_good else _Write.NEW_ROW


def _last_without(errors: Sequence[Finding], database: sqlite3.Connection, environment: str) -> Snapshot | None:
    """The last good state. If a test found one of the errors, a state that was never tested may have had it too."""
    needs_test = any(error.kind.has(Trait.FOUND_BY_RUNNING) for error in errors)
    tested = _latest(Snapshot, "snapshot", "good AND proof NOT NULL", database, environment) if needs_test else None
    return tested or _latest(Snapshot, "snapshot", "good", database, environment)


def _readable(read: Callable[[str], T], text: str) -> T | None:
    try:
        return read(text)
    except ValueError:
        return None


def _decoded(kind: type[T], text: str) -> T | None:
    return _readable(partial(from_json, kind), text)


def _alert_row(state: AlertState) -> _AlertRow:
    return _AlertRow(tuple(map(str, state.announced)), state.standing, state.announced, state.broken, state.birth)


def _alert_state(text: str) -> AlertState:
    row = from_json(_AlertRow, text)
    if row.causes is not None:
        return AlertState(row.causes, row.standing, row.broken, row.birth)
    # A reason is an id and its culprits, with spaces between. Taken as one, they still give the same text.
    reasons = (reason.split(" ", 1) for reason in row.reasons)
    return AlertState(tuple(Cause(Kind(id), tuple(culprits)) for id, *culprits in reasons), row.standing)


def _latest(kind: type[T], column: str, condition: str, database: sqlite3.Connection, environment: str) -> T | None:
    """A column of the latest readable row that meets a condition."""
    query = f"SELECT {column} FROM {_STATES_THAT_COUNT} AND {condition} ORDER BY number DESC"
    rows = database.execute(query, {"key": key_of(environment)})
    return next(filter(None, (_decoded(kind, text) for (text,) in rows)), None)


def _states(database: sqlite3.Connection, environment: str) -> Iterator[tuple[bool, EnvironmentReport, Snapshot]]:
    """The readable ones, newest first, each with whether it is good."""
    query = f"SELECT good, report, snapshot FROM {_STATES_THAT_COUNT} ORDER BY number DESC"
    for good, report_text, snapshot_text in database.execute(query, {"key": key_of(environment)}):
        report, snapshot = _readable(environment_from_json, report_text), _decoded(Snapshot, snapshot_text)
        if report and snapshot:
            yield good, report, snapshot


def _imports(database: sqlite3.Connection, environment: str) -> ImportRecord:
    row = database.execute("SELECT imports FROM baselines WHERE environment = ?", [key_of(environment)]).fetchone()
    return (_decoded(ImportRecord, row[0]) if row else None) or ImportRecord()


def _prune(database: sqlite3.Connection, key: str) -> None:
    """Keep the latest states, and the last good one both with and without tests."""
    database.execute(
        """DELETE FROM states WHERE environment = :key
           AND number NOT IN (SELECT number FROM states WHERE environment = :key ORDER BY number DESC LIMIT :kept)
           AND number NOT IN
               (SELECT max(number) FROM states WHERE environment = :key AND good GROUP BY proof IS NULL)""",
        {"key": key, "kept": STATES_KEPT},
    )
