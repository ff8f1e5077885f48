"""`cudacanary fix`: the conversation that shows a plan, asks, has it run, and says how it ended."""

from collections.abc import Sequence

from cudacanary.cli import complain
from cudacanary.cli.asking import ask
from cudacanary.cli.context import Context
from cudacanary.cli.conversation import Conversation, in_window, proof_of
from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.editing import edited
from cudacanary.model.changes import moved_packages
from cudacanary.model.finding import Cause, Finding
from cudacanary.model.fix import Command, Fix, VariableChange
from cudacanary.model.remedies import PutBack
from cudacanary.presentation.report_text import print_commands, print_evidence, print_finding, print_fix
from cudacanary.repair.own_work import OwnWork
from cudacanary.repair.rehearsal.narrowing import Narrowing
from cudacanary.repair.rehearsal.throwaway import Original
from cudacanary.repair.runner import obstacle, run_visibly, unfetchable
from cudacanary.repair.user_variables import make_for_fix
from cudacanary.repair.way_back import way_back
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.quoting import command_line
from cudacanary.system.store_python import refuse_store_python

# Each fix can uncover another cause, and two could undo each other for ever.
_MOST_FIXES = 8


def fix(word: str, *, yes: bool, rollback: bool, probe: bool, set_variables: bool) -> int:
    return _Fix(Context(), word, yes=yes, probe=probe, set_variables=set_variables).run(rollback=rollback)


def fix_in_window(word: str, *, rollback: bool) -> int:
    return in_window(lambda context: _Fix(context, word, yes=False, probe=True).run(rollback=rollback))


