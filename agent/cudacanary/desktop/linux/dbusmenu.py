"""Serve a pystray menu as com.canonical.dbusmenu."""

import itertools
from collections.abc import Callable
from typing import Any

from jeepney import DBusAddress, new_signal
from msgspec import Struct

from cudacanary.desktop.linux.bus import Reply, SessionBus, Variant, answer_standard

PATH, _INTERFACE = "/MenuBar", "com.canonical.dbusmenu"
_PROPERTIES = {"Version": ("u", 3), "Status": ("s", "normal"), "TextDirection": ("s", "ltr")}
_METHODS = {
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
        bus.serve(PATH, self._handle)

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
            source = DBusAddress(PATH, interface=_INTERFACE)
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
        return answer_standard(method, arguments, _INTERFACE, _PROPERTIES, _METHODS)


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
