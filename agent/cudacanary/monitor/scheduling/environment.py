"""One watched environment: the phase that it is in, its latest result, and how each event moves it on.

docs/architecture.md draws the phases.
"""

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

# An installer that never ends, and a program that never leaves the environment alone, are waited for this long.
INSTALLER_LIMIT_S = 15 * 60.0
DEEP_NOISE_LIMIT_S = 5 * 60.0
BUSY_RETRY_S = 10 * 60.0
FAILURE_RETRY_S = 60.0
# A folder that is written to all the time would otherwise void every result.
DISCARD_LIMIT = 3
ASK_DRIVER_AGAIN_S = 3.0
# A failed test may pass later with nothing changed. Tests are costly, so the waits grow quickly, up to a day.
TEST_RETRY = Backoff(next_wait=60, longest=24 * 3600, growth=4)


def driver_faults(report: EnvironmentReport) -> set[Cause]:
    """Its errors that rest on the driver's answer, which can change while no file does."""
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
    """Whether something has changed since the result, and no scan has yet said what that did."""
    birth: tuple[str, ...] = ()
    is_final: bool = False
    """Whether the probes have had their say in the result, or never will. Until then only an error is news."""
    probed_in: str | None = None
    """The circumstances that the result's probes ran in. A scan that finds the same does not run them again."""
    probed_state: str | None = None
    probed_variables: str | None = None
    """The two halves of the last probes' circumstances, which outlast a request to run them again."""
    probe_again_at: float | None = None
    """Set where they found the GPU busy, or a test failed."""
    test_retry: Backoff = TEST_RETRY
    wants_every_test: bool = False
    """Whether the next probes are to leave nothing out: they were asked for, or the last stopped at a failure."""
    installing_since: float | None = None
    changing_since: float | None = None
    """When a scan was first put off for work deep in the environment."""
    discards: int = 0
    """How many results in a row were thrown away because the files had moved."""
    changed_at: float | None = None
    """When its files last changed, until that has had its scans. It then goes before those that are only in doubt."""
    has_given_way: bool = False
    """Whether its probes have been stopped for another's. Once is enough."""
    doubts_driver: bool = False
    """Whether the last scan met a new fault of the driver, which the next has to confirm."""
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
        """An outdated verdict is not shown as the present one."""
        return replace(self.report, status=Status.CHECKING) if self.is_outdated else self.report

    @property
    def is_scanning(self) -> bool:
        return isinstance(self.phase, Checking | Probing)

    @property
    def is_at_rest(self) -> bool:
        """Whether its result stands, and no scan is coming but a retry of its probes."""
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
        """Whether its result is about to be replaced."""
        if isinstance(self.phase, Settling | AwaitingRetry):
            return self.is_due(now) or self.doubts_driver
        return isinstance(self.phase, Checking)

    @property
    def urgency(self) -> tuple[bool, bool, float, float]:
        """Among those that are due, the lowest goes first: the latest change, and then the longest wait."""
        return not self.doubts_driver, self.changed_at is None, -(self.changed_at or 0), self.due or 0

    @property
    def is_retrying_probes(self) -> bool:
        return self.probe_again_at is not None and self.probed_in is not None

    def after_change(self, now: float) -> Self:
        if isinstance(self.phase, Checking):  # that scan's own footprint will tell whether it saw this change
            return self
        return replace(self, phase=timers.after_change(self._settling, now), changed_at=now, is_outdated=True)

    def with_scan_wanted(self, when: float, *, reprobe: bool, every_test: bool = False) -> Self:
        probed_in = None if reprobe else self.probed_in
        phase = timers.no_later_than(self._settling, when)
        return replace(self, phase=phase, probed_in=probed_in, wants_every_test=self.wants_every_test or every_test)

    def beside_installer(self, now: float) -> Self:
        """It waits, and the quiet after the installer bridges the gap to a next one."""
        since = now if self.installing_since is None else self.installing_since
        if now - since >= INSTALLER_LIMIT_S:
            return self
        return replace(self, phase=timers.after_change(None, now), installing_since=since, doubts_driver=False)

    def quiet_needed(self, now: float) -> float:
        has_waited_enough = self.changing_since is not None and now - self.changing_since >= DEEP_NOISE_LIMIT_S
        return 0 if has_waited_enough else timers.QUIET_S

    def after_put_off(self, now: float) -> Self:
        since = now if self.changing_since is None else self.changing_since
        return replace(self, phase=timers.after_change(None, now), changing_since=since, doubts_driver=False)

    def after_discard(self, now: float) -> Self:
        return replace(self, phase=timers.after_change(None, now), discards=self.discards + 1)

    def doubting_driver(self, now: float) -> Self:
        return replace(self, phase=Settling(now + ASK_DRIVER_AGAIN_S), doubts_driver=True)

    def giving_way(self, now: float) -> Self:
        return replace(self, phase=AwaitingProbe(now), has_given_way=True)

    def after_fruitless_probes(self, diagnosis: Diagnosis, now: float) -> Self | None:
        """None unless the probes were put off in a state that has had them. That says nothing of a test that failed."""
        report = diagnosis.report
        if not (isinstance(self.phase, Probing) and diagnosis.retry_later):
            return None
        if diagnosis.state_digest != self.probed_state:
            return self._awaiting_probes(now) if self.is_retrying_probes else None
        standing = {error.cause for error in report.errors}
        gone = [error.kind for error in self.report.errors if error.cause not in standing]
        tests = [kind for kind in gone if kind.has(Trait.FOUND_BY_RUNNING)]
        is_unproven = any(not (kind.has(Trait.REMEMBERED) and report.imports_passed) for kind in tests)
        is_the_same = self.is_retrying_probes and not gone and not report.gpu_test_passed
        if self._is_news(report) or not (is_unproven or is_the_same):
            return None
        return replace(self, is_final=True, probed_in=diagnosis.circumstances)._with_retry(diagnosis, now)._at_rest()

    def after_failure(self, reason: Message, at: str, now: float) -> Self:
        """What was known to be broken stays broken. Anything else is now unknown."""
        note, errors = (
            Finding.note(Kind.CHECK_FAILED, say("Could not check this environment"), reason),
            self.report.errors,
        )
        status = Status.BROKEN if errors else Status.UNVERIFIED
        result = replace(self.report, status=status, checked_at=at, findings=(*errors, note))
        failed = replace(self, failure=reason, is_final=False, probed_in=None, changed_at=None, doubts_driver=False)
        return replace(failed, phase=AwaitingRetry(now + FAILURE_RETRY_S), result=result, is_outdated=False)

    def after_result(self, diagnosis: Diagnosis, now: float) -> Self:
        accepted = replace(self, discards=0, changing_since=None, doubts_driver=False, failure=None)
        accepted = replace(accepted, birth=diagnosis.birth or self.birth, is_outdated=False)
        report = diagnosis.report
        if self._is_news(report):
            accepted = replace(accepted, broken_at=now)
        if isinstance(self.phase, Probing) and diagnosis.is_provisional:
            return replace(accepted, result=report, wants_every_test=True)._awaiting_probes(now)
        if isinstance(self.phase, Probing):
            return accepted._after_probes(diagnosis, now)
        if self.candidate.policy.no_probe_because or not (report.frameworks or diagnosis.has_imports):
            return replace(accepted, result=report, is_final=True, probed_in=None, probe_again_at=None)._at_rest()
        if self._agrees_with(diagnosis):
            return replace(accepted, result=replace(self.report, checked_at=report.checked_at))._at_rest()
        # Bad news shows at once. Good news waits for the probes, which may yet overturn it.
        result = self.result
        if report.errors:
            result = report
        elif not self.report.frameworks and not self.report.errors:
            result = replace(report, status=Status.CHECKING)
        # Nothing says which imports a variable can reach.
        every_test = self.wants_every_test or self.probed_variables not in (None, diagnosis.variables_digest)
        waiting = replace(accepted, result=result, wants_every_test=every_test, is_outdated=not report.errors)
        return waiting._awaiting_probes(now)

    def _is_news(self, report: EnvironmentReport) -> bool:
        """Whether it has an error that the result lacks."""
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
        )
        return probed._with_retry(diagnosis, now)._at_rest()

    def _with_retry(self, diagnosis: Diagnosis, now: float) -> Self:
        if diagnosis.retry_later and diagnosis.proof is None:  # a look at a busy GPU costs next to nothing
            return replace(self, probe_again_at=now + BUSY_RETRY_S)
        if not diagnosis.retry_later and not any(e.kind.has(Trait.FOUND_BY_RUNNING) for e in self.report.errors):
            return replace(self, probe_again_at=None, test_retry=TEST_RETRY)
        wait = max(self.test_retry.next_wait, BUSY_RETRY_S if diagnosis.retry_later else 0)
        return replace(self, probe_again_at=now + wait, test_retry=self.test_retry.after_failure(now))

    def _awaiting_probes(self, now: float) -> Self:
        return replace(
            self, phase=AwaitingProbe(now), is_final=False, probed_in=None, probe_again_at=None, test_retry=TEST_RETRY
        )

    def _agrees_with(self, checks: Diagnosis) -> bool:
        """Whether the checks found the state and the errors that the result has, so that its probes still count."""
        errors = self.report.errors
        known = {e.cause for e in errors if e.kind.has(Trait.REMEMBERED) or not e.kind.has(Trait.FOUND_BY_RUNNING)}
        is_the_same = {error.cause for error in checks.report.errors} == known
        # A warning of the import tests ends with an edit of the project, which changes no circumstance.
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
