"""`cudacanary fix`: the conversation that shows a plan, asks, has it run, and says how it ended."""

import contextlib
import os
import sys
from collections.abc import Sequence

import click

from cudacanary.cli import complain
from cudacanary.cli.check import diagnose_one
from cudacanary.cli.context import Context
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.login import login_variables
from cudacanary.model.changes import package_changes
from cudacanary.model.finding import Cause
from cudacanary.model.fix import Command
from cudacanary.model.kinds import Kind
from cudacanary.presentation.report_text import print_commands, print_finding
from cudacanary.presentation.terminal import Terminal
from cudacanary.remedies.rollback import Rollback, plan_rollback
from cudacanary.remedies.safety import Unsafe
from cudacanary.repair.project import lock_advice, project_folder
from cudacanary.repair.runner import obstacle, run_visibly, unfetchable
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import paragraph
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.quoting import command_line

# Each fix can uncover another cause, and two could undo each other for ever.
_MOST_FIXES = 8


def fix(word: str, *, yes: bool, rollback: bool, probe: bool) -> int:
    return _Conversation(Context(), word, yes=yes, probe=probe).run(rollback=rollback)


def fix_in_window(word: str, *, rollback: bool) -> int:
    """`fix` in a terminal that the tray opened, which has the agent's variables and closes when this ends."""
    try:
        context = Context()
        if context.settings.read_login_shell:
            with contextlib.suppress(CanaryError):
                context.variables = login_variables(context.host, os.environ, UNWATCHED)
        return _Conversation(context, word, yes=False, probe=True).run(rollback=rollback)
    except CanaryError as error:
        complain(error)
        return 2
    finally:
        click.echo()
        click.pause(str(say.PRESS_ANY_KEY()))


