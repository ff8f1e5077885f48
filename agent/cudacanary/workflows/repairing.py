"""What all changes to an environment share: confirm, carry out the steps, and say how to undo the result."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import KeptState
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.saver import StateSaver
from cudacanary.history.kept.store import kept_lock
from cudacanary.history.store import Recorder
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, listing, paragraph, say, say_plural
from cudacanary.model.changes import Change
from cudacanary.model.finding import Kind
from cudacanary.model.fix import Command
from cudacanary.model.report import EnvironmentReport
from cudacanary.presentation.labels import project_results
from cudacanary.presentation.next_steps import UNDO_THE_UPGRADE, NextStep
from cudacanary.repair.own_work import OwnWork
from cudacanary.repair.runner import obstacle, require_downloads, run_visibly
from cudacanary.repair.steps import Steps
from cudacanary.repair.trials.trial_copy import Original
from cudacanary.repair.undo.restoration import BEING_CHANGED
from cudacanary.system.processes.jobs import running_jobs
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.lasting import Lasting

NO_TERMINAL = say("there is no terminal to ask on; --yes goes ahead without asking")
NOT_FULLY_CHECKED = Sentence("{name} shows no error, but could not be fully checked. `cudacanary check` says why.")


class InstallerFailed(CanaryError):
    """A command stopped half-way, so the environment may be in any state."""


class Repair:
    """One run of a workflow that changes an environment."""

    command: Recorder
    """The command that the history records as the creator of the resulting state."""

    def __init__(self, context: Context, word: str, *, yes: bool, probe: bool) -> None:
        """Look up the environment that `word` names. With `yes`, the user has agreed in advance."""
        self.context, self.dialog, self.known = context, context.dialog, context.named(word)
        self.environment, self.name = context.resolve(self.known.id), self.known.name
        self.yes, self.probe = yes, probe
        self.has_changed = self.was_cancelled = False
        self.state_before: KeptState | None = None
        """The kept state that the environment had before the first change."""
        self.lasting = Lasting(context, self.known)

    @property
    def saver(self) -> StateSaver:
        """A new saver on each use, since a change can install another Python and so another site-packages."""
        return self.context.saver(self.known)

    @cached_property
    def project(self) -> Path | None:
        return self.inventory().project.folder

    @property
    def original(self) -> Original:
        """The environment, as a trial's copy is made from it."""
        policy, context = self.known.policy(self.context.settings), self.context
        return Original(self.environment, context.variables, context.host, policy)

    def tell(self, doing: Message) -> None:
        """Show one step of a long piece of work."""
        self.dialog.show(doing, Tone.QUIET, indent=2)

    def inventory(self) -> Inventory:
        return self.context.inventory(self.known)

    def diagnose(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        by = self.command if self.has_changed else "check"
        return diagnose_one(self.context, self.known, probe=probe and self.probe, to_keep=to_keep, by=by)

    def first_diagnosis(self, *, probe: bool = True, to_keep: bool = False) -> Diagnosis:
        """Diagnose the environment. Raises CanaryError if an installer is running in it."""
        diagnosis = self.diagnose(probe=probe, to_keep=to_keep)
        if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS):
            raise CanaryError(BEING_CHANGED(name=self.name))
        return diagnosis

    def confirm(self, steps: Steps, question: Message) -> bool:
        """Warn about what the steps put at risk, and ask. Raises CanaryError if they are impossible or unsafe."""
        self.lasting.show(steps.edits)
        own_work = OwnWork(self.saver) if steps.commands else None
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
        if jobs := running_jobs(self.environment.prefix, agent.pid if agent else None):
            warning = say_plural(
                "{jobs} is running from this environment. It may fail when it next imports something, so start it "
                "again.",
                "{jobs} are running from this environment. They may fail when they next import something, so start "
                "them again.",
                len(jobs),
                jobs=listing(jobs),
            )
            self.dialog.show(warning, Tone.WARNING)
        if (answer := self.yes or self.dialog.ask(question)) is None:
            raise self.refusal(NO_TERMINAL)
        if not answer:
            self.was_cancelled = True
            self.dialog.show(say("Cancelled.") if self.has_changed else say("Cancelled. Nothing was changed."))
        return answer

    def carry_out(self, steps: Steps, now: Diagnosis) -> None:
        """Keep the present state, restore kept files, edit the project, and run the commands. Raises CanaryError."""
        for edit in steps.edits:
            edit.require_unchanged()
        self._require_downloads(steps.commands if steps.restoration else steps.commands[1:])
        if steps.restoration:
            self.dialog.show(say("Restoring the files..."), Tone.QUIET)
            restored = steps.restoration.carry_out(now.footprint, self.inventory())
            self.has_changed, self.state_before = True, self.state_before or restored.before
            for remark in restored.remarks:
                self.warn(remark)
        if not self.has_changed and self.saver.limit:
            try:
                self.state_before = self.saver.keep(now.footprint, for_fix=True)
            except CanaryError as error:
                message = say("`undo` will not be able to reverse this: {reason:clause}.", reason=error.message)
                self.dialog.show(message, Tone.QUIET)
        self.lasting.write(steps.edits, self.state_before)
        self.has_changed |= bool(steps.edits)
        self._run_all(steps.commands)
        undo = self.step(say("To restore both:"), UNDO_THE_UPGRADE, "undo", *now.report.undo_options or ())
        self.lasting.verify(steps, lambda command: self._run_all([command]), undo)

    def install(self, steps: Steps, now: Diagnosis, success: Message) -> Diagnosis:
        """Carry out an install that the user has chosen, check the result, and show it. Raises CanaryError."""
        try:
            self.carry_out(steps, now)
        except InstallerFailed:
            now = self.diagnose(probe=False)
            raise
        else:
            now = self.diagnose()
            if now.report.errors:
                self.dialog.show(say("It is broken:"), Tone.BAD, now.report.errors[0].heading)
            else:
                self.dialog.show(success, Tone.GOOD, describe_tests(now.report))
        finally:
            self.keep_result(now)
        return now

    def _run_all(self, commands: Sequence[Command]) -> None:
        if commands:
            with OwnWork(self.saver).guarded(commands, self.state_before, self.warn):
                self.has_changed = True
                for command in commands:
                    self._run(command)

    def refusal(self, reason: Message) -> CanaryError:
        """Return the error for a change that was not started."""
        state = say("{name} is unchanged", name=self.name)
        if self.has_changed:
            state = say("{name} is as the last fix left it", name=self.name)
        return CanaryError(say("{reason:clause}. {state}", reason=reason, state=state))

    def warn(self, message: Message) -> None:
        self.dialog.show(message, Tone.WARNING, copyable=True)

    def keep_result(self, now: Diagnosis, files: Manifest | None = None) -> None:
        """Keep the final state directly after the first one, and show how to return to the first.

        The agent may have kept other states in between, which a plain `undo` must skip.
        """
        if before := self.state_before:
            saver, is_same = self.saver, False
            with contextlib.suppress(CanaryError, OSError):
                with kept_lock(self.context.folders):
                    saver.store().put_last(before.digest)
                is_same = saver.keep(now.footprint, files).digest == before.digest  # a fix may only unpack an archive
            with contextlib.suppress(CanaryError):
                if not is_same and (number := saver.store().numbering().number_of(before)):
                    reverse = say("To reverse this:"), say("Reverse this…")
                    self.dialog.offer(self.step(*reverse, "undo", "--to", str(number)))
        self.context.tell_of_housekeeping()

    def step(self, introduction: Message, label: Message, command: str, *options: str) -> NextStep:
        """Return a cudacanary command for this environment, to offer to the user."""
        return NextStep(introduction, label, (command, self.known.id, *options))

    @property
    def _folder(self) -> Path:
        """The folder in which installers run, so that they see the project's settings."""
        return self.project if self.project and self.project.is_dir() else self.environment.prefix

    def _require_downloads(self, commands: Sequence[Command]) -> None:
        """Check that these packages can be downloaded before an earlier step removes anything."""
        if commands:
            self.dialog.show(say("Making sure that the packages can be fetched..."), Tone.QUIET)
            try:
                require_downloads(commands, self.inventory(), self.context.variables, self._folder)
            except CanaryError as error:
                raise self.refusal(error.message) from error

    def _run(self, command: Command) -> None:
        self.dialog.show_running(command)
        try:
            status = run_visibly(command.argv, self.lasting.variables, self._folder, self.dialog.listener)
        except KeyboardInterrupt:
            self.dialog.complain(say("interrupted, so {name} may be half changed", name=self.name))
            self.dialog.offer(self.step(say("To carry on from there:"), say("Fix it…"), "fix"))
            raise
        except CanaryError as error:
            raise InstallerFailed(error.message) from error
        if status:
            raise InstallerFailed(say("the installer failed with status {status}", status=status))


def describe_gpu_test(report: EnvironmentReport) -> Message:
    return say("The GPU test gives the right answer.") if report.gpu_test_passed else say("No GPU test ran.")


def describe_tests(report: EnvironmentReport) -> Message:
    """Describe which tests show that an environment without errors works."""
    gpu = describe_gpu_test(report)
    if not (report.imports and report.imports_passed):
        return gpu if report.gpu_test_passed else say("No error remains, but no GPU test ran.")
    return paragraph([*(say("{sentence}.", sentence=line) for line in project_results(report)), gpu])


def describe_change(change: Change) -> Message:
    """Describe what restoring files does to one package."""
    if not change.before:
        return say("{what} {release} comes back", what=change.what, release=change.after)
    if change.after is None:
        return say("{what} {release} is removed", what=change.what, release=change.before)
    if change.before == change.after:
        return say("{what} {release} gets its earlier files back", what=change.what, release=change.after)
    return change.message
