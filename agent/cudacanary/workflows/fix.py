"""Mend an environment: show each cause and its fix, ask, carry that out, and say how it ended."""

from collections.abc import Sequence

from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.editing import edited
from cudacanary.model.changes import moved_packages
from cudacanary.model.finding import Cause, Finding
from cudacanary.model.fix import Fix, VariableChange
from cudacanary.model.remedies import PutBack
from cudacanary.remedies.rollback import RollbackPlanner
from cudacanary.remedies.safety import Unsafe
from cudacanary.repair.steps import Steps
from cudacanary.repair.trials.narrowing import Narrowing
from cudacanary.repair.trials.trial_copy import Original
from cudacanary.repair.undo.kept_packages import KeptPackages
from cudacanary.repair.user_variables import make_for_fix
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import listing, paragraph
from cudacanary.system.store_python import refuse_store_python
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import InstallerFailed, Repair, described_change, proof_of

# Each fix can uncover another cause, and two could undo each other for ever.
_MOST_FIXES = 8


class FixWorkflow(Repair):
    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool, set_variables: bool = False) -> None:
        super().__init__(context, word, yes=yes, probe=probe)
        self._may_set_variables, self._has_set_variables = set_variables, False
        self._first = self._now = self.first_diagnosis()
        self._went_only_part_way = False

    def run(self, *, rollback: bool) -> bool:
        """Returns whether it is still broken. Raises CanaryError."""
        try:
            if rollback:
                self._roll_back()
            else:
                self._fix_each_cause()
            self._sum_up(rollback=rollback)
        except InstallerFailed as failure:
            raise self._with_its_outcome(failure) from failure
        finally:  # a fix that failed half-way is the one most worth taking back
            self.keep_result(self._now)
            if self._has_set_variables:
                self.dialog.show(say.RESTART_FOR_VARIABLES())
                self.dialog.show(say.TO_UNDO_VARIABLES(command=self.own_command("undo", "--variables")), copyable=True)
        return bool(self._now.report.errors)

    def _fix_each_cause(self) -> None:
        shown: set[Cause] = set()
        while len(shown) < _MOST_FIXES:
            if not (finding := next((each for each in self._now.report.alarms if each.cause not in shown), None)):
                return
            shown.add(finding.cause)
            kept = KeptPackages.that_worked(self.keeping, self._now.report.compared_with)
            self.dialog.show_finding(finding)
            self.dialog.show_fix(fix := self._smallest_fix(finding, kept))
            while fix and fix.variables and not self._agrees_to_set(fix.variables):
                self.dialog.show_fix(fix := fix.otherwise)
            steps = Steps.of_fix(fix, self.inventory(), kept) if fix else Steps()
            if steps.restoration:
                self.dialog.show_list(say.KEPT_FILES_DO_IT(), map(described_change, steps.restoration.changes))
            if not steps.is_empty:
                if not self.confirm(steps, say.RUN_THAT(), say.NO_TERMINAL()):
                    return
                self.carry_out(steps, self._now)
            if fix and (fix.variables or not steps.is_empty):
                self._set(fix.variables)
                self._now = self.diagnose()
                if any(other.cause == finding.cause for other in self._now.report.alarms):
                    self.dialog.show(say.NOT_MENDED(), Tone.BAD)
            self.dialog.end_section()

    def _agrees_to_set(self, changes: Sequence[VariableChange]) -> bool:
        """Ask before changing environment variables. They affect every program, so --yes is not enough."""
        names = listing(change.name for change in changes)
        if (answer := self._may_set_variables or self.dialog.ask(say.SET_VARIABLES(names=names))) is None:
            self.dialog.show(say.VARIABLES_NEED_FLAG(names=names))
        elif answer:
            refuse_store_python()
        return bool(answer)

    def _set(self, changes: Sequence[VariableChange]) -> None:
        variables = self.context.variables
        make_for_fix(self.known.id, changes, variables, self.context.folders)
        for change in changes:  # the next diagnosis is then as in a new terminal
            variables[change.name] = edited(variables.get(change.name, ""), change, variables)
            self._has_set_variables = True

    def _smallest_fix(self, finding: Finding, kept: KeptPackages | None) -> Fix | None:
        """The finding's fix. Where that puts back several suspects, trials find which of them have to go back."""
        remedy, context, dialog = finding.remedy, self.context, self.dialog
        if not (isinstance(remedy, PutBack) and remedy.are_suspects and len(remedy.packages) > 1):
            return finding.fix
        if not (finding.commands and self.probe and (self.yes or dialog.can_ask)):
            return finding.fix
        dialog.show(say.NARROWING(packages=listing(each.name for each in remedy.packages)), indent=2)
        narrowing = Narrowing(
            Original(self.environment, context.variables, context.host, self.known.policy(context.settings)),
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
            dialog.show(say.NOT_NARROWED(reason=error.message), indent=2)
            return finding.fix
        dialog.show(say.ENOUGH(packages=listing(each.name for each in needed)), indent=2)
        return fix

    def _roll_back(self) -> None:
        dialog, now, inventory = self.dialog, self._now, self.inventory()
        if now.report.frameworks and not now.report.errors:
            return
        baselines = self.context.history.baselines(self.known.id)
        if not (baseline := baselines.for_errors(now.snapshot, now.report.errors)):
            raise CanaryError(say.NEVER_WORKED(name=self.name))
        kept, imported = (
            KeptPackages.that_worked(self.keeping, baseline.number),
            {*baselines.imports.providers.values()},
        )
        plan = RollbackPlanner(baseline.snapshot, now.snapshot, now.report.errors, inventory, imported, kept).plan()
        try:
            steps = Steps.of(plan.actions, inventory, kept)
        except Unsafe as unsafe:
            raise CanaryError(paragraph([unsafe.message, say.UNCHANGED(name=self.name)])) from unsafe
        if now.report.findings:
            dialog.show(now.report.findings[0].heading, Tone.HEADING, indent=2)
        dialog.show_list(say.ROLLBACK_WILL(), plan.steps)
        dialog.show_list(say.CANNOT_UNDO(), plan.beyond_reach)
        dialog.show_list(say.IT_LEAVES(), plan.left)
        if steps.commands:
            dialog.show(say.ITS_COMMANDS(), Tone.HEADING, indent=2)
            dialog.show_commands(steps.commands)
        if steps.is_empty:
            dialog.show(say.NOTHING_TO_PUT_BACK(), indent=2)
        elif self.confirm(steps, say.RUN_THAT(), say.NO_TERMINAL()):
            self._went_only_part_way = not plan.is_whole
            self.carry_out(steps, now)
            self._now = self.diagnose()
        dialog.end_section()

    def _with_its_outcome(self, failure: InstallerFailed) -> CanaryError:
        """The error for commands that stopped half-way, with the state that they left."""
        after, name = self.diagnose(), self.name
        if after.snapshot.digest == self._now.snapshot.digest:
            state = say.AS_BEFORE(name=name)
        elif after.report.errors:
            state = say.PARTLY_AND_BROKEN(name=name, title=after.report.errors[0].heading)
        else:
            state = say.PARTLY_CHANGED(name=name)
        if after.snapshot.digest == self._first.snapshot.digest:
            self.state_before = None
        return CanaryError(say.REASON_AND_STATE(reason=failure.message, state=state))

    def _sum_up(self, *, rollback: bool) -> None:
        show, report, name = self.dialog.show, self._now.report, self.name
        if report.errors:
            show(say.STILL_BROKEN(name=name), Tone.BAD, report.errors[0].heading)
            if not rollback and report.may_roll_back:
                show(say.TO_GO_BACK(command=self.own_command("fix", "--rollback")), copyable=True)
            elif rollback and self.has_changed and any(error.commands for error in report.errors):
                show(say.FOR_WHAT_REMAINS(command=self.own_command("fix")), copyable=True)
        elif not report.is_complete:
            show(say.NOT_FULLY_CHECKED(name=name))
        elif not (self.has_changed or self._has_set_variables):
            show(say.NOTHING_TO_FIX(name=name))
            if rollback and report.kept and report.kept.states:
                show(say.TO_UNDO_INSTEAD(command=self.own_command("undo")), copyable=True)
        elif report.alarms and not self._first.report.errors:
            show(say.STILL_AT_RISK(name=name, title=report.alarms[0].heading))
        elif self._went_only_part_way and not report.imports_passed:
            show(say.PARTLY_ROLLED_BACK(name=name))
        else:
            show(say.REPAIRED(name=name), Tone.GOOD, proof_of(report))
        self.say_how_to_hold(moved_packages(self._first.snapshot, self._now.snapshot))
