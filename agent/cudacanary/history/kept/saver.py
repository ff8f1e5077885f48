"""Keep an environment's present state, and delete kept files that are orphaned or exceed the limits."""

import contextlib
import os
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState, find_index, read_indexes
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.ownership import list_files
from cudacanary.history.kept.store import KeptStore, kept_lock
from cudacanary.history.kept.untold import queue_message
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import identities_match, identity_at, is_on_missing_drive
from cudacanary.inventory.project.lock import Lock
from cudacanary.messages import Message, Sentence, say
from cudacanary.system.files.disk import UNWATCHED, Footprint
from cudacanary.system.files.folders import PRIVATE, Folders
from cudacanary.system.host import Host
from cudacanary.text import megabytes

# A renamed environment is found, and a deleted one rebuilt, long before this. One in the trash never is.
_LONGEST_ABSENCE_DAYS = 30
_LONGEST_ABSENCE_S = _LONGEST_ABSENCE_DAYS * 86400
# A state is dropped only if that frees this much, or a tenth of the space needed.
_WORTH_FREEING = 50 << 20

KEEPING_IS_OFF = say("`keep_gb` is 0 in the settings, so no files are kept")
_StateInStore = tuple[KeptStore, KeptState]
_CHANGED_MEANWHILE = say("it changed while its files were being listed")


def enforce_limits(folders: Folders, limit: int, why_none: Message | None = None) -> None:
    """Delete kept files until the space that only they use is within `limit` bytes. The caller holds the lock.

    `why_none` is the reason to give for a limit of 0 that does not come from the settings.
    """
    indexes = read_indexes(folders)
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        if folder not in indexes:
            with contextlib.suppress(OSError):
                _set_aside(folder, folders)
    stores = []
    for store in (KeptStore(folders, folder, index) for folder, index in indexes.items()):
        with contextlib.suppress(OSError):  # on a full disk, skip this store: the others may free space
            if why := _why_abandoned(store, indexes):
                store.remove(why)
            elif not store.journal.exists():
                if limit:
                    stores.append(store)
                else:
                    store.remove(why_none or KEEPING_IS_OFF)
    for store in stores:
        _free_space(
            store.index.lacking_bytes, [store], say("its kept files were deleted because the disk was nearly full")
        )
    excess = sum(store.index.held_bytes for store in stores) - limit
    _free_space(excess, stores, say("the kept files took more space than `keep_gb` allows"))


def free_for_absent_machines(folders: Folders) -> None:
    """Delete the kept files of machines that have stopped using this home folder, since nothing else would."""
    for other in folders.of_other_machines():
        stamps = filter(None, map(UNWATCHED.stamp, (other.history, other.status, other.kept)))
        last_seen = max((stamp.modified_ns / 1e9 for stamp in stamps), default=0)
        if UNWATCHED.names_in(other.kept) and time.time() - last_seen > _LONGEST_ABSENCE_S:
            with kept_lock(other):
                why = say("its machine has not used this home folder for {days} days", days=_LONGEST_ABSENCE_DAYS)
                enforce_limits(other, 0, why)


def _set_aside(folder: Path, folders: Folders) -> None:
    """Move a folder with no readable index to `rescued`. Delete it if it has no manifest, and so never held a state."""
    if not any(folder.glob("?" * 32 + ".json")):
        shutil.rmtree(folder)
        return
    folders.rescued.mkdir(mode=PRIVATE, exist_ok=True)
    damaged = Sentence("The index of some kept files cannot be read, so `undo` cannot use them. They are in {folder}")
    queue_message(folders, damaged(folder=folder.rename(folders.rescued / f"damaged-{folder.name}")))


