"""Read Windows environment variables from the registry and from batch files, and work out edits to them."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import PureWindowsPath

from cudacanary.messages import Message, say
from cudacanary.model.fix import VariableChange
from cudacanary.system import registry
from cudacanary.system.host import Variables

_REFERENCE = re.compile(r"%([^%;]+)%")
_SET = re.compile(r'@?set\s+(?:"([\w()]+)=(.*)"\s*|([\w()]+)=(.*))', re.IGNORECASE)

SYSTEM_KEY, USER_KEY = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment", "Environment"

Stored = tuple[Mapping[str, registry.Value], Mapping[str, registry.Value]]
"""The system's variables and the user's."""


def stored_variables() -> Stored:
    return registry.values("HKEY_LOCAL_MACHINE", SYSTEM_KEY), registry.values("HKEY_CURRENT_USER", USER_KEY)


def follow_stored_variables(on_change: Callable[[], None]) -> None:
    registry.follow("HKEY_LOCAL_MACHINE", SYSTEM_KEY, on_change)
    registry.follow("HKEY_CURRENT_USER", USER_KEY, on_change)


def with_stored(base: Variables, stored: Stored) -> dict[str, str]:
    """Merge in the registry's variables as Explorer does. The system's go first, so cannot refer to the user's."""
    variables = {name: value for name, value in base.items() if name != "PATH"}
    for values in stored:
        # Plain values go first, then those that expand, then PATH, which often refers to the others.
        for name, value in sorted(values.items(), key=lambda item: (item[0] == "PATH", item[1].expands)):
            text = expand(value.text, variables) if value.expands else value.text
            if name == "PATH" and variables.get(name):
                text = f"{variables[name].rstrip(';')};{text}"
            if name != "USERNAME":  # the system's is SYSTEM
                variables[name] = text
    return variables


def stored_in(variable: str, entry: str, stored: Stored, variables: Variables) -> Message | None:
    """Return a sentence that says whether an entry is in the system's variables or the user's."""
    for_system = say("It is set in the system's environment variables.")
    for_user = say("It is set in your account's environment variables.")
    for source, values in zip((for_system, for_user), stored, strict=True):
        value = values.get(variable)
        if value and entry in (*value.text.split(";"), *expand(value.text, variables).split(";")):
            return source
    return None


def expand(text: str, variables: Variables) -> str:
    """Expand each %NAME% in the text, leaving unset names as they are."""
    return _REFERENCE.sub(lambda match: variables.get(match[1].upper(), match[0]), text)


def apply_batch_file(text: str, variables: Variables) -> dict[str, str]:
    """Apply a batch file's plain `set` lines to `variables`. Indented ones may be conditional, so they are skipped."""
    result = dict(variables)
    for match in filter(None, map(_SET.fullmatch, text.splitlines())):
        name, value = (match[1], match[2]) if match[1] else (match[3], match[4])
        result[name.upper()] = _REFERENCE.sub(lambda found: result.get(found[1].upper(), ""), value)
        if not result[name.upper()]:
            del result[name.upper()]
    return result


def edited(text: str, change: VariableChange, variables: Variables) -> str:
    """Return a variable's value after a change. Entries that the change does not name stay exactly as written."""
    if change.name != "PATH":
        return change.add or ""
    leaving = [*change.remove, *filter(None, [change.add])]
    entries = [entry for entry in text.split(";") if text and not any(means(entry, f, variables) for f in leaving)]
    if change.add:
        end = len(entries) - (entries[-1:] == [""])  # Windows ends its own PATH with a semicolon
        behind = index_in_path(change.ahead_of, entries, variables) if change.ahead_of else None
        entries.insert(end if behind is None else behind, change.add)
    return ";".join(entries)


def means(entry: str, folder: str, variables: Variables) -> bool:
    """Return whether a PATH entry names a folder, in any spelling, even one that the loader could not read."""
    return PureWindowsPath(expand(entry, variables).strip('" ')) == PureWindowsPath(folder)


def index_in_path(folder: str, entries: Sequence[str], variables: Variables) -> int | None:
    return next((place for place, entry in enumerate(entries) if means(entry, folder, variables)), None)
