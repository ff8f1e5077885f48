"""What `fix` and `undo` share: asking first, carrying out the steps, and saying how to keep or undo the result."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.keeping import Keeping
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.store import kept_lock
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.changes import Change
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Command
from cudacanary.model.kinds import Kind
from cudacanary.model.report import EnvironmentReport
from cudacanary.repair.holding import how_to_hold
from cudacanary.repair.own_work import OwnWork
from cudacanary.repair.runner import obstacle, run_visibly, unfetchable
from cudacanary.repair.running_jobs import running_jobs
from cudacanary.repair.steps import Steps
from cudacanary.sentences import repair as say
from cudacanary.sentences import undo
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.quoting import command_line
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.dialog import Tone


class InstallerFailed(CanaryError):
    """A command stopped half-way, so the environment may be in any state."""


class Repair:
    """One run of a workflow that changes an environment."""

    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool) -> None:
        """`word` names the environment. With `yes`, the user has agreed beforehand."""
        self.context, self.dialog, self.known = context, context.dialog, context.named(word)
        self.environment, self.name = context.resolve(self.known.id), self.known.name
        self.yes, self.probe = yes, probe
        self.has_changed = False
        self.state_before: KeptState | None = None
        """The kept state that the environment had before the first change."""

    @property
    def keeping(self) -> Keeping:
        """Made anew each time, since a change can bring another Python and so another site-packages."""
        return self.context.keeping(self.known)

    @cached_property
    def project(self) -> Path | None:
        return self.inventory().project.folder

    def inventory(self) -> Inventory:
        return self.context.inventory(self.known)

    def diagnose(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        return diagnose_one(self.context, self.known, probe=probe and self.probe, to_keep=to_keep)

    def first_diagnosis(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        """Diagnose the environment. Raises CanaryError if an installer is at work in it."""
        diagnosis = self.diagnose(probe=probe, to_keep=to_keep)
        if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS):
            raise CanaryError(say.BEING_CHANGED(name=self.name))
        return diagnosis

    def confirm(self, steps: Steps, question: Message, without_terminal: Message) -> bool:
        """Warn of all that the steps put at risk, and ask. Raises CanaryError if they cannot or must not be taken."""
        own_work = OwnWork(self.keeping) if steps.commands else None
        reason = steps.restoration and steps.restoration.obstacle()
        if own_work and not reason:
            reason = obstacle(steps.commands, self.inventory(), self._folder) or own_work.obstacle(steps.commands)
        for warning in steps.restoration.warnings() if steps.restoration else ():
            self.warn(warning)
        if reason:
            raise self.refusal(reason)
        for warning in own_work.warnings(steps.commands) if own_work else ():
            self.warn(warning)
        agent = self.context.agents_report.agent
        if jobs := running_jobs(self.environment, agent.pid if agent else None):
            self.dialog.show(undo.JOBS_RUNNING(len(jobs), jobs=listing(jobs)), Tone.WARNING)
        if (answer := self.yes or self.dialog.ask(question)) is None:
            raise self.refusal(without_terminal)
        return answer

    def carry_out(self, steps: Steps, now: Diagnosis) -> None:
        """Keep the present state, restore the kept files, and run the commands. Raises CanaryError."""
        self._require_downloads(steps.commands if steps.restoration else steps.commands[1:])
        if steps.restoration:
            restored = steps.restoration.carry_out(now.footprint, self.inventory())
            self.has_changed, self.state_before = True, self.state_before or restored.before
            for remark in restored.remarks:
                self.warn(remark)
        if not steps.commands:
            return
        if not self.has_changed and self.keeping.limit:
            try:
                self.state_before = self.keeping.keep(now.footprint, for_fix=True)
            except CanaryError as error:
                self.dialog.show(say.CANNOT_BE_UNDONE(reason=error.message), Tone.QUIET)
        with OwnWork(self.keeping).guarded(steps.commands, self.state_before, self.warn):
            self.has_changed = True
            for command in steps.commands:
                self._run(command)

    def refusal(self, reason: Message) -> CanaryError:
        """The error for a change that was not begun."""
        state = say.AS_LAST_FIX_LEFT_IT(name=self.name) if self.has_changed else say.UNCHANGED(name=self.name)
        return CanaryError(say.REASON_AND_STATE(reason=reason, state=state))

    def warn(self, message: Message) -> None:
        self.dialog.show(message, Tone.WARNING, copyable=True)

    def say_how_to_hold(self, packages: Sequence[PackageRef]) -> None:
        for heading, *lines in how_to_hold(self.environment, self.project, packages):
            self.dialog.show(heading, copyable=True)
            for line in lines:
                self.dialog.show(line, indent=2, copyable=True)

    def keep_result(self, now: Diagnosis, files: Manifest | None = None) -> None:
        """Keep the final state right after the first one, and say how to return to that.

        The agent may have kept others in between, which a plain `undo` must pass over.
        """
        if before := self.state_before:
            keeping, is_same = self.keeping, False
            with contextlib.suppress(CanaryError, OSError):
                with kept_lock(self.context.folders):
                    keeping.store().put_last(before.digest)
                is_same = keeping.keep(now.footprint, files).digest == before.digest  # a fix may only unpack an archive
            with contextlib.suppress(CanaryError):
                if not is_same and (number := keeping.store().numbering().number_of(before)):
                    self.dialog.show(
                        undo.TO_UNDO_THIS(command=self.own_command("undo", "--to", str(number))), copyable=True
                    )
        self.context.tell_of_housekeeping()

    def own_command(self, name: str, *options: str) -> str:
        """A command of cudacanary's for this environment, to show."""
        return command_line(["cudacanary", name, self.known.id, *options])

    @property
    def _folder(self) -> Path:
        """Where installers run, so that they see the project's settings."""
        return self.project if self.project and self.project.is_dir() else self.environment.prefix

    def _require_downloads(self, commands: Sequence[Command]) -> None:
        """Check that these packages can be downloaded before an earlier step removes anything."""
        if commands:
            self.dialog.show(say.MAKING_SURE(), Tone.QUIET)
            if reason := unfetchable(commands, self.inventory(), self.context.variables, self._folder):
                raise self.refusal(say.UNFETCHABLE(reason=reason))

    def _run(self, command: Command) -> None:
        self.dialog.show_running(command)
        try:
            status = run_visibly(command.argv, self.context.variables, self._folder)
        except KeyboardInterrupt:
            self.dialog.complain(say.INTERRUPTED(name=self.name))
            raise
        except CanaryError as error:
            raise InstallerFailed(error.message) from error
        if status:
            raise InstallerFailed(say.INSTALLER_FAILED(status=status))


def proof_of(report: EnvironmentReport) -> Message:
    """What shows that an environment without an error works."""
    if report.gpu_test_passed:
        return say.TEST_PASSES()
    return say.IMPORTS_PASS() if report.imports_passed else say.NO_TEST_RAN()


def described_change(change: Change) -> Message:
    """What an exchange of files does to one package."""
    if not change.before:
        return undo.COMES_BACK(what=change.what, release=change.after)
    if change.after is None:
        return undo.GOES(what=change.what, release=change.before)
    return undo.OTHER_FILES(what=change.what, release=change.after) if change.before == change.after else change.message
