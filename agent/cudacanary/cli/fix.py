"""`cudacanary fix`."""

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
from cudacanary.history.changes import package_changes
from cudacanary.installers.commands import NoSafeCommand
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.variables.login import login_variables
from cudacanary.model.report import Command, Outcome
from cudacanary.presentation.report_text import print_commands, print_finding
from cudacanary.presentation.terminal import Terminal
from cudacanary.repair.project import lock_advice, project_folder
from cudacanary.repair.rollback import plan_rollback
from cudacanary.repair.runner import obstacle, run_visibly, unfetchable
from cudacanary.system.footprint import Footprint
from cudacanary.system.quoting import command_line

# Each fix can uncover another cause, and two could undo each other for ever.
_MOST_FIXES = 8


def fix(word: str, *, yes: bool, rollback: bool, probe: bool) -> int:
    return _Repair(Context(), word, yes=yes, probe=probe).run(rollback=rollback)


def fix_in_window(word: str, *, rollback: bool) -> int:
    """For a terminal that the tray opened: it has the agent's variables, and closes when this ends."""
    try:
        context = Context()
        if context.settings.read_login_shell:
            with contextlib.suppress(CanaryError):
                context.variables = login_variables(context.host, os.environ, Footprint())
        return _Repair(context, word, yes=False, probe=True).run(rollback=rollback)
    except CanaryError as error:
        complain(error)
        return 2
    finally:
        click.pause("\nPress any key to close this window.")


class _Repair:
    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool) -> None:
        self._context, self._known, self._yes, self._probe = context, context.named(word), yes, probe
        self._environment = context.resolve(self._known.id)
        self._terminal, self._has_run = Terminal(), False
        self._first = self._now = self._diagnose()
        if any(finding.id == "install-in-progress" for finding in self._now.report.findings):
            raise CanaryError(
                f"{self._known.name} is being changed by another program; try again when that has finished"
            )

    def run(self, *, rollback: bool) -> int:
        if rollback:
            self._roll_back()
        else:
            self._fix_each_cause()
        self._sum_up(rollback=rollback)
        return int(bool(self._now.report.errors))

    def _diagnose(self) -> Diagnosis:
        return diagnose_one(self._context, self._known, probe=self._probe)

    def _inventory(self) -> Inventory:
        context, own = self._context, self._known.policy(self._context.settings).variables
        return take_inventory(self._environment, context.variables, context.host, run_scripts=False, own=own)

    def _fix_each_cause(self) -> None:
        shown: set[str] = set()
        while len(shown) < _MOST_FIXES:
            finding = next((f for f in self._now.report.alarms if f.is_for_fix and f.reason not in shown), None)
            if not finding:
                return
            shown.add(finding.reason)
            print_finding(self._terminal, finding)
            if finding.fix.commands:
                if not self._carry_out(finding.fix.commands):
                    return
                if any(other.reason == finding.reason for other in self._now.report.alarms):
                    self._terminal.line(("That did not mend it.", "bold red"))
            self._terminal.line()

    def _roll_back(self) -> None:
        name, terminal, report, history = self._known.name, self._terminal, self._now.report, self._context.history
        if report.frameworks and not report.errors:
            return
        if not (good := history.past(self._known.id).last_good):
            raise CanaryError(f"there is no record of {name} working, so nothing to go back to. It is unchanged")
        try:
            plan = plan_rollback(good, self._now, self._inventory())
            # A state that was never probed may have had this very error.
            if not plan.commands and (proven := history.last_proven(self._known.id)):
                plan = plan_rollback(proven, self._now, self._inventory())
        except NoSafeCommand as reason:
            raise CanaryError(f"{reason} {name} is unchanged") from reason
        for finding in report.findings[:1]:
            terminal.line((finding.title, "bold"), indent=2)
        for heading, lines in (("A rollback will:", plan.steps), ("It cannot undo:", plan.beyond_reach)):
            if lines:
                terminal.line((heading, "bold"), indent=2)
                for line in lines:
                    terminal.line(line, indent=4)
        if plan.commands:
            terminal.line(("Its commands:", "bold"), indent=2)
            print_commands(terminal, plan.commands)
            self._carry_out(plan.commands)
        else:
            terminal.line("No package of the GPU stack can be put back.", indent=2)
        terminal.line()

    def _carry_out(self, commands: Sequence[Command]) -> bool:
        """Returns whether the user agreed."""
        inventory, variables = self._inventory(), self._context.variables
        folder = project_folder(self._environment) or self._environment.prefix
        state = f"{self._known.name} is {'as the last fix left it' if self._has_run else 'unchanged'}"
        if reason := obstacle(commands, inventory, folder):
            raise CanaryError(f"{reason}. {state}")
        if not self._yes:
            if not (sys.stdin and sys.stdin.isatty()):
                raise CanaryError(f"there is no terminal to ask on; --yes runs the commands unasked. {state}")
            if not click.confirm("Run that?", default=False):
                return False
        if commands[1:]:
            self._terminal.line(("Making sure that the packages can be fetched...", "dim"))
            if reason := unfetchable(commands, inventory, variables, folder):
                raise CanaryError(f"the packages cannot be fetched: {reason.rstrip('.')}. {state}")
        self._has_run = True
        for command in commands:
            self._terminal.line(("$ ", "dim"), (command_line(command), "cyan"), whole=True)
            try:
                status = run_visibly(command, variables, folder)
            except KeyboardInterrupt:
                complain(
                    f"interrupted, so {self._known.name} may be half changed; `cudacanary fix` carries on from there"
                )
                raise
            except CanaryError as error:
                raise CanaryError(f"{error}. {self._state_after_failure()}") from error
            if status:
                raise CanaryError(f"the installer failed with status {status}. {self._state_after_failure()}")
        self._now = self._diagnose()
        return True

    def _state_after_failure(self) -> str:
        before, after = self._now, self._diagnose()
        errors, name = after.report.errors, self._known.name
        if after.snapshot.digest == before.snapshot.digest:
            return f"{name} is as it was before these commands"
        return f"{name} is partly changed, and " + (f"broken: {errors[0].title}" if errors else "has no error now")

    def _sum_up(self, *, rollback: bool) -> None:
        terminal, report, name = self._terminal, self._now.report, self._known.name
        if report.errors:
            terminal.line((f"{name} is still broken: ", "bold red"), report.errors[0].title)
            if not rollback and report.changes and not all(error.machine_wide for error in report.errors):
                hint = command_line(["cudacanary", "fix", self._known.id, "--rollback"])
                terminal.line(f"To go back to the packages that last worked: {hint}", whole=True)
            elif rollback and self._has_run and any(error.fix.commands for error in report.errors):
                terminal.line(f"For what remains: {command_line(['cudacanary', 'fix', self._known.id])}", whole=True)
        elif self._has_run and not self._first.report.errors and report.alarms:
            terminal.line(f"{name} has no error, and still a risk: {report.alarms[0].title}")
        elif self._has_run:
            proven = any(framework.probe.outcome is Outcome.PASSED for framework in report.frameworks)
            how = "The GPU test gives the right answer." if proven else "No error remains, but no GPU test ran."
            terminal.line((f"{name} is repaired. ", "bold green"), how)
        else:
            terminal.line(f"{name} has no error, and is unchanged.")
        changes = package_changes(self._first.snapshot, self._now.snapshot)
        for number, line in enumerate(lock_advice(self._environment, changes)):
            terminal.line(line, indent=2 * bool(number), whole=True)
