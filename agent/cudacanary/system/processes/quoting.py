"""Quote commands so that they can be pasted into a terminal."""

import re
import shlex
import sys
from collections.abc import Sequence

from cudacanary.errors import CanaryError
from cudacanary.messages import say

_BARE = re.compile(r"[\w.:\\/+=-][\w.:\\/+=~-]*")
# What cmd and PowerShell read differently inside double quotes. PowerShell also treats typographic quotes as quotes.
_READ_DIFFERENTLY = re.compile(r'[%$`"“”„]|\\$')
_SINGLE_QUOTES = re.compile("['‘’‚‛]")


def scripts(commands: Sequence[Sequence[str]], *, windows: bool = sys.platform == "win32") -> dict[str, list[str]]:
    """Return the lines to paste, by shell name. The key is empty if the same lines work in all the system's shells."""
    if not windows:
        return {"": [shlex.join(argv) for argv in commands]}
    cmd = [" ".join(map(_for_cmd, argv)) for argv in commands]
    differ = any(_READ_DIFFERENTLY.search(word) for argv in commands for word in argv)
    if not differ and all(_BARE.fullmatch(argv[0]) for argv in commands):
        return {"": cmd}
    return {"cmd": cmd, "PowerShell": ["& " + " ".join(map(_for_powershell, argv)) for argv in commands]}


def words_of(command: str) -> list[str]:
    """Split a command as a shell would, except that on Windows a backslash is no escape. Raises ValueError."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters = True, ""
    words.escape = "" if sys.platform == "win32" else "\\"
    return [each for each in words if each.strip()]


def command_words(command: str) -> list[str]:
    """Split a command that the user has typed. Raises CanaryError."""
    try:
        return words_of(command)
    except ValueError as error:
        raise CanaryError(say("the command cannot be split into words: {reason}", reason=str(error).lower())) from error


def command_line(argv: Sequence[str]) -> str:
    """Return one line to paste. If the Windows shells differ, use PowerShell, the default in Windows Terminal."""
    return scripts([argv]).popitem()[1][0]


def _for_cmd(word: str) -> str:
    if _BARE.fullmatch(word):
        return word
    # A percent sign can be escaped only outside quotes, and backslashes before a quote count in pairs.
    pieces = (re.sub(r'(\\+)(?="|$)', r"\1\1", piece).replace('"', '""') for piece in word.split("%"))
    return "^%".join(f'"{piece}"' for piece in pieces)


def _for_powershell(word: str) -> str:
    return word if _BARE.fullmatch(word) else "'" + _SINGLE_QUOTES.sub(r"\g<0>\g<0>", word) + "'"


def powershell_string(word: str) -> str:
    """Return an ASCII-only expression for a string, since PowerShell decodes output by the console's code page."""
    if word.isascii():
        return _for_powershell(word)
    escaped = word.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "([regex]::Unescape('" + "".join(f"\\u{unit}" for unit in escaped) + "'))"


def for_fish(word: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'"
