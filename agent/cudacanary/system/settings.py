"""The user's settings. config/default.toml documents them."""

import codecs
import difflib
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from cudacanary.codec import from_plain
from cudacanary.errors import CanaryError
from cudacanary.system.resources import table

FORMAT_VERSION = 1
_PROBE_POLICIES = ("trusted", "named", "never")
_STRING_OR_COMMENT = re.compile(r"""'[^']*'|#.*|"([^"]*)\"""")


@dataclass(frozen=True)
class OwnSettings:
    """For one environment."""

    variables: dict[str, str] = field(default_factory=dict)
    mute: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    environments: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    project_roots: tuple[str, ...] = ()
    search_home: bool = True
    probe: str = "trusted"
    mute: tuple[str, ...] = ()
    read_login_shell: bool = True
    notify: tuple[str, ...] = ()
    metrics_file: str = ""
    environment: dict[str, OwnSettings] = field(default_factory=dict)


def as_path(entry: str) -> Path:
    """A relative one starts at the home folder: the agent has no working folder of the user's."""
    return Path.home() / os.path.expanduser(entry)


def covers(entry: str, name: str, id: str) -> bool:
    """Whether an entry stands for an environment: as its name, its path, a folder above it or a pattern."""
    if Path(entry).name == entry and entry != "~":
        return entry == name or fnmatch(name, entry)
    path = as_path(entry)
    return any(Path(id).is_relative_to(form) or fnmatch(id, str(form)) for form in (path, os.path.realpath(path)))


class _Mistake(Exception):
    def __init__(self, keys: tuple[str, ...], advice: str) -> None:
        self.keys, self.advice = keys, advice


def read_settings_file(path: Path) -> tuple[str, str] | None:
    """Its text and encoding, or None where there is none. Notepad saves with a byte order mark, in UTF-8 or UTF-16."""
    try:
        data = path.read_bytes()
        marked = data.startswith(codecs.BOM_UTF8)
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding = "utf-16" if wide else "utf-8-sig" if marked else "utf-8"
        return data.decode(encoding), encoding
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CanaryError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CanaryError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def load_settings(path: Path) -> Settings:
    text, _ = read_settings_file(path) or ("", "")
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if mended := _with_single_quotes(line):
            shown = "." if "://" in mended else f": {mended}"  # an address may hold a password, and this is logged
            advice = f"a backslash in double quotes is an escape. Use single quotes{shown}"
            raise CanaryError(f"{path}, line {number}: {advice}")
    try:
        data = tomllib.loads(text)
        _check_top_level(data)
        return from_plain(Settings, data)
    except tomllib.TOMLDecodeError as error:
        where = re.search(r" \(at (?:line (\d+).*|end of document)\)", str(error))
        number = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
        what = str(error)[: where.start() if where else None]
        raise CanaryError(f"{path}, line {number}: {what}. {_syntax_advice(what, lines[number - 1])}") from error
    except _Mistake as mistake:
        raise CanaryError(f"{path}, line {_line_of(mistake.keys, text)}: {mistake.advice}") from None


def _with_single_quotes(line: str) -> str | None:
    r"""Some Windows paths are valid TOML and mean something else: "C:\new" holds a line break."""
    for match in _STRING_OR_COMMENT.finditer(line):
        if match[1] and "\\" in re.sub(r"\\(\\|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})", "", match[1]):
            return "'" + match[1].replace("\\\\", "\\") + "'"
    return None


def _syntax_advice(what: str, line: str) -> str:
    if re.search("[“”‘’]", line):
        return "Use plain quotes, not typographic ones."
    if re.search("[\xa0\u3000]", line):
        return "The line has a space that is not a plain one: type its spaces again."
    if "overwrite" in what or "twice" in what:
        return "It is already set further up: keep only one."
    if re.search(r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*(#|$)", line):
        return "Write true or false, in lower case."
    return "Write each setting as name = value, text in single quotes, and a list as ['one', 'two']."


def _check_top_level(data: dict[str, Any]) -> None:
    if data.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        advice = f"this cudacanary reads version = {FORMAT_VERSION}, without quotes. Upgrade it, or correct the line."
        raise _Mistake(("version",), advice)
    _check_table(data, vars(Settings()) | {"version": FORMAT_VERSION}, ())
    _check_choice(data.get("probe", "trusted"), _PROBE_POLICIES, ("probe",), "probe policy")
    for name, own in data.get("environment", {}).items():
        if not isinstance(own, dict):
            raise _Mistake(("environment",), "name the environment in the heading, as in [environment.ml].")
        for misplaced in own.keys() & (vars(Settings()).keys() - vars(OwnSettings()).keys()):
            raise _Mistake((name, misplaced), f"move `{misplaced}` above the first [environment...] heading.")
        _check_table(own, vars(OwnSettings()), (name,))
        for variable, value in own.get("variables", {}).items():
            if not isinstance(value, str) or re.search("[=\0]", variable) or "\0" in value or not variable:
                raise _Mistake((name, variable), f"write the variable as NAME = '{value}', with quotes.")


def _check_table(data: dict[str, Any], defaults: dict[str, Any], within: tuple[str, ...]) -> None:
    for key, value in data.items():
        keys = (*within, key)
        _check_choice(key, defaults, keys, "setting")
        default = defaults[key]
        if isinstance(default, bool) and not isinstance(value, bool):
            raise _Mistake(keys, f"`{key}` must be true or false, without quotes.")
        if key == "metrics_file" and not (value == "" or (_is_text(value) and value.endswith(".prom"))):
            raise _Mistake(keys, "`metrics_file` must be a quoted path that ends in .prom.")
        if isinstance(default, dict) and not isinstance(value, dict):
            example = "{ NAME = 'value' }" if within else "[environment.ml]; the list is called `environments`"
            raise _Mistake(keys, f"`{key}` must be a table, such as {example}.")
        if isinstance(default, tuple) and not (isinstance(value, list) and all(_is_text(item) for item in value)):
            raise _Mistake(keys, f"`{key}` must be a list of quoted text, such as ['one', 'two'].")
        for id in value if key == "mute" else ():
            _check_choice(id, table("findings.toml"), keys, "finding")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.strip() != "" and "\0" not in value


def _check_choice(word: object, choices: Collection[str], keys: tuple[str, ...], kind: str) -> None:
    if not isinstance(word, str) or word not in choices:
        (nearest,) = difflib.get_close_matches(str(word).lower(), choices, 1, 0)
        others = f" The choices are {', '.join(choices)}." if len(choices) <= 3 else ""
        raise _Mistake(keys, f"there is no {kind} `{word}`. Did you mean `{nearest}`?{others}")


def _line_of(keys: tuple[str, ...], text: str) -> int:
    """Of the last key, at its first mention after those before it."""
    position = 0
    for key in keys:
        position = next(_mentions(key, text, position), position)
    return text.count("\n", 0, position) + 1


def _mentions(key: str, text: str, start: int) -> Iterator[int]:
    for match in re.compile(rf"""(?<![\w-]){re.escape(key)}["']?\s*[=.\]]""").finditer(text, start):
        if "#" not in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]:
            yield match.start()
