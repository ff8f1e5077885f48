"""What reports say about kept files."""

import contextlib
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, find_index
from cudacanary.history.store import History
from cudacanary.model.report import EnvironmentReport, Kept
from cudacanary.sentences.message import verbatim


def kept_for(
    report: EnvironmentReport, indexes: dict[Path, Index], history: History, *, measure: bool = False
) -> Kept | None:
    if not (found := find_index(indexes, report.id)):
        return None
    index, undo_to = found[1], None
    if report.may_roll_back:
        with contextlib.suppress(CanaryError):  # whoever needs the history says so
            undo_to = index.best_of(history.working_states(report.id))
    held = _held_now(index) if measure else index.held_bytes
    return Kept(tuple(index.numbers), held, undo_to, verbatim(index.problem) if index.problem else None)


def total_held(indexes: dict[Path, Index], *, measure: bool = False) -> int | None:
    """None where nothing is kept."""
    held = [_held_now(index) if measure else index.held_bytes for index in indexes.values() if index.states]
    return sum(held) if held else None


def _held_now(index: Index) -> int:
    """Without an agent, nothing has noted what an upgrade added. This takes about 0.2 s for PyTorch."""
    from cudacanary.history.kept.pool import Pool  # the resident agent has no use for it

    return Pool(Path(index.pool)).held_bytes() if index.pool else 0
