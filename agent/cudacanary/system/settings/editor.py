"""Edit the settings file, preserving the user's comments, encoding and line endings."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import tomlkit

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.system.files.disk import real_path
from cudacanary.system.files.folders import PRIVATE, write_private
from cudacanary.system.files.resources import data_file
from cudacanary.system.settings import load_settings, mistake_in, read_settings_file

Value = str | Sequence["Value"]


def create_settings(path: Path) -> None:
    """Create the settings file from the commented defaults, unless it exists."""
    if not os.path.exists(path):
        _save(path, data_file("config", "default.toml").read_text(encoding="utf-8"), "utf-8")


def edit_list(
    path: Path, key: str, *, drop: Callable[[str], bool] = lambda _: False, append: Iterable[str] = ()
) -> None:
    with _editing(path) as document:
        entries = document.get(key, tomlkit.array())
        for position in reversed(range(len(entries))):
            if drop(entries[position]):
                del entries[position]
        entries.extend(map(_quoted, append))
        if entries and key not in document:
            document[key] = entries


def edit_values(path: Path, values: Mapping[str, str | float | bool]) -> None:
    """Set top-level settings. Raises CanaryError, and changes nothing, if one of the values is invalid."""
    if mistake := mistake_in(values):
        raise CanaryError(mistake)
    with _editing(path) as document:
        for key, value in values.items():
            document[key] = _quoted(value) if isinstance(value, str) else value


def edit_environment(path: Path, heading: str, values: Mapping[str, Value]) -> None:
    """Set values in one [environment...] table, creating it if necessary."""
    with _editing(path) as document:
        key = tomlkit.items.SingleKey(heading, original=_quoted(heading).as_string())
        tables = document.setdefault("environment", tomlkit.table(is_super_table=True))
        own = tables.setdefault(key, {})
        for name, value in values.items():
            own[name] = _as_toml(value)


@contextlib.contextmanager
def _editing(path: Path) -> Iterator[tomlkit.TOMLDocument]:
    load_settings(path)  # raises if the file has a mistake, which the user must correct first
    create_settings(path)
    text, encoding = read_settings_file(path) or ("", "utf-8")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    yield document
    edited = tomlkit.dumps(document)
    _save(path, edited.replace("\n", "\r\n") if "\r\n" in text else edited, encoding)


def _as_toml(value: Value) -> object:
    return _quoted(value) if isinstance(value, str) else list(map(_as_toml, value))


def _quoted(entry: str) -> tomlkit.items.String:
    try:
        entry.encode()
    except UnicodeEncodeError:  # a file name in another encoding, which TOML cannot hold
        message = say("{entry} cannot be written in the settings: give it a plainer name", entry=entry)
        raise CanaryError(message) from None
    if entry.isprintable() and "'" not in entry:
        return tomlkit.string(entry, literal=True)
    # Use numeric escapes, since `load_settings` treats one such as \n as a Windows path in the wrong quotes.
    escaped = (each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08x}" for each in entry)
    return tomlkit.items.String(tomlkit.items.StringType.SLB, entry, "".join(escaped), tomlkit.items.Trivia())


def _save(path: Path, text: str, encoding: str) -> None:
    target = real_path(path)  # it may be a link into the user's dotfiles
    try:
        target.parent.mkdir(mode=PRIVATE, parents=True, exist_ok=True)
        write_private(target, text, encoding)
    except OSError as error:
        raise CanaryError(say("cannot write {path}: {reason}", path=path, reason=error.strerror)) from error
