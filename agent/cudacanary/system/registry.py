"""Access the Windows registry. On other systems it appears empty."""

import sys
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Hive = Literal["HKEY_CURRENT_USER", "HKEY_LOCAL_MACHINE"]


class Value(Struct, frozen=True):
    text: str
    expands: bool = False
    """REG_EXPAND_SZ: Windows replaces each %NAME% in it."""


if sys.platform == "win32":
    import contextlib
    import threading
    import winreg
    from typing import Any

    _READ = winreg.KEY_READ | winreg.KEY_WOW64_64KEY

    def values(hive: Hive, key: str) -> dict[str, Value]:
        """Return a key's string values, by their names in upper case."""
        return {
            name.upper(): Value(data, kind == winreg.REG_EXPAND_SZ)
            for name, data, kind in _members(hive, key, winreg.EnumValue)
            if isinstance(data, str)
        }

    def subkeys(hive: Hive, key: str) -> list[str]:
        return _members(hive, key, winreg.EnumKey)

    def store(key: str, name: str, value: Value | None) -> None:
        """Set a value under HKEY_CURRENT_USER, or delete it if `value` is None."""
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, key) as handle:
            if value:
                winreg.SetValueEx(handle, name, 0, winreg.REG_EXPAND_SZ if value.expands else winreg.REG_SZ, value.text)
            else:
                with contextlib.suppress(FileNotFoundError):
                    winreg.DeleteValue(handle, name)

    def delete(key: str) -> None:
        """Delete a key under HKEY_CURRENT_USER, with all its subkeys."""
        for name in subkeys("HKEY_CURRENT_USER", key):
            delete(rf"{key}\{name}")
        with contextlib.suppress(FileNotFoundError):
            winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key)

    def follow(hive: Hive, key: str, on_change: Callable[[], None]) -> None:
        """Start a thread that calls `on_change` whenever a value of the key is written."""
        import ctypes

        wait = ctypes.windll.advapi32.RegNotifyChangeKeyValue

        def run() -> None:
            with contextlib.suppress(OSError), winreg.OpenKey(getattr(winreg, hive), key, access=_READ) as handle:
                while wait(ctypes.c_void_p(int(handle)), False, winreg.REG_NOTIFY_CHANGE_LAST_SET, None, False) == 0:
                    on_change()

        threading.Thread(target=run, name="registry", daemon=True).start()

    def _members(hive: Hive, key: str, read: Callable[[Any, int], Any]) -> list[Any]:
        members: list[Any] = []
        with contextlib.suppress(OSError), winreg.OpenKey(getattr(winreg, hive), key, access=_READ) as handle:
            while True:  # until the error that marks the end
                members.append(read(handle, len(members)))
        return members

else:

    def values(hive: Hive, key: str) -> dict[str, Value]:
        return {}

    def subkeys(hive: Hive, key: str) -> list[str]:
        return []

    def store(key: str, name: str, value: Value | None) -> None:
        raise NotImplementedError

    def delete(key: str) -> None:
        pass

    def follow(hive: Hive, key: str, on_change: Callable[[], None]) -> None:
        pass
