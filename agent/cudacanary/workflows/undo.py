"""Return an environment to a kept state: show what will change, ask, restore the files, and check again."""

from collections.abc import Collection
from functools import cache

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState
from cudacanary.history.kept.manifest import Manifest, PackageKey
from cudacanary.history.kept.saver import KEEPING_IS_OFF
from cudacanary.history.kept.store import KeptStore
from cudacanary.history.kept.summary import Numbering
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.changes import Change, ChangeKind, changes_between
from cudacanary.model.culprits import PackageRef
from cudacanary.model.fix import Action, Pin, VariableChange, Verb
from cudacanary.model.report import timestamp
from cudacanary.presentation.labels import local_time
from cudacanary.presentation.next_steps import repair_step
from cudacanary.repair.steps import Steps
from cudacanary.repair.undo.restoration import BEING_CHANGED, Restoration
from cudacanary.repair.user_variables import edits_for, revert
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import NOT_FULLY_CHECKED, Repair, describe_change, describe_tests


class UndoWorkflow(Repair):
    command = "undo"

    def run(self, number: int | None) -> Diagnosis:
        """Return to the state with this number, or to the one before the latest change. Raises CanaryError."""
        if number is None and self.known.id in self.context.finished_undos:  # a second undo would revert that one
            return self._check_again()
        if is_being_installed(self.environment.prefix):
            raise CanaryError(BEING_CHANGED(name=self.name))
        now, store = self.first_diagnosis(probe=False, to_keep=True), self.saver.store()
        present = self.saver.present() if store.index.states else None
        blamed = {name for error in now.report.errors for name in error.blamed_packages}
        numbering = store.numbering()
        if present and self._undoes_only_the_lock(store, present, number, now):
            return self._check_again() if self.has_changed else now
        states = self._candidates(store.index, numbering, present, number)
        if not present or states[0].digest == present.digest:
            self.dialog.show(say("{name} already has those files.", name=self.name))
            return now

        @cache
        def restoration_to(state: KeptState) -> Restoration:
            return Restoration.of_whole_state(self.saver, present, store.manifest(state), store.pool, blamed)

        # The user wants to undo the latest install, not an edit that they have made since.
        state = next((state for state in states if not restoration_to(state).only_reverts_edits), states[0])
        restoration, number = restoration_to(state), number or numbering.number_of(state) or 0
        self._show(restoration, state, number, now)
        steps = Steps(restoration, edits=tuple(self.lasting.edits_for_state(state, _as_actions(restoration))))
        if not self.confirm(steps, say("Undo that?")):
            return now
        self.carry_out(steps, now)
        self.dialog.show(
            say("{name} is back to how it was on {time}.", name=self.name, time=_time_of(state)), Tone.GOOD
        )
        after = self._check_again()
        self.keep_result(after, restoration.target if restoration.is_applied() else None)
        return after

    def _undoes_only_the_lock(self, store: KeptStore, present: Manifest, number: int | None, now: Diagnosis) -> bool:
        """Restore the project's files, if only they differ from the state. An upgrade may have been cut off there."""
        state = store.numbering().state(number) if number else store.index.states[-1]
        if not (state and state.digest == present.digest and (number or state.is_before_fix)):
            return False
        if not (steps := Steps(edits=tuple(self.lasting.edits_for_state(state, ())))).edits:
            return False
        self.dialog.show(say("The packages of {name} are unchanged, but its lock file is not.", name=self.name))
        if self.confirm(steps, say("Undo that?")):
            self.carry_out(steps, now)
        return True

    def _candidates(
        self, index: Index, numbering: Numbering, present: Manifest | None, number: int | None
    ) -> list[KeptState]:
        """Return the state with this number, or else all earlier states, the latest first. Raises CanaryError."""
        earlier = [state for state in reversed(index.states) if present and state.digest != present.digest]
        if states := (list(filter(None, [numbering.state(number)])) if number else earlier):
            return states
        if number and index.states:
            not_kept = Sentence("state {number} of {name} is not kept. The kept ones are {numbers}")
            raise self.refusal(not_kept(number=number, name=self.name, numbers=listing(numbering.numbers, 10)))
        if problem := index.problem if self.saver.limit else KEEPING_IS_OFF:
            reason = say("no earlier state of {name} is kept: {reason}", name=self.name, reason=problem)
        else:
            none_kept = Sentence(
                "no earlier state of {name} is kept. The agent keeps them, and so does `cudacanary save`"
            )
            reason = none_kept(name=self.name)
        advice = Sentence("{reason:clause}. `{command}` goes back through the package index")
        raise CanaryError(advice(reason=reason, command=repair_step(self.known.id, "--rollback").command))

    def _show(self, restoration: Restoration, state: KeptState, number: int, now: Diagnosis) -> None:
        heading = say("Undo returns {name} to how it was on {time}:", name=self.name, time=_time_of(state))
        self.dialog.show(heading, Tone.HEADING)
        for change in sorted(restoration.changes, key=lambda each: each.what not in now.snapshot.direct):
            self.dialog.show(describe_change(change), indent=2)
        restored = {change.what for change in restoration.changes}
        self.dialog.show_list(say("It cannot undo:"), self._irreversible_changes(number, now, restored))

    def _irreversible_changes(self, number: int, now: Diagnosis, restored: Collection[str]) -> list[Change]:
        """Return the changes outside the environment's own packages, such as the driver or a variable."""
        if not (then := self.context.history.snapshot(self.known.id, number)):
            return []

        def is_restored(change: Change) -> bool:
            """Return whether undo reverts a change. System libraries count too, since their updates are routine."""
            if change.kind is ChangeKind.LIBRARY:
                owner = then.libraries[change.what].owner
                return owner in restored or not (owner or is_nvidias(change.what))
            return change.what in restored or (change.kind is ChangeKind.PYTHON and "python" in restored)

        return [change for change in changes_between(then, now.snapshot) if not is_restored(change)]

    def _check_again(self) -> Diagnosis:
        after = self.diagnose(to_keep=True)
        if after.report.errors:
            self.dialog.show(say("It is broken:"), Tone.BAD, after.report.errors[0].heading)
        elif not after.report.is_complete:
            self.dialog.show(NOT_FULLY_CHECKED(name=self.name))
        else:
            self.dialog.show(describe_tests(after.report))
        return after