class _Conversation:
    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool) -> None:
        self._context, self._known, self._yes, self._probe = context, context.named(word), yes, probe
        self._environment, self._name = context.resolve(self._known.id), self._known.name
        self._terminal, self._has_run = Terminal(), False
        self._first = self._now = self._diagnose()
        if self._now.report.has(Kind.INSTALL_IN_PROGRESS):
            raise CanaryError(say.BEING_CHANGED(name=self._name))

    def run(self, *, rollback: bool) -> int:
        if rollback:
            self._roll_back()
        else:
            self._fix_each_cause()
        self._sum_up(rollback=rollback)
        return int(bool(self._now.report.errors))

    def _diagnose(self) -> Diagnosis:
        return diagnose_one(self._context, self._known, probe=self._probe)

    def _fix_each_cause(self) -> None:
        shown: set[Cause] = set()
        while len(shown) < _MOST_FIXES:
            finding = next((f for f in self._now.report.findings if f.is_for_fix and f.cause not in shown), None)
            if not finding:
                return
            shown.add(finding.cause)
            print_finding(self._terminal, finding)
            if finding.commands:
                if not self._carry_out(finding.commands):
                    return
                if any(other.cause == finding.cause for other in self._now.report.alarms):
                    self._terminal.line((say.NOT_MENDED(), "bold red"))
            self._terminal.line()

    def _roll_back(self) -> None:
        terminal, report = self._terminal, self._now.report
        if report.frameworks and not report.errors:
            return
        plan = self._rollback_plan()
        if report.findings:
            terminal.line((report.findings[0].title, "bold"), indent=2)
        for heading, lines in ((say.ROLLBACK_WILL(), plan.steps), (say.CANNOT_UNDO(), plan.beyond_reach)):
            if lines:
                terminal.line((heading, "bold"), indent=2)
                for line in lines:
                    terminal.line(line, indent=4)
        if plan.commands:
            terminal.line((say.ITS_COMMANDS(), "bold"), indent=2)
            print_commands(terminal, plan.commands)
            self._carry_out(plan.commands)
        else:
            terminal.line(say.NOTHING_TO_PUT_BACK(), indent=2)
        terminal.line()

    def _rollback_plan(self) -> Rollback:
        history, now, inventory = self._context.history, self._now, self._context.inventory(self._known)
        if not (good := history.past(self._known.id).last_good):
            raise CanaryError(say.NEVER_WORKED(name=self._name))
        try:
            plan = plan_rollback(good, now.snapshot, now.report.errors, inventory)
            # A state that was never probed may have had this very error.
            if not plan.commands and (proven := history.last_proven(self._known.id)):
                plan = plan_rollback(proven, now.snapshot, now.report.errors, inventory)
        except Unsafe as unsafe:
            raise CanaryError(paragraph([unsafe.message, say.UNCHANGED(name=self._name)])) from unsafe
        return plan

    def _carry_out(self, commands: Sequence[Command]) -> bool:
        """Ask, run the commands and diagnose again. Returns whether the user agreed."""
        inventory, variables = self._context.inventory(self._known), self._context.variables
        folder = project_folder(self._environment) or self._environment.prefix
        if reason := obstacle(commands, inventory, folder):
            raise self._refusal(reason)
        if not self._yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise self._refusal(say.NO_TERMINAL())
            if not click.confirm(str(say.RUN_THAT()), default=False):
                return False
        if len(commands) > 1:
            self._terminal.line((say.MAKING_SURE(), "dim"))
            if reason := unfetchable(commands, inventory, variables, folder):
                raise self._refusal(say.UNFETCHABLE(reason=reason))
        self._has_run = True
        for command in commands:
            self._terminal.line(("$ ", "dim"), (command_line(command.argv), "cyan"), whole=True)
            try:
                status = run_visibly(command.argv, variables, folder)
            except KeyboardInterrupt:
                complain(say.INTERRUPTED(name=self._name))
                raise
            except CanaryError as error:
                raise self._failure(error.message) from error
            if status:
                raise self._failure(say.INSTALLER_FAILED(status=status))
        self._now = self._diagnose()
        return True

    def _refusal(self, reason: Message) -> CanaryError:
        """The error for commands that were not started."""
        state = say.AS_LAST_FIX_LEFT_IT(name=self._name) if self._has_run else say.UNCHANGED(name=self._name)
        return CanaryError(say.REASON_AND_STATE(reason=reason, state=state))

    def _failure(self, reason: Message) -> CanaryError:
        """The error for commands that stopped half-way, with the state that they left."""
        after, name = self._diagnose(), self._name
        if after.snapshot.digest == self._now.snapshot.digest:
            state = say.AS_BEFORE(name=name)
        elif after.report.errors:
            state = say.PARTLY_AND_BROKEN(name=name, title=after.report.errors[0].title)
        else:
            state = say.PARTLY_CHANGED(name=name)
        return CanaryError(say.REASON_AND_STATE(reason=reason, state=state))

    def _sum_up(self, *, rollback: bool) -> None:
        terminal, report, name = self._terminal, self._now.report, self._name
        again = ["cudacanary", "fix", self._known.id]
        if report.errors:
            terminal.line((say.STILL_BROKEN(name=name), "bold red"), " ", report.errors[0].title)
            if not rollback and report.may_roll_back:
                terminal.line(say.TO_GO_BACK(command=command_line([*again, "--rollback"])), whole=True)
            elif rollback and self._has_run and any(error.commands for error in report.errors):
                terminal.line(say.FOR_WHAT_REMAINS(command=command_line(again)), whole=True)
        elif not report.is_complete:
            terminal.line(say.NOT_FULLY_CHECKED(name=name))
        elif not self._has_run:
            terminal.line(say.NOTHING_TO_FIX(name=name))
        elif report.alarms and not self._first.report.errors:
            terminal.line(say.STILL_AT_RISK(name=name, title=report.alarms[0].title))
        else:
            without_gpu = say.IMPORTS_PASS() if report.imports_passed else say.NO_TEST_RAN()
            how = say.TEST_PASSES() if report.gpu_test_passed else without_gpu
            terminal.line((say.REPAIRED(name=name), "bold green"), " ", how)
        if advice := lock_advice(self._environment, package_changes(self._first.snapshot, self._now.snapshot)):
            heading, *lines = advice
            terminal.line(heading, whole=True)
            for line in lines:
                terminal.line(line, indent=2, whole=True)
