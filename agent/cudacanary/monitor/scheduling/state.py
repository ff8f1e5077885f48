"""All that the state machine knows, and the questions that the loop asks of it."""

from collections.abc import Mapping

from msgspec import Struct, field

from cudacanary.model.report import AgentStatus, Machine, Report, Status, overall_status
from cudacanary.monitor.scheduling.alerts import Alerts, was_already_broken
from cudacanary.monitor.scheduling.environment import (
    AwaitingProbe,
    Checking,
    Phase,
    Probing,
    WatchedEnvironment,
    driver_faults,
)
from cudacanary.monitor.timers import Backoff, Settling

POLL_S = 0.1
"""How often a running scan is looked at."""
DRIVER_RETRY = Backoff(next_wait=15, longest=10 * 60)


class State(Struct, frozen=True):
    environments: Mapping[str, WatchedEnvironment] = field(default_factory=dict)
    alerts: Alerts = field(default_factory=dict)
    delivery: Backoff = field(default_factory=Backoff)
    """When to try again, while an alert is waiting because nothing took it."""
    driver_retry: Backoff = DRIVER_RETRY
    """When to ask the driver again, while it has a fault."""
    has_news_of_unused_gpu: bool = False
    """Whether a scan has found a framework without CUDA. One notice names all of those, once the scans are done."""
    paused: bool = False
    machine: Machine = field(default_factory=Machine)
    scans: int = 0
    """How many have ended, in whatever way."""

    def in_phase(self, *phases: type[Phase]) -> list[WatchedEnvironment]:
        return [environment for environment in self.environments.values() if isinstance(environment.phase, phases)]

    def active(self, now: float) -> list[WatchedEnvironment]:
        """The environments that are being scanned or are due to be.

        A `Tick` has to say whether installers touch them.
        """
        return [] if self.paused else [e for e in self.environments.values() if e.is_scanning or e.is_due(now)]

    def checks_are_done(self, now: float) -> bool:
        return not any(environment.awaits_checks(now) for environment in self.environments.values())

    @property
    def hit_by_driver(self) -> list[WatchedEnvironment]:
        return [each for each in self.environments.values() if each.result and driver_faults(each.result)]

    @property
    def unscannable(self) -> list[WatchedEnvironment]:
        return [each for each in self.environments.values() if each.failure]

    @property
    def probes_are_done(self) -> bool:
        """Whether no probe is running or about to. A retry does not count."""
        return not self.in_phase(Probing) and all(
            each.probe_again_at is not None for each in self.in_phase(AwaitingProbe)
        )

    @property
    def is_idle(self) -> bool:
        return not self.in_phase(Settling, Checking) and self.probes_are_done

    def next_tick(self, now: float) -> float | None:
        """When a `Tick` is next needed, unless some other event comes first."""
        if self.paused:
            return None
        if self.in_phase(Checking, Probing):
            return now + POLL_S
        dues = [self.delivery.due, self.driver_retry.due, *(each.due for each in self.environments.values())]
        return min((due for due in dues if due is not None), default=None)

    def report(self, agent: AgentStatus) -> Report:
        """What the icon and `status` show.

        An environment that may yet turn out to be for the GPU counts as checking. One that was broken from the
        start counts only if there is no other. A side project without CUDA counts only if none uses the GPU.
        """
        everything = self.environments.values()
        shown = [each for each in everything if each.is_shown]
        unknown = [each for each in everything if not each.result]
        counted = [each for each in (*shown, *unknown) if not was_already_broken(each, self.alerts)]
        if any(each.report.gpu_test_passed for each in counted):
            counted = [each for each in counted if each.known.named or each.report.alarms != [each.report.unused_gpu]]
        statuses = [each.shown_report.status for each in counted or shown]
        status = overall_status([*statuses, Status.WARNING] if self.unscannable else statuses)
        return Report(status, self.machine, tuple(each.shown_report for each in shown), agent)