class _Fix(Conversation):
    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool, set_variables: bool = False) -> None:
        super().__init__(context, word, yes=yes, probe=probe)
        self._may_set_variables, self._has_set_variables = set_variables, False
        self._first = self._now = self.first_look()
        self._folder = self.project if self.project and self.project.is_dir() else self.environment.prefix
        self._went_only_part_way = False

    def run(self, *, rollback: bool) -> int:
        try:
            if rollback:
                self._roll_back()
            else:
                self._fix_each_cause()
            self._sum_up(rollback=rollback)
        finally:  # a fix that failed half-way is the one most worth taking back
            self.keep_result(self._now)
            self.context.tell_of_housekeeping()
            if self._has_set_variables:
                self.terminal.line(say.RESTART_FOR_VARIABLES())
                self.terminal.line(say.TO_UNDO_VARIABLES(command=self.own_command("undo", "--variables")), whole=True)
        return int(bool(self._now.report.errors))

    def _fix_each_cause(self) -> None:
        shown: set[Cause] = set()
        while len(shown) < _MOST_FIXES:
            finding = next((f for f in self._now.report.alarms if f.cause not in shown), None)
            if not finding:
                return
            shown.add(finding.cause)
            fix = self._show(finding)
            while fix and fix.variables and not self._agrees_to_set(fix.variables):
                print_fix(self.terminal, fix := fix.otherwise)
            if fix and fix.can_be_carried_out:
                if fix.commands:
                    self._require_no_obstacle(fix.commands)
                    if not self.agrees(say.RUN_THAT(), say.NO_TERMINAL()):
                        return
                    self._require_fetchable(fix.commands[1:])
                    self._run(fix.commands)
                self._set(fix.variables)
                self._now = self.diagnose()
                if any(other.cause == finding.cause for other in self._now.report.alarms):
                    self.terminal.line((say.NOT_MENDED(), "bold red"))
            self.terminal.line()

    def _agrees_to_set(self, changes: Sequence[VariableChange]) -> bool:
        """A variable reaches every program, so --yes is no answer to this."""
        names = listing(change.name for change in changes)
        if (answer := self._may_set_variables or ask(say.SET_VARIABLES(names=names))) is None:
            self.terminal.line(say.VARIABLES_NEED_FLAG(names=names))
        elif answer:
            refuse_store_python()
        return bool(answer)

    def _set(self, changes: Sequence[VariableChange]) -> None:
        variables = self.context.variables
        make_for_fix(self.known.id, changes, variables, self.context.folders)
        for change in changes:  # the next diagnosis is then as in a new terminal
            variables[change.name] = edited(variables.get(change.name, ""), change, variables)
            self._has_set_variables = True

    def _show(self, finding: Finding) -> Fix | None:
        """Show a finding with the smallest fix that can be found, and return that fix."""
        remedy = finding.remedy
        is_unclear = isinstance(remedy, PutBack) and remedy.are_suspects and len(remedy.packages) > 1
        if not (isinstance(remedy, PutBack) and is_unclear and finding.commands and self.probe and self.may_go_ahead):
            print_finding(self.terminal, finding)
            return finding.fix
        print_evidence(self.terminal, finding)
        self.terminal.line(say.NARROWING(packages=listing(each.name for each in remedy.packages)), indent=2)
        context, fix = self.context, finding.fix
        original = Original(self.environment, context.variables, context.host, self.known.policy(context.settings))
        narrowing = Narrowing(
            original,
            context.folders,
            context.history.baselines(self.known.id),
            self._now.report,
            finding,
            remedy,
            self._note,
        )
        try:
            needed, fix = narrowing.smallest_fix()
            self.terminal.line(say.ENOUGH(packages=listing(each.name for each in needed)), indent=2)
        except CanaryError as error:
            self.terminal.line(say.NOT_NARROWED(reason=error.message), indent=2)
        print_fix(self.terminal, fix)
        return fix

    def _note(self, message: Message) -> None:
        self.terminal.line((message, "dim"), indent=4)

    def _roll_back(self) -> None:
        terminal, report = self.terminal, self._now.report
        if report.frameworks and not report.errors:
            return
        plan, restoration = way_back(self._now, self.context.inventory(self.known), self.context.history, self.keeping)
        if report.findings:
            terminal.line((report.findings[0].heading, "bold"), indent=2)
        self.section(say.ROLLBACK_WILL(), plan.steps)
        self.section(say.CANNOT_UNDO(), plan.beyond_reach)
        self.section(say.IT_LEAVES(), plan.left)
        if plan.commands:
            terminal.line((say.ITS_COMMANDS(), "bold"), indent=2)
            print_commands(terminal, plan.commands)
            self._require_no_obstacle(plan.commands)
        for warning in restoration.warnings() if restoration else ():
            self.warn(warning)
        if restoration and (reason := restoration.obstacle()):
            raise self.refusal(reason)
        if not plan.steps:
            terminal.line(say.NOTHING_TO_PUT_BACK(), indent=2)
        elif self.agrees(say.RUN_THAT(), say.NO_TERMINAL()):
            self._went_only_part_way = not plan.is_whole
            self._require_fetchable(plan.commands if restoration else plan.commands[1:])
            if restoration:
                self.restore(restoration, self._now)
            self._run(plan.commands)
            self._now = self.diagnose()
        terminal.line()

    def _require_no_obstacle(self, commands: Sequence[Command]) -> None:
        own_work = OwnWork(self.keeping)
        if reason := obstacle(commands, self.context.inventory(self.known), self._folder) or own_work.obstacle(
            commands
        ):
            raise self.refusal(reason)
        for warning in own_work.warnings(commands):
            self.warn(warning)

    def _require_fetchable(self, later_commands: Sequence[Command]) -> None:
        """What comes before these may rely on them to put things right."""
        if later_commands:
            self.terminal.line((say.MAKING_SURE(), "dim"))
            inventory = self.context.inventory(self.known)
            if reason := unfetchable(later_commands, inventory, self.context.variables, self._folder):
                raise self.refusal(say.UNFETCHABLE(reason=reason))

    def _run(self, commands: Sequence[Command]) -> None:
        """Keep the state for `undo`, and run the commands."""
        if not self.has_changed and self.keeping.limit:
            try:
                self.state_before = self.keeping.keep(self._now.footprint, for_fix=True)
            except CanaryError as error:
                self.terminal.line((say.CANNOT_BE_UNDONE(reason=error.message), "dim"))
        if commands:
            with OwnWork(self.keeping).guarded(self.state_before, self.warn):
                self.has_changed = True
                self._run_each(commands)

    def _run_each(self, commands: Sequence[Command]) -> None:
        for command in commands:
            self.terminal.line(("$ ", "dim"), (command_line(command.argv), "cyan"), whole=True)
            try:
                status = run_visibly(command.argv, self.context.variables, self._folder)
            except KeyboardInterrupt:
                complain(say.INTERRUPTED(name=self.name))
                raise
            except CanaryError as error:
                raise self._failure(error.message) from error
            if status:
                raise self._failure(say.INSTALLER_FAILED(status=status))

    def _failure(self, reason: Message) -> CanaryError:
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
        return CanaryError(say.REASON_AND_STATE(reason=reason, state=state))

    def _sum_up(self, *, rollback: bool) -> None:
        terminal, report, name = self.terminal, self._now.report, self.name
        if report.errors:
            terminal.line((say.STILL_BROKEN(name=name), "bold red"), " ", report.errors[0].heading)
            if not rollback and report.may_roll_back:
                terminal.line(say.TO_GO_BACK(command=self.own_command("fix", "--rollback")), whole=True)
            elif rollback and self.has_changed and any(error.commands for error in report.errors):
                terminal.line(say.FOR_WHAT_REMAINS(command=self.own_command("fix")), whole=True)
        elif not report.is_complete:
            terminal.line(say.NOT_FULLY_CHECKED(name=name))
        elif not (self.has_changed or self._has_set_variables):
            terminal.line(say.NOTHING_TO_FIX(name=name))
            if rollback and report.kept and report.kept.states:
                terminal.line(say.TO_UNDO_INSTEAD(command=self.own_command("undo")), whole=True)
        elif report.alarms and not self._first.report.errors:
            terminal.line(say.STILL_AT_RISK(name=name, title=report.alarms[0].heading))
        elif self._went_only_part_way and not report.imports_passed:
            terminal.line(say.PARTLY_ROLLED_BACK(name=name))
        else:
            terminal.line((say.REPAIRED(name=name), "bold green"), " ", proof_of(report))
        self.say_how_to_hold(moved_packages(self._first.snapshot, self._now.snapshot))
