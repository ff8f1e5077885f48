"""Split a text into its exceptions and their frames. Nothing relies on where a line starts."""

import re

from msgspec import Struct

from cudacanary.tracebacks.paths import path_at_end, split_at_site

_TOKEN = re.compile(
    r"""
    (?P<start>Traceback\ \(most\ recent\ call\ last\))
    | (?P<link>During\ handling\ of\ the\ above|was\ the\ direct\ cause\ of)
    | (?P<file>\.pyx?|<[\w. -]{1,60}>|Cell\ In\ ?\[\d{1,6}\])
      (?: ["']?,\s{0,3}line\s{1,3}(?P<line>\d{1,7}) | :\d{1,7} | (?=\ in\b) )
      (?: (?P<comma>,)?:?\s{1,3}in\b\ ?(?P<function><\w{1,20}>|\w{1,80})? )?
    | (?<![A-Z])(?P<type>[A-Z][A-Za-z]{1,40}Error|(?:[A-Z][A-Za-z]{1,40})?Exception|KeyboardInterrupt)
      (?: :(?!:) | (?=\n\n|\n?\Z) )
    """,
    re.VERBOSE,
)
_ARROW = re.compile(r"-> ?(\d{1,7})")
_IN_SOURCE = re.compile(r"(?:except|raise|class) [\w., (]*$")
_MACHINERY = re.compile(r"(?i)<frozen|/lib(64)?/python\d|\\lib\\|importlib|ctypes|runpy|\.pyx$")
_LONGEST_MESSAGE = 2000


class Frame(Struct, frozen=True):
    path: str
    function: str | None
    quoted_line: int | None
    """The number of the line whose source the text shows."""

    @property
    def is_installed(self) -> bool:
        return split_at_site(self.path) is not None

    @property
    def is_machinery(self) -> bool:
        """Whether it is in the standard library or in compiled Cython, neither of which says whose fault it is."""
        return bool(_MACHINERY.search(self.path)) and not self.is_installed


class Raised(Struct, frozen=True):
    """One exception."""

    text: str
    """Its type and its message, and whatever follows them up to the next frame."""
    frames: tuple[Frame, ...]
    """The outermost first."""

    @property
    def headline(self) -> str:
        """Its first line, with the next if that says nothing but the type."""
        name, _, message = self.text.partition(":")
        first = message.strip().partition("\n")[0]
        return " ".join(f"{name}: {first}".split()) if first else name.partition("\n")[0]


def chains_in(text: str) -> tuple[list[list[Raised]], list[Frame]]:
    """The chains of exceptions, each with its root cause first. And the frames that no exception follows."""
    tokens = [token for token in _TOKEN.finditer(text) if not _is_source_code(token)]
    chains: list[list[Raised]] = [[]]
    frames: list[Frame] = []
    is_linked, done = False, 0
    for number, token in enumerate(tokens):
        following = tokens[number + 1].start() if number + 1 < len(tokens) else len(text)
        after = text[token.end() : following]
        if token["file"]:
            frames.append(_frame(token, text[done : token.end("file")], after))
        elif token["link"]:
            is_linked = True
        elif token["start"]:
            frames = []
            if not is_linked:
                chains.append([])
        elif not after.strip(": ") and number + 1 < len(tokens) and not tokens[number + 1]["file"]:
            is_linked = True  # it only wraps another, as in "ImportError: Traceback"
        else:
            inherited = chains[-1][-1].frames if chains[-1] else ()
            chains[-1].append(Raised((token[0] + after)[:_LONGEST_MESSAGE], tuple(frames) or inherited))
            frames, is_linked = [], False
        done = token.end()
    return [chain for chain in chains if chain], frames


def _is_source_code(token: re.Match[str]) -> bool:
    """Whether an exception's name stands in a quoted line, such as `except ImportError:`."""
    return bool(token["type"] and _IN_SOURCE.search(token.string[max(token.start() - 40, 0) : token.start()]))


def _frame(token: re.Match[str], up_to_file: str, after: str) -> Frame:
    path = path_at_end(up_to_file) if token["file"].startswith(".") else token["file"]
    if token["line"]:
        number = token["line"] if token["comma"] else None  # a crash's frames have no comma, and no source
    else:
        number = arrow[1] if (arrow := _ARROW.search(after)) else None  # IPython's
    return Frame(path, token["function"], int(number) if number else None)
