"""Read and write the history. Unreadable rows are skipped and left unchanged."""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import Enum, auto
from functools import partial
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.history.database import key_of, transaction
from cudacanary.history.identity import borrow_last_good, follow_renames, former_key
from cudacanary.model.alerts import AlertState
from cudacanary.model.baselines import Baselines, GoodState, Proof, StoredState, Verdict, to_retain
from cudacanary.model.changes import Change, changes_between
from cudacanary.model.finding import Finding, Trait
from cudacanary.model.imports import ImportRecord
from cudacanary.model.locks import KnownSet
from cudacanary.model.report import EnvironmentReport, timestamp
from cudacanary.model.report_json import environment_from_json, environment_to_json
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.files.folders import Folders

T = TypeVar("T")
STATES_KEPT, _SETS_KNOWN = 200, 20
# An environment's states since the user last accepted one. Nothing is compared with those before.
_STATES_THAT_COUNT = """states WHERE environment = :key
    AND number >= coalesce((SELECT first_state FROM baselines WHERE environment = :key), 0)"""
Recorder = Literal["agent", "check", "fix", "undo", "upgrade"]
"""Who recorded a state. `fix`, `undo` and `upgrade` also created it, and every other command counts as `check`."""


class Entry(Struct, frozen=True):
    """One state in an environment's timeline."""

    number: int
    first_seen: str
    seen_by: Recorder
    report: EnvironmentReport
    changes: tuple[Change, ...]
    """The changes since the previous entry."""


class _Latest(NamedTuple):
    number: int
    digest: str
    good: bool
    probed: bool


class _Write(Enum):
    NOTHING = auto()
    OVER_LATEST = auto()
    NEW_ROW = auto()


