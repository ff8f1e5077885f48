"""What a change makes of a Windows variable. Every entry that it does not name stays as it was written."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from cudacanary.inventory.variables.windows import expand
from cudacanary.model.fix import VariableChange
from cudacanary.system.host import Variables


def edited(text: str, change: VariableChange, variables: Variables) -> str:
    if change.name != "PATH":
        return change.add or ""
    leaving = [*change.remove, *filter(None, [change.add])]
    entries = [entry for entry in text.split(";") if text and not any(means(entry, f, variables) for f in leaving)]
    if change.add:
        end = len(entries) - (entries[-1:] == [""])  # Windows ends its own with a semicolon
        behind = place_of(change.ahead_of, entries, variables) if change.ahead_of else None
        entries.insert(end if behind is None else behind, change.add)
    return ";".join(entries)


def means(entry: str, folder: str, variables: Variables) -> bool:
    """Whether an entry of PATH is for a folder, however it is spelt, and even if the loader could not read it."""
    return PureWindowsPath(expand(entry, variables).strip('" ')) == PureWindowsPath(folder)


def place_of(folder: str, entries: Sequence[str], variables: Variables) -> int | None:
    return next((place for place, entry in enumerate(entries) if means(entry, folder, variables)), None)
