"""Structs to and from JSON, for the tables, the history and the agent's children.

The program's records are msgspec's structs. A dataclass takes a millisecond to define, and a check loads sixty.
"""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """JSON in ASCII, which survives every console encoding. Unlike msgspec's, it can hold undecodable file names."""
    return json.dumps(value, indent=indent, default=msgspec.to_builtins)


def from_json(kind: type[T], text: str | bytes) -> T:
    return from_plain(kind, json.loads(text))


def from_plain(kind: type[T], value: Any) -> T:
    """A `kind` made from dicts and lists. Unknown keys are ignored. Raises ValueError for a value of the wrong type."""
    return msgspec.convert(value, kind)