class History:
    """The history of every environment. Each call is one transaction, and raises CanaryError if that fails."""

    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.unreadable = 0
        """The number of unreadable states that `timeline` has skipped."""

    @contextlib.contextmanager
    def _transaction_for(self, environment: str) -> Iterator[sqlite3.Connection]:
        """Yield a transaction in which the rows under an id belong to the environment that is at that path."""
        with transaction(self._folders) as database:
            if top := self._folders.top:
                borrow_last_good(database, environment, top / self._folders.history.name)
            follow_renames(database, environment)
            yield database

    def baselines(self, environment: str) -> Baselines:
        query = f"SELECT number, snapshot FROM {_STATES_THAT_COUNT} AND good AND proof NOT NULL ORDER BY number DESC"
        with self._transaction_for(environment) as database:
            rows = ((number, _decoded(Snapshot, text)) for number, text in database.execute(query, _keys(environment)))
            tested = next((GoodState(snapshot, number) for number, snapshot in rows if snapshot), None)
            proof = _latest(Proof, "proof", "proof NOT NULL", database, environment)
            baselines = Baselines.of(_states(database, environment), tested, _imports(database, environment), proof)
            return replace(baselines, known_sets=tuple(_known_sets(database, environment)))

    def accept(self, environment: str) -> None:
        """Stop comparing with the states before the latest, and accept what fails in the latest."""
        with self._transaction_for(environment) as database:
            state = _latest(Snapshot, "snapshot", "TRUE", database, environment) or Snapshot()
            imports = to_json(_imports(database, environment).accepting(state))
            latest = "SELECT max(number) FROM states WHERE environment = :key"
            query = f"INSERT OR REPLACE INTO baselines VALUES (:key, :imports, ({latest}))"
            database.execute(query, {"key": key_of(environment), "imports": imports})
            if proof := _latest(Proof, "proof", "proof NOT NULL", database, environment):
                query = f"UPDATE states SET proof = :proof WHERE number = ({latest})"
                database.execute(query, {"key": key_of(environment), "proof": to_json(proof.accepting())})

    def kept_states(self, environment: str, kept_at: Mapping[str, float]) -> dict[str, list[Verdict]]:
        """Return the rows of each kept state, oldest first. `kept_at` maps each state's digest to its time.

        Kept files without a row, as after the loss of a history, get a placeholder row that only gives them a number.
        """
        query = f"""SELECT number, number IN (SELECT number FROM {_STATES_THAT_COUNT} AND good), proof NOT NULL
            FROM states WHERE manifest = :digest AND environment IN (:key, :former) ORDER BY number"""
        insert = "INSERT INTO states VALUES (NULL, :former, :time, 'check', '', FALSE, '{}', '{}', NULL, :digest)"
        rows = {}
        with self._transaction_for(environment) as database:
            for digest, time in kept_at.items():
                values = {**_keys(environment), "digest": digest, "time": timestamp(time)}
                if not database.execute(query, values).fetchone():
                    database.execute(insert, values)
                rows[digest] = [Verdict(*row) for row in database.execute(query, values)]
        return rows

    def link_files(self, environment: str, digest: str, others: Collection[str]) -> bool:
        """Link kept files to the latest state, and unlink all but those and `others`. Return False without a state.

        Files can change while the snapshot stays the same, as when an extension is recompiled. That adds a new state.
        """
        repeat = """INSERT INTO states
            SELECT NULL, environment, :time, seen_by, digest, good, snapshot, report, NULL, :digest
            FROM states WHERE number = :number"""
        values: dict[str, object] = {**_keys(environment), "digest": digest, "time": timestamp()}
        with self._transaction_for(environment) as database:
            linked = database.execute("SELECT DISTINCT manifest FROM states WHERE environment = :key", values)
            for (dropped,) in linked.fetchall():
                if dropped not in (None, digest, *others):
                    query = "UPDATE states SET manifest = NULL WHERE environment = :key AND manifest = :dropped"
                    database.execute(query, values | {"dropped": dropped})
            query = "SELECT number, manifest FROM states WHERE environment = :key ORDER BY number DESC"
            if not (row := database.execute(query, values).fetchone()):
                return False
            link = "UPDATE states SET manifest = :digest WHERE number = :number"
            database.execute(link if row[1] in (None, digest) else repeat, values | {"number": row[0]})
        return True

    def snapshot(self, environment: str, number: int | None = None) -> Snapshot | None:
        """Return the snapshot of the state with this number, or of the latest state."""
        query = "SELECT snapshot FROM states WHERE environment = ? AND number = coalesce(?, number)"
        with self._transaction_for(environment) as database:
            row = database.execute(f"{query} ORDER BY number DESC", [key_of(environment), number]).fetchone()
        return _decoded(Snapshot, row[0]) if row else None

    def record(self, diagnosis: Diagnosis, seen_by: Recorder, *, even_without_framework: bool = False) -> None:
        report, snapshot = replace(diagnosis.report, changes=(), compared_with=None), diagnosis.snapshot
        if not (report.frameworks or report.errors or diagnosis.has_imports or even_without_framework):
            return
        key, proof = key_of(report.id), to_json(diagnosis.proof) if diagnosis.proof else None
        columns = [snapshot.digest, report.is_good, to_json(snapshot), environment_to_json(report), proof]
        with self._transaction_for(report.id) as database:
            query = "SELECT number, digest, good, proof NOT NULL FROM states WHERE environment = ? ORDER BY number DESC"
            row = database.execute(query, [key]).fetchone()
            write = _what_to_write(_Latest(*row), diagnosis) if row else _Write.NEW_ROW
            if diagnosis.is_provisional and not report.errors:  # it must not become the probes' baseline
                write = _Write.NOTHING
            if diagnosis.import_record:
                query = "INSERT INTO baselines VALUES (?, ?, NULL) ON CONFLICT (environment) DO UPDATE SET imports = ?2"
                database.execute(query, [key, to_json(diagnosis.import_record)])
            if write is _Write.OVER_LATEST:
                query = "UPDATE states SET digest = ?, good = ?, snapshot = ?, report = ?, proof = ? WHERE number = ?"
                database.execute(query, [*columns, row[0]])
            if write is _Write.NEW_ROW:
                values = [key, report.checked_at, seen_by, *columns]
                database.execute("INSERT INTO states VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)
                _prune(database, key)

    def recall(self, diagnosis: Diagnosis) -> Diagnosis:
        """Give a diagnosis without tests the verdict that they gave when its packages and project were last the same.

        This is for a switch back from other packages. After a mere reinstall, the last verdict says nothing new.
        """
        now = diagnosis.report
        if diagnosis.proof or not diagnosis.is_provisional or not diagnosis.situation or not now.is_good:
            return diagnosis
        query = f"SELECT instr(proof, :situation), report FROM {_STATES_THAT_COUNT} AND proof NOT NULL"
        values = {"key": key_of(now.id), "situation": diagnosis.situation}
        with self._transaction_for(now.id) as database:
            rows = enumerate(database.execute(f"{query} ORDER BY number DESC", values))
            age, text = next(((age, text) for age, (is_same, text) in rows if is_same), (0, ""))
        then = _readable(environment_from_json, text) if age else None
        # An error that no package is blamed for may have passed by itself.
        if not then or _blamed_on(diagnosis.snapshot.versions, then) != then.errors:
            return diagnosis
        if not all(error.kind.has(Trait.REMEMBERED) for error in then.errors):  # the checks would have found it again
            return diagnosis
        report = replace(then.brought_up_to(now), changes=now.changes, compared_with=now.compared_with)
        return replace(diagnosis, report=report, is_recalled=True)

    def environments(self) -> list[str]:
        with transaction(self._folders) as database:
            keys = database.execute("SELECT DISTINCT environment FROM states").fetchall()
        return [id for (key,) in keys if (id := _decoded(str, key))]

    def latest_report(self, environment: str) -> EnvironmentReport | None:
        query = "SELECT report FROM states WHERE environment = ? ORDER BY number DESC LIMIT 1"
        with self._transaction_for(environment) as database:
            row = database.execute(query, [key_of(environment)]).fetchone()
        return _readable(environment_from_json, row[0]) if row else None

    def timeline(self, environment: str) -> list[Entry]:
        """Return an environment's states, oldest first."""
        query = "SELECT number, first_seen, seen_by, report, snapshot FROM states WHERE environment = ? ORDER BY number"
        with self._transaction_for(environment) as database:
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
        pairs = ((_decoded(str, key), _decoded(AlertState, text)) for key, text in rows)
        return {id: state for id, state in pairs if id and state}

    def save_alert_states(self, states: Mapping[str, AlertState]) -> None:
        rows = [(key_of(id), to_json(state)) for id, state in states.items()]
        with transaction(self._folders) as database:
            database.executemany("INSERT OR REPLACE INTO told VALUES (?, ?)", rows)

    def is_first(self, milestone: str) -> bool:
        """Record a milestone, and return True only the first time."""
        with transaction(self._folders) as database:
            return database.execute("INSERT OR IGNORE INTO milestones VALUES (?)", [milestone]).rowcount == 1

    def milestones(self) -> set[str]:
        with transaction(self._folders) as database:
            return {name for (name,) in database.execute("SELECT name FROM milestones")}


def _what_to_write(latest: _Latest, diagnosis: Diagnosis) -> _Write:
    """Decide how to store a diagnosis. An unchanged state is written again only if more is known about it."""
    report = diagnosis.report
    # The first release recorded no compilers, so finding them is not a change.
    if latest.digest not in (diagnosis.snapshot.digest, replace(diagnosis.snapshot, toolchain=None).digest):
        return _Write.NEW_ROW
    if not report.is_complete:
        return _Write.NOTHING
    if not latest.probed:
        return _Write.OVER_LATEST
    if latest.good and not report.is_good:  # keep the row that shows that it worked
        return _Write.NEW_ROW
    if not diagnosis.proof:  # the checks alone cannot overrule a probe
        return _Write.NOTHING
    return _Write.OVER_LATEST if latest.good == report.is_good else _Write.NEW_ROW


def _keys(environment: str) -> dict[str, str]:
    """Return the query parameters `key` and `former`."""
    return {"key": key_of(environment), "former": former_key(environment)}


def _readable(read: Callable[[str], T], text: str) -> T | None:
    try:
        return read(text)
    except ValueError:
        return None


def _decoded(kind: type[T], text: str) -> T | None:
    return _readable(partial(from_json, kind), text)


def _latest(kind: type[T], column: str, condition: str, database: sqlite3.Connection, environment: str) -> T | None:
    """Decode a column of the latest readable row that meets a condition."""
    query = f"SELECT {column} FROM {_STATES_THAT_COUNT} AND {condition} ORDER BY number DESC"
    rows = database.execute(query, {"key": key_of(environment)})
    return next(filter(None, (_decoded(kind, text) for (text,) in rows)), None)


def _states(database: sqlite3.Connection, environment: str) -> Iterator[StoredState]:
    """Yield the readable states, newest first."""
    query = f"SELECT number, good, report, snapshot FROM {_STATES_THAT_COUNT} ORDER BY number DESC"
    for number, good, report_text, snapshot_text in database.execute(query, _keys(environment)):
        report, snapshot = _readable(environment_from_json, report_text), _decoded(Snapshot, snapshot_text)
        if report and snapshot:
            yield StoredState(number, snapshot, report, bool(good))


def _known_sets(database: sqlite3.Connection, environment: str) -> Iterator[KnownSet]:
    """Yield the latest sets of packages that passed their tests, or in which a package was blamed for an error."""
    columns = "snapshot, CASE WHEN good THEN NULL ELSE report END"
    query = f"SELECT {columns} FROM {_STATES_THAT_COUNT} AND (proof NOT NULL OR NOT good) ORDER BY number DESC"
    for snapshot_text, report_text in database.execute(f"{query} LIMIT {_SETS_KNOWN}", _keys(environment)):
        versions = snapshot.versions if (snapshot := _decoded(Snapshot, snapshot_text)) else {}
        if not report_text:
            yield KnownSet(versions, None)
        elif (report := _readable(environment_from_json, report_text)) and (errors := _blamed_on(versions, report)):
            yield KnownSet(versions, errors[0].heading)


def _blamed_on(packages: Collection[str], report: EnvironmentReport) -> list[Finding]:
    return [error for error in report.errors if any(culprit.name in packages for culprit in error.culprits)]


def _imports(database: sqlite3.Connection, environment: str) -> ImportRecord:
    row = database.execute("SELECT imports FROM baselines WHERE environment = ?", [key_of(environment)]).fetchone()
    return (_decoded(ImportRecord, row[0]) if row else None) or ImportRecord()


def _prune(database: sqlite3.Connection, key: str) -> None:
    """Delete the old states, except the baselines and those whose files are kept."""
    query = "SELECT number, good, proof NOT NULL FROM states WHERE environment = ? ORDER BY number"
    states = [Verdict(*row) for row in database.execute(query, [key])]
    old = {state.number for state in states[:-STATES_KEPT]} - to_retain(states)
    database.executemany("DELETE FROM states WHERE number = ? AND manifest IS NULL", [(number,) for number in old])
