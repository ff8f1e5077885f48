"""Ask a throwaway copy what an install would break, or which changed packages must be reverted to fix an import."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_plain, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.installers.tools import require_pip_or_uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages.versions import parse_version
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.baselines import Baselines, StoredState
from cudacanary.model.changes import Change, ChangeKind, changes_between
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.fix import Fix
from cudacanary.model.remedies import PutBack
from cudacanary.model.report import EnvironmentReport, Machine
from cudacanary.probes.bisection import Bisection
from cudacanary.probes.smoke.proof import put_back
from cudacanary.remedies.going_back import plan_return
from cudacanary.repair.runner import Listener, run_visibly
from cudacanary.repair.steps import KeptPackages, Steps
from cudacanary.repair.trials.clone import Clone, relocated
from cudacanary.repair.trials.earlier import as_it_is
from cudacanary.repair.trials.trial_copy import Original, TrialCopy, trial_copy
from cudacanary.repair.trials.typed_command import TypedCommand
from cudacanary.system.files.folders import Folders
from cudacanary.system.processes.children import run_child

_TIME_LIMIT_S = 3600


class Forecast(Struct, frozen=True):
    report: EnvironmentReport
    """The copy's report, with the original's name and paths."""
    machine: Machine
    alarms_before: Sequence[Finding]
    """The errors and warnings before the install."""

    @property
    def was_broken(self) -> bool:
        return any(alarm.is_error for alarm in self.alarms_before)

    def new(self, severity: Severity) -> list[Finding]:
        """Return the findings of this severity that the install would add."""
        known = [alarm.cause for alarm in self.alarms_before if alarm.severity is severity]
        found = (finding for finding in self.report.findings if finding.severity is severity)
        return [finding for finding in found if not any(cause.includes(finding.cause) for cause in known)]


def forecast(
    original: Original,
    words: Sequence[str],
    folders: Folders,
    baselines: Baselines,
    progress: Callable[[Message], None],
    listener: Listener | None,
) -> Forecast:
    """Try an install on a copy. Raises CanaryError.

    `words` are a whole command, or the arguments of `pip install`. With none, the project's lock file is installed.
    """
    command = TypedCommand.read(words, original)
    progress(say("copying the environment"))
    with trial_copy(original, folders, command.installer_for, may_link=command.may_link) as copy:
        progress(say("checking the copy before the install"))
        before = copy.diagnose(baselines)
        progress(say("installing into the copy"))
        for invocation in command.for_copy(copy, original, progress):
            if status := copy.install(functools.partial(run_visibly, *invocation, listener)):
                failure = Sentence("the install failed in the copy (status {status}), so there is nothing to check")
                raise CanaryError(failure(status=status))
        progress(say("checking the copy"))
        after = copy.diagnose(after_passing(before, baselines), functools.partial(as_it_is, original))
    changes = changes_between(before.snapshot, after.snapshot, after.report.findings)
    report = replace(after.report, changes=changes, constraints=tuple(_constraints(after.report.alarms, changes)))
    report, earlier = (_as_original(each, copy.clone, original.environment.name) for each in (report, before.report))
    return Forecast(report, after.machine, earlier.alarms)


def after_passing(first: Diagnosis, baselines: Baselines) -> Baselines:
    """Return the baselines for a copy's later diagnoses, which compare with its first."""
    unchanged = StoredState(None, first.snapshot, first.report, first.report.is_good)
    return baselines.followed_by(unchanged, first.import_record, first.proof)


def _as_original(report: EnvironmentReport, clone: Clone, name: str) -> EnvironmentReport:
    """Return the report with the original's name and paths in place of the copy's."""

    def restore(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: restore(item) for key, item in value.items()}
        if isinstance(value, list):
            return [restore(item) for item in value]
        return relocated(value, clone.target, clone.source) if isinstance(value, str) else value

    return replace(from_plain(EnvironmentReport, restore(json.loads(to_json(report)))), name=name)


def _constraints(alarms: Sequence[Finding], changes: Sequence[Change]) -> Iterator[str]:
    """Yield a pin to the present version of each changed package that an error or warning blames or would fix."""
    named = {name for alarm in alarms for name in alarm.blamed_packages}
    fixes = [fix for alarm in alarms if alarm.fix for fix in (alarm.fix, alarm.fix.otherwise) if fix]
    named |= {name for fix in fixes for command in fix.commands for name in command.package_names}
    for change in changes:
        is_moved = change.kind is ChangeKind.PACKAGE and change.before and change.after
        if is_moved and change.what in named and parse_version(change.before or ""):
            yield f"{change.what}=={change.before}"


class Narrowing(Struct, frozen=True):
    original: Original
    folders: Folders
    baselines: Baselines
    report: EnvironmentReport
    finding: Finding
    remedy: PutBack
    kept: KeptPackages | None
    progress: Callable[[Message], None]

    def smallest_fix(self) -> tuple[list[PackageRef], Fix]:
        """Return the packages that must be reverted, and the fix that reverts them. Raises CanaryError."""
        inventory = self.original.inventory()
        files = self.kept.present if self.kept else None
        suspects = sorted(self.remedy.packages, key=lambda each: each.name not in self.remedy.state.direct)
        with trial_copy(self.original, self.folders, require_pip_or_uv, files=files) as copy:

            def is_enough(packages: Sequence[PackageRef]) -> bool:
                return self._put_back(packages, inventory, copy) and self._is_fixed(copy)

            if not (needed := Bisection(is_enough, put_back, self.progress).smallest_part(suspects)):
                raise CanaryError(say("on the copy, putting all of them back did not fix it"))
        return needed, self._fix(needed, inventory)

    def _fix(self, packages: Sequence[PackageRef], inventory: Inventory) -> Fix:
        changed = inventory.packages.changed_since(self.remedy.state)  # a copy has them in another folder
        return plan_return(self.remedy.state, [changed[each.name] for each in packages], inventory).as_fix(inventory)

    def _put_back(self, packages: Sequence[PackageRef], inventory: Inventory, copy: TrialCopy) -> bool:
        """Reset the copy to the original with these packages reverted, and return whether that succeeded."""
        if restoration := Steps.of_fix(self._fix(packages, inventory), inventory, self.kept).restoration:
            copy.move_to(restoration.target, restoration.pool)
            return True
        copy.move_to(copy.original_files)
        commands = self._fix(packages, copy.setting.inventory()).commands
        runs = (run_child(each.argv, _TIME_LIMIT_S, variables=copy.variables, folder=Path.cwd()) for each in commands)
        return copy.install(lambda: all(done.status == 0 for done in runs))

    def _is_fixed(self, copy: TrialCopy) -> bool:
        after = copy.diagnose(replace(self.baselines, proof=None)).report
        others = [error.cause for error in self.report.errors if error is not self.finding]
        is_conclusive = after.is_complete and (after.imports_passed or bool(after.errors))
        return is_conclusive and all(any(cause.includes(error.cause) for cause in others) for error in after.errors)