def _time_of(state: KeptState) -> str:
    return local_time(timestamp(state.kept_at))


def _as_actions(restoration: Restoration) -> list[Action]:
    """Return the installs and removals that have the same effect as a restoration, for a lock file to follow."""
    before, after = restoration.present.packages, restoration.target.packages
    actions = [Action(Verb.REMOVE, (Pin(key.name),), _ref(key)) for key in before.keys() - after.keys()]
    for key, owner in after.items():
        if owner.release and (key not in before or before[key].release != owner.release):
            actions.append(Action(Verb.RESTORE, (Pin(key.name, f"=={owner.release.split()[0]}"),), _ref(key)))
    return actions


def _ref(key: PackageKey) -> PackageRef:
    return PackageRef(key.name, None, key.ecosystem)


def undo_variables(context: Context, word: str, *, yes: bool) -> None:
    """Revert the changes that `fix` made to the user's variables on Windows. Raises CanaryError."""
    workflow, dialog = Repair(context, word, yes=yes, probe=False), context.dialog
    if not (edits := edits_for(workflow.known.id, context.folders)):
        raise CanaryError(say("`fix` has changed no variable for {name}", name=workflow.name))
    changes = (_describe_edit(edit.change) for edit in edits)
    dialog.show_list(say("Undo reverses these changes to your variables:"), changes)
    if workflow.confirm(Steps(), say("Undo that?")):
        for edit in edits:
            if not revert(edit, context.variables, context.folders):
                skipped = Sentence("{variable} has been set again since then, and stays as it is.")
                dialog.show(skipped(variable=edit.change.name), Tone.WARNING)
        dialog.show(say("The change is undone. Open a new terminal."))


def _describe_edit(change: VariableChange) -> Message:
    if change.add:
        return say("{variable} was given {value}", variable=change.name, value=change.add)
    return say("{variable} lost {entries}", variable=change.name, entries=listing(change.remove))
