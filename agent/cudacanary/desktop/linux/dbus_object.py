"""The standard interfaces that every exported D-Bus object answers."""

from collections.abc import Mapping
from typing import Any

from cudacanary.desktop.linux.bus import Reply

Variant = tuple[str, Any]


def answer_standard(
    method: str,
    arguments: tuple[Any, ...],
    interface: str,
    properties: Mapping[str, Variant],
    methods: Mapping[str, tuple[str, str]],
) -> Reply | None:
    """`methods` gives each one's input and output types, separated by spaces."""
    if method == "GetAll":
        return "a{sv}", (dict(properties),)
    if method == "Get" and arguments[1] in properties:
        return "v", (properties[arguments[1]],)
    if method == "Introspect":
        members = [f'<property name="{name}" type="{kind}" access="read"/>' for name, (kind, _) in properties.items()]
        for name, types in methods.items():
            directions = zip(("in", "out"), types, strict=True)
            parts = [f'<arg type="{kind}" direction="{way}"/>' for way, kinds in directions for kind in kinds.split()]
            members.append(f'<method name="{name}">{"".join(parts)}</method>')
        return "s", (f'<node><interface name="{interface}">{"".join(members)}</interface></node>',)
    return None
