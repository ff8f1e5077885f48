"""Store one environment's kept states. Hold `kept_lock` to change them."""

import contextlib
import secrets
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Self

import filelock
from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import INDEX_NAMES, Index, KeptState, find_index, read_indexes
from cudacanary.history.kept.manifest import Form, Manifest, Owner, source_of_bytecode
from cudacanary.history.kept.pool import Pool, new_pool
from cudacanary.history.kept.project_files import ProjectFiles, keep_project_files, kept_project_files
from cudacanary.history.kept.rescue import raising_cannot_keep, rescue
from cudacanary.history.kept.summary import Numbering
from cudacanary.history.kept.untold import queue_message
from cudacanary.history.store import History
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import identity_of
from cudacanary.inventory.project.lock import Lock
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.report import timestamp
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import JOURNAL_NAME, PRIVATE, Folders, write_private

_LOCK_WAIT_S = 120
_UNREADABLE = Sentence("the list of the files of state {number} cannot be read")


@contextlib.contextmanager
def kept_lock(folders: Folders) -> Iterator[None]:
    folders.create_state()
    folders.kept.mkdir(mode=PRIVATE, exist_ok=True)
    lock = filelock.FileLock(folders.kept_lock, mode=0o600)
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise CanaryError(say("another cudacanary is still at work on the kept files")) from None
    try:
        yield
    finally:
        lock.release()


