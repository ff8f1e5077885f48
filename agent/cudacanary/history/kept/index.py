"""Which states of each environment are kept. The resident agent reads this, and leaves the rest to a child."""

import contextlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json
from cudacanary.history.store import WorkingState
from cudacanary.inventory.environment.birth import Birth, birth_at, is_same_environment
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import Folders

INDEX_NAME = "index.json"
# With less than this free, and less than the environment's own size too, the kept files make way.
_NEARLY_FULL = 2 << 30


class KeptState(Struct, frozen=True):
    digest: str
    """Its manifest's."""
    numbers: tuple[int, ...]
    """The states in the history that had these very files, oldest first."""
    size: int
    kept_at: float
    is_saved: bool = False
    is_before_fix: bool = False
    has_worked: bool = False

    @property
    def number(self) -> int:
        return self.numbers[-1]


class Index(Struct, frozen=True):
    id: str
    birth: Birth
    pool: str = ""
    states: tuple[KeptState, ...] = ()
    """In the order in which the environment was last in them."""
    held_bytes: int = 0
    """What only the kept links held, when that was last measured."""
    problem: Message | str | None = None
    """Why the latest state could not be kept."""
    missing_since: float | None = None

    @property
    def numbers(self) -> list[int]:
        return sorted(number for state in self.states for number in state.numbers)

    def numbered(self, number: int) -> KeptState | None:
        return next((state for state in self.states if number in state.numbers), None)

    def best_of(self, working: Sequence[WorkingState]) -> int | None:
        """The first of these states that is kept."""
        return next((state.number for state in working if self.numbered(state.number)), None)

    @property
    def disk_is_nearly_full(self) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.states) and shutil.disk_usage(self.pool).free < min(_NEARLY_FULL, self.states[-1].size)
        return False


def read_indexes(folders: Folders) -> dict[Path, Index]:
    """Each readable index, by the folder that holds it."""
    indexes = {}
    for name in UNWATCHED.names_in(folders.kept):
        with contextlib.suppress(ValueError):
            indexes[folders.kept / name] = from_json(Index, UNWATCHED.text_of(folders.kept / name / INDEX_NAME))
    return indexes


def find_index(indexes: dict[Path, Index], id: str) -> tuple[Path, Index] | None:
    """That of the environment which stands at `id` now, even if it has been renamed since."""
    birth = birth_at(id)
    own_first = sorted(indexes.items(), key=lambda item: item[1].id != id)
    return next((item for item in own_first if is_same_environment(id, birth, item[1].id, item[1].birth)), None)
