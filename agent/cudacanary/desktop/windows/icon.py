"""pystray's icon for Windows, with balloons that fit and report failure, and a menu that is safe to replace."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

from pystray import _win32
from pystray._util import win32

from cudacanary.desktop.notifications import NotDelivered
from cudacanary.messages import say
from cudacanary.model.report import Status
from cudacanary.presentation.language import translated
from cudacanary.presentation.notices import Notice
from cudacanary.text import printable

# Each field's size, less its terminator, in UTF-16 units.
TITLE_LIMIT, BODY_LIMIT, TOOLTIP_LIMIT = 63, 255, 127
_WM_QUERYENDSESSION, _NIN_BALLOONUSERCLICK = 0x0011, 0x0405
_BALLOON_ICONS = {Status.OK: 1, Status.WARNING: 2, Status.BROKEN: 3}
_START_LIMIT_S = 10


def balloon(notice: Notice, *, clickable: bool = False) -> tuple[str, str]:
    """Return a title and body that fit. A long name is cut to keep the verdict, and extra lines to keep the cause."""
    title = notice.title
    if notice.subject:
        room = max(12, TITLE_LIMIT - _units(notice.title_for("")))
        title = notice.title_for(fit(printable(translated(notice.subject)), room))
    body = fit(notice.lines[0], BODY_LIMIT)
    for line in notice.body(clickable=clickable)[1:]:
        if _units(f"{body}\n{line}") <= BODY_LIMIT:
            body += f"\n{line}"
    return fit(title, TITLE_LIMIT), body


def fit(text: str, limit: int) -> str:
    if _units(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 3)].decode("utf-16-le", "ignore").rstrip() + "..."


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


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
