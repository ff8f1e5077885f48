"""The history's SQLite file, and its migration from older formats. docs/files.md describes the format."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import Manifest
from cudacanary.messages import Sentence, say
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.finding import Cause, Kind
from cudacanary.model.report import timestamp
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders

FORMAT_VERSION = 2

# Format 1 has some or all of these tables, and lacks the column `manifest`.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS states (
        number INTEGER PRIMARY KEY,
        environment TEXT NOT NULL,
        first_seen TEXT NOT NULL,
        seen_by TEXT NOT NULL,
        digest TEXT NOT NULL,
        good INTEGER NOT NULL,
        snapshot TEXT NOT NULL,
        report TEXT NOT NULL,
        proof TEXT
    )""",
    "ALTER TABLE states ADD COLUMN manifest TEXT",
    "CREATE INDEX IF NOT EXISTS states_by_environment ON states (environment, number)",
    "CREATE TABLE IF NOT EXISTS told (environment TEXT PRIMARY KEY, state TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS milestones (name TEXT PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS baselines (environment TEXT PRIMARY KEY, imports TEXT, first_state INTEGER)",
    "CREATE TABLE IF NOT EXISTS births (environment TEXT PRIMARY KEY, id TEXT NOT NULL, birth TEXT NOT NULL)",
)


class _Format1Alert(Struct):
    reasons: tuple[str, ...] = ()
    """Each is a finding's id and its culprits, separated by spaces. The first release wrote only this field."""
    standing: Standing = Standing.CURRENT
    causes: tuple[Cause, ...] | None = None
    broken: tuple[str, ...] = ()


class _Format1State(Struct):
    digest: str
    numbers: tuple[int, ...]
    kept_at: float


class _Format1Index(Struct):
    states: tuple[_Format1State, ...]


@contextlib.contextmanager
def transaction(folders: Folders) -> Iterator[sqlite3.Connection]:
    """Open the history and yield one transaction.

    Raises CanaryError if the file cannot be used. A file that SQLite reports as corrupt is renamed.
    """
    path = folders.history
    folders.create_state()
    try:
        with contextlib.closing(_connect(path)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            _bring_up_to_date(database, folders)
            yield database
    except (sqlite3.Error, OSError) as error:
        if type(error) is not sqlite3.DatabaseError:  # its subclasses mean a full disk, a lock or a bug
            raise CanaryError(say("cannot use {path}: {error}", path=path, error=error)) from error
        aside = path.with_name(f"{path.name}.corrupt-{timestamp()[:19].replace(':', '')}")
        with contextlib.suppress(OSError):
            path.rename(aside)
        corrupt = Sentence("{path} is corrupt ({error}); it was set aside as {aside}")
        raise CanaryError(corrupt(path=path, error=error, aside=aside.name)) from error


def key_of(environment: str) -> str:
    """Return an environment's id as JSON, because SQLite text cannot hold a path that is not valid Unicode."""
    return to_json(environment)


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=10, isolation_level=None)
    # Invalid UTF-8 then makes only its own row unreadable, not the whole query.
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def _bring_up_to_date(database: sqlite3.Connection, folders: Folders) -> None:
    """Create the tables, or migrate them from an earlier format. Raises CanaryError for a later format."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise CanaryError(say("{path} was written by a later cudacanary, and is left as it is", path=folders.history))
    if version == FORMAT_VERSION:
        return
    for statement in _SCHEMA:
        database.execute(statement)
    if version == 1:
        _migrate_format_1(database, folders)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _migrate_format_1(database: sqlite3.Connection, folders: Folders) -> None:
    """Migrate a history from format 1 to format 2 in the open transaction, skipping unreadable rows and files."""
    for key, text in database.execute("SELECT environment, state FROM told").fetchall():
        with contextlib.suppress(ValueError):
            state = _alert_state(from_json(_Format1Alert, text))
            database.execute("UPDATE told SET state = ? WHERE environment = ?", [to_json(state), key])
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        with contextlib.suppress(ValueError):
            for kept in from_json(_Format1Index, UNWATCHED.text_of(folder / "index.json")).states:
                with contextlib.suppress(OSError, ValueError):
                    _link_kept_files(database, kept, folder)


def _alert_state(told: _Format1Alert) -> AlertState:
    # A reason's culprits are treated as a single culprit, which gives the same text.
    reasons = (reason.split(" ", 1) for reason in told.reasons)
    causes = told.causes or tuple(Cause(Kind(id), tuple(culprits)) for id, *culprits in reasons)
    return AlertState(causes, told.standing, told.broken)


def _link_kept_files(database: sqlite3.Connection, kept: _Format1State, folder: Path) -> None:
    """Link kept files to the rows whose numbers they list, if those rows have the same packages.

    The numbers restart after a corrupt history is renamed, so they may belong to other states.
    """
    owners = from_json(Manifest, (folder / f"{kept.digest}.json").read_bytes()).owners
    for number in kept.numbers:
        for first_seen, text in database.execute("SELECT first_seen, snapshot FROM states WHERE number = ?", [number]):
            snapshot = from_json(Snapshot, text)
            names = {owner.key.name for owner in owners}
            # A snapshot omits eggs and includes the user site. A row older than the files has not reused the number.
            is_older = first_seen <= timestamp(kept.kept_at)
            pairs = [(each.release, snapshot.releases(each.key.ecosystem).get(each.key.name)) for each in owners]
            has_same_names = names - {""} == {*snapshot.wheels, *snapshot.conda}
            if all(theirs in (ours, None) for ours, theirs in pairs) and (has_same_names or is_older):
                database.execute("UPDATE states SET manifest = ? WHERE number = ?", [kept.digest, number])
