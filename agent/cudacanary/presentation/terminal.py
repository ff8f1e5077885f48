"""Print lines: wrapped and coloured on a terminal, plain in a pipe. Outside text is never parsed as markup."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cudacanary.messages import Message
from cudacanary.model.report import Status
from cudacanary.presentation.labels import MARKS, STATUS_WORDS
from cudacanary.presentation.language import translated
from cudacanary.text import printable

if TYPE_CHECKING:
    from rich.console import Console

Piece = str | Message | tuple[str | Message, str]
"""Text, or text and its style. A message is shown in the user's language."""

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
        """Print a line. Do not wrap it if it has a very long path, or if `whole` is set so that it can be copied."""
        parts = [_styled(piece) for piece in pieces]
        if not (console := self._console):
            print(" " * indent + "".join(text for text, _ in parts).rstrip())
            return
        from rich.text import Text

        text, width = Text.assemble(*parts), min(console.width, _WIDEST) - indent
        unbroken = whole or any(len(word) > width for word in text.plain.split())
        rows = [text] if unbroken or not text else text.wrap(console, width)
        for row in rows:
            row.rstrip()
            console.print(Text(" " * indent) + row, soft_wrap=True)

    def table(self, rows: Iterable[Sequence[Piece]]) -> None:
        """Print rows in aligned columns, each on one line however long."""
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for row in rows:
            table.add_row(*(Text(*_styled(cell)) for cell in row))
        for segments in Console(width=1 << 16).render_lines(table, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            if self._console:
                self._console.print(line, soft_wrap=True)
            else:
                print(line.plain)

    def status(self, status: Status) -> tuple[str, str]:
        has_marks = self._console and self._console.encoding.startswith("utf")
        word = translated(STATUS_WORDS[status])
        return f"{MARKS[status]} {word}" if has_marks else word, _STYLES[status]


def complain(problem: object) -> None:
    """Print a problem on standard error."""
    if sys.stderr:
        print(f"cudacanary: {printable(translated(problem))}", file=sys.stderr)


def _styled(piece: Piece) -> tuple[str, str]:
    text, style = piece if isinstance(piece, tuple) else (piece, "")
    return printable(translated(text)), style
