"""One watched environment: the phase that it is in, its latest result, and how each event moves it on.

docs/architecture.md draws the phases.
"""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind, Trait
from cudacanary.model.report import EnvironmentReport, Status
from cudacanary.monitor import timers
from cudacanary.monitor.scheduling.events import Candidate
from cudacanary.monitor.timers import Settling
from cudacanary.sentences import agent as say
from cudacanary.sentences.message import Message

# An installer that never ends, and a program that never leaves the environment alone, are waited for this long.
INSTALLER_LIMIT_S = 15 * 60.0
DEEP_NOISE_LIMIT_S = 5 * 60.0
BUSY_RETRY_S = 10 * 60.0
FAILURE_RETRY_S = 60.0
# A folder that is written to all the time would otherwise void every result.
DISCARD_LIMIT = 3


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
    is_final: bool = False
    """Whether the probes have had their say in the result, or never will. Until then only an error is news."""
    probed_digest: str | None = None
    """The state that the result's probes ran in. A scan that finds the same state does not run them again."""
    probe_again_at: float | None = None
    """Set where they found the GPU busy."""
    wants_every_test: bool = False
    """Whether the next probes are to leave nothing out: they were asked for, or the last stopped at a failure."""
    installing_since: float | None = None
    changing_since: float | None = None
    """When a scan was first put off for work deep in the environment."""
    discards: int = 0
    """How many results in a row were thrown away because the files had moved."""

    @property
    def known(self) -> KnownEnvironment:
        return self.candidate.known

    @property
    def report(self) -> EnvironmentReport:
        known = self.known
        report = self.result or EnvironmentReport(known.name, str(known.prefix), known.id, Status.CHECKING)
        return replace(report, source=known.source, needs_adding=self.candidate.needs_adding)

    @property
    def is_scanning(self) -> bool:
        return isinstance(self.phase, Checking | Probing)

    @property
    def is_at_rest(self) -> bool:
        """Whether its result stands, and no scan is coming but a retry for a busy GPU."""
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

    def after_change(self, now: float) -> Self:
        if isinstance(self.phase, Checking):  # that scan's own footprint will tell whether it saw this change
            return self
        return replace(self, phase=timers.after_change(self._settling, now))

    def with_scan_wanted(self, when: float, *, reprobe: bool, every_test: bool = False) -> Self:
        probed_digest = None if reprobe else self.probed_digest
        phase = timers.no_later_than(self._settling, when)
        return replace(
            self, phase=phase, probed_digest=probed_digest, wants_every_test=self.wants_every_test or every_test
        )

    def beside_installer(self, now: float) -> Self:
        """It waits, and the quiet after the installer bridges the gap to a next one."""
        since = now if self.installing_since is None else self.installing_since
        if now - since >= INSTALLER_LIMIT_S:
            return self
        return replace(self, phase=timers.after_change(None, now), installing_since=since)

    def quiet_needed(self, now: float) -> float:
        has_waited_enough = self.changing_since is not None and now - self.changing_since >= DEEP_NOISE_LIMIT_S
        return 0 if has_waited_enough else timers.QUIET_S

    def after_put_off(self, now: float) -> Self:
        since = now if self.changing_since is None else self.changing_since
        return replace(self, phase=timers.after_change(None, now), changing_since=since)

    def after_discard(self, now: float) -> Self:
        return replace(self, phase=timers.after_change(None, now), discards=self.discards + 1)

    def after_failure(self, reason: Message, at: str, now: float) -> Self:
        """What was known to be broken stays broken. Anything else is now unknown."""
        note, errors = Finding.note(Kind.CHECK_FAILED, say.SCAN_FAILED(), reason), self.report.errors
        status = Status.BROKEN if errors else Status.UNVERIFIED
        result = replace(self.report, status=status, checked_at=at, findings=(*errors, note))
        return replace(
            self, phase=AwaitingRetry(now + FAILURE_RETRY_S), result=result, is_final=False, probed_digest=None
        )

    def after_result(self, diagnosis: Diagnosis, now: float) -> Self:
        accepted = replace(self, discards=0, changing_since=None)
        report = diagnosis.report
        if isinstance(self.phase, Probing) and diagnosis.is_provisional:
            return replace(accepted, result=report, wants_every_test=True)._awaiting_probes(now)
        if isinstance(self.phase, Probing):
            accepted = replace(accepted, wants_every_test=False)
            again_at = now + BUSY_RETRY_S if diagnosis.retry_later else None
            digest = diagnosis.snapshot.digest if report.is_complete else None
            return replace(
                accepted, result=report, is_final=True, probed_digest=digest, probe_again_at=again_at
            )._at_rest()
        if self.candidate.policy.no_probe_because or not (report.frameworks or diagnosis.has_imports):
            return replace(accepted, result=report, is_final=True, probed_digest=None, probe_again_at=None)._at_rest()
        if self._agrees_with(diagnosis):
            return replace(accepted, result=replace(self.report, checked_at=report.checked_at))._at_rest()
        # Bad news shows at once. Good news waits for the probes, which may yet overturn it.
        result = self.result
        if report.errors:
            result = report
        elif not self.report.frameworks and not self.report.errors:
            result = replace(report, status=Status.CHECKING)
        return replace(accepted, result=result)._awaiting_probes(now)

    def _awaiting_probes(self, now: float) -> Self:
        return replace(self, phase=AwaitingProbe(now), is_final=False, probed_digest=None, probe_again_at=None)

    def _agrees_with(self, checks: Diagnosis) -> bool:
        """Whether the checks found the state and the errors that the result has, so that its probes still count."""
        errors = self.report.errors
        known = {e.cause for e in errors if e.kind.has(Trait.REMEMBERED) or not e.kind.has(Trait.FOUND_BY_RUNNING)}
        return checks.snapshot.digest == self.probed_digest and {error.cause for error in checks.report.errors} == known

    def _at_rest(self) -> Self:
        return replace(self, phase=Idle() if self.probe_again_at is None else AwaitingProbe(self.probe_again_at))

    @property
    def _settling(self) -> Settling | None:
        return self.phase if isinstance(self.phase, Settling) else None
