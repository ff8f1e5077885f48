"""Clean up pasted text, and split it into exceptions and their frames.

The parser does not rely on line starts. Paths may come from another system, and may have lost their backslashes.
"""

import html
import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from cudacanary.text import width_of

# In pasted text, a colour code's escape character is often missing or spelt out.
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
_STARTS_A_SENTENCE = re.compile(r"[A-Z][a-z]+ [a-z]")
_CONSOLE_WIDTHS = (79, 80, 119, 120)
_NARROWEST_CONSOLE = 40
SITE_PACKAGES = re.compile("(?:site|dist)-packages")
_LONGEST = 400
_ROOT = re.compile(r"""(?<![^\s"'(\[=])(?:[A-Za-z]:(?=\S)|~(?=[^\s~^])|/(?=\S)|\\\\)""")
_WINDOWS = re.compile(r"[A-Za-z]:|~[^/]|[^/]*\\")
# A file and a line before a ] are a logger's prefix, and no frame.
_TOKEN = re.compile(
    r"""
    (?P<start>Traceback\ \(most\ recent\ call\ last\))
    | (?P<shutdown>Exception\ ignored\ (?:in|on|while)\b|Error\ in\ atexit)
    | (?P<link>During\ handling\ of\ the\ above|was\ the\ direct\ cause\ of)
    | (?P<file>\.pyx?|<[\w. -]{1,60}>|Cell\ In\ ?\[\d{1,6}\])
      (?: ["']?,\s{0,3}line\s{1,3}(?P<line>\d{1,7}) | :\d{1,7}(?![\d\]]) | (?=\ in\b) )
      (?: (?P<comma>,)?:?\s{1,3}in\b\ ?(?P<function><\w{1,20}>|\w{1,80})? )?
    | (?<![A-Z])(?P<type>[A-Z][A-Za-z]{1,40}Error|(?:[A-Z][A-Za-z]{1,40})?Exception|KeyboardInterrupt)
      (?: :(?!:) | (?=\n\n|\n?\Z) )
    """,
    re.VERBOSE,
)
_ARROW = re.compile(r"-> ?(\d{1,7})")
_IN_SOURCE = re.compile(r"(?:except|raise|class) [\w., (]*\Z")
# At the position where Python prints the exception, accept any class name. pytest puts an E before it.
_ANY_TYPE = re.compile(
    r"(?:E +)?(?:[\w<>]{1,60}\.){0,12}(?P<type>[A-Z]\w{1,80}|(?<=\.)error)(?::(?=\s|\Z)|(?=\n|\Z)(?<![A-Z_]))"
)
# Skip exception names inside a message, but stop at a new frame: pasted text may have lost its line breaks.
_REST_OF_LINE = re.compile(r"(?:(?!Traceback \(|File \").){0,1000}")
_MACHINERY = re.compile(r"(?i)<frozen|/lib(64)?/python\d|\\lib\\|importlib|ctypes|runpy|\.pyx$")
_LONGEST_MESSAGE, _LONGEST_LINE, _MOST_SOURCE_LINES = 2000, 1000, 16


class Frame(Struct, frozen=True):
    path: str
    function: str | None
    quoted_line: int | None
    """The number of the line whose source the text shows."""

    @property
    def is_installed(self) -> bool:
        return split_at_site(self.path) is not None

    @property
    def is_users(self) -> bool:
        return not (self.is_installed or self.is_machinery)

    @property
    def is_machinery(self) -> bool:
        """Whether the frame is in the standard library or in compiled Cython, which says nothing about the culprit."""
        return bool(_MACHINERY.search(self.path)) and not self.is_installed


class Raised(Struct, frozen=True):
    """One exception."""

    text: str
    """The type and the message, and whatever follows them up to the next frame."""
    frames: tuple[Frame, ...]
    """The frames, outermost first."""
    missing: str | None = None
    """For an ImportError that a script has logged, the module that was not found or that lacked a name."""
    file: str | None = None
    """For such an error, the file that did not load."""

    @property
    def headline(self) -> str:
        """The first line, joined with the next if the first holds only the type."""
        name, _, message = self.text.partition(":")
        first = message.strip().partition("\n")[0]
        return " ".join(f"{name}: {first}".split()) if first else name.partition("\n")[0]

    @property
    def in_one_line(self) -> str:
        return " ".join(self.text.split())


def tidied(text: str) -> str:
    """Remove what terminals, shells and web pages have added to an error's text."""
    text = _COLAB_LINK.sub("", _ESCAPES.sub("", text))
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).translate(_LOOK_ALIKES)
    if text.count("\\n  File ") > text.count("\n  File "):  # a string in a JSON log
        text = re.sub(r'\\([n"\\])', lambda escape: "\n" if escape[1] == "n" else escape[1], text)
    text = _QUOTING.sub("", "\n".join(_LONG_PATH_MARK.sub("", text).splitlines()))
    text = _unwrapped(text, by_powershell="NativeCommandError" in text)
    return _POWERSHELLS_OWN.sub("", text).replace("`", "")


def path_at_end(text: str) -> str:
    """Return the path at the end of the text. Only an absolute path may contain spaces."""
    tail = text[-_LONGEST:].rpartition("\n")[2].rpartition('"')[2]
    starts = [root.start() for root in _ROOT.finditer(tail)]
    return tail[starts[-1] :] if starts else tail.rpartition(" ")[2]


def split_at_site(path: str) -> tuple[str, str] | None:
    """Split a path into its site-packages folder and the rest. Return None for a file outside site-packages."""
    site = SITE_PACKAGES.search(path)
    return (path[: site.end()], path[site.end() :].lstrip("/\\")) if site else None


def is_for_windows(path: str) -> bool:
    return bool(_WINDOWS.match(path))


