"""Take off what terminals, shells and web pages have added to an error."""

import html
import re

from cudacanary.text import width_of

# A colour often loses its escape character on the way, or has it spelt out.
_ESCAPES = re.compile(
    r"\x1b\[[0-?]{0,40}[@-~]|\x1b\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)|(?:\\u001b|\\x1b|\^\[|[␛←�])?\[\d[\d;]{0,30}m"
)
_ENTITY = re.compile("&(?:quot|lt|gt|amp|nbsp|#39|#x27);")
_COLAB_LINK = re.compile(r"\]\(https://localhost:\d{1,5}/#\)")
_LONG_PATH_MARK = re.compile(r"\\\\\?\\(?=[A-Za-z]:)")
_LOOK_ALIKES = str.maketrans(dict.fromkeys("“”„«»", '"') | dict.fromkeys("‘’", "'") | dict.fromkeys("\xa0\t│", " "))
_QUOTING = re.compile(r"(?m)^(?: {0,3}> ?)+")
_POWERSHELLS_OWN = re.compile(r"(?m)^ *\+ (?:CategoryInfo|FullyQualifiedErrorId) .*\n?")
_STARTS_A_LINE = re.compile(r"\s|$|Traceback \(|File \"|[\w.]+Error: ")
_CONSOLE_WIDTHS = (79, 80, 119, 120)
_NARROWEST_CONSOLE = 40


def tidied(text: str) -> str:
    text = _COLAB_LINK.sub("", _ESCAPES.sub("", text))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).translate(_LOOK_ALIKES)
    if text.count("\\n  File ") > text.count("\n  File "):  # a string in a JSON log
        text = re.sub(r'\\([n"\\])', lambda escape: "\n" if escape[1] == "n" else escape[1], text)
    text = _QUOTING.sub("", "\n".join(_LONG_PATH_MARK.sub("", text).splitlines()))
    text = _unwrapped(text, by_powershell="NativeCommandError" in text)
    return _POWERSHELLS_OWN.sub("", text).replace("`", "")


def _unwrapped(text: str, *, by_powershell: bool) -> str:
    """With the lines joined that a console broke at its width. PowerShell also breaks after a space, and leaves it."""
    lines = text.split("\n")
    lengths = [len(line) for line in lines]
    width = max(lengths)
    if width < _NARROWEST_CONSOLE or not (by_powershell or width in _CONSOLE_WIDTHS or lengths.count(width) > 1):
        return text
    pieces = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_full = width_of(line) >= width - (not line.isascii())  # a wide character may not have fitted
        was_broken = is_full or (by_powershell and line.endswith(" "))
        pieces.append(line if was_broken and not _STARTS_A_LINE.match(following) else line + "\n")
    return "".join(pieces)
