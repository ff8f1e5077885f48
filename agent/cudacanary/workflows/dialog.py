"""The interface through which a workflow talks to the user. The terminal and the page each implement it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from typing import Protocol

from cudacanary.messages import Message
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Command, Fix
from cudacanary.model.report import Report
from cudacanary.presentation.next_steps import NextStep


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
        """Whether a user is there to answer questions."""

    @property
    def listener(self) -> Callable[[str], None] | None:
        """What receives an installer's output, or None to leave that on stderr."""

    def show(
        self,
        message: Message,
        tone: Tone = Tone.PLAIN,
        then: Message | None = None,
        *,
        indent: int = 0,
        copyable: bool = False,
    ) -> None:
        """Show a message, followed by `then`. A `copyable` message contains a command or a path."""

    def show_list(self, heading: Message, items: Iterable[object]) -> None:
        """Show some items under a heading, or nothing if there are none."""

    def show_finding(self, finding: Finding) -> None:
        """Show a finding without its fix."""

    def show_fix(self, fix: Fix | None) -> None: ...

    def show_commands(self, commands: Sequence[Command]) -> None: ...

    def show_running(self, command: Command) -> None:
        """Show that a command is starting."""

    def show_report(self, report: Report) -> None: ...

    def offer(self, step: NextStep, tone: Tone = Tone.PLAIN) -> None:
        """Suggest what the user can do next."""

    def end_section(self) -> None: ...

    def ask(self, question: Message) -> bool | None:
        """Ask a question whose default answer is no. Returns None if nobody can answer."""

    def progress(self, subject: str) -> AbstractContextManager[Callable[[Message], None]]:
        """Return a context manager that yields a function for reporting the current step."""

    def complain(self, problem: object) -> None:
        """Report a problem that does not stop the task."""
