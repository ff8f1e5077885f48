"""Lines for a person: wrapped and coloured on a terminal, plain in a pipe. Outside text is never markup."""

from rich.console import Console
from rich.text import Text

from cudacanary.desktop.wording import MARKS
from cudacanary.report import Status
from cudacanary.text import printable

Piece = str | tuple[str, str]
"""Text, or text and its style."""

_WIDEST = 110
_STYLES = {
    Status.BROKEN: "bold red",
    Status.WARNING: "bold yellow",
    Status.CHECKING: "bold cyan",
    Status.OK: "bold green",
    Status.UNVERIFIED: "bold",
}


class Terminal:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)

    def line(self, *pieces: Piece, indent: int = 0, whole: bool = False) -> None:
        """A `whole` line is never broken, so that it can be copied. Nor is one with a path too long to fit."""
        text = Text.assemble(*(printable(p) if isinstance(p, str) else (printable(p[0]), p[1]) for p in pieces))
        console = self._console
        width = min(console.width, _WIDEST) - indent
        unbroken = whole or not console.is_terminal or any(len(word) > width for word in text.plain.split())
        for row in [text] if unbroken or not text else text.wrap(console, width):
            row.rstrip()
            console.print(Text(" " * indent) + row, soft_wrap=True)

    def status(self, status: Status) -> tuple[str, str]:
        fancy = self._console.is_terminal and self._console.encoding.startswith("utf")
        return (f"{MARKS[status]} {status}" if fancy else str(status), _STYLES[status])
