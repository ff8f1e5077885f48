"""Keep each history with its environment when that is renamed or replaced, or shared with another machine."""

import contextlib
import os
import sqlite3
from pathlib import Path

from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.history.database import key_of
from cudacanary.inventory.environment.identity import (
    EnvironmentIdentity,
    identity_at,
    is_same_environment,
    is_same_life,
)
from cudacanary.model.snapshot import Snapshot


# MERGED Keep each history with its environment. The rows are filed by path, and paths get renamed and reused.
def former_key(id: str) -> str:
    """The key of the rows of the environments that stood at a path before the present one."""
    return to_json([id])


def follow(database: sqlite3.Connection, id: str) -> None:
    """Make the rows under an id those of the environment that stands there now."""
    if not (birth := identity_at(id)):
        return
    key, births = key_of(id), _births(database)
    if key in births:
        if births[key] == (id, birth):
            return
        if not is_same_life(birth, births[key][1]):
            # The one that stood here may have been renamed, and come for its rows later.
            _refile(database, key, former_key(id))
    if not database.execute("SELECT 1 FROM states WHERE environment = ?", [key]).fetchone():
        for old_key, (old_id, old_birth) in _births(database).items():
            if old_key != key and is_same_environment(id, birth, old_id, old_birth):
                _refile(database, old_key, key)
                _rewrite_paths(database, key, old_id, id)
                break
    database.execute("INSERT OR REPLACE INTO births VALUES (?, ?, ?)", [key, key, to_json(birth)])


def _births(database: sqlite3.Connection) -> dict[str, tuple[str, EnvironmentIdentity]]:
    """By the key of its rows, where each environment was last seen, and its birth."""
    births = {}
    for key, id, birth in database.execute("SELECT environment, id, birth FROM births"):
        with contextlib.suppress(ValueError):
            births[key] = from_json(str, id), tuple(from_json(list[str], birth))
    return births


def _refile(database: sqlite3.Connection, old_key: str, new_key: str) -> None:
    """A row with kept files is never deleted, since a save is known by its number."""
    for table, condition in (("states", "manifest IS NULL"), ("baselines", "TRUE"), ("births", "TRUE")):
        database.execute(f"DELETE FROM {table} WHERE environment = ? AND {condition}", [new_key])
        database.execute(f"UPDATE {table} SET environment = ? WHERE environment = ?", [new_key, old_key])


def _rewrite_paths(database: sqlite3.Connection, key: str, old_id: str, id: str) -> None:
    """Or else every library would seem to have changed its place."""
    old, new = (to_json(path + os.sep)[1:-1] for path in (old_id, id))
    database.execute("UPDATE states SET snapshot = replace(snapshot, ?, ?) WHERE environment = ?", [old, new, key])


# MERGED A machine that shares its home with another starts from the packages that last worked on that one.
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
