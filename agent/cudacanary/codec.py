"""Dataclasses to and from JSON, for the reports, the history and the agent's children."""

import dataclasses
import functools
import json
import types
import typing
from typing import Any, TypeVar

T = TypeVar("T")


def to_json(value: Any, *, indent: int | None = None) -> str:
    """ASCII only, so that it survives every console encoding and undecodable file names."""
    return json.dumps(value, default=_fields, indent=indent)


def from_json(kind: type[T], text: str | bytes) -> T:
    """Raises ValueError. Unknown keys are ignored and absent ones take their defaults."""
    return from_plain(kind, json.loads(text))


def from_plain(kind: type[T], value: Any) -> T:
    try:
        return typing.cast(T, _build(kind, value))
    except (TypeError, AttributeError) as error:
        raise ValueError(f"not a {kind.__name__}: {error}") from error


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@functools.cache
def _hints(kind: Any) -> dict[str, Any]:
    return {field.name: field.type for field in dataclasses.fields(kind)}


def _build(kind: Any, value: Any) -> Any:
    if type(value) is kind:
        return value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):  # always `X | None`
        return None if value is None else _build(arguments[0], value)
    if origin is tuple:
        return tuple(_build(arguments[0], item) for item in value)
    if origin is dict:
        return {key: _build(arguments[1], item) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = _hints(kind)
        return kind(**{key: _build(hints[key], item) for key, item in value.items() if key in hints})
    return kind(value)
