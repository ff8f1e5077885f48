"""The user's settings. config/default.toml documents them."""

import math
import os
import re
import tomllib
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from cudacanary.codec import from_plain
from cudacanary.errors import CanaryError
from cudacanary.model.kinds import Kind
from cudacanary.sentences import reports
from cudacanary.sentences import system as say
from cudacanary.sentences.lists import paragraph, separated
from cudacanary.sentences.message import Message, Sentence
from cudacanary.text import encoding_by_mark, is_dotted_name

FORMAT_VERSION = 1
LONGEST_TEST_S = 1800
_MOST_KEEP_GB = 1_000_000
LANGUAGES = ("auto", "en", "zh_CN")
_PROBE_POLICIES = ("trusted", "named", "never")
_STRING_OR_COMMENT = re.compile(r"""'[^']*'|#.*|"([^"]*)\"""")
_CONTROL_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\[bfnrt]")
# A test command can hold a program, whose line breaks are meant.
_CODE = re.compile(r"[;'\"]|\w\(|\bimport ")


class OwnSettings(Struct, frozen=True):
    """The settings of one environment."""

    variables: dict[str, str] = field(default_factory=dict)
    mute: tuple[Kind, ...] = ()
    project: str = ""
    imports: tuple[str, ...] = ()
    test: tuple[str, ...] = ()
    test_seconds: int = 0


class Settings(Struct, frozen=True):
    environments: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    project_roots: tuple[str, ...] = ()
    search_home: bool = True
    probe: str = "trusted"
    mute: tuple[Kind, ...] = ()
    read_login_shell: bool = True
    notify: tuple[str, ...] = ()
    metrics_file: str = ""
    environment: dict[str, OwnSettings] = field(default_factory=dict)
    keep_gb: float = 20
    language: str = "auto"

    @property
    def keep_bytes(self) -> int:
        return math.ceil(self.keep_gb * (1 << 30))


def as_path(entry: str) -> Path:
    """The path that an entry names. A relative one starts at home, since the agent has no working folder."""
    return Path.home() / os.path.expanduser(entry)


def covers(entry: str, name: str, id: str) -> bool:
    """Whether an entry stands for an environment: as its name, its path, a folder above it or a pattern."""
    if Path(entry).name == entry and entry != "~":
        return entry == name or fnmatch(name, entry)
    path = as_path(entry)
    return any(Path(id).is_relative_to(form) or fnmatch(id, str(form)) for form in (path, os.path.realpath(path)))


class SettingsMistake(CanaryError):
    """A mistake in the settings file. `where_and_what` leaves out the file's path, for where room is short."""

    def __init__(self, path: Path, line: int, advice: Message) -> None:
        self.where_and_what = say.AT_LINE(line=line, advice=advice)
        super().__init__(say.IN_FILE(path=path, mistake=self.where_and_what))


class _Mistake(Exception):
    """A mistake whose line is still to be found from its keys."""

    def __init__(self, keys: tuple[str, ...], advice: Message) -> None:
        self.keys, self.advice = keys, advice


def read_settings_file(path: Path) -> tuple[str, str] | None:
    """Its text and encoding, or None where there is none."""
    try:
        data = path.read_bytes()
        encoding = encoding_by_mark(data)
        return data.decode(encoding), encoding
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CanaryError(say.CANNOT_READ(path=path, reason=error.strerror)) from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsMistake(path, line, say.NOT_UTF8()) from error


def load_settings(path: Path) -> Settings:
    text, _ = read_settings_file(path) or ("", "")
    lines = text.split("\n")
    try:
        data = tomllib.loads(text)
        for number, line in enumerate(lines, 1):
            # Some Windows paths are valid TOML and mean something else: "C:\new" holds a line break.
            strings = (each for each in _strings_in(line) if _CONTROL_ESCAPE.search(each) and not _CODE.search(each))
            if mistaken := next(strings, None):
                raise SettingsMistake(path, number, _backslash_advice(mistaken))
        _check_top_level(data)
        return from_plain(Settings, data)
    except tomllib.TOMLDecodeError as error:
        # tomllib gives the line only in its message. tomlkit's errors give the wrong one for a key that is set twice.
        where = re.search(r" \(at (?:line (\d+).*|end of document)\)", str(error))
        number = int(where[1]) if where and where[1] else text.rstrip().count("\n") + 1
        what = str(error)[: where.start() if where else None]
        if mistaken := next(
            (each for each in _strings_in(lines[number - 1]) if "\\" in each.replace("\\\\", "")), None
        ):
            raise SettingsMistake(path, number, _backslash_advice(mistaken)) from error
        advice = say.SYNTAX(what=what, advice=_syntax_advice(what, lines[number - 1]))
        raise SettingsMistake(path, number, advice) from error
    except _Mistake as mistake:
        raise SettingsMistake(path, _line_of(mistake.keys, text), mistake.advice) from None


