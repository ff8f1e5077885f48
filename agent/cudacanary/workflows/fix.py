"""Repair an environment: show each cause and its fix, ask, apply the fix, and report the result."""

from collections.abc import Sequence

from msgspec.structs import replace

from cudacanary.diagnosis.locks import lasting
from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.windows import edited
from cudacanary.messages import Sentence, listing, paragraph, say
from cudacanary.model.changes import moved_packages
from cudacanary.model.finding import Cause, Finding
from cudacanary.model.fix import Fix, VariableChange
from cudacanary.model.remedies import PutBack
from cudacanary.remedies.going_back import RollbackPlanner
from cudacanary.remedies.safety import Unsafe
from cudacanary.repair.steps import KeptPackages, Steps
from cudacanary.repair.trials.forecast import Narrowing
from cudacanary.repair.user_variables import make_for_fix
from cudacanary.system.processes.own_process import refuse_store_python
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.failing_command import CommandSearch
from cudacanary.workflows.repairing import NOT_FULLY_CHECKED, InstallerFailed, Repair, describe_change, describe_tests

# Each fix can uncover another cause, and two could undo each other for ever.
_MOST_FIXES = 8


class FixWorkflow(Repair):
    command = "fix"

    def __init__(
        self,
        context: Context,
        word: str,
        *,
        yes: bool,
        probe: bool,
        set_variables: bool = False,
        hold: bool = False,
        command: Sequence[str] = (),
    ) -> None:
        """With `command`, the problem to fix is that this command fails."""
        super().__init__(context, word, yes=yes, probe=probe)
        self._may_set_variables, self._has_set_variables = set_variables, False
        self._holds, self._command = hold or self.lasting.lock is not None, command
        self._first = self._now = self.first_diagnosis(probe=not command)
        self._is_partial_rollback = False

    def run(self, *, rollback: bool) -> bool:
        """Apply the fixes or the rollback, and return whether the environment is still broken. Raises CanaryError."""
        try:
            if self._command:
                return self._fix_command()
            if rollback:
                self._roll_back()
            else:
                self._fix_each_cause()
            if self.has_changed or not self.was_cancelled:
                self._show_summary(rollback=rollback)
        except InstallerFailed as failure:
            raise self._error_with_state(failure) from failure
        finally:  # a fix that failed half-way is the most likely to need an undo
            self.keep_result(self._now)
            if self._has_set_variables:
                self.dialog.show(
                    say("Terminals and editors that are open keep the old variables, so start them again.")
                )
                undo = say("To undo the change to the variables:"), say("Undo the change to the variables…")
                self.dialog.offer(self.step(*undo, "undo", "--variables"))
        return bool(self._now.report.errors)

    def _fix_each_cause(self) -> None:
        shown: set[Cause] = set()
        while len(shown) < _MOST_FIXES:
            if not (finding := next((each for each in self._now.report.alarms if each.cause not in shown), None)):
                return
            shown.add(finding.cause)
            kept = KeptPackages.that_worked(self.saver, self._now.report.compared_with)
            self.dialog.show_finding(finding)
            if not self._apply(finding, self._smallest_fix(finding, kept), kept):
                return

    def _fix_command(self) -> bool:
        """Find and put back what has broken the user's command. Return whether it still fails."""
        search = CommandSearch(self, self._command, self._now.snapshot)
        if not (found := search.run()):
            return search.has_failed
        finding, state = found
        self.dialog.show_finding(finding)
        self._apply(finding, finding.fix, KeptPackages(self.saver, [state]))
        if not self.has_changed:
            return True
        self.dialog.show(say("With that, your command has worked on a copy."), Tone.GOOD)
        if self._now.report.errors:
            self._show_summary(rollback=False)
        return bool(self._now.report.errors)

    def _apply(self, finding: Finding, fix: Fix | None, kept: KeptPackages | None) -> bool:
        """Show a finding's fix, ask, and carry it out. Return False if the user says no."""
        while fix and fix.variables:
            self.dialog.show_fix(fix)
            if self._agrees_to_set(fix.variables):
                break
            fix = fix.otherwise
        steps, reason = Steps(), finding.title if self._holds else None
        if fix:
            fix, steps = self.lasting.steps_for(fix, kept, finding.blamed_packages, reason)
            self.dialog.show_fix(None if fix.variables else fix)
        if steps.restoration:
            changes = map(describe_change, steps.restoration.changes)
            self.dialog.show_list(say("These come from kept files, with no download:"), changes)
        if not steps.is_empty:
            if not self.confirm(steps, say("Run that?")):
                return False
            self.carry_out(steps, self._now)
        if fix and (fix.variables or not steps.is_empty):
            self._set_variables(fix.variables)
            self._now = self.diagnose()
            if any(other.cause == finding.cause for other in self._now.report.alarms):
                self.dialog.show(say("That did not fix it."), Tone.BAD)
        self.dialog.end_section()
        return True

    def _agrees_to_set(self, changes: Sequence[VariableChange]) -> bool:
        """Ask before changing environment variables. They affect every program, so --yes is not enough."""
        names = listing(change.name for change in changes)
        question = Sentence(
            "Make this change to your own {names}? It affects every program that you start from now on."
        )
        if (answer := self._may_set_variables or self.dialog.ask(question(names=names))) is None:
            refusal = Sentence("Your {names} stays as it is: without a terminal, only --set-variables allows a change.")
            self.dialog.show(refusal(names=names))
        elif answer:
            refuse_store_python()
        return bool(answer)

    def _set_variables(self, changes: Sequence[VariableChange]) -> None:
        variables = self.context.variables
        make_for_fix(self.known.id, changes, variables, self.context.folders)
        for change in changes:  # so that the next diagnosis sees what a new terminal would
            variables[change.name] = edited(variables.get(change.name, ""), change, variables)
            self._has_set_variables = True

    def _smallest_fix(self, finding: Finding, kept: KeptPackages | None) -> Fix | None:
        """Return the finding's fix. If that reverts several suspected packages, test on a copy which are needed."""
        remedy, context, dialog = finding.remedy, self.context, self.dialog
        if not (isinstance(remedy, PutBack) and remedy.are_suspects and len(remedy.packages) > 1):
            return finding.fix
        if not (finding.commands and self.probe and (self.yes or dialog.can_ask)):
            return finding.fix
        testing = Sentence(
            "Any of {packages} could be the cause. Testing on a copy to find which of them must go back..."
        )
        dialog.show(testing(packages=listing(each.name for each in remedy.packages)), indent=2)
        narrowing = Narrowing(
            self.original,
            context.folders,
            context.history.baselines(self.known.id),
            self._now.report,
            finding,
            remedy,
            kept,
            lambda doing: dialog.show(doing, Tone.QUIET, indent=4),
        )
        try:
            needed, fix = narrowing.smallest_fix()
        except CanaryError as error:
            dialog.show(say("That could not be narrowed down: {reason}.", reason=error.message), indent=2)
            return finding.fix
        packages = listing(each.name for each in needed)
        dialog.show(say("On the copy, putting back {packages} was enough.", packages=packages), indent=2)
        return lasting(fix, self.inventory())

    def _roll_back(self) -> None:
        dialog, now, inventory = self.dialog, self._now, self.inventory()
        if now.report.frameworks and not now.report.errors:
            return
        baselines = self.context.history.baselines(self.known.id)
        if not (baseline := baselines.for_errors(now.snapshot, now.report.errors)):
            no_baseline = Sentence("there is no record of {name} working, so nothing to go back to. It is unchanged")
            raise CanaryError(no_baseline(name=self.name))
        kept = KeptPackages.that_worked(self.saver, baseline.number)
        imported = set(baselines.imports.providers.values())
        plan = RollbackPlanner(baseline.snapshot, now.snapshot, now.report.errors, inventory, imported, kept).plan()
        edits = tuple(self.lasting.edits_for(plan.actions, (), None))
        try:
            steps = replace(Steps.of(plan.actions, inventory, kept), edits=edits)
        except Unsafe as unsafe:
            if not edits:
                raise CanaryError(paragraph([unsafe.message, say("{name} is unchanged", name=self.name)])) from unsafe
            steps = Steps(commands=(self.lasting.sync(),), edits=edits)
        if now.report.findings:
            dialog.show(now.report.findings[0].heading, Tone.HEADING, indent=2)
        dialog.show_list(say("A rollback will:"), plan.steps)
        dialog.show_list(say("It cannot undo:"), plan.beyond_reach)
        dialog.show_list(say("These stay as they are:"), plan.left)
        if steps.commands:
            dialog.show(say("Its commands:"), Tone.HEADING, indent=2)
            dialog.show_commands(steps.commands)
        if steps.is_empty:
            dialog.show(say("No package of the GPU stack can be put back."), indent=2)
        elif self.confirm(steps, say("Run that?")):
            self._is_partial_rollback = not plan.is_whole
            self.carry_out(steps, now)
            self._now = self.diagnose()
        dialog.end_section()

    def _error_with_state(self, failure: InstallerFailed) -> CanaryError:
        """Return the error for commands that stopped half-way, with a description of the state that they left."""
        after, name = self.diagnose(), self.name
        if after.snapshot.digest == self._now.snapshot.digest:
            state = say("{name} is as it was before these commands", name=name)
        elif after.report.errors:
            title = after.report.errors[0].heading
            state = say("{name} is partly changed, and broken: {title}", name=name, title=title)
        else:
            state = say("{name} is partly changed, and has no error now", name=name)
        if after.snapshot.digest == self._first.snapshot.digest:
            self.state_before = None
        return CanaryError(say("{reason:clause}. {state}", reason=failure.message, state=state))

    def _show_summary(self, *, rollback: bool) -> None:
        show, offer, report, name = self.dialog.show, self.dialog.offer, self._now.report, self.name
        if report.errors:
            show(say("{name} is still broken:", name=name), Tone.BAD, report.errors[0].heading)
            if not rollback and report.may_roll_back:
                offer(
                    self.step(
                        say("To go back to the packages that last worked:"), say("Roll back…"), "fix", "--rollback"
                    )
                )
            elif rollback and self.has_changed and any(error.commands for error in report.errors):
                offer(self.step(say("For what remains:"), say("Fix it…"), "fix"))
        elif not report.is_complete:
            show(NOT_FULLY_CHECKED(name=name))
        elif not (self.has_changed or self._has_set_variables):
            show(say("{name} has no error, and is unchanged.", name=name))
            if rollback and report.kept and report.kept.states:
                offer(self.step(say("To undo the latest change anyway:"), say("Undo the latest change…"), "undo"))
        elif report.alarms and not self._first.report.errors:
            title = report.alarms[0].heading
            show(say("{name} has no errors, but one warning remains: {title}", name=name, title=title))
        elif self._is_partial_rollback and not report.imports_passed:
            untested = Sentence(
                "{name} shows no error, but not all of it could go back, and no test has shown that it works."
            )
            show(untested(name=name))
        else:
            show(say("{name} is repaired.", name=name), Tone.GOOD, describe_tests(report))
        if not report.errors and moved_packages(self._first.snapshot, self._now.snapshot):
            offer(self.step(say("To move to the newest versions that work:"), say("Upgrade…"), "upgrade"), Tone.QUIET)
