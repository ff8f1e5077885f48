"""The state machine's state, and the step that takes it from one event to the next."""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.messages import say
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.changes import ChangeKind
from cudacanary.model.finding import Kind
from cudacanary.model.report import AgentStatus, Machine, Report, Status, overall_status
from cudacanary.monitor.scheduling import events
from cudacanary.monitor.scheduling.alerts import (
    Alerts,
    early_announcement,
    next_announcement,
    silently_updated,
    was_already_broken,
)
from cudacanary.monitor.scheduling.environment import (
    BUSY_RETRY_S,
    DISCARD_LIMIT,
    AwaitingProbe,
    AwaitingRetry,
    Checking,
    Phase,
    Probing,
    WatchedEnvironment,
    driver_faults,
)
from cudacanary.monitor.scheduling.events import Effect, Event
from cudacanary.monitor.timers import Backoff, Settling
from cudacanary.presentation import notices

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


Result = tuple[State, list[Effect]]


def step(state: State, event: Event, now: float) -> Result:
    """Return the state after an event, and the effects to carry out in order."""
    after, effects = _handle(state, event, now)
    # Cancel a scan whenever its environment leaves the phase for any reason other than the end of that scan.
    ended = event.id if isinstance(event, events.ScanEvent) else None
    cancelled: list[Effect] = [
        events.CancelScan(id)
        for id, before in state.environments.items()
        if before.is_scanning
        and id != ended
        and (id not in after.environments or after.environments[id].phase != before.phase)
    ]
    saved: list[Effect] = [events.SaveAlerts()] if after.alerts != state.alerts else []
    return after, [*cancelled, *saved, *effects]


def _handle(state: State, event: Event, now: float) -> Result:
    match event:
        case events.Tick():
            return _tick(state, event, now)
        case events.Discovered():
            return _discovered(state, event, now), []
        case events.FilesChanged(id):
            return _with(state, state.environments[id].after_change(now)), []
        case events.ScanAll():
            return _with_scans_wanted(state, event, now), []
        case events.ErrorsInDoubt():
            broken = (each for each in state.environments.values() if each.report.errors)
            return _with(state, *(each.with_scan_wanted(now, reprobe=True) for each in broken)), []
        case events.PauseChanged(paused):
            return _with_scans_wanted(replace(state, paused=paused), events.ScanAll(reprobe=False), now), []
        case events.ScanEnded():
            return _scan_ended(state, event, now)
        case events.ScanPostponed(id):
            return _after_scan(state, state.environments[id].after_postponement(now)), []
        case events.ScanFailed(id, reason, at):
            return _after_scan(state, state.environments[id].after_failure(reason, at, now)), []
        case events.Recorded():
            return _recorded(state, event, now)
        case events.Announced(announcement, delivered):
            if not delivered:
                return replace(state, delivery=state.delivery.after_failure(now)), []
            told = {**state.alerts, **announcement.once_delivered}
            return _alert(replace(state, alerts=told, delivery=Backoff()), now)


def _scan_ended(state: State, event: events.ScanEnded, now: float) -> Result:
    """Request that the result be recorded, unless it is unreliable or adds nothing."""
    environment, diagnosis = state.environments[event.id], event.diagnosis
    if not event.held_still and environment.discards < DISCARD_LIMIT:
        return _after_scan(state, environment.after_discard(now)), []
    known = {cause for each in state.hit_by_driver for cause in each.driver_errors}
    if driver_faults(diagnosis.report) - known and not environment.doubts_driver:
        return _after_scan(state, environment.confirming_driver_error(now)), []
    if waiting := environment.after_postponed_probes(diagnosis, now):
        return _after_scan(state, waiting), []
    return state, [events.Record(event.id, diagnosis)]


def _recorded(state: State, event: events.Recorded, now: float) -> Result:
    before, diagnosis = state.environments[event.id], event.diagnosis
    environment = before.after_result(diagnosis, now)
    if diagnosis.report.frameworks:
        state = replace(state, machine=diagnosis.machine)
    if diagnosis.report.unused_gpu:
        state = replace(state, has_news_of_unused_gpu=True)
    if before.driver_errors - driver_faults(diagnosis.report):  # the others may have recovered too
        others = (each for each in state.hit_by_driver if each.is_at_rest)
        state = _with(state, *(each.with_scan_wanted(now, reprobe=False) for each in others))
    return _after_scan(state, environment), [*_one_time_notices(before, environment, diagnosis)]


def _one_time_notices(
    before: WatchedEnvironment, environment: WatchedEnvironment, diagnosis: Diagnosis
) -> Iterator[Effect]:
    """Yield the offers of deeper tests, and the warnings that cannot wait. An error's alert takes their place."""
    report = environment.report
    if report.errors or not report.is_for_gpu:
        return
    if report.needs_adding and any(change.kind is ChangeKind.PACKAGE for change in report.changes):
        yield events.TellOnce(f"tests offered in {to_json(report.id)}", notices.offer_to_test(report))
    is_of_interest = environment.known.named or diagnosis.is_project_active
    if diagnosis.report.smoke_offer and environment.is_final and is_of_interest:
        yield events.TellOnce(f"smoke runs offered in {to_json(diagnosis.project)}", notices.offer_smoke_runs(report))
    lock, known = diagnosis.report.lock_finding, before.report.lock_finding
    if before.result and lock and lock.is_alarm and not (known and known.title == lock.title):
        yield events.TellOnce(None, notices.bad_lock(report, lock))
    for warning in (each for each in report.alarms if each.kind is Kind.RUN_DIFFERS):
        milestone = f"told of {to_json([report.id, str(warning.cause)])}"
        yield events.TellOnce(milestone, notices.silent_change(report, warning))


