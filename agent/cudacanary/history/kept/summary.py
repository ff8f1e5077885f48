"""Look up the numbers of kept states in the history, and summarise the kept files for reports."""

import contextlib
from pathlib import Path
from typing import Self

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState, find_index
from cudacanary.history.store import History
from cudacanary.messages import verbatim
from cudacanary.model.baselines import Verdict, best_first, to_retain
from cudacanary.model.report import EnvironmentReport, Kept


class Numbering(Struct, frozen=True):
    """The history's rows for each kept state. Several rows can have identical files."""

    rows: dict[KeptState, list[Verdict]]

    @classmethod
    def of(cls, index: Index, history: History, id: str | None = None) -> Self:
        """Read the rows. Pass `id` if the environment was renamed after the index was written. Raises CanaryError."""
        times = {state.digest: state.kept_at for state in index.states}
        rows = history.kept_states(id or index.id, times) if times else {}
        return cls({state: rows[state.digest] for state in index.states})

    @property
    def numbers(self) -> list[int]:
        return sorted(row.number for rows in self.rows.values() for row in rows)

    def number_of(self, state: KeptState) -> int | None:
        """Return a state's latest number, or None if it is no longer kept."""
        return next((rows[-1].number for each, rows in self.rows.items() if each.digest == state.digest), None)

    def state(self, number: int | None) -> KeptState | None:
        return next((state for state, rows in self.rows.items() if any(row.number == number for row in rows)), None)

    def good_numbers(self, baseline: int | None) -> list[int]:
        """Return the numbers of the kept states that worked, best first. The baseline is the best, if it is kept."""
        numbers = best_first(row for rows in self.rows.values() for row in rows)
        return sorted(numbers, key=lambda number: number != baseline)

    @property
    def baselines(self) -> set[KeptState]:
        """The kept states that are the best to go back to."""
        return set(filter(None, map(self.state, to_retain(row for rows in self.rows.values() for row in rows))))


def kept_for(
    report: EnvironmentReport, indexes: dict[Path, Index], history: History, *, measure: bool = False
) -> Kept | None:
    if not (found := find_index(indexes, report.id)):
        return None
    index, numbering = found[1], Numbering({})
    with contextlib.suppress(CanaryError):  # commands that need the history report this error
        numbering = Numbering.of(index, history, report.id)
    undo_to = next(iter(numbering.good_numbers(report.compared_with)), None) if report.may_roll_back else None
    held = _held_now(index) if measure else index.held_bytes
    return Kept(tuple(numbering.numbers), held, undo_to, verbatim(index.problem) if index.problem else None)


def total_held(indexes: dict[Path, Index], *, measure: bool = False) -> int | None:
    """Return the bytes that only kept files use, or None if nothing is kept."""
    held = [_held_now(index) if measure else index.held_bytes for index in indexes.values() if index.states]
    return sum(held) if held else None


def _held_now(index: Index) -> int:
    """Measure the space used, since only a running agent records it after an upgrade. Takes about 0.2 s for PyTorch."""
    from cudacanary.history.kept.pool import Pool  # not loaded by the resident agent

    return Pool(Path(index.pool)).held_bytes() if index.pool else 0
