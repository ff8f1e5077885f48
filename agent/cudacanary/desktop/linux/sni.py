"""A StatusNotifierItem back end for pystray, with a dbusmenu. pystray's default back end on Linux has no menu."""

import html
import itertools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jeepney import DBusAddress, Message, MessageType, new_method_call, new_signal
from msgspec import Struct
from PIL import Image

from cudacanary.desktop.linux.bus import Reply, SessionBus, Variant, answer_standard
from cudacanary.desktop.pystray_base import pystray

_MENU_PATH, _MENU_INTERFACE = "/MenuBar", "com.canonical.dbusmenu"
_PROPERTIES = {"Version": ("u", 3), "Status": ("s", "normal"), "TextDirection": ("s", "ltr")}
_MENU_METHODS = {
    "GetLayout": ("i i as", "u (ia{sv}av)"),
    "GetGroupProperties": ("ai as", "a(ia{sv})"),
    "GetProperty": ("i s", "v"),
    "Event": ("i s v u", ""),
    "EventGroup": ("a(isvu)", "ai"),
    "AboutToShow": ("i", "b"),
    "AboutToShowGroup": ("ai", "ai ai"),
}


class _Node(Struct, frozen=True):
    properties: dict[str, Variant]
    children: list[int]
    item: Any = None


class DbusMenu:
    def __init__(self, bus: SessionBus, activate: Callable[[Any], None]) -> None:
        self._bus, self._activate = bus, activate
        self._revision, self._first_id = 0, 1
        # Replaced whole, never changed, so the bus's thread needs no lock to read it.
        self._nodes = {0: _Node({}, [])}
        self._outline: list[object] = []
        bus.serve(_MENU_PATH, self._handle)

    def show(self, menu: Any) -> None:
        def outline_of(items: Any) -> list[object]:
            return [(_properties(each, menu), outline_of(each.submenu or ())) for each in items]

        # Any change renews all ids: panels cache by id, and KDE's keeps a submenu's old rows if its id is unchanged.
        outline = outline_of(menu or ())
        if changed := outline != self._outline:
            self._outline, self._first_id = outline, max(self._nodes) + 1
        nodes: dict[int, _Node] = {}
        ids = itertools.count(self._first_id)

        def add(items: Any) -> list[int]:
            children = []
            for item in items or ():
                children.append(id := next(ids))
                nodes[id] = _Node(_properties(item, menu), add(item.submenu), item)
            return children

        nodes[0] = _Node({"children-display": ("s", "submenu")}, add(menu))
        self._nodes = nodes
        if changed:
            self._revision += 1
            source = DBusAddress(_MENU_PATH, interface=_MENU_INTERFACE)
            self._bus.send(new_signal(source, "LayoutUpdated", "ui", (self._revision, 0)))

    def _handle(self, method: str, arguments: tuple[Any, ...]) -> Reply | None:
        nodes = self._nodes
        match method:
            case "GetLayout":
                return "u(ia{sv}av)", (self._revision, _layout(nodes, arguments[0], arguments[1]))
            case "GetGroupProperties":
                return "a(ia{sv})", ([(id, nodes[id].properties) for id in arguments[0] or nodes if id in nodes],)
            case "GetProperty" if arguments[0] in nodes and arguments[1] in nodes[arguments[0]].properties:
                return "v", (nodes[arguments[0]].properties[arguments[1]],)
            case "Event" | "EventGroup":
                for id, event, *_ in [arguments] if method == "Event" else arguments[0]:
                    if event == "clicked" and id in nodes and nodes[id].item:
                        self._activate(nodes[id].item)
                return (None, ()) if method == "Event" else ("ai", ([],))
            case "AboutToShow":
                return "b", (False,)
            case "AboutToShowGroup":
                return "aiai", ([], [])
        return answer_standard(method, arguments, _MENU_INTERFACE, _PROPERTIES, _MENU_METHODS)


def _properties(item: Any, menu: Any) -> dict[str, Variant]:
    if item is menu.SEPARATOR:
        return {"type": ("s", "separator")}
    # A single underscore would mark a shortcut key and vanish.
    properties = {"label": ("s", item.text.replace("_", "__")), "enabled": ("b", bool(item.enabled))}
    if item.submenu:
        properties["children-display"] = ("s", "submenu")
    if item.checked is not None:
        properties |= {"toggle-type": ("s", "checkmark"), "toggle-state": ("i", int(item.checked))}
    return properties


def _layout(nodes: dict[int, _Node], id: int, depth: int) -> tuple[Any, ...]:
    node = nodes.get(id, _Node({}, []))
    children = [("(ia{sv}av)", _layout(nodes, child, depth - 1)) for child in node.children] if depth else []
    return id, node.properties, children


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
        self._dbus_menu = DbusMenu(bus, lambda item: item(self))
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
            "Menu": ("o", _MENU_PATH),
        }
        return answer_standard(method, arguments, _INTERFACE, properties, _METHODS)


def _argb(image: Image.Image, size: int) -> bytes:
    red, green, blue, alpha = image.resize((size, size), Image.Resampling.LANCZOS).split()
    return Image.merge("RGBA", (alpha, red, green, blue)).tobytes()