def letters(text: str) -> str:
    """Keep only ASCII letters and digits. Markdown drops backslashes and underscores, and code pages drop non-ASCII."""
    return re.sub("[^a-z0-9]", "", text.lower())


def chains_in(text: str) -> tuple[list[list[Raised]], list[Frame]]:
    """Return the exception chains, each with its root cause first, and the frames that no exception follows.

    Exceptions from destructors and exit handlers are left out if there is any other error.
    """
    tokens = list(_tokens(text))
    chains: list[list[Raised]] = [[]]
    shutdown_chains: set[int] = set()
    frames: list[Frame] = []
    is_linked, is_shutdown, done = False, False, 0
    for number, token in enumerate(tokens):
        following = tokens[number + 1] if number + 1 < len(tokens) else None
        after = text[token.end() : following.start() if following else len(text)]
        if _is(token, "file"):
            frames.append(_frame(token, text[done : token.end("file")], after))
        elif _is(token, "link"):
            is_linked = True
        elif _is(token, "start") or _is(token, "shutdown"):
            frames = []
            if not is_linked and not is_shutdown:
                chains.append([])
            is_shutdown = _is(token, "shutdown")
            shutdown_chains |= {len(chains) - 1} if is_shutdown else set()
        elif not after.strip(": ") and following and not _is(following, "file"):
            is_linked = True  # it only wraps another, as in "ImportError: Traceback"
        else:
            inherited = chains[-1][-1].frames if chains[-1] else ()
            whole = text[token.start("type") : token.end()] + _without_prefix(after, token)
            chains[-1].append(Raised(whole[:_LONGEST_MESSAGE], tuple(frames) or inherited))
            frames, is_linked, is_shutdown = [], False, False
        done = token.end()
    errors = [chain for number, chain in enumerate(chains) if chain and number not in shutdown_chains]
    return errors or [chain for chain in chains if chain], frames


def chain_from_record(record: list[dict[str, Any]]) -> list[Raised]:
    """Parse a chain that probes/scripts/guard.py has logged, with its root cause first."""
    return [
        Raised(
            f"{each['type']}: {each['message']}".removesuffix(": "),
            tuple(Frame(path, function, None) for path, function in each["frames"]),
            each["missing"],
            each["file"],
        )
        for each in record
    ]


def _unwrapped(text: str, *, by_powershell: bool) -> str:
    """Rejoin lines that a console wrapped at its width. PowerShell also wraps after a space, which it keeps."""
    lines = text.split("\n")
    lengths = [len(line) for line in lines]
    width = max(lengths)
    if width < _NARROWEST_CONSOLE or not (by_powershell or width in _CONSOLE_WIDTHS or lengths.count(width) > 1):
        return text
    pieces = []
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_full = width_of(line) >= width - (not line.isascii())  # a wide character may not have fitted
        was_broken = is_full or (by_powershell and line.endswith(" "))
        is_new = _STARTS_A_LINE.match(following) or (line.endswith(".") and _STARTS_A_SENTENCE.match(following))
        pieces.append(line if was_broken and not is_new else line + "\n")
    return "".join(pieces)


def _without_prefix(message: str, exception: re.Match[str]) -> str:
    """Strip the prefix that a launcher puts before each line of a message, such as `[rank0]: `."""
    before = exception.string[max(0, exception.start() - _LONGEST_LINE) : exception.start()].rpartition("\n")[2]
    return message[:_LONGEST_MESSAGE].replace(f"\n{before}", "\n")


def _is(token: re.Match[str], kind: str) -> bool:
    return bool(token.groupdict().get(kind))


def _tokens(text: str) -> Iterator[re.Match[str]]:
    """Yield the tokens of the tracebacks in order, skipping the source lines under each frame."""
    position = 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if _is_source_code(token):
            continue
        yield token
        if token["file"] and (exception := _exception_after(token)):
            position = _REST_OF_LINE.match(text, exception.end()).end()  # type: ignore[union-attr]
            yield exception


def _exception_after(frame: re.Match[str]) -> re.Match[str] | None:
    """Match the first line after a frame that is indented like its traceback, if that line names an exception."""
    text = frame.string
    earliest = max(0, frame.start() - _LONGEST_LINE)
    line = max(earliest, text.rfind("\n", earliest, frame.start()) + 1)
    column = max(0, text.find("File ", line, frame.start() + 1) - line - 2)
    position = frame.end()
    for _ in range(_MOST_SOURCE_LINES):
        if (position := text.find("\n", position, position + _LONGEST_LINE) + 1) == 0:
            return None
        end = text.find("\n", position, position + _LONGEST_LINE)
        token = _TOKEN.search(text, position, end if end >= 0 else position + _LONGEST_LINE)
        if end < 0 or position + column < end:
            if exception := _ANY_TYPE.match(text, position + column):
                return None if token and token["start"] else exception
            if token and not token["type"]:
                return None
            if token and text[position + column : position + column + 1].strip():  # the indentation is lost
                return None
    return None


def _is_source_code(token: re.Match[str]) -> bool:
    """Check whether an exception's name is part of a quoted source line, such as `except ImportError:`."""
    return bool(token["type"] and _IN_SOURCE.search(token.string[max(token.start() - 40, 0) : token.start()]))


def _frame(token: re.Match[str], up_to_file: str, after: str) -> Frame:
    path = path_at_end(up_to_file) if token["file"].startswith(".") else token["file"]
    if token["line"]:
        number = token["line"] if token["comma"] else None  # a crash's frames have no comma, and no source
    else:
        number = arrow[1] if (arrow := _ARROW.search(after)) else None  # IPython's
    return Frame(path, token["function"], int(number) if number else None)
