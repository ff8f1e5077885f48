"""The user's settings. config/default.toml documents them."""

import json
import math
import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict, fields

from cudacanary.codec import from_plain
from cudacanary.errors import CanaryError
from cudacanary.messages import Message, Sentence, paragraph, say, separated
from cudacanary.model.finding import Kind
from cudacanary.model.policy import Mirrors
from cudacanary.text import is_dotted_name

FORMAT_VERSION = 1
LONGEST_TEST_S, LONGEST_SMOKE_S = 1800, 600
LANGUAGES = ("auto", "en", "zh_CN")
_PROBE_POLICIES = ("trusted", "named", "never")
_STRING_OR_COMMENT = re.compile(r"""'[^']*'|#.*|"([^"]*)\"""")
_CONTROL_ESCAPE = re.compile(r"(?<!\\)(\\\\)*\\[bfnrt]")
# A test command can contain source code, in which line breaks are intended.
_CODE = re.compile(r"[;'\"]|\w\(|\bimport ")
_Text = Annotated[str, Meta(pattern=r"\A\s*[^\s\0][^\0]*\Z")]
_Command = Annotated[tuple[_Text, ...], Meta(min_length=1)]
# A password has no place here, since the address is shown in commands.
_Index = Annotated[str, Meta(pattern=r"\A(https?://[\w.-]+(:\d+)?(/[\w.~+/-]*)?)?\Z")]
# The expected type of each setting, for error messages. All other settings are lists.
_KINDS = {
    "search_home": say("true or false, without quotes"),
    "read_login_shell": say("true or false, without quotes"),
    "metrics_file": say("a quoted path that ends in .prom"),
    "project": say("a quoted path, such as '~/work/finetune'"),
    "variables": say("a table, such as {{ NAME = 'value' }}"),
    "environment": say("a table, such as [environment.ml]; the list is called `environments`"),
    "test_seconds": say("a number from 1 to {most}, without quotes", most=LONGEST_TEST_S),
    "smoke": say("'auto', 'never' or a list of commands, such as [['python', 'train.py'], ['eval.ipynb']]"),
    "smoke_seconds": say("a number from 1 to {most}, without quotes", most=LONGEST_SMOKE_S),
    "package_mirror": say("a quoted address that starts with https:// and holds no password"),
    "pytorch_mirror": say("a quoted address that starts with https:// and holds no password"),
    "keep_gb": say("a number of gigabytes up to a million, without quotes, or 0 to keep nothing"),
}


class OwnSettings(Struct, frozen=True):
    """The settings of one environment."""

    variables: dict[str, str] = field(default_factory=dict)
    mute: tuple[Kind, ...] = ()
    project: _Text = ""
    imports: tuple[_Text, ...] = ()
    test: tuple[_Text, ...] = ()
    test_seconds: Annotated[int, Meta(gt=0, le=LONGEST_TEST_S)] = 0
    smoke: tuple[_Command, ...] | Literal["auto", "never"] | None = None
    smoke_seconds: Annotated[int, Meta(gt=0, le=LONGEST_SMOKE_S)] = 0


class Settings(Struct, frozen=True):
    environments: tuple[_Text, ...] = ()
    ignore: tuple[_Text, ...] = ()
    project_roots: tuple[_Text, ...] = ()
    search_home: bool = True
    probe: str = "trusted"
    mute: tuple[Kind, ...] = ()
    read_login_shell: bool = True
    notify: tuple[_Text, ...] = ()
    metrics_file: Annotated[str, Meta(pattern=r"\A([^\0]*\.prom)?\Z")] = ""
    environment: dict[str, OwnSettings] = field(default_factory=dict)
    keep_gb: Annotated[float, Meta(ge=0, le=1_000_000)] = 20
    language: str = "auto"
    package_mirror: _Index = ""
    pytorch_mirror: _Index = ""

    @property
    def mirrors(self) -> Mirrors:
        return Mirrors(self.package_mirror, self.pytorch_mirror.rstrip("/"))

    @property
    def keep_bytes(self) -> int:
        return math.ceil(self.keep_gb * (1 << 30))


def as_path(entry: str) -> Path:
    """Return the path that an entry names. Relative paths start at home, since the agent has no working folder."""
    return Path.home() / os.path.expanduser(entry)


def covers(entry: str, name: str, id: str) -> bool:
    """Return whether an entry matches an environment by its name, its path, a parent folder or a pattern."""
    if Path(entry).name == entry and entry != "~":
        return entry == name or fnmatch(name, entry)
    path = as_path(entry)
    return any(Path(id).is_relative_to(form) or fnmatch(id, str(form)) for form in (path, os.path.realpath(path)))


class SettingsMistake(CanaryError):
    """A mistake in the settings file. `where_and_what` is a shorter message without the file's path."""

    def __init__(self, path: Path, line: int, advice: Message) -> None:
        self.where_and_what = say("line {line}: {advice}", line=line, advice=advice)
        super().__init__(say("{path}, {mistake}", path=path, mistake=self.where_and_what))


class _Mistake(Exception):
    """A mistake that is located by its keys, before its line number is known."""

    def __init__(self, keys: tuple[str, ...], advice: Message) -> None:
        self.keys, self.advice = keys, advice