def _free_space(lacking: int, stores: Sequence[KeptStore], why: Message) -> None:
    """Drop the least valuable states until `lacking` bytes are free. Keep any state that would free almost nothing."""
    if lacking <= 0:
        return
    freeable = {store: store.freeable_bytes() for store in stores}
    baselines: set[KeptState] = set()
    with contextlib.suppress(CanaryError):  # on a full disk the history may be unusable
        baselines.update(state for store in stores for state in store.numbering().baselines)

    def worth(held: _StateInStore) -> tuple[bool, bool, bool, float]:
        """Rank a state. The latest ranks highest: it uses no space yet, and is needed to undo the next change."""
        store, state = held
        return state == store.index.states[-1], state in baselines, state.is_saved, state.kept_at

    def freed_by(states: Collection[_StateInStore]) -> int:
        digests = {store: {state.digest for holder, state in states if holder is store} for store in stores}
        return sum(size for store in stores for holders, size in freeable[store].items() if holders <= digests[store])

    to_drop = [(store, state) for store in stores for state in store.index.states]
    for held in sorted(to_drop, key=worth, reverse=True):
        others = [other for other in to_drop if other != held]
        if (freed := freed_by(others)) >= lacking or freed_by(to_drop) - freed <= min(_WORTH_FREEING, lacking // 10):
            to_drop = others
    for store in stores:
        if dropped := [state for holder, state in to_drop if holder is store]:
            with contextlib.suppress(OSError):
                store.retain([state for state in store.index.states if state not in dropped], why)
                if baselines.intersection(dropped) or not store.index.states:
                    store.update(problem=why)


def _why_abandoned(store: KeptStore, indexes: dict[Path, Index]) -> Message | None:
    """Return why a store can be removed, or None.

    Also record when its environment went missing, and drop all but the saved states of a deleted environment.
    """
    index = store.index
    identity = identity_at(index.id)
    if os.path.exists(index.id) and (
        identities_match(identity, index.birth) or not index.birth or store.journal.exists()
    ):
        return None
    if not index.pool or not UNWATCHED.exists(index.pool):
        return (
            None
            if index.pool and is_on_missing_drive(index.id)
            else say("the folder {folder} is gone", folder=index.pool)
        )
    missing = say("the environment has been missing for {days} days", days=_LONGEST_ABSENCE_DAYS)
    if not index.environment_lives:
        if not index.saves:
            return missing
        if index.saves != index.states:
            store.journal.unlink(missing_ok=True)
            store.retain(index.saves)
        if identity and (found := find_index(indexes, index.id)) and found[0] == store.folder:
            return None
    if index.missing_since is None:
        store.update(missing_since=time.time())
    return missing if time.time() - (store.index.missing_since or 0) > _LONGEST_ABSENCE_S else None


class StateSaver(Struct, frozen=True):
    environment: Environment
    folders: Folders
    host: Host
    limit: int
    """The space that kept files may use, in bytes. With 0, nothing is kept."""
    lock: Lock | None = None
    """The project's lock file, which is kept with each state."""

    def store(self) -> KeptStore:
        return KeptStore.of(self.folders, self.environment)

    def present(self) -> Manifest:
        """List the environment's files. Raises CanaryError."""
        try:
            return list_files(self.environment, self.host)
        except OSError as error:
            message = say("cannot read {path}: {reason}", path=error.filename, reason=error.strerror)
            raise CanaryError(message) from error

    def keep(
        self, seen: Footprint, present: Manifest | None = None, *, saved: bool = False, for_fix: bool = False
    ) -> KeptState:
        """Keep the state that the history has just recorded, whose footprint is `seen`. Raises CanaryError.

        The files are listed unless `present` is given.
        """
        if not self.limit:
            raise CanaryError(KEEPING_IS_OFF)
        with kept_lock(self.folders):
            store = self.store()
            try:
                present = present or self.present()
                self._require_room(present)
                if seen.moved():
                    raise CanaryError(_CHANGED_MEANWHILE)
                state = store.keep(self.environment, present, saved=saved, for_fix=for_fix, lock=self.lock)
            except CanaryError as error:
                if seen.moved():  # the error may not apply to the next state
                    raise CanaryError(_CHANGED_MEANWHILE) from error
                store.record_failure(error.message)
                enforce_limits(self.folders, self.limit)
                raise
            with contextlib.suppress(OSError):  # files that cannot be rescued remain kept
                store.drop_outdated()
            enforce_limits(self.folders, self.limit)
        return state

    def _require_room(self, present: Manifest) -> None:
        """Check that an upgrade of every package would fit on the disk, since keeping the old files frees no space."""
        if (free := shutil.disk_usage(self.environment.prefix).free) < present.size:
            no_room = Sentence("its disk has {free} free, too little for an upgrade beside {size} of kept files")
            raise CanaryError(no_room(free=megabytes(free), size=megabytes(present.size)))
