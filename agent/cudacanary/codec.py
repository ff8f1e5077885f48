"""Dataclasses to and from JSON, for the tables, the history and the agent's children."""

import dataclasses
import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """JSON in ASCII, which survives every console encoding. Unlike msgspec's, it can hold undecodable file names."""
    return json.dumps(value, indent=indent, default=_plain)


def fields_of(value: Any) -> dict[str, Any]:
    """A dataclass's fields in their order. `vars` would lack those that `from_plain` left at their defaults."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _plain(value: Any) -> Any:
    return fields_of(value) if dataclasses.is_dataclass(value) else msgspec.to_builtins(value)


def from_json(kind: type[T], text: str | bytes) -> T:
    return from_plain(kind, json.loads(text))


def from_plain(kind: type[T], value: Any) -> T:
    """A `kind` made from dicts and lists. Unknown keys are ignored. Raises ValueError for a value of the wrong type."""
    return msgspec.convert(value, kind)
