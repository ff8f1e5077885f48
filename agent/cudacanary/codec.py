"""Convert structs to and from JSON, for the tables, the history and the agent's child processes.

Records are msgspec structs, because a dataclass takes a millisecond to define and a check loads sixty of them.
"""

import json
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Encode as ASCII JSON, which survives any console encoding and, unlike msgspec's, holds undecodable file names."""
    return json.dumps(value, indent=indent, default=msgspec.to_builtins)


def from_json(kind: type[T], text: str | bytes) -> T:
    return from_plain(kind, json.loads(text))


def from_plain(kind: type[T], value: Any) -> T:
    """Build a `kind` from dicts and lists, ignoring unknown keys. Raise ValueError for a value of the wrong type."""
    return msgspec.convert(value, kind)
