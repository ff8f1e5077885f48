"""Prove that a change has harmed a program, by running it on the earlier packages, and find the package to blame."""

import contextlib
import functools
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, listing, say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.smoke import Difference, Ending, Harm, ProgramRecord, Regression, Run
from cudacanary.model.snapshot import Snapshot
from cudacanary.probes.bisection import Bisection
from cudacanary.probes.imports.selection import packages_behind
from cudacanary.probes.imports.verdict import Clues
from cudacanary.probes.session import Earlier, EarlierPackages
from cudacanary.probes.smoke.comparison import fail_alike, harm_between, time_for
from cudacanary.probes.smoke.running import Runner, digests_of
from cudacanary.probes.smoke.values import differences, is_beyond_chance
from cudacanary.tracebacks.reading import has_symptom, symptom_in

# Enough to find two packages among thirty.
_MOST_TRIALS = 12
_FAILS_ALIKE = say("It fails on the earlier packages too, so no upgrade is to blame.")
_NOTHING_CHANGED = say("Nothing that it uses has changed since it last ran, so no upgrade is to blame.")
_CANNOT_TELL = say("Your files have changed too, and the earlier packages are not kept, so the cause is not known.")
_NOT_REACHED = say("On the earlier packages it did not get that far, so the cause is not known.")
_UNSTEADY = say("It does not fail every time.")


