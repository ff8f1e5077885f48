"""Return an environment to a kept state: show what will change, ask, restore the files, and check again."""

from collections.abc import Collection
from functools import cache

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.summary import Numbering
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.nvidia.catalog import is_nvidias
from cudacanary.messages import Message, listing, say
from cudacanary.model.changes import Change, ChangeKind, changes_between, moved_packages
from cudacanary.model.fix import VariableChange
from cudacanary.model.report import timestamp
from cudacanary.presentation.labels import local_time
from cudacanary.repair.steps import Steps
from cudacanary.repair.undo.restoration import Restoration
from cudacanary.repair.user_variables import edits_for, take_back
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import Repair, described_change, proof_of

# Of more packages than this, only those that an error blamed are worth a line.
_MOST_TO_HOLD = 8


class UndoWorkflow(Repair):
    command = "undo"

    def run(self, number: int | None) -> Diagnosis:
        """Return to the state with this number, or to the one before the latest change. Raises CanaryError."""
        if number is None and self.known.id in self.context.finished_undos:  # another would take that one back
            return self._check_again()
        if is_being_installed(self.environment.prefix):
            raise CanaryError(
                say("{name} is being changed by another program; try again when that has finished", name=self.name)
            )
        now, store = self.first_diagnosis(probe=False, to_keep=True), self.saver.store()
        present = self.saver.present() if store.index.states else None
        blamed = {name for error in now.report.errors for name in error.blamed_packages}
        numbering = store.numbering()
        states = self._candidates(store.index, numbering, present, number)
        if not present or states[0].digest == present.digest:
            self.dialog.show(say("{name} already has the files of state {number}.", name=self.name, number=number))
            return now

        @cache
        def way_to(state: KeptState) -> Restoration:
            return Restoration.of_whole_state(self.saver, present, store.manifest(state), store.pool, blamed)

        # The user means the latest install, and not a patch that they have made since.
        state = next((state for state in states if not way_to(state).only_takes_edits_back), states[0])
        restoration, number = way_to(state), number or numbering.number_of(state) or 0
        self._show(restoration, state, number, now)
        if not self.confirm(
            Steps(restoration),
            say("Undo that?"),
            say("there is no terminal to ask on; --yes goes ahead without asking"),
        ):
            return now
        self.carry_out(Steps(restoration), now)
        self.dialog.show(say("{name} is restored to state {number}.", name=self.name, number=number), Tone.GOOD)
        after = self._check_again()
        if not after.report.errors:
            moved = moved_packages(now.snapshot, after.snapshot)
            culprits = [package for package in moved if package.name in blamed]
            self.say_how_to_hold(culprits if culprits and len(moved) > _MOST_TO_HOLD else moved)
        self.keep_result(after, restoration.target if restoration.is_reached() else None)
        return after

    def _candidates(
        self, index: Index, numbering: Numbering, present: Manifest | None, number: int | None
    ) -> list[KeptState]:
        """The state with that number, or else those before the present, the latest first. Raises CanaryError."""
        earlier = [state for state in reversed(index.states) if present and state.digest != present.digest]
        if states := (list(filter(None, [numbering.state(number)])) if number else earlier):
            return states
        if number and index.states:
            raise self.refusal(
                say(
                    "state {number} of {name} is not kept. The kept ones are {numbers}",
                    number=number,
                    name=self.name,
                    numbers=listing(numbering.numbers, 10),
                )
            )
        problem = index.problem if self.saver.limit else say("`keep_gb` is 0 in the settings, so no files are kept")
        reason = (
            say("no earlier state of {name} is kept: {reason}", name=self.name, reason=problem)
            if problem
            else say(
                "no earlier state of {name} is kept. The agent keeps them, and so does `cudacanary save`",
                name=self.name,
            )
        )
        raise CanaryError(
            say(
                "{reason:clause}. `{command}` goes back through the package index",
                reason=reason,
                command=self.own_command("fix", "--rollback"),
            )
        )

    def _show(self, restoration: Restoration, state: KeptState, number: int, now: Diagnosis) -> None:
        time = local_time(timestamp(state.kept_at))
        self.dialog.show(
            say(
                "Undo returns {name} to how it was on {time} (state {number}):",
                name=self.name,
                number=number,
                time=time,
            ),
            Tone.HEADING,
        )
        for change in sorted(restoration.changes, key=lambda each: each.what not in now.snapshot.direct):
            self.dialog.show(described_change(change), indent=2)
        self.dialog.show_list(
            say("It cannot undo:"), self._beyond_reach(number, now, {each.what for each in restoration.changes})
        )

    def _beyond_reach(self, number: int, now: Diagnosis, restored: Collection[str]) -> list[Change]:
        """What has changed outside the environment's own packages, such as the driver or a variable."""
        if not (then := self.context.history.snapshot(self.known.id, number)):
            return []

        def is_restored(change: Change) -> bool:
            """The system's own libraries count too: their updates are routine, and no reason to warn."""
            if change.kind is ChangeKind.LIBRARY:
                return (owner := then.libraries[change.what].owner) in restored or not (
                    owner or is_nvidias(change.what)
                )
            return change.what in restored or (change.kind is ChangeKind.PYTHON and "python" in restored)

        return [change for change in changes_between(then, now.snapshot) if not is_restored(change)]

    def _check_again(self) -> Diagnosis:
        after = self.diagnose(to_keep=True)
        if after.report.errors:
            self.dialog.show(say("It is broken:"), Tone.BAD, after.report.errors[0].heading)
        elif not after.report.is_complete:
            self.dialog.show(
                say(
                    "{name} shows no error, but could not be fully checked. `cudacanary check` says why.",
                    name=self.name,
                )
            )
        else:
            self.dialog.show(proof_of(after.report))
        return after


def undo_variables(context: Context, word: str, *, yes: bool) -> None:
    """Take back what `fix` has changed in the user's variables on Windows. Raises CanaryError."""
    workflow, dialog = Repair(context, word, yes=yes, probe=False), context.dialog
    if not (edits := edits_for(workflow.known.id, context.folders)):
        raise CanaryError(say("`fix` has changed no variable for {name}", name=workflow.name))
    dialog.show_list(
        say("Undo reverses these changes to your variables:"), (_described_edit(edit.change) for edit in edits)
    )
    if workflow.confirm(
        Steps(), say("Undo that?"), say("there is no terminal to ask on; --yes goes ahead without asking")
    ):
        for edit in edits:
            if not take_back(edit, context.variables, context.folders):
                dialog.show(
                    say("{variable} has been set again since then, and stays as it is.", variable=edit.change.name),
                    Tone.WARNING,
                )
        dialog.show(say("The change is undone. Open a new terminal."))


def _described_edit(change: VariableChange) -> Message:
    if change.add:
        return say("{variable} was given {value}", variable=change.name, value=change.add)
    return say("{variable} lost {entries}", variable=change.name, entries=listing(change.remove))
