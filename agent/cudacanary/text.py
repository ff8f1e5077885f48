"""Make outside text safe to show, and parse and format version numbers."""

import keyword
import re
import textwrap
import unicodedata
from collections.abc import Iterable

# Control characters, lone surrogates (undecodable paths) and the marks that reorder a line.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FILLERS = (
    re.compile(r" \((?:[A-Z]:)?[\\/][^()]*\)$"),  # as in: cannot import name 'a' from 'b' (/path/b.py)
    re.compile(r"(?<![^\s'\"(])(?:[A-Z]:)?[\\/][^\s'\"]*[\\/](?=[^\s'\"])"),
    re.compile(r"(?<=[a-z)'\"`]{2})\. [A-Z].*"),
)


def printable(text: str) -> str:
    """Return the text as one line, escaping every character that a terminal might act on."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def decoded(data: bytes) -> str:
    """Return the text of a file or a pipe in UTF-8, UTF-16 or a common Windows code page. Code pages are a guess."""
    import charset_normalizer  # the resident agent never needs it

    encodings = ["utf_8", "utf_16", "utf_16_le", "gb18030", "cp1252", "latin_1"]
    # The high threshold accepts logs, whose colour codes and progress bars look like a wrong guess.
    return str(charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=10).best())


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3].rstrip() + "..."


def abridge(text: str, limit: int) -> str:
    """Fit a sentence that ends in an error into `limit` characters, and keep the words that identify the error.

    Drop the folders of paths first, then later sentences. If it is still too long, cut out the middle, because
    Python's errors end in the name that they are about.
    """
    for filler in _FILLERS:
        text = filler.sub("", text) if len(text) > limit else text
    if len(text) <= limit:
        return text
    end = re.sub(r"^\S*\s", "", text[-(limit * 2 // 5) :])
    start = re.sub(r"\s\S{0,30}$", "", text[: limit - len(end) - 5])
    return f"{start} ... {end}"


def width_of(text: str) -> int:
    """Return the width in terminal columns. A Chinese character takes two."""
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(each) in "WF" for each in text))


def wrapped(text: str, columns: int) -> list[str]:
    """Wrap the text into lines of about `columns` terminal columns."""
    return textwrap.wrap(text, columns * len(text) // (width_of(text) or 1) or 1, break_on_hyphens=False)


def megabytes(size: int) -> str:
    return f"{size >> 20:,} MB"


def dotted(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def numbers_in(version: str) -> tuple[int, ...]:
    """Return the leading numbers of a version: (9, 24, 0) for '9.24.0rc1', or () if there are none."""
    match = re.match(r"\d{1,18}(\.\d{1,18})*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def is_dotted_name(text: str) -> bool:
    """Return whether the text is a valid module name, such as 'os.path'."""
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))
