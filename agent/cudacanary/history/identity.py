"""Keep each history with its environment. Rows are keyed by path, and paths get renamed, reused and shared."""

import contextlib
import os
import sqlite3
from pathlib import Path

from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.history.database import key_of
from cudacanary.inventory.environment.locate import (
    EnvironmentIdentity,
    identities_match,
    identity_at,
    is_same_environment,
)
from cudacanary.model.snapshot import Snapshot


def former_key(id: str) -> str:
    """Return the key for the rows of earlier environments at the same path."""
    return to_json([id])


def follow_renames(database: sqlite3.Connection, id: str) -> None:
    """Move rows so that those under `id` belong to the environment that is at that path."""
    if not (identity := identity_at(id)):
        return
    key, known = key_of(id), _identities(database)
    if key in known:
        if known[key] == (id, identity):
            return
        if not identities_match(identity, known[key][1]):
            # The previous environment may have been renamed, and can claim its rows later.
            _move_rows(database, key, former_key(id))
    if not database.execute("SELECT 1 FROM states WHERE environment = ?", [key]).fetchone():
        for old_key, (old_id, old_identity) in _identities(database).items():
            if old_key != key and is_same_environment(id, identity, old_id, old_identity):
                _move_rows(database, old_key, key)
                _rewrite_paths(database, key, old_id, id)
                break
    database.execute("INSERT OR REPLACE INTO births VALUES (?, ?, ?)", [key, key, to_json(identity)])


def _identities(database: sqlite3.Connection) -> dict[str, tuple[str, EnvironmentIdentity]]:
    """Return each environment's last known path and identity, by the key of its rows."""
    identities = {}
    for key, id, identity in database.execute("SELECT environment, id, birth FROM births"):
        with contextlib.suppress(ValueError):
            identities[key] = from_json(str, id), tuple(from_json(list[str], identity))
    return identities


def _move_rows(database: sqlite3.Connection, old_key: str, new_key: str) -> None:
    """Move rows to a new key. Rows with kept files are never deleted, since users refer to saved states by number."""
    for table, condition in (("states", "manifest IS NULL"), ("baselines", "TRUE"), ("births", "TRUE")):
        database.execute(f"DELETE FROM {table} WHERE environment = ? AND {condition}", [new_key])
        database.execute(f"UPDATE {table} SET environment = ? WHERE environment = ?", [new_key, old_key])


def _rewrite_paths(database: sqlite3.Connection, key: str, old_id: str, id: str) -> None:
    """Update the paths in the snapshots after a rename, or every library would seem to have moved."""
    old, new = (to_json(path + os.sep)[1:-1] for path in (old_id, id))
    database.execute("UPDATE states SET snapshot = replace(snapshot, ?, ?) WHERE environment = ?", [old, new, key])


def borrow_last_good(database: sqlite3.Connection, environment: str, other_history: Path) -> None:
    """Copy an environment's last good state from another machine that shares this home folder.

    Does nothing if this machine knows the environment. The other machine's driver, GPUs and test results are left out.
    """
    key = [key_of(environment)]
    known = "SELECT 1 FROM states WHERE environment = ?1 UNION SELECT 1 FROM births WHERE environment = ?1"
    if database.execute(known, key).fetchone():
        return
    last_good = "SELECT first_seen, seen_by, snapshot, report FROM states WHERE environment = ? AND good"
    try:
        with contextlib.closing(sqlite3.connect(f"{other_history.as_uri()}?mode=ro", uri=True)) as other:
            row = other.execute(f"{last_good} ORDER BY number DESC", key).fetchone()
            identities = other.execute("SELECT * FROM births WHERE environment = ?", key).fetchall()
        if not row:
            return
        first_seen, seen_by, stored, report = row
        state = replace(from_json(Snapshot, stored), driver=None, gpus=(), toolchain=None)
    except (sqlite3.Error, ValueError):  # the other machine reports the errors in its own history
        return
    values = [*key, first_seen, seen_by, state.digest, to_json(state), report]
    database.execute("INSERT INTO states VALUES (NULL, ?, ?, ?, ?, TRUE, ?, ?, NULL, NULL)", values)
    database.executemany("INSERT INTO births VALUES (?, ?, ?)", identities)
