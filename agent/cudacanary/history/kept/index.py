"""The index of each environment's kept states. The resident agent reads it, and leaves the rest to a child process."""

import contextlib
import os
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_json
from cudacanary.inventory.environment.locate import EnvironmentIdentity, identity_at, is_same_environment
from cudacanary.messages import Message
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders

INDEX_NAMES = ("index.json", "spare-index.json")
"""Two identical copies, because only the index tells which environment the files belong to."""
WITNESS = "witness"
"""The name, in a `Pool`, of a hard link to a file that only its environment has."""
# Kept files are deleted when the free space is below both this and the environment's own size.
_NEARLY_FULL = 2 << 30


class KeptState(Struct, frozen=True):
    digest: str
    """The digest of its manifest."""
    size: int
    kept_at: float
    is_saved: bool = False
    """Whether it was saved by `save`, or by an `undo` or `fix` that removed a build which no index has."""
    is_before_fix: bool = False


class Index(Struct, frozen=True):
    id: str
    birth: EnvironmentIdentity
    pool: str = ""
    states: tuple[KeptState, ...] = ()
    """Ordered by when the environment was last in each, the latest last."""
    held_bytes: int = 0
    """The space that only the kept files used, when last measured."""
    problem: Message | str | None = None
    """Why the latest state could not be kept."""
    missing_since: float | None = None

    @property
    def saves(self) -> tuple[KeptState, ...]:
        return tuple(state for state in self.states if state.is_saved)

    @property
    def lacking_bytes(self) -> int:
        """The space to free so that the disk is no longer nearly full."""
        with contextlib.suppress(OSError, IndexError):
            return max(0, min(_NEARLY_FULL, self.states[-1].size) - shutil.disk_usage(self.pool).free)
        return 0

    @property
    def environment_lives(self) -> bool:
        """Whether the environment still exists under some name: true after a rename, false after a deletion."""
        try:
            return bool(self.pool) and os.stat(os.path.join(self.pool, WITNESS)).st_nlink > 1
        except OSError:
            return False


def read_indexes(folders: Folders) -> dict[Path, Index]:
    """Return each readable index, by the folder that holds it."""
    indexes = {}
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        for name in INDEX_NAMES:
            with contextlib.suppress(ValueError):
                indexes[folder] = from_json(Index, UNWATCHED.text_of(folder / name))
                break
    return indexes


def find_index(indexes: dict[Path, Index], id: str) -> tuple[Path, Index] | None:
    """Return the folder and index of the environment at `id`, even if it has been renamed.

    An environment that was recreated in place of a deleted one inherits the saved states.
    """
    identity = identity_at(id)
    for folder, index in sorted(indexes.items(), key=lambda item: item[1].id != id):
        if is_same_environment(id, identity, index.id, index.birth):
            return folder, index
    for folder, index in indexes.items():
        if index.id == id and index.saves and not index.environment_lives:
            return folder, replace(index, states=index.saves)
    return None
