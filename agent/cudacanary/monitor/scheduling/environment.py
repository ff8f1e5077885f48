"""One watched environment: its phase, its latest result and its transitions. docs/architecture.md draws the phases."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.messages import Message, say
from cudacanary.model.finding import Area, Cause, Finding, Kind, Trait
from cudacanary.model.report import EnvironmentReport, Status
from cudacanary.monitor import timers
from cudacanary.monitor.scheduling.events import Candidate
from cudacanary.monitor.timers import Backoff, Settling

# The longest waits for an installer to exit, and for another program to stop writing in the environment.
INSTALLER_LIMIT_S = 15 * 60.0
DEEP_NOISE_LIMIT_S = 5 * 60.0
BUSY_RETRY_S = 10 * 60.0
FAILURE_RETRY_S = 60.0
# Without this limit, a folder that changes constantly would invalidate every result.
DISCARD_LIMIT = 3
ASK_DRIVER_AGAIN_S = 3.0
# A failed test may pass later with nothing changed. Tests are costly, so the waits grow quickly, up to a day.
TEST_RETRY = Backoff(next_wait=60, longest=24 * 3600, growth=4)


def driver_faults(report: EnvironmentReport) -> set[Cause]:
    """Return the causes of the errors that come from the driver's answers, which can change while no file does."""
    return {error.cause for error in report.errors if error.kind.area is Area.DRIVER and error.machine_wide}


class Idle(Struct, frozen=True):
    pass


class Checking(Struct, frozen=True):
    """A child is running the checks."""


class AwaitingProbe(Struct, frozen=True):
    due: float


class Probing(Struct, frozen=True):
    """A child is running the checks and the probes."""


class AwaitingRetry(Struct, frozen=True):
    """The last scan failed."""

    due: float


Phase = Idle | Settling | Checking | AwaitingProbe | Probing | AwaitingRetry


