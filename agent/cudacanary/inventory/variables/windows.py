"""Variables as Windows sets them, from the registry and from batch files, and the effect of editing one."""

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


# MERGED Variables as Windows sets them: from the registry, and from batch files.
def stored_variables() -> Stored:
    return registry.values("HKEY_LOCAL_MACHINE", SYSTEM_KEY), registry.values("HKEY_CURRENT_USER", USER_KEY)


def follow_stored_variables(on_change: Callable[[], None]) -> None:
    registry.follow("HKEY_LOCAL_MACHINE", SYSTEM_KEY, on_change)
    registry.follow("HKEY_CURRENT_USER", USER_KEY, on_change)


def with_stored(base: Variables, stored: Stored) -> dict[str, str]:
    """The variables as Explorer builds them. The system's come first, so they cannot refer to the user's."""
    variables = {name: value for name, value in base.items() if name != "PATH"}
    for values in stored:
        # Those that expand follow the plain ones, and PATH, which often refers to others, is last.
        for name, value in sorted(values.items(), key=lambda item: (item[0] == "PATH", item[1].expands)):
            text = expand(value.text, variables) if value.expands else value.text
            if name == "PATH" and variables.get(name):
                text = f"{variables[name].rstrip(';')};{text}"
            if name != "USERNAME":  # the system's is SYSTEM
                variables[name] = text
    return variables


def stored_in(variable: str, entry: str, stored: Stored, variables: Variables) -> Message | None:
    """A sentence that says which half of the Environment Variables dialog has an entry."""
    halves = (
        say("It is set in the system's environment variables."),
        say("It is set in your account's environment variables."),
    )
    for half, values in zip(halves, stored, strict=True):
        value = values.get(variable)
        if value and entry in (*value.text.split(";"), *expand(value.text, variables).split(";")):
            return half
    return None


def expand(text: str, variables: Variables) -> str:
    """The text with each %NAME% replaced. A name that is not set stays as it is."""
    return _REFERENCE.sub(lambda match: variables.get(match[1].upper(), match[0]), text)


def apply_batch_file(text: str, variables: Variables) -> dict[str, str]:
    """The variables after its plain `set` lines. An indented one may be conditional, and is skipped."""
    result = dict(variables)
    for match in filter(None, map(_SET.fullmatch, text.splitlines())):
        name, value = (match[1], match[2]) if match[1] else (match[3], match[4])
        result[name.upper()] = _REFERENCE.sub(lambda found: result.get(found[1].upper(), ""), value)
        if not result[name.upper()]:
            del result[name.upper()]
    return result


# MERGED What a change makes of a Windows variable. Every entry that it does not name stays as it was written.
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