def read_settings_file(path: Path) -> tuple[str, str] | None:
    """Return the file's text and encoding, or None if it does not exist."""
    try:
        data = path.read_bytes()
        encoding = json.detect_encoding(data)  # UTF-8, unless a byte order mark says otherwise
        return data.decode(encoding), encoding
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CanaryError(say("cannot read {path}: {reason}", path=path, reason=error.strerror)) from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SettingsMistake(path, line, say("this is not UTF-8. Save the file as UTF-8.")) from error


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
        line = lines[number - 1]
        if mistaken := next((each for each in _strings_in(line) if "\\" in each.replace("\\\\", "")), None):
            raise SettingsMistake(path, number, _backslash_advice(mistaken)) from error
        problem = say("The value is not valid") if what == "Invalid value" else what
        advice = say("{what}. {advice}", what=problem, advice=_syntax_advice(what, line))
        raise SettingsMistake(path, number, advice) from error
    except _Mistake as mistake:
        raise SettingsMistake(path, _line_of(mistake.keys, text), mistake.advice) from None


def mistake_in(values: Mapping[str, object]) -> Message | None:
    """Return what is wrong with some top-level settings, if anything."""
    try:
        _check_top_level(dict(values))
    except _Mistake as mistake:
        return mistake.advice
    return None


def mistake_in_imports(names: Collection[str]) -> Message | None:
    bad = Sentence("{name} cannot be imported. Give a module or a name in one, as in 'cv2' or 'transformers.Trainer'.")
    return next((bad(name=repr(name)) for name in names if not is_dotted_name(name)), None)


def _strings_in(line: str) -> list[str]:
    """Return the raw contents of a line's double-quoted strings."""
    return [match[1] for match in _STRING_OR_COMMENT.finditer(line) if match[1]]


def _backslash_advice(string: str) -> Message:
    if "://" in string:  # an address may hold a password, and this is logged
        return say("a backslash in double quotes is an escape. Use single quotes.")
    corrected = "'" + string.replace("\\\\", "\\") + "'"
    return say("a backslash in double quotes is an escape. Use single quotes: {mended}", mended=corrected)


def _syntax_advice(what: str, line: str) -> Message:
    if re.search("[“”‘’]", line):
        return say("Use plain quotes, not typographic ones.")
    if re.search("[\xa0\u3000]", line):
        return say("The line has a space that is not a plain one: type its spaces again.")
    if "overwrite" in what or "twice" in what:
        return say("It is already set further up: keep only one.")
    if re.search(r"=\s*(True|False|TRUE|FALSE|yes|no|on|off)\s*(#|$)", line):
        return say("Write true or false, in lower case.")
    return say("Write each setting as name = value, text in single quotes, and a list as ['one', 'two'].")


def _check_top_level(data: dict[str, Any]) -> None:
    if data.pop("version", FORMAT_VERSION) != FORMAT_VERSION:
        advice = Sentence("this cudacanary reads version = {version}, without quotes. Upgrade it, or correct the line.")
        raise _Mistake(("version",), advice(version=FORMAT_VERSION))
    no_policy = Sentence("there is no probe policy `{word}`. Did you mean `{nearest}`?")
    _check_choice(data.get("probe", "trusted"), _PROBE_POLICIES, ("probe",), no_policy)
    no_language = Sentence("there is no language `{word}`. Did you mean `{nearest}`?")
    _check_choice(data.get("language", "auto"), LANGUAGES, ("language",), no_language)
    for name, own in tables.items() if isinstance(tables := data.get("environment"), dict) else ():
        if not isinstance(own, dict):
            raise _Mistake(("environment",), say("name the environment in the heading, as in [environment.ml]."))
        if key := next((key for key in own if key in asdict(Settings()) and key not in asdict(OwnSettings())), None):
            raise _Mistake((name, key), say("move `{key}` above the first [environment...] heading.", key=key))
        for key, value in variables.items() if isinstance(variables := own.get("variables"), dict) else ():
            if not isinstance(value, str) or re.search("[=\0]", key) or "\0" in value or not key:
                raise _Mistake((name, key), say("write the variable as NAME = '{value}', with quotes.", value=value))
        _check_table(own, OwnSettings, (name,))
    _check_table(data, Settings, ())


def _check_table(data: dict[str, Any], kind: type[Struct], within: tuple[str, ...]) -> None:
    no_setting = Sentence("there is no setting `{word}`. Did you mean `{nearest}`?")
    for key, value in data.items():
        keys = (*within, key)
        _check_choice(key, [each.name for each in fields(kind)], keys, no_setting)
        for id in value if key == "mute" and isinstance(value, list) else ():
            _check_choice(id, list(Kind), keys, Sentence("there is no finding `{word}`. Did you mean `{nearest}`?"))
        try:
            from_plain(kind, {key: value})
        except ValueError:
            wanted = _KINDS.get(key, say("a list of quoted text, such as ['one', 'two']"))
            raise _Mistake(keys, say("`{key}` must be {kind}.", key=key, kind=wanted)) from None
        if key == "imports" and (mistake := mistake_in_imports(value)):
            raise _Mistake(keys, mistake)


def _check_choice(word: object, choices: Collection[str], keys: tuple[str, ...], no_such: Sentence) -> None:
    if not isinstance(word, str) or word not in choices:
        import difflib

        (nearest,) = difflib.get_close_matches(str(word).lower(), choices, 1, 0)
        advice = no_such(word=word, nearest=nearest)
        if len(choices) <= 3:
            advice = paragraph([advice, say("The choices are {choices}.", choices=separated(choices))])
        raise _Mistake(keys, advice)


def _line_of(keys: tuple[str, ...], text: str) -> int:
    """Return the number of the line where the last key first appears after the keys before it."""
    position = 0
    for key in keys:
        position = next(_mentions(key, text, position), position)
    return text.count("\n", 0, position) + 1


def _mentions(key: str, text: str, start: int) -> Iterator[int]:
    for match in re.compile(rf"""(?<![\w-]){re.escape(key)}["']?\s*[=.\]]""").finditer(text, start):
        if "#" not in text[text.rfind("\n", 0, match.start()) + 1 : match.start()]:
            yield match.start()
