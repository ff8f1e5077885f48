"""Lines for a person: wrapped and coloured on a terminal, plain in a pipe. Outside text is never markup."""

import os
import sys
from typing import TYPE_CHECKING

from cudacanary.model.report import Status
from cudacanary.presentation.labels import MARKS
from cudacanary.text import printable

if TYPE_CHECKING:
    from rich.console import Console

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
        self._console: Console | None = None
        if (sys.stdout and sys.stdout.isatty()) or os.environ.get("FORCE_COLOR"):
            import rich.console

            self._console = rich.console.Console(highlight=False, markup=False, emoji=False)

    def line(self, *pieces: Piece, indent: int = 0, whole: bool = False) -> None:
        """A `whole` line is never broken, so that it can be copied. Nor is one with a path too long to fit."""
        parts = [
            (printable(piece), "") if isinstance(piece, str) else (printable(piece[0]), piece[1]) for piece in pieces
        ]
        if not (console := self._console):
            print(" " * indent + "".join(text for text, _ in parts).rstrip())
            return
        from rich.text import Text

        text, width = Text.assemble(*parts), min(console.width, _WIDEST) - indent
        unbroken = whole or any(len(word) > width for word in text.plain.split())
        for row in [text] if unbroken or not text else text.wrap(console, width):
            row.rstrip()
            console.print(Text(" " * indent) + row, soft_wrap=True)

    def status(self, status: Status) -> tuple[str, str]:
        fancy = self._console and self._console.encoding.startswith("utf")
        return (f"{MARKS[status]} {status}" if fancy else str(status), _STYLES[status])
