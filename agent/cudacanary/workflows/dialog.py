"""How a workflow talks to the user. The terminal is one implementation."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Protocol

from cudacanary.messages import Message
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Command, Fix


class Tone(Enum):
    PLAIN = auto()
    HEADING = auto()
    QUIET = auto()
    GOOD = auto()
    WARNING = auto()
    BAD = auto()


class Dialog(Protocol):
    @property
    def can_ask(self) -> bool:
        """Whether somebody is there to answer."""

    def show(
        self,
        message: Message,
        tone: Tone = Tone.PLAIN,
        then: Message | None = None,
        *,
        indent: int = 0,
        copyable: bool = False,
    ) -> None:
        """Show a sentence, and `then` another after it. A `copyable` one holds a command or a path."""

    def show_list(self, heading: Message, items: Iterable[object]) -> None:
        """Show some items under a heading, or nothing if there are none."""

    def show_finding(self, finding: Finding) -> None:
        """Show a finding without its fix."""

    def show_fix(self, fix: Fix | None) -> None: ...

    def show_commands(self, commands: Sequence[Command]) -> None: ...

    def show_running(self, command: Command) -> None:
        """Say that a command starts."""

    def end_section(self) -> None: ...

    def ask(self, question: Message) -> bool | None:
        """Ask a question whose default answer is no. Returns None if nobody can answer."""

    def progress(self, subject: str) -> AbstractContextManager[Callable[[Message], None]]:
        """For the time of a block, a function that says what is being done now."""

    def complain(self, problem: object) -> None:
        """Tell of a problem that does not stop the task."""
