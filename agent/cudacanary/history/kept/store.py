"""One environment's kept states. Whoever changes them holds `kept_lock`."""

import contextlib
import secrets
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import filelock
from msgspec.structs import replace

from cudacanary.codec import from_json, to_json
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import INDEX_NAME, Index, KeptState, find_index, read_indexes
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.pool import Pool, new_pool
from cudacanary.history.store import History, WorkingState
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.birth import birth_of
from cudacanary.sentences import undo as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import JOURNAL_NAME, PRIVATE, Folders, write_private

_LOCK_WAIT_S = 120
SAVES_KEPT = 10
_NUMBERS_KEPT = 50


@contextlib.contextmanager
def kept_lock(folders: Folders) -> Iterator[None]:
    folders.create_state()
    folders.kept.mkdir(mode=PRIVATE, exist_ok=True)
    lock = filelock.FileLock(folders.kept_lock, mode=0o600)
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise CanaryError(say.KEPT_FILES_BUSY()) from None
    try:
        yield
    finally:
        lock.release()


class KeptStore:
    def __init__(self, folder: Path, index: Index) -> None:
        self.folder, self.index = folder, index

    @classmethod
    def of(cls, folders: Folders, environment: Environment) -> Self:
        """An environment's store. A new one is written only once something is kept."""
        id, birth = environment.id, birth_of(environment)
        folder, index = find_index(read_indexes(folders), id) or (folders.kept / secrets.token_hex(6), Index(id, birth))
        if index.id != id:  # it is for a place that is gone, and would stay for ever
            (folder / JOURNAL_NAME).unlink(missing_ok=True)
        return cls(folder, replace(index, id=id, birth=birth, missing_since=None))

    @property
    def pool(self) -> Pool:
        return Pool(Path(self.index.pool))

    @property
    def journal(self) -> Path:
        """While this exists, an undo has yet to be finished, and needs the files as they are."""
        return self.folder / JOURNAL_NAME

    def manifest(self, state: KeptState) -> Manifest:
        """Raises CanaryError."""
        try:
            return from_json(Manifest, self._manifest_path(state.digest).read_bytes())
        except (OSError, ValueError) as error:
            raise CanaryError(say.LIST_UNREADABLE(number=state.number)) from error

    def keep(
        self,
        environment: Environment,
        present: Manifest,
        history: History,
        *,
        saved: bool = False,
        for_fix: bool = False,
    ) -> KeptState:
        """Keep the present files, as those of the history's latest state. Raises CanaryError."""
        try:
            self._open_pool(environment)
            self.pool.add(present.files, environment.prefix)
            write_private(self._manifest_path(present.digest), to_json(present))
            others = [state for state in self.index.states if state.digest != present.digest]
            number = history.latest_number(environment.id, unless_in={n for state in others for n in state.numbers})
            if number is None:
                raise CanaryError(say.NOT_IN_HISTORY())
            earlier = next((state for state in self.index.states if state.digest == present.digest), None)
            state = KeptState(
                present.digest,
                tuple(dict.fromkeys([*(earlier.numbers if earlier else ()), number]))[-_NUMBERS_KEPT:],
                present.size,
                time.time(),
                is_saved=saved or bool(earlier and earlier.is_saved),
                is_before_fix=for_fix or bool(earlier and earlier.is_before_fix),
            )
            self.update(states=(*others, state), problem=None)
        except OSError as error:
            raise CanaryError(say.CANNOT_LINK(path=error.filename or self.folder, reason=error.strerror)) from error
        return state

    def put_last(self, digest: str) -> None:
        """Make a state the one that `undo` returns to, unless the environment is in it."""
        self.update(states=tuple(sorted(self.index.states, key=lambda state: state.digest == digest)))

    def drop_outdated(self, working: Sequence[WorkingState]) -> None:
        """Keep the latest two, the last that worked with and without tests, the saved, and the one before a fix."""
        states, index = self.index.states, self.index
        tested = index.best_of([state for state in working if state.was_tested])
        good = index.best_of(sorted(working, reverse=True))
        states = tuple(replace(state, has_worked=bool({tested, good} & {*state.numbers})) for state in states)
        wanted = [
            *states[-2:],
            *(state for state in states if state.has_worked),
            *[state for state in states if state.is_saved][-SAVES_KEPT:],
            *[state for state in states if state.is_before_fix][-1:],
        ]
        self.retain([state for state in states if state in wanted])

    def retain(self, states: Sequence[KeptState]) -> None:
        """Free all that these states do not need. That comes before any write, since the disk may be full."""
        if self.journal.exists():
            return
        names: set[str] = set()
        readable = []
        for state in states:
            with contextlib.suppress(CanaryError):
                names.update(file.name for file in self.manifest(state).files.values())
                readable.append(state)
        needed = {self._manifest_path(state.digest).name for state in readable}
        for name in UNWATCHED.names_in(self.folder):
            if name not in (*needed, INDEX_NAME, "files"):
                (self.folder / name).unlink(missing_ok=True)
        if self.index.pool:
            self.pool.drop_all_but(names)
        self.update(states=tuple(readable), held_bytes=self.pool.held_bytes() if self.index.pool else 0)

    def give_up(self, reason: Message) -> None:
        """Note why the latest state is not kept, and free what was linked for it."""
        with contextlib.suppress(OSError):
            self.index = replace(self.index, problem=reason)
            self.retain(self.index.states)

    def remove(self) -> None:
        if self.index.pool:
            self.pool.remove()
        shutil.rmtree(self.folder, ignore_errors=True)

    def update(self, **fields: object) -> None:
        self.index = replace(self.index, **fields)
        self.folder.mkdir(mode=PRIVATE, exist_ok=True)
        write_private(self.folder / INDEX_NAME, to_json(self.index))

    def _open_pool(self, environment: Environment) -> None:
        """A new pool takes the place of one that is gone, or that the environment has moved away from."""
        if self.index.pool:
            device = UNWATCHED.is_folder(self.pool.folder) and self.pool.folder.stat().st_dev
            if device == environment.prefix.stat().st_dev:
                self.pool.link_witness(environment)
                return
            self.pool.remove()
        self.update(pool="", states=())
        self.update(pool=str(new_pool(environment, self.folder).folder))

    def _manifest_path(self, digest: str) -> Path:
        return self.folder / f"{digest}.json"
