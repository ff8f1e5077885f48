"""What `fix` and `undo` share: asking first, checking again, and saying how to keep the result or take it back."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

import click
from rich.console import Console

from cudacanary.cli import complain
from cudacanary.cli.asking import ask, has_terminal
from cudacanary.cli.context import Context
from cudacanary.cli.diagnosing import diagnose_one
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.store import kept_lock
from cudacanary.inventory.variables.login import login_variables
from cudacanary.model.culprits import PackageRef
from cudacanary.model.kinds import Kind
from cudacanary.model.report import EnvironmentReport
from cudacanary.presentation.language import translated_for
from cudacanary.presentation.terminal import Terminal
from cudacanary.repair.holding import how_to_hold
from cudacanary.repair.running_jobs import running_jobs
from cudacanary.repair.undo.restoration import Restoration
from cudacanary.sentences import repair as say
from cudacanary.sentences import undo
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.quoting import command_line


def in_window(converse: Callable[[Context], int]) -> int:
    """Converse in a terminal that the tray opened, which has the agent's variables and closes when this ends."""
    Console().set_window_title("cudacanary")
    try:
        context = Context()
        if context.settings.read_login_shell:
            with contextlib.suppress(CanaryError):
                context.variables = login_variables(context.host, os.environ, UNWATCHED)
        return converse(context)
    except CanaryError as error:
        complain(error)
        return 2
    finally:
        click.echo()
        click.pause(translated_for(sys.stdout, say.PRESS_ANY_KEY()))


class Conversation:
    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool) -> None:
        self.context, self.known, self._yes, self.probe = context, context.named(word), yes, probe
        self.environment, self.name = context.resolve(self.known.id), self.known.name
        self.terminal = Terminal()
        self.has_changed = False
        self.state_before: KeptState | None = None
        """The kept state that the environment had before the first change."""

    @property
    def keeping(self) -> Keeping:
        """Made anew each time, since a change can bring another Python and so another site-packages."""
        return self.context.keeping(self.known)

    @cached_property
    def project(self) -> Path | None:
        return self.context.inventory(self.known).project.folder

    def diagnose(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        return diagnose_one(self.context, self.known, probe=probe and self.probe, to_keep=to_keep)

    def first_look(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        diagnosis = self.diagnose(probe=probe, to_keep=to_keep)
        if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS):
            raise CanaryError(say.BEING_CHANGED(name=self.name))
        return diagnosis

    @property
    def may_go_ahead(self) -> bool:
        """Whether the user has agreed, or can be asked."""
        return self._yes or has_terminal()

    def agrees(self, question: Message, without_terminal: Message) -> bool:
        agent = self.context.agents_report.agent
        if jobs := running_jobs(self.environment, agent.pid if agent else None):
            self.terminal.line((undo.JOBS_RUNNING(len(jobs), jobs=listing(jobs)), "bold yellow"))
        if (answer := self._yes or ask(question)) is None:
            raise self.refusal(without_terminal)
        return answer

    def refusal(self, reason: Message) -> CanaryError:
        """The error for a change that was not begun."""
        state = say.AS_LAST_FIX_LEFT_IT(name=self.name) if self.has_changed else say.UNCHANGED(name=self.name)
        return CanaryError(say.REASON_AND_STATE(reason=reason, state=state))

    def section(self, heading: Message, lines: Iterable[object]) -> None:
        if texts := list(map(verbatim, lines)):
            self.terminal.line((heading, "bold"), indent=2)
            for text in texts:
                self.terminal.line(text, indent=4)

    def restore(self, restoration: Restoration, now: Diagnosis) -> None:
        restored = restoration.carry_out(now.footprint, self.context.inventory(self.known))
        self.has_changed, self.state_before = True, self.state_before or restored.before
        for remark in restored.remarks:
            self.warn(remark)

    def warn(self, message: Message) -> None:
        """It is not wrapped, since it may hold a path to copy."""
        self.terminal.line((message, "bold yellow"), whole=True)

    def say_how_to_hold(self, packages: Sequence[PackageRef]) -> None:
        for heading, *lines in how_to_hold(self.environment, self.project, packages):
            self.terminal.line(heading, whole=True)
            for line in lines:
                self.terminal.line(line, indent=2, whole=True)

    def keep_result(self, now: Diagnosis, files: Manifest | None = None) -> None:
        """Keep the state that it ends in, right after the one that it began in, and say how to return to that.

        The agent may have kept others in between, which a plain `undo` must pass over.
        """
        if not (before := self.state_before):
            return
        keeping = self.keeping
        with contextlib.suppress(CanaryError, OSError):
            with kept_lock(self.context.folders):
                keeping.store().put_last(before.digest)
            if keeping.keep(now.footprint, files).digest == before.digest:  # as when a fix only unpacks an archive
                return
        if number := keeping.store().numbering().number_of(before):
            command = self.own_command("undo", "--to", str(number))
            self.terminal.line(undo.TO_UNDO_THIS(command=command), whole=True)

    def own_command(self, name: str, *options: str) -> str:
        return command_line(["cudacanary", name, self.known.id, *options])


def proof_of(report: EnvironmentReport) -> Message:
    """What shows that an environment without an error works."""
    if report.gpu_test_passed:
        return say.TEST_PASSES()
    return say.IMPORTS_PASS() if report.imports_passed else say.NO_TEST_RAN()
