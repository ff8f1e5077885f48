"""A machine that shares its home with another starts from the packages that last worked on that one."""

import contextlib
import sqlite3
from pathlib import Path

from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.history.database import key_of
from cudacanary.model.snapshot import Snapshot


def borrow_last_good(database: sqlite3.Connection, environment: str, other_history: Path) -> None:
    """Copy that state, unless this machine knows the environment. The driver, GPUs and tests were the other's."""
    key = [key_of(environment)]
    known = "SELECT 1 FROM states WHERE environment = ?1 UNION SELECT 1 FROM births WHERE environment = ?1"
    if database.execute(known, key).fetchone():
        return
    last_good = "SELECT first_seen, seen_by, snapshot, report FROM states WHERE environment = ? AND good"
    try:
        with contextlib.closing(sqlite3.connect(f"{other_history.as_uri()}?mode=ro", uri=True)) as other:
            row = other.execute(f"{last_good} ORDER BY number DESC", key).fetchone()
            births = other.execute("SELECT * FROM births WHERE environment = ?", key).fetchall()
        if not row:
            return
        first_seen, seen_by, stored, report = row
        state = replace(from_json(Snapshot, stored), driver=None, gpus=(), toolchain=None)
    except (sqlite3.Error, ValueError):  # that machine reports its own history's faults
        return
    values = [*key, first_seen, seen_by, state.digest, to_json(state), report]
    database.execute("INSERT INTO states VALUES (NULL, ?, ?, ?, ?, TRUE, ?, ?, NULL, NULL)", values)
    database.executemany("INSERT INTO births VALUES (?, ?, ?)", births)
