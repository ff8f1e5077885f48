"""Decide what to tell the user.

Nothing is queued. Each pass compares the latest results with what the user was last told, so an
alert that could not be delivered is tried again, and one that has gone stale never is.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from cudacanary.errors import CanaryError
from cudacanary.history.store import AlertState, History, Standing
from cudacanary.model.report import EnvironmentReport, Outcome
from cudacanary.presentation import notices
from cudacanary.presentation.notices import Notice

_FOUND_BY_RUNNING = ("probe-failed", "gpu-test-failed", "add-on-failed")


@dataclass(frozen=True)
class Verdict:
    report: EnvironmentReport
    named: bool
    final: bool
    """The probes have run, or will not. Until then only a new error is news."""


class Alerter:
    def __init__(self, history: History, deliver: Callable[[Notice], bool]) -> None:
        self._history, self._deliver = history, deliver
        self._told: dict[str, AlertState] = {}
        self._first_discovery = self._is_unsaved = False
        for _ in range(2):  # the first try may find the database corrupt and set it aside
            with contextlib.suppress(CanaryError):
                self._told = history.told()
                self._first_discovery = history.is_first("discovery")
                break

    def discovered(self, unnamed: Sequence[str]) -> None:
        if self._first_discovery:
            self._first_discovery = False
            self._remember({id: AlertState(standing=Standing.INHERITED) for id in unnamed})

    def forget(self, deleted: Iterable[str]) -> None:
        """A new environment in the same place is news again."""
        self._remember({id: AlertState() for id in deleted})

    def is_old_wreck(self, verdict: Verdict) -> bool:
        standing = self._told_of(verdict.report).standing
        return not verdict.named and standing is not Standing.CURRENT and bool(verdict.report.errors)

    def update(self, verdicts: Sequence[Verdict], *, all_done: bool) -> bool:
        """Returns whether all that was due was delivered. Good news waits for `all_done`, to come as one."""
        inherited = [v for v in verdicts if not v.named and self._told_of(v.report).standing is Standing.INHERITED]
        current = [verdict for verdict in verdicts if verdict not in inherited]
        delivered = self._announce_breakages(current)
        if all_done:
            delivered &= self._announce_recoveries([verdict.report for verdict in current if verdict.final])
            delivered &= self._sum_up([verdict.report for verdict in inherited if verdict.final])
        return delivered

    def _announce_breakages(self, verdicts: Sequence[Verdict]) -> bool:
        groups = defaultdict(list)
        for verdict in verdicts:
            told = self._told_of(verdict.report)
            if cause := next((error for error in verdict.report.errors if error.reason not in told.reasons), None):
                groups[cause.reason if cause.machine_wide else verdict.report.id].append((verdict.report, cause))
        already = {reason for verdict in verdicts for reason in self._told_of(verdict.report).reasons}
        delivered = True
        for group in groups.values():
            reports, cause = [report for report, _ in group], group[0][1]
            if (cause.machine_wide and cause.reason in already) or self._deliver(notices.breakage(reports, cause)):
                self._remember({r.id: self._with_reasons(r, self._told_of(r).reasons) for r in reports})
            else:
                delivered = False
        return delivered

    def _announce_recoveries(self, reports: Sequence[EnvironmentReport]) -> bool:
        for report in reports:
            told = self._told_of(report)
            if remaining := tuple(error.reason for error in report.errors if error.reason in told.reasons):
                self._remember({report.id: replace(told, reasons=remaining)})
        present = (report for report in reports if not any(f.id == "environment-away" for f in report.findings))
        mended = [report for report in present if not report.errors and self._told_of(report) != AlertState()]
        # Uninstalling the framework or deleting the environment ends the trouble, but repairs nothing.
        repaired = [report for report in mended if report.frameworks and self._told_of(report).reasons]
        shown = [report for report in repaired if self._is_shown_mended(report)]
        for group, proven in ((shown, True), ([report for report in repaired if report not in shown], False)):
            if group and not self._deliver(notices.recovery(group, proven=proven)):
                return False
            self._remember({report.id: AlertState() for report in group})
        self._remember({report.id: AlertState() for report in mended})
        return True

    def _is_shown_mended(self, report: EnvironmentReport) -> bool:
        """An error also goes away when it is muted, or when the test that found it is off or the GPU busy."""
        if any(framework.probe.outcome is Outcome.PASSED for framework in report.frameworks):
            return True
        lingering = {finding.reason for finding in report.findings}
        return not any(r in lingering or r.split()[0] in _FOUND_BY_RUNNING for r in self._told_of(report).reasons)

    def _sum_up(self, reports: Sequence[EnvironmentReport]) -> bool:
        broken = [report for report in reports if report.errors]
        self._remember({report.id: AlertState() for report in reports if not report.errors})
        if broken and not self._deliver(notices.wrecks(broken)):
            return False
        self._remember({r.id: replace(self._with_reasons(r, ()), standing=Standing.ALREADY_BROKEN) for r in broken})
        return True

    def _with_reasons(self, report: EnvironmentReport, earlier: Sequence[str]) -> AlertState:
        reasons = dict.fromkeys([*earlier, *(error.reason for error in report.errors)])
        return replace(self._told_of(report), reasons=tuple(reasons))

    def _told_of(self, report: EnvironmentReport) -> AlertState:
        return self._told.get(report.id, AlertState())

    def _remember(self, told: dict[str, AlertState]) -> None:
        if news := {id: state for id, state in told.items() if self._told.get(id, AlertState()) != state}:
            self._told |= news
            self.save(even_if_saved=True)

    def save(self, *, even_if_saved: bool = False) -> None:
        """What is told is kept in memory too, so that a full disk does not turn into a stream of alerts."""
        if self._is_unsaved or even_if_saved:
            self._is_unsaved = True
            with contextlib.suppress(CanaryError):
                self._history.set_told(self._told)
                self._is_unsaved = False
