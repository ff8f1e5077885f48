"""Keep each history with its environment. The rows are filed by path, and paths get renamed and reused."""

import contextlib
import os
import sqlite3

from cudacanary.codec import from_json, to_json
from cudacanary.history.database import key_of
from cudacanary.inventory.environment.birth import Birth, birth_at, is_same_environment, is_same_life


def former_key(id: str) -> str:
    """The key of the rows of the environments that stood at a path before the present one."""
    return to_json([id])


def follow(database: sqlite3.Connection, id: str) -> None:
    """Make the rows under an id those of the environment that stands there now."""
    if not (birth := birth_at(id)):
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


def _births(database: sqlite3.Connection) -> dict[str, tuple[str, Birth]]:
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
