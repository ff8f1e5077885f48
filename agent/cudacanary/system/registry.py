"""Reading the Windows registry. On other systems it is empty."""

import sys
from typing import Literal

from msgspec import Struct

Hive = Literal["HKEY_CURRENT_USER", "HKEY_LOCAL_MACHINE"]


class Value(Struct, frozen=True):
    text: str
    expands: bool
    """REG_EXPAND_SZ: Windows replaces each %NAME% in it."""


if sys.platform == "win32":
    import contextlib
    import winreg
    from collections.abc import Callable
    from typing import Any

    def values(hive: Hive, key: str) -> dict[str, Value]:
        """Those that are text, by their names in upper case."""
        return {
            name.upper(): Value(data, kind == winreg.REG_EXPAND_SZ)
            for name, data, kind in _members(hive, key, winreg.EnumValue)
            if isinstance(data, str)
        }

    def subkeys(hive: Hive, key: str) -> list[str]:
        return _members(hive, key, winreg.EnumKey)

    def _members(hive: Hive, key: str, read: Callable[[Any, int], Any]) -> list[Any]:
        members: list[Any] = []
        access = winreg.KEY_READ | winreg.KEY_WOW64_64KEY
        with contextlib.suppress(OSError), winreg.OpenKey(getattr(winreg, hive), key, access=access) as handle:
            while True:  # until the error that marks the end
                members.append(read(handle, len(members)))
        return members

else:

    def values(hive: Hive, key: str) -> dict[str, Value]:
        return {}

    def subkeys(hive: Hive, key: str) -> list[str]:
        return []
