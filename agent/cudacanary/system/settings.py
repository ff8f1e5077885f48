"""The user's settings. config/default.toml documents them."""

import codecs
import difflib
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cudacanary.errors import CanaryError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    environments: tuple[str, ...] = ()
    read_login_shell: bool = True


class _Mistake(Exception):
    def __init__(self, key: str, advice: str) -> None:
        self.key, self.advice = key, advice


def read_settings_text(path: Path) -> str | None:
    """None where there is no such file. Notepad saves with a byte order mark, in UTF-8 or UTF-16."""
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CanaryError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CanaryError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from error


def load_settings(path: Path) -> Settings:
    text = read_settings_text(path) or ""
    try:
        return _parse(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise CanaryError(f"{path}: {error}") from error
    except _Mistake as mistake:
        raise CanaryError(f"{path}, line {_line_of(mistake.key, text)}: {mistake.advice}") from None


def _parse(data: dict[str, Any]) -> Settings:
    if data.pop("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise _Mistake("version", f"this cudacanary reads version = {FORMAT_VERSION}. Upgrade it, or correct the line.")
    defaults = vars(Settings())
    for key, value in data.items():
        if key not in defaults:
            (nearest,) = difflib.get_close_matches(key, defaults, 1, 0)
            raise _Mistake(key, f"there is no setting `{key}`. Did you mean `{nearest}`?")
        if isinstance(defaults[key], bool) and not isinstance(value, bool):
            raise _Mistake(key, f"`{key}` must be true or false, without quotes.")
        if isinstance(defaults[key], tuple):
            if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
                raise _Mistake(key, f"`{key}` must be a list of quoted text, such as ['one', 'two'].")
            data[key] = tuple(value)
    return Settings(**data)


def _line_of(key: str, text: str) -> int:
    match = re.search(rf"""(?m)^[^#\n]*(?<![\w-]){re.escape(key)}["']?\s*[=.\]]""", text)
    return text.count("\n", 0, match.start()) + 1 if match else 1
