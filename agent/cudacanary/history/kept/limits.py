"""Kept files never get in the way: they go with their environment, and yield to the cap and to a full disk."""

import os
import shutil
import time

from cudacanary.history.kept.index import KeptState, read_indexes
from cudacanary.history.kept.store import KeptStore, kept_lock
from cudacanary.inventory.environment.birth import birth_at, is_same_life
from cudacanary.inventory.environment.locate import is_away
from cudacanary.sentences import undo as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import Folders

# A renamed environment is found long before this. One in the desktop's trash never is.
_LONGEST_ABSENCE_S = 30 * 86400


def enforce_limits(folders: Folders, limit: int) -> None:
    """`limit` is in bytes, for what only the kept links hold. The caller holds the lock."""
    indexes = read_indexes(folders)
    for name in UNWATCHED.names_in(folders.kept):
        if folders.kept / name not in indexes:
            shutil.rmtree(folders.kept / name, ignore_errors=True)
    stores = []
    for store in (KeptStore(folder, index) for folder, index in indexes.items()):
        if _is_abandoned(store) or not (limit or store.journal.exists()):
            store.remove()
        elif not store.journal.exists():
            stores.append(store)
    for store in stores:
        while store.index.disk_is_nearly_full:
            _drop(store, min(store.index.states, key=lambda state: _worth(store, state)), say.YIELDED_TO_DISK())
    while sum(store.index.held_bytes for store in stores) > limit:
        held = [(store, state) for store in stores if store.index.held_bytes for state in store.index.states]
        if not held:
            return
        _drop(*min(held, key=lambda pair: _worth(*pair)), say.YIELDED_TO_CAP())


def free_for_absent_machines(folders: Folders) -> None:
    """A home folder can outlive a machine, and nothing else would free what that one kept."""
    for other in folders.of_other_machines():
        stamps = filter(None, map(UNWATCHED.stamp, (other.history, other.status, other.kept)))
        last_seen = max((stamp.modified_ns / 1e9 for stamp in stamps), default=0)
        if UNWATCHED.names_in(other.kept) and time.time() - last_seen > _LONGEST_ABSENCE_S:
            with kept_lock(other):
                enforce_limits(other, 0)


def _worth(store: KeptStore, state: KeptState) -> tuple[bool, bool, bool, float]:
    """The least goes first. The latest state holds nothing until the next change, and is what that is undone to."""
    return state == store.index.states[-1], state.has_worked, state.is_saved, state.kept_at


def _drop(store: KeptStore, state: KeptState, reason: Message) -> None:
    store.retain([other for other in store.index.states if other != state])
    if state.has_worked or not store.index.states:
        store.update(problem=reason)


def _is_abandoned(store: KeptStore) -> bool:
    """Whether its environment has been deleted. It also notes when one that lives under another name went missing."""
    index = store.index
    birth = birth_at(index.id)
    if os.path.exists(index.id) and (is_same_life(birth, index.birth) or not index.birth or store.journal.exists()):
        return False
    if not index.pool or not UNWATCHED.exists(index.pool):
        return not (index.pool and is_away(index.id))
    if not store.pool.environment_lives:
        return True
    if index.missing_since is None:
        store.update(missing_since=time.time())
    return time.time() - (store.index.missing_since or 0) > _LONGEST_ABSENCE_S
