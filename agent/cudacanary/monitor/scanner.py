"""Run the scans that are due: one for the checks and one for the probes at a time."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.store import History
from cudacanary.installers.activity import running_installers
from cudacanary.inventory.nvidia.pci import gpu_is_asleep
from cudacanary.model.past import Past
from cudacanary.model.report import Machine
from cudacanary.monitor.inputs import ScanInputs
from cudacanary.monitor.scan import Scan, ScanRequest
from cudacanary.monitor.subject import BUSY_RETRY_S, Subject
from cudacanary.system.memory import release_memory

_log = logging.getLogger(__name__)

POLL_S = 0.2
_CHECKS, _PROBE = "checks", "probe"


class Scanner:
    def __init__(
        self, surroundings: ScanInputs, history: History, rewatch: Callable[[], None], resave: Callable[[], None]
    ) -> None:
        """`resave` is called when the history has failed, and may have been set aside."""
        self._resave = resave
        self.machine, self.finished = Machine(), 0
        self.problem: str | None = None
        self._surroundings, self._history, self._rewatch = surroundings, history, rewatch
        self._running: dict[str, tuple[Subject, Scan]] = {}

    def checks_are_done(self, subjects: Collection[Subject], now: float) -> bool:
        return _CHECKS not in self._running and not any(s.checks.due and s.checks.due <= now for s in subjects)

    def all_are_done(self, subjects: Collection[Subject], now: float) -> bool:
        waiting = any(s.probe_due is not None and not s.probe_is_retry and s.checks.due is None for s in subjects)
        return self.checks_are_done(subjects, now) and not self._running and not waiting

    def next_look(self, subjects: Collection[Subject], now: float) -> float | None:
        """When `advance` is next needed, unless something happens first."""
        if self._running:
            return now + POLL_S
        times = [due for s in subjects if (due := s.probe_due if s.checks.due is None else s.checks.due) is not None]
        return max(now, min(times)) if times else None

    def advance(self, subjects: Collection[Subject], now: float) -> None:
        for kind, (subject, _) in list(self._running.items()):
            # A probe holds libraries open, which on Windows is in the way of whatever is changing them.
            if subject not in subjects or (kind == _PROBE and subject.footprint.moved(str(subject.known.prefix))):
                self._cancel(kind)
                subject.checks.disturb(now)
                subject.demand(now, reprobe=False)
        self._yield_to_installers(subjects, now)
        for kind, (subject, scan) in list(self._running.items()):
            if kind in self._running and scan.done:
                del self._running[kind]
                self.finished += 1
                self._collect(kind, subject, scan, now)
                release_memory()
        for subject in subjects:
            if _CHECKS not in self._running and subject.needs_checks(now):
                self._start(_CHECKS, subject, now)
        for subject in subjects:
            if _PROBE not in self._running and self._probe_is_due(subject, now):
                subject.probe_due = None
                self._start(_PROBE, subject, now)

    def close(self) -> None:
        for kind in list(self._running):
            self._cancel(kind)

    def _yield_to_installers(self, subjects: Collection[Subject], now: float) -> None:
        scanned = [subject for subject, _ in self._running.values()]
        concerned = [
            subject
            for subject in subjects
            if subject in scanned or any(due is not None and due <= now + POLL_S for due in _dues(subject))
        ]
        installers = running_installers() if concerned else []
        for subject in concerned:
            if not any(installer.touches(subject.known.prefix) for installer in installers):
                subject.checks.installer_ended()
            elif subject.checks.hold_for_installer(now):
                subject.demand(now, reprobe=False)
                for kind, (running, _) in list(self._running.items()):
                    if running is subject:
                        self._cancel(kind)

    def _probe_is_due(self, subject: Subject, now: float) -> bool:
        being_checked = subject.checks.due is not None or subject in self._running.get(_CHECKS, ())
        if subject.probe_due is None or subject.probe_due > now or being_checked:
            return False
        if subject.probe_is_retry and gpu_is_asleep(self._surroundings.host):
            subject.probe_due = now + BUSY_RETRY_S
            return False
        return True

    def _start(self, kind: str, subject: Subject, now: float) -> None:
        try:
            past = self._history.past(subject.id)
        except CanaryError as error:
            past = Past()
            self._history_failed(error)
        policy = subject.policy
        if kind == _CHECKS and not policy.no_probe_because:
            policy = replace(policy, no_probe_because="the GPU tests are still to run")
        request = ScanRequest(subject.id, self._surroundings.variables, past, policy, subject.quiet_needed(now))
        try:
            self._running[kind] = subject, Scan(request)
        except OSError as error:
            subject.scan_failed(f"the scan cannot start: {error}", now)

    def _cancel(self, kind: str) -> None:
        self._running.pop(kind)[1].cancel()

    def _collect(self, kind: str, subject: Subject, scan: Scan, now: float) -> None:
        try:
            diagnosis = scan.result()
        except CanaryError as error:
            _log.warning("%s: %s", subject.id, error)
            subject.scan_failed(str(error), now)
            return
        if diagnosis is None:
            subject.wait_for_quiet(now, reprobe=kind == _PROBE)
            return
        # Watch first, then compare, so that no change can fall between the two.
        subject.follow(diagnosis)
        self._rewatch()
        if scan.request.variables != self._surroundings.variables:
            subject.demand(now, reprobe=False)
        elif subject.confirms(now):
            self._accept(kind, subject, self._recorded(diagnosis), now)

    def _accept(self, kind: str, subject: Subject, diagnosis: Diagnosis, now: float) -> None:
        if diagnosis.report.frameworks:
            self.machine = diagnosis.machine
        if kind == _PROBE:
            subject.accept_probe(diagnosis, now)
        else:
            subject.accept_checks(diagnosis, now)
            if subject in self._running.get(_PROBE, ()):
                self._cancel(_PROBE)  # it started on an earlier state

    def _recorded(self, diagnosis: Diagnosis) -> Diagnosis:
        try:
            diagnosis, self.problem = replace(diagnosis, report=self._history.record(diagnosis, "agent")), None
        except CanaryError as error:
            self._history_failed(error)
        return diagnosis

    def _history_failed(self, error: CanaryError) -> None:
        _log.warning("%s", error)
        self.problem = str(error)
        self._resave()


def _dues(subject: Subject) -> tuple[float | None, float | None]:
    return subject.checks.due, subject.probe_due
