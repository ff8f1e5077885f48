"""The public JSON of `history --json`. docs/commands.md describes it."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from cudacanary.codec import to_json
from cudacanary.history.store import Entry
from cudacanary.model.report_json import changes_out, finding_out

_SCHEMA_VERSION = 1


class Timeline(Struct, frozen=True):
    id: str
    name: str
    entries: Sequence[Entry]
    kept: Collection[int]
    """The numbers of the states whose files are kept."""
    older_kept: Mapping[int, str]
    """The times, by number, of kept states that have no entry because the history or the environment was recreated."""


def timelines_to_json(timelines: Sequence[Timeline]) -> str:
    environments = [
        {
            "name": each.name,
            "id": each.id,
            "states": [_state_out(entry, each.kept) for entry in each.entries],
            "older_kept": [{"number": number, "kept_at": time} for number, time in each.older_kept.items()],
        }
        for each in timelines
    ]
    return to_json({"schema": _SCHEMA_VERSION, "environments": environments}, indent=2)


def _state_out(entry: Entry, kept: Collection[int]) -> dict[str, object]:
    return {
        "number": entry.number,
        "first_seen": entry.first_seen,
        "seen_by": "agent" if entry.seen_by == "agent" else "check",
        "made_by": entry.seen_by if entry.seen_by in ("fix", "undo", "upgrade") else None,
        "status": entry.report.status,
        "kept": entry.number in kept,
        "changes": changes_out(entry.changes),
        "findings": [finding_out(finding) for finding in entry.report.findings],
    }
