"""Choose the user's language, from the settings or else from the system, and translate messages into it."""

import contextlib
import ctypes
import functools
import gettext
import locale
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cudacanary import messages
from cudacanary.errors import CanaryError
from cudacanary.messages import Catalog, verbatim
from cudacanary.system.files.folders import user_folders
from cudacanary.system.settings import load_settings

ENGLISH = "en"
CATALOGS = Path(messages.__file__).with_name("locale")
# Taiwan and Hong Kong write traditional characters.
_SIMPLIFIED_CHINESE = re.compile(r"zh([_-](CN|SG|Hans)\b.*|\..*)?", re.IGNORECASE)
_LOCALE_VARIABLES = ("LC_ALL", "LC_MESSAGES", "LANG")

_setting: str | None = None


def translated(text: object) -> str:
    """Translate a message, or a value that has one. Anything else is only converted to a string."""
    return verbatim(text).rendered(catalog_of(language()))


def language() -> str:
    if _setting is None:
        use_setting(_stored_setting())
    return _setting if _setting and _setting != "auto" else _system_language()


def use_setting(setting: str) -> None:
    global _setting  # noqa: PLW0603 - one process serves one reader
    _setting = setting


@contextlib.contextmanager
def speaking(other: str) -> Iterator[None]:
    """Switch the language temporarily. Use this only in commands: in the agent it would affect every thread."""
    before = language()
    use_setting(other)
    try:
        yield
    finally:
        use_setting(before)


def _stored_setting() -> str:
    with contextlib.suppress(CanaryError):  # the code that needs the settings reports the mistake
        return load_settings(user_folders().settings).language
    return "auto"


@functools.cache
def _system_language() -> str:
    for name in _preferred_locales():
        if _SIMPLIFIED_CHINESE.fullmatch(name):
            return "zh_CN"
        if name.startswith(ENGLISH):
            break
    return ENGLISH


def _preferred_locales() -> list[str]:
    if sys.platform == "win32":
        return [locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), ENGLISH)]
    # As in GNU gettext, the C locale overrules LANGUAGE: it is how a script asks for English.
    chosen = next(filter(None, map(os.environ.get, _LOCALE_VARIABLES)), "C")
    if chosen.partition(".")[0] in ("C", "POSIX"):
        return []
    return (os.environ.get("LANGUAGE") or chosen).split(":")


@functools.cache
def catalog_of(language: str) -> Catalog | None:
    if language == ENGLISH:
        return None
    return gettext.translation("cudacanary", CATALOGS, [language], fallback=True)
