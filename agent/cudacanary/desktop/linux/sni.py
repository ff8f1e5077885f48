"""A StatusNotifierItem back end for pystray, whose default back end on Linux has no menu."""

import html
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jeepney import DBusAddress, Message, MessageType, new_method_call, new_signal
from PIL import Image

from cudacanary.desktop.linux import dbusmenu
from cudacanary.desktop.linux.bus import Reply, SessionBus, Variant, answer_standard
from cudacanary.desktop.pystray_base import pystray

if TYPE_CHECKING:
    from cudacanary.desktop.linux.xembed import XembedIcon

_PATH, _INTERFACE = "/StatusNotifierItem", "org.kde.StatusNotifierItem"
_WATCHER = "org.kde.StatusNotifierWatcher"
# Without Activate, a left click opens the menu.
_METHODS = {"SecondaryActivate": ("i i", ""), "Scroll": ("i s", "")}
_SIZES = (16, 22, 24, 32, 48, 64)


class SniIcon(pystray._base.Icon):  # type: ignore[misc]
    """A tray icon without an event loop of its own: the bus's thread answers the panel."""

    alive = True

    def __init__(self, name: str, bus: SessionBus, on_click: Callable[[], None]) -> None:
        super().__init__(name)
        self._bus, self._on_click = bus, on_click
        self._fallback: XembedIcon | None = None
        self._pixmaps: list[tuple[int, int, bytes]] = []
        self._dbus_menu = dbusmenu.DbusMenu(bus, lambda item: item(self))
        bus.serve(_PATH, self._handle)

    def _show(self) -> None:
        self._bus.follow_service(_WATCHER, self._register)
        if not self._bus.connected:
            self._fall_back(True)

    def _hide(self) -> None:
        """Do nothing. The panel removes the icon when the connection closes."""

    def _register(self) -> None:
        def on_reply(reply: Message) -> None:
            self._fall_back(reply.header.message_type is MessageType.error)

        watcher = DBusAddress("/StatusNotifierWatcher", _WATCHER, _WATCHER)
        self._bus.send(new_method_call(watcher, "RegisterStatusNotifierItem", "s", (self._bus.name,)), on_reply)

    def _fall_back(self, needed: bool) -> None:
        """Show or hide the older XEmbed icon, which is needed while no panel accepts this one."""
        if needed and not (self._fallback and self._fallback.alive) and os.environ.get("DISPLAY"):
            from cudacanary.desktop.linux.xembed import open_xembed_icon

            self._fallback = open_xembed_icon(self, self._on_click)
        if self._fallback:
            self._fallback.set_wanted(needed)

    def _update_icon(self) -> None:
        self._pixmaps = [(size, size, _argb(self.icon, size)) for size in _SIZES]
        self._icon_valid = True
        self._announce("NewIcon")

    def _update_title(self) -> None:
        self._announce("NewToolTip")

    def _update_menu(self) -> None:
        self._dbus_menu.show(self.menu)

    def _announce(self, signal: str) -> None:
        if self._fallback:
            self._fallback.draw()
        self._bus.send(new_signal(DBusAddress(_PATH, interface=_INTERFACE), signal))

    def _handle(self, method: str, arguments: tuple[Any, ...]) -> Reply | None:
        if method in _METHODS:
            return None, ()
        properties: dict[str, Variant] = {
            "Category": ("s", "Hardware"),
            "Id": ("s", self.name),
            "Title": ("s", self.name),
            "Status": ("s", "Active"),
            "WindowId": ("i", 0),
            "IconName": ("s", ""),
            "IconPixmap": ("a(iiay)", self._pixmaps),
            # The description is markup; the title is not.
            "ToolTip": ("(sa(iiay)ss)", ("", [], self.name, html.escape(self.title, quote=False))),
            "ItemIsMenu": ("b", True),
            "Menu": ("o", dbusmenu.PATH),
        }
        return answer_standard(method, arguments, _INTERFACE, properties, _METHODS)


def _argb(image: Image.Image, size: int) -> bytes:
    red, green, blue, alpha = image.resize((size, size), Image.Resampling.LANCZOS).split()
    return Image.merge("RGBA", (alpha, red, green, blue)).tobytes()