class KeptStore:
    def __init__(self, folders: Folders, folder: Path, index: Index) -> None:
        self._folders, self.folder, self.index = folders, folder, index

    @classmethod
    def of(cls, folders: Folders, environment: Environment) -> Self:
        """Return an environment's store. A new store is not written to disk until something is kept."""
        id, identity, indexes = environment.id, identity_of(environment), read_indexes(folders)
        folder, index = find_index(indexes, id) or (folders.kept / secrets.token_hex(6), Index(id, identity))
        if index.id != id:  # the journal refers to the old path, and would never be removed
            (folder / JOURNAL_NAME).unlink(missing_ok=True)
        return cls(folders, folder, replace(index, id=id, birth=identity, missing_since=None))

    @property
    def pool(self) -> Pool:
        return Pool(Path(self.index.pool))

    @property
    def journal(self) -> Path:
        """The journal of an unfinished undo. While it exists, no kept file may be deleted."""
        return self.folder / JOURNAL_NAME

    def numbering(self) -> Numbering:
        """Look up the kept states in the history. Raises CanaryError."""
        return Numbering.of(self.index, History(self._folders))

    def manifest(self, state: KeptState) -> Manifest:
        """Read a state's file list. Raises CanaryError."""
        try:
            return from_json(Manifest, self._manifest_path(state.digest).read_bytes())
        except (OSError, ValueError) as error:
            raise CanaryError(_UNREADABLE(number=self._name_of(state))) from error

    def project_files(self, state: KeptState, lock: Lock) -> ProjectFiles | None:
        return kept_project_files(self._project_path(state.digest), lock)

    def keep(
        self,
        environment: Environment,
        present: Manifest,
        *,
        saved: bool = False,
        for_fix: bool = False,
        may_copy: bool = False,
        lock: Lock | None = None,
    ) -> KeptState:
        """Keep the present files, and link them to the history's latest state. Raises CanaryError."""
        with raising_cannot_keep(self.folder):
            self._open_pool(environment)
            self.pool.add(present.files, environment.prefix, may_copy=may_copy)
            write_private(self._manifest_path(present.digest), to_json(present), durable=True)
            if lock:
                keep_project_files(self._project_path(present.digest), lock, present)
            others = [state for state in self.index.states if state.digest != present.digest]
            if not History(self._folders).link_files(environment.id, present.digest, [each.digest for each in others]):
                raise CanaryError(say("the history has no state of it"))
            earlier = next((state for state in self.index.states if state.digest == present.digest), None)
            is_saved = saved or bool(earlier and earlier.is_saved)
            is_before_fix = for_fix or bool(earlier and earlier.is_before_fix)
            state = KeptState(present.digest, present.size, time.time(), is_saved, is_before_fix)
            self.update(states=(*others, state), problem=None)
        return state

    def put_last(self, digest: str) -> None:
        """Make a state the one that `undo` returns to, unless the environment is in it."""
        self.update(states=tuple(sorted(self.index.states, key=lambda state: state.digest == digest)))

    def save(self, digest: str) -> None:
        """Mark a kept state as saved, so that it is not dropped as outdated."""
        states = (replace(state, is_saved=True) if state.digest == digest else state for state in self.index.states)
        self.update(states=tuple(states))

    def drop_outdated(self) -> None:
        """Keep only the latest two states, the baselines, the saves, and the state before the latest fix."""
        states = self.index.states
        before_fix = [state for state in states if state.is_before_fix]
        wanted = [*states[-2:], *self.numbering().baselines, *self.index.saves, *before_fix[-1:]]
        self.retain([state for state in states if state in wanted])

    def retain(self, states: Sequence[KeptState], why: Message | None = None) -> None:
        """Delete the files that these states do not need, after rescuing the user's own work. Raises OSError.

        `why` is the reason that the user is given if a saved state is dropped.
        """
        if self.journal.exists():
            return
        needed: set[str] = set()
        readable = []
        for state, manifest in self._manifests(states):
            needed.update(file.name for file in manifest.files.values())
            readable.append(state)
        digests = {state.digest for state in readable}
        dropped_states = [state for state in self.index.states if state.digest not in digests]
        saves = [self._name_of(state) for state in dropped_states if state.is_saved]
        messages = self._free_all_but(needed, dropped_states) if self.index.pool else []
        for name in UNWATCHED.names_in(self.folder):
            if name not in (*INDEX_NAMES, "files") and name.partition(".")[0] not in digests:
                (self.folder / name).unlink(missing_ok=True)
        if saves:
            dropped = say_plural(
                "Saved state {numbers} of {id} is no longer kept: {reason:clause}.",
                "Saved states {numbers} of {id} are no longer kept: {reason:clause}.",
                len(saves),
                numbers=listing(saves, 10),
                id=self.index.id,
                reason=why or _UNREADABLE(number=saves[0]),
            )
            queue_message(self._folders, dropped)
        for message in messages:
            queue_message(self._folders, message)
        self.update(states=tuple(readable), held_bytes=self.pool.held_bytes() if self.index.pool else 0)

    def freeable_bytes(self) -> Counter[frozenset[str]]:
        """Return the bytes freed by dropping each set of states, keyed by their digests. Saved builds never count."""
        last_copies = self.pool.last_copies() if self.index.pool else {}
        holders: dict[int, set[str]] = defaultdict(set)
        staying: set[str] = set()
        for state, manifest in self._manifests(self.index.states if last_copies else ()):
            for name in last_copies.keys() & {file.name for file in manifest.files.values()}:
                holders[last_copies[name].st_ino].add(state.digest)
            builds = (owner for owner in manifest.owners if state.is_saved and owner.is_irreplaceable)
            staying.update(manifest.files[path].name for owner in builds for path in owner.paths)
        freeable: Counter[frozenset[str]] = Counter()
        sizes = {status.st_ino: status.st_size for name, status in last_copies.items() if name not in staying}
        for inode, size in sizes.items():
            freeable[frozenset(holders[inode])] += size
        return freeable

    def record_failure(self, reason: Message) -> None:
        """Record why the latest state was not kept, and delete the links already made for it."""
        with contextlib.suppress(OSError):
            self.index = replace(self.index, problem=reason)
            self.retain(self.index.states)

    def remove(self, why: Message) -> None:
        """Delete the whole store. Raises OSError."""
        self.journal.unlink(missing_ok=True)
        self._close_pool(why)
        shutil.rmtree(self.folder, ignore_errors=True)

    def update(self, **fields: object) -> None:
        self.index = replace(self.index, **fields)
        self.folder.mkdir(mode=PRIVATE, exist_ok=True)
        for name in INDEX_NAMES:
            write_private(self.folder / name, to_json(self.index), durable=True)

    def _open_pool(self, environment: Environment) -> None:
        """Use the existing `Pool`, or create one if that is gone or the environment has moved to another drive."""
        if self.index.pool:
            device = UNWATCHED.is_folder(self.pool.folder) and self.pool.folder.stat().st_dev
            if device == environment.prefix.stat().st_dev:
                self.pool.link_witness(environment)
                return
            gone = say("the folder {folder} is gone", folder=self.pool.folder)
            self._close_pool(say("the environment has moved to another drive") if device else gone)
        self.update(pool="", states=())
        self.update(pool=str(new_pool(environment, self.folder).folder))

    def _close_pool(self, why: Message) -> None:
        if self.index.pool:
            self.retain((), why)
            self.pool.remove()

    def _name_of(self, state: KeptState) -> object:
        """Return a state's number, or its time if the history cannot be used, as on a full disk."""
        with contextlib.suppress(CanaryError):
            return self.numbering().number_of(state)
        return timestamp(state.kept_at)

    def _manifests(self, states: Sequence[KeptState]) -> Iterator[tuple[KeptState, Manifest]]:
        """Yield the readable manifests one at a time, since each takes megabytes."""
        for state in states:
            with contextlib.suppress(CanaryError):
                yield state, self.manifest(state)

    def _free_all_but(self, needed: Collection[str], dropped_states: Sequence[KeptState]) -> list[Message]:
        """Delete the files that are not needed, and return a message for each piece of the user's work rescued."""
        pool, last_copies = self.pool, self.pool.last_copies() if dropped_states else {}
        still_kept = {status.st_ino for name, status in last_copies.items() if name in needed}
        to_delete = {name for name, status in last_copies.items() if status.st_ino not in still_kept}
        work: list[tuple[Owner | str, dict[str, str], bool]] = []
        unread = {state.digest for state in dropped_states if state.is_saved}
        for state, manifest in self._manifests(dropped_states if to_delete else ()):
            unread.discard(state.digest)
            for owner in manifest.owners:
                listed = ((path, manifest.files[path]) for path in owner.paths if not source_of_bytecode(path))
                files = {path: file for path, file in listed if file.form is not Form.SYMLINK}
                lost = {path: file for path, file in files.items() if file.name in to_delete}
                if lost and state.is_saved and owner.is_irreplaceable:
                    work.append((owner, {path: file.name for path, file in files.items() if pool.has(file)}, True))
                elif edits := {p: file.name for p, file in lost.items() if file.is_edited or not pool.is_intact(file)}:
                    work.append((owner, edits, False))
        if unread and to_delete:  # without the manifest, any of the files may matter
            work.append((f"state {self.folder.name}", {name: name for name in to_delete}, True))
        # Delete the other files before rescuing these, since the disk may be full.
        pool.drop_all_but({*needed, *(name for _, names, _ in work for name in names.values())})
        rescued = []
        for package, names, is_build in work:
            sources = {path: str(pool.folder / name) for path, name in names.items()}
            rescued.append(rescue(self._folders, package, sources, is_build=is_build))
        pool.drop_all_but(needed)
        return [each.message for each in rescued if each.is_new]

    def _project_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.project.json"

    def _manifest_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.json"
