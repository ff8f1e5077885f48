"""pystray's icon for Windows, with alerts that report failure and a menu that is safe to replace."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from pystray import _win32
from pystray._util import win32

from cudacanary.desktop.notifications import NotDelivered
from cudacanary.desktop.windows.balloon import TOOLTIP_LIMIT, balloon, fit
from cudacanary.messages import say
from cudacanary.model.report import Status
from cudacanary.presentation.notices import Notice

_WM_QUERYENDSESSION, _NIN_BALLOONUSERCLICK = 0x0011, 0x0405
_BALLOON_ICONS = {Status.OK: 1, Status.WARNING: 2, Status.BROKEN: 3}
_START_LIMIT_S = 10


class WindowsIcon(_win32.Icon):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._menu_handle: Any = None
        self._on_balloon_click: Callable[[], None] | None = None
        # pystray answers every message that it does not know with 0, which for this one vetoes a shutdown.
        self._message_handlers[_WM_QUERYENDSESSION] = lambda *_: 1
        ready = threading.Event()
        self._loop = threading.Thread(target=self.run, args=[lambda _: ready.set()], name="tray", daemon=True)
        self._loop.start()
        ready.wait(_START_LIMIT_S)

    @property
    def alive(self) -> bool:
        return self._loop.is_alive()

    def alert(self, notice: Notice, on_click: Callable[[], None] | None) -> None:
        title, body = balloon(notice, clickable=on_click is not None)
        self._on_balloon_click = on_click
        fields = {"szInfoTitle": title, "szInfo": body, "dwInfoFlags": _BALLOON_ICONS.get(notice.status, 0)}
        if not self._message(win32.NIM_MODIFY, win32.NIF_INFO, **fields):
            self._show()  # at login the taskbar may not have been there to take the icon
            raise NotDelivered(say("the taskbar does not answer"))

    def _message(self, code: int, flags: int, **fields: Any) -> bool:
        if "szTip" in fields:
            fields["szTip"] = fit(fields["szTip"], TOOLTIP_LIMIT)
        size = ctypes.sizeof(win32.NOTIFYICONDATAW)
        data = win32.NOTIFYICONDATAW(cbSize=size, hWnd=self._hwnd, uFlags=flags, **fields)
        return bool(win32.Shell_NotifyIcon(code, data))

    def _update_menu(self) -> None:
        """Do nothing. The menu is built as it opens, since replacing it from the agent's thread would close it."""

    def _on_notify(self, wparam: int, lparam: int) -> None:
        if lparam == _NIN_BALLOONUSERCLICK and self._on_balloon_click:
            self._on_balloon_click()
        elif lparam in (win32.WM_LBUTTONUP, win32.WM_RBUTTONUP):
            super()._update_menu()
            super()._on_notify(wparam, win32.WM_RBUTTONUP)

    def _create_menu_item(self, descriptor: Any, callbacks: list[Any]) -> Any:
        item = super()._create_menu_item(descriptor, callbacks)
        if item.dwTypeData:  # a single ampersand would mark a shortcut key and vanish
            item.dwTypeData = descriptor.text.replace("&", "&&")
        return item
