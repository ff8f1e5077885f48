"""One watched environment: its latest result, and which scan it needs next."""

from dataclasses import dataclass, field, replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport, Finding, Severity, Status, timestamp
from cudacanary.monitor import schedule
from cudacanary.monitor.alerts import Verdict
from cudacanary.monitor.schedule import Settling
from cudacanary.monitor.watching.targets import WatchTarget, interests
from cudacanary.system.footprint import Footprint

BUSY_RETRY_S = 10 * 60.0
FAILURE_RETRY_S = 60.0
# A folder that is written to all the time would otherwise void every result.
_DISCARD_LIMIT = 3


@dataclass(eq=False)
class Subject:
    known: KnownEnvironment
    policy: Policy
    needs_adding: bool = False
    checks: Settling = field(default_factory=Settling)
    probe_due: float | None = None
    probe_is_retry: bool = False
    footprint: Footprint = field(default_factory=Footprint)
    _interests: list[WatchTarget] | None = None
    _report: EnvironmentReport | None = None
    _final: bool = False
    _probed_digest: str | None = None
    _must_check: bool = False
    _discards: int = 0
    _changing_since: float | None = None

    @property
    def id(self) -> str:
        return self.known.id

    @property
    def report(self) -> EnvironmentReport:
        waiting = EnvironmentReport(self.known.name, str(self.known.prefix), self.id, Status.CHECKING)
        return replace(self._report or waiting, source=self.known.source, needs_adding=self.needs_adding)

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.report, self.known.named, self._final)

    def demand(self, now: float, *, reprobe: bool) -> None:
        """Scan even if no file has moved."""
        self._must_check = True
        self.checks.at(now)
        if reprobe:
            self._probed_digest = None

    def needs_checks(self, now: float) -> bool:
        if not self.checks.take(now):
            return False
        needed, self._must_check = self._must_check or self.footprint.moved(), False
        return needed

    def quiet_needed(self, now: float) -> float:
        waited = 0 if self._changing_since is None else now - self._changing_since
        return schedule.QUIET_S if waited < schedule.DEEP_NOISE_LIMIT_S else 0

    def wait_for_quiet(self, now: float, *, reprobe: bool) -> None:
        if self._changing_since is None:
            self._changing_since = now
        self.checks.disturb(now)
        self.demand(now, reprobe=reprobe)

    def follow(self, diagnosis: Diagnosis) -> None:
        self.footprint, self._interests = diagnosis.footprint, None

    @property
    def interests(self) -> list[WatchTarget]:
        if self._interests is None:
            self._interests = interests(self.footprint, self.known.prefix)
        return self._interests

    def confirms(self, now: float) -> bool:
        """Whether the files held still during the scan just followed. If not, it is done again."""
        if self.footprint.moved():
            self.checks.disturb(now)
            self._must_check = True
            self._discards += 1
            if self._discards <= _DISCARD_LIMIT:
                return False
        self._discards = 0
        return True

    def accept_checks(self, diagnosis: Diagnosis, now: float) -> None:
        report = diagnosis.report
        if self.policy.no_probe_because or not report.frameworks:
            self._report, self._final, self.probe_due, self._probed_digest = report, True, None, None
            self._changing_since = None
            return
        known_errors = {error.reason for error in self.report.errors}
        has_news = any(error.reason not in known_errors for error in report.errors)
        if diagnosis.snapshot.digest == self._probed_digest and not has_news:
            self._report, self._changing_since = replace(self.report, checked_at=report.checked_at), None
            return
        self.probe_due, self.probe_is_retry, self._final, self._probed_digest = now, False, False, None
        # Bad news shows at once. Good news waits for the probes, which may yet overturn it.
        if report.errors:
            self._report = report
        elif not self.report.frameworks:
            self._report = replace(report, status=Status.CHECKING)

    def accept_probe(self, diagnosis: Diagnosis, now: float) -> None:
        self._report, self._final, self._probed_digest = diagnosis.report, True, diagnosis.snapshot.digest
        self._changing_since = None
        if diagnosis.retry_later and self.probe_due is None:
            self.probe_due, self.probe_is_retry = now + BUSY_RETRY_S, True

    def scan_failed(self, reason: str, now: float) -> None:
        """What was known to be broken stays broken. Anything else is now unknown."""
        note = Finding("check-failed", Severity.NOTE, "Could not check this environment", reason)
        errors = self.report.errors
        status = Status.BROKEN if errors else Status.UNVERIFIED
        self._report = replace(self.report, status=status, checked_at=timestamp(), findings=(*errors, note))
        self._final = False
        self.demand(now + FAILURE_RETRY_S, reprobe=True)
