"""Decide what to tell the user.

Nothing is queued. The latest results are compared with what the user has been told, so an alert
that could not be delivered is tried again, and one that has gone stale never is.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from cudacanary.inventory.environment.locate import identities_match
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.finding import Finding, Kind, Trait
from cudacanary.model.report import EnvironmentReport, Outcome
from cudacanary.monitor.scheduling.environment import WatchedEnvironment
from cudacanary.monitor.scheduling.events import Announce
from cudacanary.presentation import notices

# How long a machine-wide error waits to show up in other environments, so that one alert can name them all.
GATHER_S = 2.0

Alerts = Mapping[str, AlertState]
"""What the user has been told, by environment id. A missing environment has the default state."""


def state_of(environment: WatchedEnvironment, alerts: Alerts) -> AlertState:
    """Return an environment's alert state. A recreated environment starts afresh, so the same errors alert again."""
    state = alerts.get(environment.known.id, AlertState())
    is_recreated = state.birth and environment.birth and not identities_match(state.birth, environment.birth)
    return AlertState() if is_recreated and environment.report.errors else state


def was_already_broken(environment: WatchedEnvironment, alerts: Alerts) -> bool:
    """Return whether an environment that the user did not name has been broken since before the agent first ran."""
    is_old = state_of(environment, alerts).standing is not Standing.CURRENT
    return is_old and not environment.known.named and bool(environment.report.errors)


def silently_updated(environments: Sequence[WatchedEnvironment], alerts: Alerts) -> Alerts:
    """Return the alert states with every change applied that needs no notice."""
    everywhere = [cause for environment in environments for cause in state_of(environment, alerts).announced]
    updated = dict(alerts)
    for environment in environments:
        report, state = environment.report, state_of(environment, alerts)
        if _awaits_summary(environment, alerts):
            if environment.is_final and not report.errors:
                state = AlertState()
        else:
            # A machine-wide cause is announced once, for whichever environments it hits first.
            shared = [e for e in _unannounced(environment, alerts) if e.machine_wide and e.cause in everywhere]
            state = _with_announced(state, shared)
            if _is_conclusive(environment):
                state = _without_fixed(state, report)
        if state.announced and report.errors:
            state = replace(state, birth=environment.birth or state.birth)
        if state != state_of(environment, alerts):
            updated[report.id] = state
    return updated


def next_announcement(
    environments: Sequence[WatchedEnvironment], alerts: Alerts, *, probes_are_done: bool
) -> Announce | None:
    """Return the most urgent notice that is due. Good news waits for `probes_are_done`, to be sent as one notice."""
    current = [environment for environment in environments if not _awaits_summary(environment, alerts)]
    inherited = [environment for environment in environments if _awaits_summary(environment, alerts)]
    if breakage := _breakage(current, alerts):
        return breakage
    return (_recovery(current, alerts) or _summary(inherited)) if probes_are_done else None


def early_announcement(environments: Sequence[WatchedEnvironment], alerts: Alerts, now: float) -> Announce | None:
    """Return a breakage alert that should not wait for the checks of other environments to finish."""
    checked = [each for each in environments if not each.awaits_checks(now) and not _awaits_summary(each, alerts)]
    for environment in checked:
        if not (errors := _unannounced(environment, alerts)):
            continue
        if not errors[0].machine_wide or now >= environment.broken_at + GATHER_S:
            return _breakage([environment, *(other for other in checked if other is not environment)], alerts)
    return None


def _breakage(environments: Sequence[WatchedEnvironment], alerts: Alerts) -> Announce | None:
    for environment in environments:
        if not (errors := _unannounced(environment, alerts)):
            continue
        if errors[0].machine_wide:
            named = errors[:1]
            hit = [each for each in environments if any(e.cause == named[0].cause for e in _unannounced(each, alerts))]
        else:
            named, hit = [error for error in errors if not error.machine_wide], [environment]
        # Mark only the errors that the notice names as announced. The others get the next notice.
        told = {each.known.id: _with_announced(state_of(each, alerts), named) for each in hit}
        return Announce(notices.breakage([each.report for each in hit], named), told)
    return None


def _recovery(environments: Sequence[WatchedEnvironment], alerts: Alerts) -> Announce | None:
    fixed = [e for e in environments if _is_conclusive(e) and not e.report.errors and state_of(e, alerts).announced]
    proven = [each for each in fixed if _is_proven_fixed(each.report, state_of(each, alerts))]
    if not fixed:
        return None
    reports = [environment.report for environment in proven or fixed]
    broken = [name for environment in proven or fixed for name in state_of(environment, alerts).broken]
    notice = notices.recovery(reports, broken, proven=bool(proven))
    return Announce(notice, {report.id: AlertState() for report in reports})


def _summary(inherited: Sequence[WatchedEnvironment]) -> Announce | None:
    if not (broken := [each.report for each in inherited if each.is_final and each.report.errors]):
        return None
    already_broken = AlertState(standing=Standing.ALREADY_BROKEN)
    told = {report.id: _with_announced(already_broken, report.errors) for report in broken}
    return Announce(notices.already_broken(broken), told)


def _awaits_summary(environment: WatchedEnvironment, alerts: Alerts) -> bool:
    return not environment.known.named and state_of(environment, alerts).standing is Standing.INHERITED


def _unannounced(environment: WatchedEnvironment, alerts: Alerts) -> list[Finding]:
    state = state_of(environment, alerts)
    return [error for error in environment.report.errors if not state.has_announced(error.cause)]


def _with_announced(state: AlertState, errors: Sequence[Finding]) -> AlertState:
    announced = dict.fromkeys([*state.announced, *(error.cause for error in errors)])
    broken = dict.fromkeys([*state.broken, *(name for error in errors for name in error.victims)])
    return replace(state, announced=tuple(announced), broken=tuple(broken))


def _is_conclusive(environment: WatchedEnvironment) -> bool:
    """Return whether an error that is missing from the result is really gone."""
    report = environment.report
    return environment.is_final and report.is_complete and not report.has(Kind.ENVIRONMENT_AWAY)


def _without_fixed(state: AlertState, report: EnvironmentReport) -> AlertState:
    """Forget the errors that are gone, so that they alert again if they return. A recovery notice clears the last."""
    if not report.errors:
        # Deleting the environment, or accepting that its framework is gone, clears the errors but is not a recovery.
        return state if state.announced and (report.frameworks or report.imports) else AlertState()
    remaining = tuple(error.cause for error in report.errors if state.has_announced(error.cause))
    return replace(state, announced=remaining) if remaining else state


def _is_proven_fixed(report: EnvironmentReport, state: AlertState) -> bool:
    """Return whether the errors are verified as fixed. An error also vanishes if it is muted or its test is skipped."""
    kinds = [cause.kind for cause in state.announced]
    if any(kind.has(Trait.REMEMBERED) and not report.has_passed(kind) for kind in kinds):
        return False
    with_cuda = [framework for framework in report.frameworks if framework.cuda and not framework.incidental]
    if with_cuda and all(framework.probe.outcome is Outcome.PASSED for framework in with_cuda):
        return True
    is_muted = any(state.has_announced(finding.cause) for finding in report.findings)
    return not is_muted and all(kind.has(Trait.REMEMBERED) or not kind.has(Trait.FOUND_BY_RUNNING) for kind in kinds)
