"""Which states of each environment are kept. The resident agent reads this, and leaves the rest to a child."""

import contextlib
import os
import shutil
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_json
from cudacanary.inventory.environment.identity import EnvironmentIdentity, identity_at, is_same_environment
from cudacanary.messages import Message
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders

INDEX_NAMES = ("index.json", "spare-index.json")
"""Both say the same. Without an index, nothing tells which files are whose."""
WITNESS = "witness"
"""In a pool, a link to a file that only its environment has."""
# With less than this free, and less than the environment's own size too, the kept files make way.
_NEARLY_FULL = 2 << 30


class KeptState(Struct, frozen=True):
    digest: str
    """Its manifest's."""
    size: int
    kept_at: float
    is_saved: bool = False
    """By `save`, or by an `undo` or `fix` that took out a build which no index has."""
    is_before_fix: bool = False


class Index(Struct, frozen=True):
    id: str
    birth: EnvironmentIdentity
    pool: str = ""
    states: tuple[KeptState, ...] = ()
    """In the order in which the environment was last in them."""
    held_bytes: int = 0
    """What only the kept links held, when that was last measured."""
    problem: Message | str | None = None
    """Why the latest state could not be kept."""
    missing_since: float | None = None

    @property
    def saves(self) -> tuple[KeptState, ...]:
        return tuple(state for state in self.states if state.is_saved)

    @property
    def lacking_bytes(self) -> int:
        """How much more room its disk needs to be no longer nearly full."""
        with contextlib.suppress(OSError, IndexError):
            return max(0, min(_NEARLY_FULL, self.states[-1].size) - shutil.disk_usage(self.pool).free)
        return 0

    @property
    def environment_lives(self) -> bool:
        """Whether its environment still exists under some name, as it does after a rename and not after a deletion."""
        try:
            return bool(self.pool) and os.stat(os.path.join(self.pool, WITNESS)).st_nlink > 1
        except OSError:
            return False


def read_indexes(folders: Folders) -> dict[Path, Index]:
    """Each readable index, by the folder that holds it."""
    indexes = {}
    for folder in (folders.kept / name for name in UNWATCHED.names_in(folders.kept)):
        for name in INDEX_NAMES:
            with contextlib.suppress(ValueError):
                indexes[folder] = from_json(Index, UNWATCHED.text_of(folder / name))
                break
    return indexes


def find_index(indexes: dict[Path, Index], id: str) -> tuple[Path, Index] | None:
    """That of the environment which stands at `id` now, even if it has been renamed since.

    One that was built anew in the place of a deleted one inherits its saves.
    """
    birth = identity_at(id)
    for folder, index in sorted(indexes.items(), key=lambda item: item[1].id != id):
        if is_same_environment(id, birth, index.id, index.birth):
            return folder, index
    for folder, index in indexes.items():
        if index.id == id and index.saves and not index.environment_lives:
            return folder, replace(index, states=index.saves)
    return None