def _with(state: State, *changed: WatchedEnvironment) -> State:
    return replace(state, environments={**state.environments, **{each.known.id: each for each in changed}})


def _with_scans_wanted(state: State, event: events.ScanAll, now: float) -> State:
    wanted = (
        each.with_scan_wanted(now + event.delay_s, reprobe=event.reprobe, every_test=event.every_test)
        for each in state.environments.values()
    )
    return _with(state, *wanted)


def _after_scan(state: State, environment: WatchedEnvironment) -> State:
    return replace(_with(state, environment), scans=state.scans + 1)


def _discovered(state: State, event: events.Discovered, now: float) -> State:
    # An upgrade removes the framework briefly. Only a scan, which waits for the installer, can tell if it is gone.
    had_framework = {id for id, each in state.environments.items() if each.report.frameworks or each.report.errors}
    had_framework.update(event.remembered)
    environments = {}
    for candidate in (*event.wanted, *(each for each in event.without_framework if each.known.id in had_framework)):
        environment = state.environments.get(candidate.known.id) or WatchedEnvironment(candidate, Settling(now))
        if environment.candidate.policy != candidate.policy:
            environment = environment.with_scan_wanted(now, reprobe=True)
        environments[candidate.known.id] = replace(environment, candidate=candidate)
    alerts = dict(state.alerts)
    # Reset the alerts of deleted environments, so that errors in a new one at the same path are announced.
    alerts |= {id: AlertState() for id in event.deleted if id in alerts and id not in environments}
    if event.is_first_ever:
        unnamed = (each.known.id for each in event.wanted if not each.known.named)
        alerts |= {id: AlertState(standing=Standing.INHERITED) for id in unnamed}
    return replace(state, environments=environments, alerts=alerts)


def _tick(state: State, tick: events.Tick, now: float) -> Result:
    if state.paused:
        return state, []
    state = _with(state, *(_postponed_if_needed(environment, tick, now) for environment in state.active(now)))
    effects: list[Effect] = []
    if state.delivery.is_over(now):
        state, effects = _alert(state, now)
    if state.has_news_of_unused_gpu and state.is_idle:
        reports = (each.report for each in state.environments.values() if each.is_shown)
        effects.append(events.ReportUnusedGpu([each for each in reports if each.unused_gpu and not each.errors]))
        state = replace(state, has_news_of_unused_gpu=False)
    # One scan of each kind runs at a time, so that a slow probe never holds up the checks.
    if not state.in_phase(Checking) and (environment := _most_urgent(state.in_phase(Settling, AwaitingRetry), now)):
        policy = environment.candidate.policy
        if not policy.no_probe_because:
            policy = replace(policy, no_probe_because=say("the tests have not run yet"), probes_follow=True)
        state = _with(state, replace(environment, phase=Checking()))
        effects.append(events.StartScan(environment.known.id, policy, environment.quiet_needed(now)))
    environment = _most_urgent(state.in_phase(AwaitingProbe), now)
    if environment and environment.changed_at is not None:
        preemptible = (each for each in state.in_phase(Probing) if each.changed_at is None and not each.has_given_way)
        state = _with(state, *(each.preempted(now) for each in preemptible))
    if environment and not state.in_phase(Probing):
        state = _with(state, replace(environment, phase=Probing()))
        in_a_hurry, is_retry = not environment.wants_every_test, environment.is_retrying_probes
        policy = replace(environment.candidate.policy, in_a_hurry=in_a_hurry, is_retry=is_retry)
        policy = replace(policy, is_asked_for=environment.is_asked_for, is_unattended=not environment.is_asked_for)
        effects.append(events.StartScan(environment.known.id, policy, environment.quiet_needed(now)))
    return _with_driver_retry(state, now), effects


def _with_driver_retry(state: State, now: float) -> State:
    """Rescan one environment for each driver error, on behalf of all the environments with that error."""
    if not (hit := state.hit_by_driver):
        return replace(state, driver_retry=DRIVER_RETRY)
    if not state.driver_retry.is_over(now):
        return state
    if state.driver_retry.due is not None:
        chosen = {cause: each for each in reversed(hit) if each.is_at_rest for cause in each.driver_errors}
        state = _with(state, *(each.with_scan_wanted(now, reprobe=False) for each in chosen.values()))
    return replace(state, driver_retry=state.driver_retry.after_failure(now))


def _postponed_if_needed(environment: WatchedEnvironment, tick: events.Tick, now: float) -> WatchedEnvironment:
    """Postpone an environment's scan if an installer is changing it, or if a needless retry would wake the GPU."""
    if environment.known.id in tick.being_installed:
        return environment.waiting_for_installer(now)
    environment = replace(environment, installing_since=None)
    is_retry = isinstance(environment.phase, AwaitingProbe) and environment.probe_again_at is not None
    if tick.gpu_is_asleep and is_retry and not environment.report.errors:
        return replace(environment, phase=AwaitingProbe(now + BUSY_RETRY_S), probe_again_at=now + BUSY_RETRY_S)
    return environment


def _most_urgent(environments: Iterable[WatchedEnvironment], now: float) -> WatchedEnvironment | None:
    return min((each for each in environments if each.is_due(now)), key=lambda each: each.urgency, default=None)


def _alert(state: State, now: float) -> Result:
    """Request the next notice that is due. The `Announced` reply calls this again, until none is left."""
    environments = list(state.environments.values())
    state = replace(state, alerts=silently_updated(environments, state.alerts))
    if not state.checks_are_done(now):
        announcement = early_announcement(environments, state.alerts, now)
        return state, [announcement] if announcement else []
    if announcement := next_announcement(environments, state.alerts, probes_are_done=state.probes_are_done):
        return state, [announcement]
    return replace(state, delivery=Backoff()), []
