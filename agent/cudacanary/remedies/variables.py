"""Fixes for a variable. On Windows the user's own PATH and CUDA_PATH can be set. Any other gets advice."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.variables.editing import edited, means, place_of
from cudacanary.inventory.variables.windows import stored_variables, with_stored
from cudacanary.model.fix import Fix, VariableChange
from cudacanary.sentences import common
from cudacanary.sentences import remedies as say
from cudacanary.sentences.lists import listing, paragraph
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables
from cudacanary.system.registry import Value


def remove_from_variable(inventory: Inventory, variable: str, entries: Sequence[str]) -> Fix:
    shown = listing(entry or say.EMPTY_VALUE() for entry in entries)
    summary = say.REMOVE_FROM_VARIABLE(entries=shown, variable=variable)
    if source := inventory.source_of(variable, entries[0]):
        summary = paragraph([summary, source])
    if variable != "PATH" or not source or not _is_from_the_registry(inventory, variable):
        return Fix(summary)
    change = VariableChange(variable, remove=tuple(entries))
    after = _path(_in_a_new_terminal(inventory, change))
    is_enough = all(place_of(entry, after, inventory.variables) is None for entry in entries)
    return Fix(summary, variables=(change,) if is_enough else ())


def add_to_path(inventory: Inventory, folders: Sequence[str], ahead_of: str | None) -> Fix:
    def finds_them(variables: Variables) -> bool:
        path = [PureWindowsPath(entry) for entry in _path(variables)]
        if ahead_of and PureWindowsPath(ahead_of) in path:
            path = path[: path.index(PureWindowsPath(ahead_of))]
        return all(PureWindowsPath(folder) in path for folder in folders)

    can_be_set = _is_from_the_registry(inventory, "PATH")
    if can_be_set and finds_them(_in_a_new_terminal(inventory)) and not finds_them(inventory.variables):
        return _stale_terminal("PATH")
    steps = [_step(inventory, folder, ahead_of) for folder in folders]
    changes = tuple(VariableChange("PATH", folder, ahead_of) for folder in folders)
    is_enough = finds_them(_in_a_new_terminal(inventory, *changes))
    if ahead_of and not is_enough:
        steps.append(say.ONLY_AN_ADMINISTRATOR(other=ahead_of))
    return Fix(paragraph([*steps, common.NEW_TERMINAL()]), variables=changes if can_be_set and is_enough else ())


def set_variable(inventory: Inventory, variable: str, value: str) -> Fix:
    summary = paragraph([say.SET_VARIABLE(variable=variable, value=value), common.NEW_TERMINAL()])
    if not _is_from_the_registry(inventory, variable):
        return Fix(summary)
    if PureWindowsPath(_in_a_new_terminal(inventory).get(variable, "")) == PureWindowsPath(value):
        return _stale_terminal(variable)
    return Fix(summary, variables=(VariableChange(variable, value),))


def _step(inventory: Inventory, folder: str, ahead_of: str | None) -> Message:
    for entry in _path(inventory.variables):
        if means(entry, folder, inventory.variables) and PureWindowsPath(entry) != PureWindowsPath(folder):
            mend = say.ENTRY_NOT_EXPANDED if "%" in entry else say.ENTRY_QUOTED
            step = mend(entry=entry, folder=folder)
            return paragraph([step, say.PUT_AHEAD(other=ahead_of)]) if ahead_of else step
    return say.ADD_TO_PATH_AHEAD(folder=folder, other=ahead_of) if ahead_of else say.ADD_TO_PATH(folder=folder)


def _stale_terminal(variable: str) -> Fix:
    return Fix(say.STALE_TERMINAL(variable=variable), stands_alone=True)


def _is_from_the_registry(inventory: Inventory, variable: str) -> bool:
    return inventory.host.windows and not (inventory.launched_with and variable in inventory.launched_with[1])


def _in_a_new_terminal(inventory: Inventory, *changes: VariableChange) -> dict[str, str]:
    """Its variables, once these changes are made."""
    system, stored = stored_variables()
    user = dict(stored)
    for change in changes:
        before = user.get(change.name, Value("", expands=True))
        user[change.name] = Value(edited(before.text, change, inventory.variables), before.expands)
    return with_stored(inventory.variables, (system, user))


def _path(variables: Variables) -> list[str]:
    return [entry for entry in variables.get("PATH", "").split(";") if entry]