class Inquiry(Struct, frozen=True, dict=True):
    """The inquiry into one run that went worse than its baseline."""

    runner: Runner
    record: ProgramRecord
    now: Run
    state: Snapshot
    is_known_to_fail: bool = False
    """Whether the user has seen the failure too. It then needs no second run, and the search has no limit."""

    @property
    def most_trials(self) -> int | None:
        return None if self.is_known_to_fail else _MOST_TRIALS

    @property
    def _inventory(self) -> Inventory:
        return self.runner.session.inventory

    @functools.cached_property
    def _changed(self) -> dict[str, PackageRef]:
        return self._inventory.packages.changed_since(self.record.state)

    @property
    def _has_same_files(self) -> bool:
        files = self.record.baseline.files
        return bool(files) and digests_of(files, self.runner.project) == files

    def verdict(self, earlier: EarlierPackages | None) -> Regression | Message | None:
        """Return the regression, or else why a failure is none. Raises Postponed or NoFence."""
        baseline, now = self.record.baseline, self.now
        has_new_failure = now.ending is Ending.FAILED and not fail_alike(baseline, now)
        # After an edit, the recorded results say nothing about today's.
        is_incomparable = bool(now.values) and not self._has_same_files
        if not (has_new_failure or harm_between(baseline, now) or is_incomparable):
            return None
        if not self._changed:
            return self._of_the_machine()
        with contextlib.ExitStack() as cleanup:
            copy = None
            with contextlib.suppress(CanaryError):
                copy = cleanup.enter_context(earlier(self.record.state)) if earlier else None
            if not copy and (not self._has_same_files or _misses_a_file(now)):
                return _CANNOT_TELL
            before = self._run_earlier(copy) if copy else baseline
            verdict = self._confirmed(before, copy)
            if not isinstance(verdict, Regression):
                return verdict
            return self._with_culprits(replace(verdict, was_tried_before=copy is not None), before, copy)

    def _of_the_machine(self) -> Regression | Message | None:
        """Judge a run on the same packages. Only a fault of the GPU stack counts, since data may have changed too."""
        was, now, failure = self.record.state, self.state, self.now.failure
        if (was.driver, was.libraries, was.variables) == (now.driver, now.libraries, now.variables):
            return _NOTHING_CHANGED
        is_of_the_stack = not failure or (symptom_in(failure.error) and not has_symptom(failure.error, "misuse"))
        if not (self._has_same_files and is_of_the_stack):
            return None
        verdict = self._confirmed(self.record.baseline, None)
        return None if isinstance(verdict, Regression) and verdict.harm in (Harm.HANGS, Harm.DIFFERS) else verdict

    def _run_earlier(self, copy: Earlier) -> Run:
        self.runner.session.progress(say("running {command} on the earlier packages", command=self.runner.program.name))
        return self.runner.run(copy.inventory, seconds=self._seconds_needed)

    @property
    def _seconds_needed(self) -> float:
        """How long a run must last to show that it gets past a failure."""
        needed = 2 * time_for(self.now.seconds) if self.now.ending is Ending.FAILED else self.runner.seconds
        return min(needed, self.runner.seconds)

    def _confirmed(self, before: Run, copy: Earlier | None) -> Regression | Message | None:
        """Return the regression between two runs, if it is no matter of chance."""
        harm = harm_between(before, self.now)
        # Code that was written for the new release fails on the old one, and may do so further down.
        if not harm or (before.ending is Ending.FAILED and not fail_alike(before, self.record.baseline)):
            return _FAILS_ALIKE if before.ending is Ending.FAILED else _NOT_REACHED
        if harm is Harm.DIFFERS:
            found = self._steady_differences(before, copy)
            return Regression(harm, differences=found) if found else None
        is_steady = self.is_known_to_fail or harm_between(before, self.runner.run()) is harm
        return Regression(harm) if is_steady else _UNSTEADY

    def _steady_differences(self, before: Run, copy: Earlier | None) -> tuple[Difference, ...]:
        """Return the differences in the values that come out the same twice, and that another seed does not explain."""
        reference, inventory = (before, copy.inventory) if copy else (self.now, None)
        again = self.record.baseline if copy and self._has_same_files else self.runner.run(inventory)
        unsteady = {each.source for pair in ((reference, again), (again, reference)) for each in differences(*pair)}
        if not (found := [each for each in differences(before, self.now) if each.source not in unsteady]):
            return ()
        reseeded = self.runner.run(inventory, seed=1)
        return tuple(each for each in found if is_beyond_chance(each.source, before, self.now, reference, reseeded))

    def _with_culprits(self, regression: Regression, before: Run, copy: Earlier | None) -> Regression:
        suspects, pointed_at = self._suspects(before)
        culprits, is_narrowed = pointed_at or suspects, bool(pointed_at) or len(suspects) == 1
        if len(suspects) > 1 and copy and (with_only := copy.with_only):

            def is_enough(packages: Sequence[PackageRef]) -> bool:
                if bisection.trials == self.most_trials:
                    raise CanaryError(say("it would take too many trials"))
                run = self.runner.run(with_only(packages), seconds=self._seconds_needed)
                return _is_cured(regression, before, self.now, run)

            bisection: Bisection[PackageRef] = Bisection(is_enough, put_back, self.runner.session.progress)
            likeliest = len(pointed_at), len({*pointed_at, *(p for p in suspects if p.name in self.state.direct)})
            culprits, is_narrowed = suspects, False
            with contextlib.suppress(CanaryError):
                if needed := bisection.smallest_part(suspects, likeliest):
                    culprits, is_narrowed = needed, True
        return replace(regression, packages=tuple(each.name for each in culprits), is_narrowed=is_narrowed)

    def _suspects(self, before: Run) -> tuple[list[PackageRef], list[PackageRef]]:
        """Return the changed packages that the program used, the likeliest first, and any that its error points at."""
        inventory, changed, names = self._inventory, self._changed, list(self._changed)
        if self.now.sought is not None and before.sought is not None:
            used = {each.name for each in packages_behind({*self.now.sought, *before.sought}, inventory)}
            names = [name for name in names if name in used or not changed[name].version] or names
        pointed_at: list[PackageRef] = []
        if failure := self.now.failure:
            modules = inventory.modules
            providers = {module: each.name for module in self.now.sought or () if (each := modules.provider(module))}
            blame = Clues(failure, inventory, providers).blame(self.record.state, self.state, None)
            pointed_at = list(blame.packages) if blame.is_sure else []
        names.sort(key=lambda name: name not in self.state.direct)
        return list(dict.fromkeys([*pointed_at, *(changed[name] for name in names)])), pointed_at


def put_back(packages: Sequence[PackageRef]) -> Message:
    return say("with {packages} put back", packages=listing(each.name for each in packages))


def _is_cured(regression: Regression, before: Run, now: Run, run: Run) -> bool:
    """Return whether a run with some packages put back is as good as the one with all of them."""
    if run.ending is Ending.FAILED and not fail_alike(run, before):
        return False
    if regression.harm is not Harm.DIFFERS:
        return harm_between(run, now) is regression.harm
    sources = {each.source for each in regression.differences}
    return sources <= run.values.keys() and not any(each.source in sources for each in differences(before, run))


def _misses_a_file(run: Run) -> bool:
    """Return whether a run failed for lack of a file that no package should provide. Data may have been moved."""
    error = run.failure.error if run.failure else ""
    return error.startswith("FileNotFoundError") and "-packages" not in error
