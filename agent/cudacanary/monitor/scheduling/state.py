"""The state of the scheduling state machine, and the queries that the agent's loop makes on it."""

from collections.abc import Mapping

from msgspec import Struct, field

from cudacanary.model.report import AgentStatus, Machine, Report, Status, overall_status
from cudacanary.monitor.scheduling.alerts import Alerts, was_already_broken
from cudacanary.monitor.scheduling.environment import AwaitingProbe, Checking, Phase, Probing, WatchedEnvironment
from cudacanary.monitor.timers import Backoff, Settling

POLL_S = 0.1
"""How often to poll a running scan."""
DRIVER_RETRY = Backoff(next_wait=15, longest=10 * 60)


class State(Struct, frozen=True):
    environments: Mapping[str, WatchedEnvironment] = field(default_factory=dict)
    alerts: Alerts = field(default_factory=dict)
    delivery: Backoff = field(default_factory=Backoff)
    """When to retry an alert that no channel accepted."""
    driver_retry: Backoff = DRIVER_RETRY
    """When to query the driver again, while it reports an error."""
    has_news_of_unused_gpu: bool = False
    """Whether a scan found a framework without CUDA. One notice lists them all when the scans are done."""
    paused: bool = False
    machine: Machine = field(default_factory=Machine)
    scans: int = 0
    """The number of scans that have ended, with or without a result."""

    def in_phase(self, *phases: type[Phase]) -> list[WatchedEnvironment]:
        return [environment for environment in self.environments.values() if isinstance(environment.phase, phases)]

    def active(self, now: float) -> list[WatchedEnvironment]:
        """Return the environments whose scan is running or due. A `Tick` must say if an installer is changing them."""
        return [] if self.paused else [e for e in self.environments.values() if e.is_scanning or e.is_due(now)]

    def checks_are_done(self, now: float) -> bool:
        return not any(environment.awaits_checks(now) for environment in self.environments.values())

    @property
    def hit_by_driver(self) -> list[WatchedEnvironment]:
        return [each for each in self.environments.values() if each.driver_errors]

    @property
    def unscannable(self) -> list[WatchedEnvironment]:
        return [each for each in self.environments.values() if each.failure]

    @property
    def probes_are_done(self) -> bool:
        """Whether no probe is running or about to. A retry does not count."""
        waiting = self.in_phase(AwaitingProbe)
        return not self.in_phase(Probing) and all(each.probe_again_at is not None for each in waiting)

    @property
    def is_idle(self) -> bool:
        return not self.in_phase(Settling, Checking) and self.probes_are_done

    def next_tick(self, now: float) -> float | None:
        """Return when the next `Tick` is needed, unless another event comes first."""
        if self.paused:
            return None
        if self.in_phase(Checking, Probing):
            return now + POLL_S
        dues = [self.delivery.due, self.driver_retry.due, *(each.due for each in self.environments.values())]
        return min((due for due in dues if due is not None), default=None)

    def report(self, agent: AgentStatus) -> Report:
        """Build the report that the icon and `status` show.

        In the overall status, an environment without a result counts as checking, since it may use the GPU. One broken
        from the start counts only if no other does. A side project without CUDA counts only if none uses the GPU.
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
