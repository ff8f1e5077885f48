"""The terminal implementation of a workflow's dialog with the user."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

from cudacanary.messages import Message, verbatim
from cudacanary.model.finding import Finding
from cudacanary.model.fix import Command, Fix
from cudacanary.model.report import Report
from cudacanary.presentation.language import translated
from cudacanary.presentation.next_steps import NextStep
from cudacanary.presentation.report_text import print_commands, print_evidence, print_fix, print_report
from cudacanary.presentation.terminal import Piece, Terminal, complain
from cudacanary.system.processes.quoting import command_line
from cudacanary.text import printable
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone

_STYLES = {
    Tone.HEADING: "bold",
    Tone.QUIET: "dim",
    Tone.GOOD: "bold green",
    Tone.WARNING: "bold yellow",
    Tone.BAD: "bold red",
}


class TerminalDialog:
    listener = None

    @property
    def _terminal(self) -> Terminal:
        """A new one each time, since standard output may have been redirected."""
        return Terminal()

    @property
    def can_ask(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty())

    def show(
        self,
        message: Message,
        tone: Tone = Tone.PLAIN,
        then: Message | None = None,
        *,
        indent: int = 0,
        copyable: bool = False,
    ) -> None:
        rest: list[Piece] = [" ", then] if then else []
        self._terminal.line((message, _STYLES.get(tone, "")), *rest, indent=indent, whole=copyable)

    def show_list(self, heading: Message, items: Iterable[object]) -> None:
        if texts := list(map(verbatim, items)):
            self.show(heading, Tone.HEADING, indent=2)
            for text in texts:
                self.show(text, indent=4)

    def show_finding(self, finding: Finding) -> None:
        print_evidence(self._terminal, finding)

    def show_fix(self, fix: Fix | None) -> None:
        print_fix(self._terminal, fix)

    def show_commands(self, commands: Sequence[Command]) -> None:
        print_commands(self._terminal, commands)

    def show_running(self, command: Command) -> None:
        self._terminal.line(("$ ", "dim"), (command_line(command.argv), "cyan"), whole=True)

    def show_report(self, report: Report) -> None:
        print_report(report)

    def offer(self, step: NextStep, tone: Tone = Tone.PLAIN) -> None:
        self.show(step.introduction, tone, verbatim(step.command), copyable=True)

    def end_section(self) -> None:
        self._terminal.line()

    def ask(self, question: Message) -> bool | None:
        if not self.can_ask:
            return None
        try:
            return click.confirm(translated(question), default=False)
        except click.Abort as abort:
            if not isinstance(abort.__context__, EOFError):
                raise
        print()
        return None  # Windows reports its NUL device as a terminal

    @contextlib.contextmanager
    def progress(self, subject: str) -> Iterator[Callable[[Message], None]]:
        if not (sys.stderr and sys.stderr.isatty()):
            yield lambda _: None
            return
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("") as spinner:
            yield lambda doing: spinner.update(Text(printable(f"{subject}: {translated(doing)}")))

    def complain(self, problem: object) -> None:
        complain(problem)


def command_context() -> Context:
    """Return the context of the running command. The page gives its jobs their own."""
    running = click.get_current_context(silent=True)
    return (running and running.find_object(Context)) or Context(TerminalDialog())


def end_cleanly_on_sigterm() -> None:
    """Let SIGTERM unwind the command, so that its throwaway copies are removed."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
