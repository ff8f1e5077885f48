"""The history's SQLite file. docs/files.md describes its format."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.model.report import timestamp
from cudacanary.sentences import system as say
from cudacanary.system.folders import Folders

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


@contextlib.contextmanager
def transaction(folders: Folders) -> Iterator[sqlite3.Connection]:
    """One transaction.

    Raises CanaryError where the file cannot be used, and sets it aside if SQLite calls it corrupt.
    """
    path = folders.history
    folders.create_state()
    try:
        with contextlib.closing(_connect(path)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            _bring_up_to_date(database, folders)
            yield database
    except (sqlite3.Error, OSError) as error:
        if type(error) is not sqlite3.DatabaseError:  # its subclasses are for a full disk, a lock or a mistake of ours
            raise CanaryError(say.HISTORY_UNUSABLE(path=path, error=error)) from error
        aside = path.with_name(f"{path.name}.corrupt-{timestamp()[:19].replace(':', '')}")
        with contextlib.suppress(OSError):
            path.rename(aside)
        raise CanaryError(say.HISTORY_CORRUPT(path=path, error=error, aside=aside.name)) from error


def key_of(environment: str) -> str:
    """An environment's id as JSON, because SQLite's text cannot hold a path that is not valid Unicode."""
    return to_json(environment)


def _connect(path: Path) -> sqlite3.Connection:
    if not path.exists():
        path.touch(mode=0o600)
    database = sqlite3.connect(path, timeout=10, isolation_level=None)
    # Bytes that are not UTF-8 then spoil their own row, and not the whole query.
    database.text_factory = lambda data: data.decode(errors="replace")
    return database


def _bring_up_to_date(database: sqlite3.Connection, folders: Folders) -> None:
    """Create the tables, or migrate those of an earlier format. Raises CanaryError for a later one."""
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT_VERSION:
        raise CanaryError(say.HISTORY_TOO_NEW(path=folders.history))
    if version == FORMAT_VERSION:
        return
    for statement in _SCHEMA:
        database.execute(statement)
    if version == 1:
        from cudacanary.history.migration import migrate_format_1

        migrate_format_1(database, folders)
    database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