def _strings_in(line: str) -> list[str]:
    """What stands between double quotes, as it is written."""
    return [match[1] for match in _STRING_OR_COMMENT.finditer(line) if match[1]]


def _backslash_advice(string: str) -> Message:
    if "://" in string:  # an address may hold a password, and this is logged
        return say.BACKSLASH()
    return say.BACKSLASH_AS(mended="'" + string.replace("\\\\", "\\") + "'")


def _syntax_advice(what: str, line: str) -> Message:
    if re.search("[“”‘’]", line):
        return say.TYPOGRAPHIC_QUOTES()
    if re.search("[\xa0\u3000]", line):
        return say.ODD_SPACE()
    if "overwrite" in what or "twice" in what:
        return say.SET_TWICE()
    if re.search(r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*(#|$)", line):
        return say.LOWER_CASE()
    return say.TOML_BASICS()


def _check_top_level(data: dict[str, Any]) -> None:
    if data.get("version", FORMAT_VERSION) != FORMAT_VERSION:
        advice = say.OTHER_VERSION(version=FORMAT_VERSION)
        raise _Mistake(("version",), advice)
    _check_table(data, asdict(Settings()) | {"version": FORMAT_VERSION}, ())
    _check_choice(data.get("probe", "trusted"), _PROBE_POLICIES, ("probe",), say.NO_SUCH_POLICY)
    _check_choice(data.get("language", "auto"), LANGUAGES, ("language",), reports.NO_SUCH_LANGUAGE)
    for name, own in data.get("environment", {}).items():
        if not isinstance(own, dict):
            raise _Mistake(("environment",), say.NAME_THE_ENVIRONMENT())
        if misplaced := [key for key in own if key in asdict(Settings()) and key not in asdict(OwnSettings())]:
            raise _Mistake((name, misplaced[0]), say.MOVE_ABOVE(key=misplaced[0]))
        _check_table(own, asdict(OwnSettings()), (name,))
        for variable, value in own.get("variables", {}).items():
            if not isinstance(value, str) or re.search("[=\0]", variable) or "\0" in value or not variable:
                raise _Mistake((name, variable), say.QUOTE_THE_VARIABLE(value=value))


def _check_table(data: dict[str, Any], defaults: dict[str, Any], within: tuple[str, ...]) -> None:
    for key, value in data.items():
        keys = (*within, key)
        _check_choice(key, defaults, keys, say.NO_SUCH_SETTING)
        default = defaults[key]
        if isinstance(default, bool) and not isinstance(value, bool):
            raise _Mistake(keys, say.MUST_BE_BOOLEAN(key=key))
        if key == "metrics_file" and not (value == "" or (_is_text(value) and value.endswith(".prom"))):
            raise _Mistake(keys, say.MUST_BE_PROM())
        if isinstance(default, dict) and not isinstance(value, dict):
            if within:
                raise _Mistake(keys, say.MUST_BE_TABLE(key=key))
            raise _Mistake(keys, say.MUST_BE_HEADING(key=key))
        if isinstance(default, tuple) and not (isinstance(value, list) and all(_is_text(item) for item in value)):
            raise _Mistake(keys, say.MUST_BE_LIST(key=key))
        if key == "project" and not _is_text(value):
            raise _Mistake(keys, say.MUST_BE_FOLDER())
        if key == "test_seconds" and not (type(value) is int and 0 < value <= LONGEST_TEST_S):
            raise _Mistake(keys, say.MUST_BE_SECONDS(most=LONGEST_TEST_S))
        if key == "keep_gb" and not (type(value) in (int, float) and 0 <= value <= _MOST_KEEP_GB):
            raise _Mistake(keys, say.MUST_BE_GIGABYTES())
        if key == "imports" and (wrong := [name for name in value if not is_dotted_name(name)]):
            raise _Mistake(keys, say.NO_DOTTED_NAME(name=repr(wrong[0])))
        if key == "mute":
            for id in value:
                _check_choice(id, list(Kind), keys, say.NO_SUCH_FINDING)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value.strip() != "" and "\0" not in value


def _check_choice(word: object, choices: Collection[str], keys: tuple[str, ...], no_such: Sentence) -> None:
    if not isinstance(word, str) or word not in choices:
        import difflib

        (nearest,) = difflib.get_close_matches(str(word).lower(), choices, 1, 0)
        advice = no_such(word=word, nearest=nearest)
        if len(choices) <= 3:
            advice = paragraph([advice, say.CHOICES(choices=separated(choices))])
        raise _Mistake(keys, advice)


def _line_of(keys: tuple[str, ...], text: str) -> int:
    """The line of the last key, at its first mention after those before it."""
    position = 0
    for key in keys:
        position = next(_mentions(key, text, position), position)
    return text.count("\n", 0, position) + 1


def _mentions(key: str, text: str, start: int) -> Iterator[int]:
    for match in re.compile(rf"""(?<![\w-]){re.escape(key)}["']?\s*[=.\]]""").finditer(text, start):
        if "#" not in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]:
            yield match.start()
