"""`cudacanary undo`: show what will change, ask, restore, and check again."""

import contextlib
import sys
from collections.abc import Collection
from functools import cache

from cudacanary.cli.context import Context
from cudacanary.cli.conversation import Conversation, in_window, proof_of
from cudacanary.cli.diagnosing import print_as_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import Index, KeptState
from cudacanary.history.kept.manifest import Manifest
from cudacanary.history.kept.summary import Numbering
from cudacanary.installers.activity import is_being_installed
from cudacanary.model.changes import Change, ChangeKind, changes_between, moved_packages
from cudacanary.model.report import timestamp
from cudacanary.presentation.labels import local_time
from cudacanary.repair.undo.restoration import Restoration
from cudacanary.sentences import repair
from cudacanary.sentences import undo as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message

# Of more packages than this, only those that an error blamed are worth a line.
_MOST_TO_HOLD = 8


def undo(word: str, number: int | None, *, yes: bool, probe: bool, as_json: bool) -> int:
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        diagnosis = _Undo(Context(), word, yes=yes, probe=probe).run(number)
    if as_json:
        print_as_json(diagnosis.report, diagnosis.machine)
    return int(bool(diagnosis.report.errors))


def undo_in_window(word: str, number: int | None) -> int:
    return in_window(lambda context: int(bool(_Undo(context, word, yes=False, probe=True).run(number).report.errors)))


class _Undo(Conversation):
    def run(self, number: int | None) -> Diagnosis:
        if number is None and self.known.id in self.context.finished_undos:  # another would take that one back
            return self._check_again()
        if is_being_installed(self.environment.prefix):
            raise CanaryError(repair.BEING_CHANGED(name=self.name))
        now, store = self.first_look(probe=False, to_keep=True), self.keeping.store()
        present = self.keeping.present() if store.index.states else None
        blamed = {name for error in now.report.errors for name in error.blamed_packages}
        numbering = store.numbering()
        states = self._candidates(store.index, numbering, present, number)
        if not present or states[0].digest == present.digest:
            self.terminal.line(say.ALREADY_THERE(name=self.name, number=number))
            return now

        @cache
        def way_to(state: KeptState) -> Restoration:
            return Restoration.of_whole_state(self.keeping, present, store.manifest(state), store.pool, blamed)

        # The user means the latest install, and not a patch that they have made since.
        state = next((state for state in states if not way_to(state).only_takes_edits_back), states[0])
        restoration, number = way_to(state), number or numbering.number_of(state) or 0
        self._show(restoration, state, number, now)
        if reason := restoration.obstacle():
            raise self.refusal(reason)
        if not self.agrees(say.GO_AHEAD(), say.NO_TERMINAL()):
            return now
        self.restore(restoration, now)
        self.terminal.line((say.IS_BACK(name=self.name, number=number), "bold green"))
        after = self._check_again()
        if not after.report.errors:
            moved = moved_packages(now.snapshot, after.snapshot)
            culprits = [package for package in moved if package.name in blamed]
            self.say_how_to_hold(culprits if culprits and len(moved) > _MOST_TO_HOLD else moved)
        self.keep_result(after, restoration.target if restoration.is_reached() else None)
        self.context.tell_of_housekeeping()
        return after

    def _candidates(
        self, index: Index, numbering: Numbering, present: Manifest | None, number: int | None
    ) -> list[KeptState]:
        """The state with that number, or else those before the present, the latest first. Raises CanaryError."""
        earlier = [state for state in reversed(index.states) if present and state.digest != present.digest]
        if states := (list(filter(None, [numbering.state(number)])) if number else earlier):
            return states
        if number and index.states:
            raise self.refusal(say.NOT_KEPT(number=number, name=self.name, numbers=listing(numbering.numbers, 10)))
        problem = index.problem if self.keeping.limit else say.TURNED_OFF()
        reason = (
            say.NOTHING_KEPT_BECAUSE(name=self.name, reason=problem) if problem else say.NOTHING_KEPT(name=self.name)
        )
        raise CanaryError(say.USE_THE_INDEX(reason=reason, command=self.own_command("fix", "--rollback")))

    def _show(self, restoration: Restoration, state: KeptState, number: int, now: Diagnosis) -> None:
        time = local_time(timestamp(state.kept_at))
        self.terminal.line((say.WILL_RETURN(name=self.name, number=number, time=time), "bold"))
        for change in restoration.changes:
            self.terminal.line(_described(change), indent=2)
        self.section(repair.CANNOT_UNDO(), self._beyond_reach(number, now, {each.what for each in restoration.changes}))
        for warning in restoration.warnings():
            self.warn(warning)

    def _beyond_reach(self, number: int, now: Diagnosis, restored: Collection[str]) -> list[Change]:
        """What has changed outside the environment's own packages, such as the driver or a variable."""
        if not (then := self.context.history.snapshot(self.known.id, number)):
            return []

        def is_restored(change: Change) -> bool:
            if change.kind is ChangeKind.LIBRARY:
                return then.libraries[change.what].owner in restored
            return change.what in restored or (change.kind is ChangeKind.PYTHON and "python" in restored)

        return [change for change in changes_between(then, now.snapshot) if not is_restored(change)]

    def _check_again(self) -> Diagnosis:
        after = self.diagnose(to_keep=True)
        if after.report.errors:
            self.terminal.line((say.IS_BROKEN_THERE(), "bold red"), " ", after.report.errors[0].heading)
        elif not after.report.is_complete:
            self.terminal.line(repair.NOT_FULLY_CHECKED(name=self.name))
        else:
            self.terminal.line(proof_of(after.report))
        return after


def _described(change: Change) -> Message:
    if not change.before:
        return say.COMES_BACK(what=change.what, release=change.after)
    if change.after is None:
        return say.GOES(what=change.what, release=change.before)
    return say.OTHER_FILES(what=change.what, release=change.after) if change.before == change.after else change.message
