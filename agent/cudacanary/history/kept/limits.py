"""Kept files never get in the way: they go with their environment, and yield to the cap and to a full disk."""

import contextlib
import os
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState, find_index, read_indexes
from cudacanary.history.kept.store import KeptStore, kept_lock
from cudacanary.history.kept.untold import leave_word
from cudacanary.inventory.environment.identity import identity_at, is_same_life
from cudacanary.inventory.environment.locate import is_away
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import PRIVATE, Folders

# A renamed environment is found long before this, and a deleted one is built again. One in the trash never is.
_LONGEST_ABSENCE_DAYS = 30
_LONGEST_ABSENCE_S = _LONGEST_ABSENCE_DAYS * 86400
# A state goes only where that frees this much, or a tenth of what is lacking.
_WORTH_FREEING = 50 << 20

_Held = tuple[KeptStore, KeptState]


def enforce_limits(folders: Folders, limit: int, why_none: Message | None = None) -> None:
    """`limit` is in bytes, for what only the kept links hold. The caller holds the lock.

    `why_none` is the reason for a limit of 0, where that is not the setting.
    """
    indexes = read_indexes(folders)
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        if folder not in indexes:
            with contextlib.suppress(OSError):
                _set_aside(folder, folders)
    stores = []
    for store in (KeptStore(folders, folder, index) for folder, index in indexes.items()):
        with contextlib.suppress(OSError):  # on a full disk it stays as it is, and the others may make room
            if why := _why_abandoned(store, indexes):
                store.remove(why)
            elif not store.journal.exists():
                if limit:
                    stores.append(store)
                else:
                    store.remove(why_none or say("`keep_gb` is 0 in the settings, so no files are kept"))
    for store in stores:
        _free(store.index.lacking_bytes, [store], say("its kept files were deleted because the disk was nearly full"))
    _free(
        sum(store.index.held_bytes for store in stores) - limit,
        stores,
        say("the kept files took more space than `keep_gb` allows"),
    )


def free_for_absent_machines(folders: Folders) -> None:
    """A home folder can outlive a machine, and nothing else would free what that one kept."""
    for other in folders.of_other_machines():
        stamps = filter(None, map(UNWATCHED.stamp, (other.history, other.status, other.kept)))
        last_seen = max((stamp.modified_ns / 1e9 for stamp in stamps), default=0)
        if UNWATCHED.names_in(other.kept) and time.time() - last_seen > _LONGEST_ABSENCE_S:
            with kept_lock(other):
                enforce_limits(
                    other,
                    0,
                    say("its machine has not used this home folder for {days} days", days=_LONGEST_ABSENCE_DAYS),
                )


def _set_aside(folder: Path, folders: Folders) -> None:
    """Move a folder that has no readable index out of the way. One without a list of files never held a state."""
    if not any(folder.glob("?" * 32 + ".json")):
        shutil.rmtree(folder)
        return
    folders.rescued.mkdir(mode=PRIVATE, exist_ok=True)
    leave_word(
        folders,
        say(
            "The index of some kept files cannot be read, so `undo` cannot use them. They are in {folder}",
            folder=folder.rename(folders.rescued / f"damaged-{folder.name}"),
        ),
    )


def _free(lacking: int, stores: Sequence[KeptStore], why: Message) -> None:
    """Drop the least valued states that free so many bytes. A state whose going would free next to nothing stays."""
    if lacking <= 0:
        return
    holdings = {store: store.holdings() for store in stores}
    baselines: set[KeptState] = set()
    with contextlib.suppress(CanaryError):  # on a full disk the history may be of no use
        baselines.update(state for store in stores for state in store.numbering().baselines)

    def worth(held: _Held) -> tuple[bool, bool, bool, float]:
        """The latest state holds nothing until the next change, and is what that is undone to."""
        store, state = held
        return state == store.index.states[-1], state in baselines, state.is_saved, state.kept_at

    def freed_by(states: Collection[_Held]) -> int:
        digests = {store: {state.digest for holder, state in states if holder is store} for store in stores}
        return sum(size for store in stores for holders, size in holdings[store].items() if holders <= digests[store])

    going = [(store, state) for store in stores for state in store.index.states]
    for held in sorted(going, key=worth, reverse=True):
        others = [other for other in going if other != held]
        if (freed := freed_by(others)) >= lacking or freed_by(going) - freed <= min(_WORTH_FREEING, lacking // 10):
            going = others
    for store in stores:
        if dropped := [state for holder, state in going if holder is store]:
            with contextlib.suppress(OSError):
                store.retain([state for state in store.index.states if state not in dropped], why)
                if baselines.intersection(dropped) or not store.index.states:
                    store.update(problem=why)


def _why_abandoned(store: KeptStore, indexes: dict[Path, Index]) -> Message | None:
    """Why a store is of no more use. It also notes when its environment went missing, and lets only saves wait."""
    index = store.index
    birth = identity_at(index.id)
    if os.path.exists(index.id) and (is_same_life(birth, index.birth) or not index.birth or store.journal.exists()):
        return None
    if not index.pool or not UNWATCHED.exists(index.pool):
        return None if index.pool and is_away(index.id) else say("the folder {folder} is gone", folder=index.pool)
    missing = say("the environment has been missing for {days} days", days=_LONGEST_ABSENCE_DAYS)
    if not index.environment_lives:
        if not index.saves:
            return missing
        if index.saves != index.states:
            store.journal.unlink(missing_ok=True)
            store.retain(index.saves)
        if birth and (found := find_index(indexes, index.id)) and found[0] == store.folder:
            return None
    if index.missing_since is None:
        store.update(missing_since=time.time())
    return missing if time.time() - (store.index.missing_since or 0) > _LONGEST_ABSENCE_S else None
