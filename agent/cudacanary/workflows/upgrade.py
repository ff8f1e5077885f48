"""Move an environment to the newest versions that pass every test: search on a copy, show the result, ask, install."""

import time
from collections.abc import Sequence

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.inventory.project.holds import read_holds
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.model.changes import package_changes
from cudacanary.presentation.labels import tested_in
from cudacanary.presentation.next_steps import NextStep, repair_step
from cudacanary.repair.steps import Steps
from cudacanary.repair.upgrade.bench import CopyBench
from cudacanary.repair.upgrade.resolvers import resolver_for
from cudacanary.repair.upgrade.search import HeldBack, Search
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import Repair, describe_gpu_test


class UpgradeWorkflow(Repair):
    command = "upgrade"

    def __init__(self, context: Context, word: str, names: Sequence[str], *, yes: bool, hold: bool) -> None:
        """`names` are the packages to upgrade, or none for all."""
        super().__init__(context, word, yes=yes, probe=True)
        self._names, self._holds = list(map(canonicalize_name, names)), hold or self.lasting.lock is not None

    def run(self) -> bool:
        """Return whether the environment is broken. Raises CanaryError."""
        try:
            if not (planned := self._search()):
                return True
        except CanaryError as error:
            raise self.refusal(error.message) from error
        steps, tested = planned
        if steps.is_empty:
            self.dialog.show(say("{name} has nothing to upgrade.", name=self.name))
            return False
        if not self.confirm(steps, say("Upgrade it?")):
            return False
        return self._install(steps, tested)

    def _search(self) -> tuple[Steps, Diagnosis] | None:
        """Return the steps and the copy's diagnosis with their result, or None if the environment is broken."""
        started, context = time.monotonic(), self.context
        self._before = self.first_diagnosis(probe=False, to_keep=True)
        self.tell(say("testing a copy of {name} as it is", name=self.name))
        with resolver_for(self.original, self._names, context.folders, self.tell) as resolver:
            bench = CopyBench(resolver, context.history.baselines(self.known.id))
            if errors := bench.start.report.errors:
                self.dialog.show(say("{name} is broken already:", name=self.name), Tone.BAD, errors[0].heading)
                self.dialog.offer(repair_step(self.known.id))
                return None
            self.tell(say("asking for the newest versions"))
            start = {package.name: package.version for package in resolver.movable()}
            search = Search(bench, start, bench.start.snapshot.direct, self.tell)
            held, tested = search.run(), bench.result
            had = {hold.name for hold in read_holds(resolver.inventory.hold_files)}
            written = [each for each in held if self._holds or each.name in had]
            holds = [resolver.hold(each.name, each.version, str(_reason(each))) for each in written]
            steps, remarks = resolver.steps(tested.snapshot, holds), list(resolver.remarks())
        self.dialog.end_section()
        self._show(tested, held, remarks)
        effort = say_plural(
            "That took 1 trial and {seconds} s.",
            "That took {count} trials and {seconds} s.",
            search.trials,
            seconds=round(time.monotonic() - started),
        )
        self.dialog.show(effort, Tone.QUIET)
        return steps, tested

    def _show(self, tested: Diagnosis, held: Sequence[HeldBack], remarks: Sequence[Message]) -> None:
        show, before, report = self.dialog.show, self._before.snapshot, tested.report
        changes = sorted(package_changes(before, tested.snapshot), key=lambda each: each.what not in before.direct)
        self.dialog.show_list(say("The upgrade changes:"), changes)
        what = listing(self._names) if self._names else say("All")
        if held:
            show(say("{what} is as new as your bounds allow, but for these:", what=what), Tone.HEADING)
        else:
            show(say("{what} is as new as your bounds allow.", what=what), Tone.HEADING)
        for each in held:
            sentence = Sentence("{name} is held at {version}, since {reason:clause}.")
            show(
                sentence(name=each.name, version=each.version, reason=_reason(each)), then=each.failure.advice, indent=2
            )
        for remark in remarks:
            show(remark)
        depth = say("{sentence}.", sentence=tested_in(report)) if report.tested else say("Only its files were checked.")
        show(depth, then=describe_gpu_test(report))
        if offer := replace(report, id=self.known.id).smoke_consent:
            self.dialog.offer(NextStep(say("For deeper tests, first run:"), say("Allow smoke runs"), offer), Tone.QUIET)

    def _install(self, steps: Steps, tested: Diagnosis) -> bool:
        now = self._before
        if now.footprint.moved() and (now := self.first_diagnosis(probe=False)).snapshot != self._before.snapshot:
            raise self.refusal(say("it has been changed during the search"))
        now = self.install(steps, now, say("{name} is upgraded.", name=self.name))
        if others := [change.what for change in package_changes(tested.snapshot, now.snapshot)]:
            self.warn(say("These are not as they were in the copy: {packages}.", packages=listing(others)))
        return bool(now.report.errors)


def _reason(held: HeldBack) -> Message:
    if not held.next_version:
        return say("a later release fails: {reason}", reason=held.failure.reason)
    return say("{version} fails: {reason}", version=held.next_version, reason=held.failure.reason)
