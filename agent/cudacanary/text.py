"""Making outside text safe to show, and version numbers to and from text."""

import codecs
import keyword
import re
from collections.abc import Iterable

# Control characters, lone surrogates (undecodable paths) and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """One line in which every character that a terminal might act on is spelt out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def encoding_by_mark(data: bytes) -> str:
    """UTF-8, unless a byte order mark says otherwise. Notepad and PowerShell's `>` write one."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


def width_of(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    import unicodedata

    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(each) in "WF" for each in text))


def wrapped(text: str, columns: int) -> list[str]:
    """Its lines."""
    import textwrap

    return textwrap.wrap(text, columns * len(text) // (width_of(text) or 1) or 1, break_on_hyphens=False)


def megabytes(size: int) -> str:
    return f"{size >> 20:,} MB"


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def numbers_in(version: str) -> tuple[int, ...]:
    """The leading numbers of a version: (9, 24, 0) for '9.24.0rc1', () where it has none."""
    match = re.match(r"\d{1,18}(\.\d{1,18})*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def is_dotted_name(text: str) -> bool:
    """Whether it can stand in an import statement, as 'os.path' can."""
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))
