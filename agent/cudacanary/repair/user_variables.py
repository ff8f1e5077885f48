"""Change the user's environment variables on Windows, notify running programs, and revert the changes."""

import contextlib
import ctypes
import sys
from collections.abc import Sequence

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.inventory.variables.windows import USER_KEY, edited, index_in_path, stored_variables
from cudacanary.model.fix import VariableChange
from cudacanary.system import registry
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, write_private
from cudacanary.system.host import Variables
from cudacanary.system.registry import Value

_HWND_BROADCAST, _WM_SETTINGCHANGE, _SMTO_ABORTIFHUNG, _TIMEOUT_MS = 0xFFFF, 0x001A, 0x0002, 2000
_EDITS_KEPT = 50


class Edit(Struct, frozen=True):
    """A change to a variable that `fix` made for an environment."""

    environment: str
    change: VariableChange
    before: Value | None
    after: Value | None


def make_change(change: VariableChange, variables: Variables) -> None:
    _store(change.name, _value_after(change, variables))


def make_for_fix(environment: str, changes: Sequence[VariableChange], variables: Variables, folders: Folders) -> None:
    for change in changes:
        edit = Edit(environment, change, _stored(change.name), _value_after(change, variables))
        _write_edits([*_all_edits(folders), edit], folders)  # first, so that no change goes unrecorded
        _store(change.name, edit.after)


def edits_for(environment: str, folders: Folders) -> list[Edit]:
    """Return an environment's edits that can be reverted, the latest first."""
    return [edit for edit in reversed(_all_edits(folders)) if edit.environment == environment]


def revert(edit: Edit, variables: Variables, folders: Folders) -> bool:
    """Revert an edit, keeping later changes to PATH. Return False if another variable has been set again since."""
    change, is_untouched = edit.change, _stored(edit.change.name) == edit.after
    if is_untouched:
        _store(change.name, edit.before)
    elif change.name == "PATH":
        entries_before = edit.before.text.split(";") if edit.before else []
        if change.add and index_in_path(change.add, entries_before, variables) is None:
            make_change(VariableChange("PATH", remove=(change.add,)), variables)
        for folder in change.remove:
            make_change(VariableChange("PATH", folder), variables)
    _write_edits([other for other in _all_edits(folders) if other != edit], folders)
    return is_untouched or change.name == "PATH"


def _stored(name: str) -> Value | None:
    _, user = stored_variables()
    return user.get(name)


def _value_after(change: VariableChange, variables: Variables) -> Value | None:
    before = _stored(change.name) or Value("", expands=change.name == "PATH")
    text = edited(before.text, change, variables)
    return Value(text, before.expands) if text else None


def _store(name: str, value: Value | None) -> None:
    registry.store(USER_KEY, "Path" if name == "PATH" else name, value)
    if sys.platform == "win32":  # makes Explorer pass the new value to the programs that it starts
        send = ctypes.windll.user32.SendMessageTimeoutW
        send(ctypes.c_void_p(_HWND_BROADCAST), _WM_SETTINGCHANGE, None, USER_KEY, _SMTO_ABORTIFHUNG, _TIMEOUT_MS, None)


def _all_edits(folders: Folders) -> list[Edit]:
    with contextlib.suppress(ValueError):
        return from_json(list[Edit], UNWATCHED.text_of(folders.variable_edits))
    return []


def _write_edits(edits: list[Edit], folders: Folders) -> None:
    folders.create_state()
    write_private(folders.variable_edits, to_json(edits[-_EDITS_KEPT:]), durable=True)