class WatchedEnvironment(Struct, frozen=True):
    candidate: Candidate
    phase: Phase
    result: EnvironmentReport | None = None
    is_outdated: bool = False
    """Whether something changed after the result was produced, and no scan has assessed the change yet."""
    birth: tuple[str, ...] = ()
    is_final: bool = False
    """Whether the result includes the probes, or no probes will run. Until then, only errors are announced."""
    probed_in: str | None = None
    """The digest of the state and variables that the probes ran with. A scan with the same digest skips the probes."""
    probed_state: str | None = None
    probed_variables: str | None = None
    """The two parts of the last probes' digest. Unlike `probed_in`, they survive a request to probe again."""
    probe_again_at: float | None = None
    """When to repeat the probes, if the GPU was busy or a test failed."""
    test_retry: Backoff = TEST_RETRY
    wants_every_test: bool = False
    """Whether the next probes must run every test, because the user asked or the last ones stopped at a failure."""
    is_asked_for: bool = False
    """Whether the user asked for the next probes."""
    installing_since: float | None = None
    changing_since: float | None = None
    """When a scan was first postponed because a program was writing inside the environment."""
    discards: int = 0
    """How many results in a row were discarded because files changed during the scan."""
    changed_at: float | None = None
    """When the files last changed, until the scans for that change are done. Changed environments are scanned first."""
    has_given_way: bool = False
    """Whether its probes were interrupted for those of another environment. That may happen only once."""
    doubts_driver: bool = False
    """Whether the last scan found a new driver error, which the next scan must confirm."""
    broken_at: float = 0
    """When its latest error was first found."""
    failure: Message | None = None
    """Why the last scan gave no result."""

    @property
    def known(self) -> KnownEnvironment:
        return self.candidate.known

    @property
    def report(self) -> EnvironmentReport:
        known = self.known
        report = self.result or EnvironmentReport(known.name, str(known.prefix), known.id, Status.CHECKING)
        return replace(report, source=known.source, needs_adding=self.candidate.needs_adding)

    @property
    def shown_report(self) -> EnvironmentReport:
        """The report to display, with the status `CHECKING` while the result is outdated."""
        return replace(self.report, status=Status.CHECKING) if self.is_outdated else self.report

    @property
    def driver_errors(self) -> set[Cause]:
        return driver_faults(self.result) if self.result else set()

    @property
    def is_scanning(self) -> bool:
        return isinstance(self.phase, Checking | Probing)

    @property
    def is_at_rest(self) -> bool:
        """Whether the result is final and no scan is scheduled, except a retry of the probes."""
        return self.is_final and isinstance(self.phase, Idle | AwaitingProbe)

    @property
    def is_shown(self) -> bool:
        return self.known.named or self.report.is_for_gpu

    @property
    def due(self) -> float | None:
        """When its next scan may start, if it is waiting for one."""
        return self.phase.due if isinstance(self.phase, Settling | AwaitingProbe | AwaitingRetry) else None

    def is_due(self, now: float) -> bool:
        return self.due is not None and self.due <= now

    def awaits_checks(self, now: float) -> bool:
        """Return whether the result is about to be replaced."""
        if isinstance(self.phase, Settling | AwaitingRetry):
            return self.is_due(now) or self.doubts_driver
        return isinstance(self.phase, Checking)

    @property
    def urgency(self) -> tuple[bool, bool, float, float]:
        """The sort key for due scans: driver errors to confirm, then the latest change, then the longest wait."""
        return not self.doubts_driver, self.changed_at is None, -(self.changed_at or 0), self.due or 0

    @property
    def is_retrying_probes(self) -> bool:
        return self.probe_again_at is not None and self.probed_in is not None

    def after_change(self, now: float) -> Self:
        if isinstance(self.phase, Checking):  # the running scan's footprint will show whether it saw this change
            return self
        return replace(self, phase=timers.after_change(self._settling, now), changed_at=now, is_outdated=True)

    def with_scan_wanted(self, when: float, *, reprobe: bool, every_test: bool = False) -> Self:
        probed_in = None if reprobe else self.probed_in
        phase = timers.no_later_than(self._settling, when)
        wanted = replace(self, phase=phase, probed_in=probed_in)
        return replace(wanted, wants_every_test=True, is_asked_for=True) if every_test else wanted

    def waiting_for_installer(self, now: float) -> Self:
        """Postpone the scan while an installer runs. The quiet period after it covers the gap to the next installer."""
        since = now if self.installing_since is None else self.installing_since
        if now - since >= INSTALLER_LIMIT_S:
            return self
        return replace(self, phase=timers.after_change(None, now), installing_since=since, doubts_driver=False)

    def quiet_needed(self, now: float) -> float:
        has_waited_enough = self.changing_since is not None and now - self.changing_since >= DEEP_NOISE_LIMIT_S
        return 0 if has_waited_enough else timers.QUIET_S

    def after_postponement(self, now: float) -> Self:
        since = now if self.changing_since is None else self.changing_since
        return replace(self, phase=timers.after_change(None, now), changing_since=since, doubts_driver=False)

    def after_discard(self, now: float) -> Self:
        return replace(self, phase=timers.after_change(None, now), discards=self.discards + 1)

    def confirming_driver_error(self, now: float) -> Self:
        return replace(self, phase=Settling(now + ASK_DRIVER_AGAIN_S), doubts_driver=True)

    def preempted(self, now: float) -> Self:
        return replace(self, phase=AwaitingProbe(now), has_given_way=True)

    def after_postponed_probes(self, diagnosis: Diagnosis, now: float) -> Self | None:
        """Keep the result if postponed probes add nothing to it, or else return None.

        Probes that were postponed in a state that was probed before do not show that a failed test is fixed.
        """
        report = diagnosis.report
        if not (isinstance(self.phase, Probing) and diagnosis.retry_later):
            return None
        if diagnosis.state_digest != self.probed_state:
            return self._awaiting_probes(now) if self.is_retrying_probes else None
        remaining = {error.cause for error in report.errors}
        gone = [error.kind for error in self.report.errors if error.cause not in remaining]
        tests = [kind for kind in gone if kind.has(Trait.FOUND_BY_RUNNING)]
        is_unproven = any(not (kind.has(Trait.REMEMBERED) and report.has_passed(kind)) for kind in tests)
        is_the_same = self.is_retrying_probes and not gone and not report.gpu_test_passed
        if self._has_new_error(report) or not (is_unproven or is_the_same):
            return None
        return replace(self, is_final=True, probed_in=diagnosis.circumstances)._with_retry(diagnosis, now)._at_rest()

    def after_failure(self, reason: Message, at: str, now: float) -> Self:
        """Record a failed scan. Known errors are kept, and everything else becomes unverified."""
        note = Finding.note(Kind.CHECK_FAILED, say("Could not check this environment"), reason)
        errors = self.report.errors
        status = Status.BROKEN if errors else Status.UNVERIFIED
        result = replace(self.report, status=status, checked_at=at, findings=(*errors, note))
        failed = replace(self, failure=reason, is_final=False, probed_in=None, changed_at=None, doubts_driver=False)
        return replace(failed, phase=AwaitingRetry(now + FAILURE_RETRY_S), result=result, is_outdated=False)

    def after_result(self, diagnosis: Diagnosis, now: float) -> Self:
        accepted = replace(self, discards=0, changing_since=None, doubts_driver=False, failure=None)
        accepted = replace(accepted, birth=diagnosis.birth or self.birth, is_outdated=False)
        report = diagnosis.report
        if self._has_new_error(report):
            accepted = replace(accepted, broken_at=now)
        if isinstance(self.phase, Probing) and diagnosis.is_provisional:
            return replace(accepted, result=report, wants_every_test=True)._awaiting_probes(now)
        if isinstance(self.phase, Probing):
            return accepted._after_probes(diagnosis, now)
        if self.candidate.policy.no_probe_because or not (report.frameworks or diagnosis.has_imports):
            return replace(accepted, result=report, is_final=True, probed_in=None, probe_again_at=None)._at_rest()
        if self._agrees_with(diagnosis):
            return replace(accepted, result=self.report.brought_up_to(report))._at_rest()
        # Show errors at once. A good result waits for the probes, which may still fail, unless they gave it before.
        result, is_known = self.result, bool(report.errors) or diagnosis.is_recalled
        if is_known:
            result = report
        elif not self.report.frameworks and not self.report.errors:
            result = replace(report, status=Status.CHECKING)
        # A changed variable can affect any import.
        every_test = self.wants_every_test or self.probed_variables not in (None, diagnosis.variables_digest)
        waiting = replace(accepted, result=result, wants_every_test=every_test, is_outdated=not is_known)
        return waiting._awaiting_probes(now)

    def _has_new_error(self, report: EnvironmentReport) -> bool:
        """Return whether `report` has an error that the current result lacks."""
        return not {error.cause for error in report.errors} <= {error.cause for error in self.report.errors}

    def _after_probes(self, diagnosis: Diagnosis, now: float) -> Self:
        probed = replace(
            self,
            result=diagnosis.report,
            is_final=True,
            probed_in=diagnosis.circumstances if diagnosis.report.is_complete else None,
            probed_state=diagnosis.state_digest,
            probed_variables=diagnosis.variables_digest,
            wants_every_test=False,
            is_asked_for=False,
        )
        return probed._with_retry(diagnosis, now)._at_rest()

    def _with_retry(self, diagnosis: Diagnosis, now: float) -> Self:
        if diagnosis.retry_later and diagnosis.proof is None:  # checking a busy GPU is cheap
            return replace(self, probe_again_at=now + BUSY_RETRY_S)
        if not diagnosis.retry_later and not any(e.kind.has(Trait.FOUND_BY_RUNNING) for e in self.report.errors):
            return replace(self, probe_again_at=None, test_retry=TEST_RETRY)
        wait = max(self.test_retry.next_wait, BUSY_RETRY_S if diagnosis.retry_later else 0)
        return replace(self, probe_again_at=now + wait, test_retry=self.test_retry.after_failure(now))

    def _awaiting_probes(self, now: float) -> Self:
        waiting = replace(self, phase=AwaitingProbe(now), is_final=False)
        return replace(waiting, probed_in=None, probe_again_at=None, test_retry=TEST_RETRY)

    def _agrees_with(self, checks: Diagnosis) -> bool:
        """Return whether the checks found the same state and errors as the result, so that its probes remain valid."""
        errors = self.report.errors
        known = {e.cause for e in errors if e.kind.has(Trait.REMEMBERED) or not e.kind.has(Trait.FOUND_BY_RUNNING)}
        is_the_same = {error.cause for error in checks.report.errors} == known
        # Editing the project can clear an import test's warning without changing the digest.
        before, now = (
            {each.cause for each in report.findings if each.is_alarm and each.kind.has(Trait.REMEMBERED)}
            for report in (self.report, checks.report)
        )
        return checks.circumstances == self.probed_in and is_the_same and before == now

    def _at_rest(self) -> Self:
        phase = Idle() if self.probe_again_at is None else AwaitingProbe(self.probe_again_at)
        return replace(self, phase=phase, changed_at=None, has_given_way=False, is_outdated=False)

    @property
    def _settling(self) -> Settling | None:
        return self.phase if isinstance(self.phase, Settling) else None
