"""An icon for X11's older XEmbed tray, which has no menus.

pystray's XEmbed icon never docks in a tray that starts late, ignores clicks and has a black background.
"""

import contextlib
import select
import socket
import threading
from collections.abc import Callable
from typing import Any

from PIL import Image
from Xlib import X, Xutil, error
from Xlib.display import Display
from Xlib.protocol.event import ClientMessage

_FAILURES = (error.XError, error.DisplayError, error.ConnectionClosedError, OSError)
_REQUEST_DOCK, _MAPPED = 0, 1


def open_xembed_icon(source: Any, on_click: Callable[[], None]) -> "XembedIcon | None":
    """Create an icon that mirrors the picture and title of the pystray icon `source`. Return None if X fails."""
    with contextlib.suppress(*_FAILURES):
        return XembedIcon(Display(), source, on_click)
    return None


class XembedIcon:
    """An icon whose thread alone uses the display, since Xlib clears its buffers unsafely when a connection ends."""

    def __init__(self, display: Any, source: Any, on_click: Callable[[], None]) -> None:
        self._display, self._source, self._on_click = display, source, on_click
        self._root = display.screen().root
        self._selection = display.intern_atom(f"_NET_SYSTEM_TRAY_S{display.get_default_screen()}")
        self._window: Any = None
        self._wanted = False
        self._waker, self._woken = socket.socketpair()
        self._waker.setblocking(False)
        display.set_error_handler(lambda *_: None)  # a tray can vanish between any two requests
        self._root.change_attributes(event_mask=X.StructureNotifyMask)  # a new tray announces itself there
        self._thread = threading.Thread(target=self._run, name="xembed", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def set_wanted(self, wanted: bool) -> None:
        self._wanted = wanted
        self.draw()

    def draw(self) -> None:
        with contextlib.suppress(OSError):  # if full, the thread will wake anyway; if closed, the display is gone
            self._waker.send(b".")

    def _paint(self) -> None:
        with contextlib.suppress(*_FAILURES):
            if window := self._window:
                atom = self._display.intern_atom
                window.change_property(atom("_NET_WM_NAME"), atom("UTF8_STRING"), 8, self._source.title.encode())
                shape = window.get_geometry()
                size = min(shape.width, shape.height)
                x, y = (shape.width - size) // 2, (shape.height - size) // 2
                # The protocol has no transparency, so the icon is blended with what the panel shows there.
                window.clear_area()
                behind = window.get_image(x, y, size, size, X.ZPixmap, 0xFFFFFFFF).data
                if len(behind) == 4 * size * size:
                    picture = Image.frombytes("RGB", (size, size), behind, "raw", "BGRX")
                    icon = self._source.icon.resize((size, size), Image.Resampling.LANCZOS)
                    picture.paste(icon, mask=icon)
                    context, pixels = window.create_gc(), picture.tobytes("raw", "BGRX")
                    window.put_image(context, x, y, size, size, X.ZPixmap, shape.depth, 0, pixels)
                    context.free()
                self._display.sync()

    def _dock(self) -> None:
        """Dock in the tray with a new window, because a tray that dies leaves the old window on the desktop."""
        with contextlib.suppress(*_FAILURES):
            if self._window:
                self._window.destroy()
                self._window = None
            if self._wanted and (tray := self._display.get_selection_owner(self._selection)):
                events = X.ExposureMask | X.StructureNotifyMask | X.ButtonPressMask
                window = self._root.create_window(
                    0, 0, 24, 24, 0, X.CopyFromParent, background_pixmap=X.ParentRelative, event_mask=events
                )
                window.set_wm_class("cudacanary", "cudacanary")
                window.set_wm_normal_hints(flags=Xutil.PMinSize, min_width=22, min_height=22)
                info, opcode = map(self._display.intern_atom, ("_XEMBED_INFO", "_NET_SYSTEM_TRAY_OPCODE"))
                window.change_property(info, info, 32, [0, _MAPPED])
                data = (32, (X.CurrentTime, _REQUEST_DOCK, window.id, 0, 0))
                tray.send_event(ClientMessage(window=tray, client_type=opcode, data=data))
                self._window = window
            self._display.sync()

    def _run(self) -> None:
        with self._woken, contextlib.suppress(*_FAILURES):
            while True:
                while self._display.pending_events():
                    self._handle(self._display.next_event())
                if self._woken in select.select([self._display, self._woken], [], [])[0]:
                    self._woken.recv(4096)
                    if self._wanted != bool(self._window):
                        self._dock()
                    self._paint()

    def _handle(self, event: Any) -> None:
        new_tray = event.type == X.ClientMessage and event.data[1][1] == self._selection
        orphaned = event.type == X.ReparentNotify and (event.window, event.parent) == (self._window, self._root)
        if new_tray or orphaned:
            self._dock()
        elif event.type in (X.Expose, X.ConfigureNotify):
            self._paint()
        elif event.type == X.ButtonPress and event.detail == 1:
            self._on_click()
