"""Predict the effect of an install by running it in a throwaway copy and diagnosing the copy."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_plain, to_json
from cudacanary.errors import CanaryError
from cudacanary.inventory.packages.versions import parse_version
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.baselines import Baselines, StoredState
from cudacanary.model.changes import Change, ChangeKind, changes_between
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.report import EnvironmentReport, Machine
from cudacanary.repair.runner import run_visibly
from cudacanary.repair.trials.clone import Clone, relocated
from cudacanary.repair.trials.trial_copy import Original, trial_copy
from cudacanary.repair.trials.typed_command import TypedCommand
from cudacanary.system.files.folders import Folders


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
) -> Forecast:
    """Try an install on a copy. `words` are a whole command, or the arguments of `pip install`. Raises CanaryError."""
    command = TypedCommand.read(words, original)
    progress(say("copying the environment"))
    may_link = not any(word.startswith("--link-mode") for word in words)
    with trial_copy(original, folders, command.installer, may_link=may_link) as copy:
        progress(say("checking the copy before the install"))
        before = copy.diagnose(baselines)
        progress(say("installing into the copy"))
        if status := copy.install(lambda: run_visibly(*command.for_copy(copy, original, progress))):
            failure = Sentence("the install failed in the copy (status {status}), so there is nothing to check")
            raise CanaryError(failure(status=status))
        progress(say("checking the copy"))
        unchanged = StoredState(None, before.snapshot, before.report, before.report.is_good)
        after = copy.diagnose(baselines.followed_by(unchanged, before.import_record, before.proof))
    changes = changes_between(before.snapshot, after.snapshot, after.report.findings)
    report = replace(after.report, changes=changes, constraints=tuple(_constraints(after.report.alarms, changes)))
    report, earlier = (_as_original(each, copy.clone, original.environment.name) for each in (report, before.report))
    return Forecast(report, after.machine, earlier.alarms)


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
