"""Decide what to tell the user.

Nothing is queued. The latest results are compared with what the user has been told, so an alert
that could not be delivered is tried again, and one that has gone stale never is.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from cudacanary.inventory.environment.identity import is_same_life
from cudacanary.model.alerts import AlertState, Standing
from cudacanary.model.finding import Finding, Kind, Trait
from cudacanary.model.report import EnvironmentReport, Outcome
from cudacanary.monitor.scheduling.environment import WatchedEnvironment
from cudacanary.monitor.scheduling.events import Announce
from cudacanary.presentation import notices

# How long an error of the whole machine waits for other environments to show it, so that one alert names them all.
GATHER_S = 2.0

Alerts = Mapping[str, AlertState]
"""What the user has been told, by environment. One that is not in it has the default state."""


def state_of(environment: WatchedEnvironment, alerts: Alerts) -> AlertState:
    """The errors of a new environment in the place of an old one are news, even if they are the same."""
    state = alerts.get(environment.known.id, AlertState())
    is_another = state.birth and environment.birth and not is_same_life(state.birth, environment.birth)
    return AlertState() if is_another and environment.report.errors else state


def was_already_broken(environment: WatchedEnvironment, alerts: Alerts) -> bool:
    """Whether it has been broken since before the agent's first start, and the user has not asked about it."""
    is_old = state_of(environment, alerts).standing is not Standing.CURRENT
    return is_old and not environment.known.named and bool(environment.report.errors)


def updated_in_silence(environments: Sequence[WatchedEnvironment], alerts: Alerts) -> Alerts:
    """The alert states after every change that needs no notice."""
    everywhere = [cause for environment in environments for cause in state_of(environment, alerts).announced]
    updated = dict(alerts)
    for environment in environments:
        report, state = environment.report, state_of(environment, alerts)
        if _awaits_summary(environment, alerts):
            if environment.is_final and not report.errors:
                state = AlertState()
        else:
            # A machine-wide cause is announced once, for whichever environments it hits first.
            state = _with(
                state, [e for e in _unannounced(environment, alerts) if e.machine_wide and e.cause in everywhere]
            )
            if _is_conclusive(environment):
                state = _without_mended(state, report)
        if state.announced and report.errors:
            state = replace(state, birth=environment.birth or state.birth)
        if state != state_of(environment, alerts):
            updated[report.id] = state
    return updated


def next_announcement(
    environments: Sequence[WatchedEnvironment], alerts: Alerts, *, probes_are_done: bool
) -> Announce | None:
    """The most urgent notice that is due. Good news waits until `probes_are_done`, so that it comes as one."""
    current = [environment for environment in environments if not _awaits_summary(environment, alerts)]
    inherited = [environment for environment in environments if _awaits_summary(environment, alerts)]
    if breakage := _breakage(current, alerts):
        return breakage
    return (_recovery(current, alerts) or _summary(inherited)) if probes_are_done else None


def early_announcement(environments: Sequence[WatchedEnvironment], alerts: Alerts, now: float) -> Announce | None:
    """The breakage that is not to wait, while other environments are still being checked."""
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
        # Only what the notice names counts as told. Any other error gets the next one.
        told = {each.known.id: _with(state_of(each, alerts), named) for each in hit}
        return Announce(notices.breakage([each.report for each in hit], named), told)
    return None


def _recovery(environments: Sequence[WatchedEnvironment], alerts: Alerts) -> Announce | None:
    mended = [e for e in environments if _is_conclusive(e) and not e.report.errors and state_of(e, alerts).announced]
    proven = [
        environment for environment in mended if _is_proven_mended(environment.report, state_of(environment, alerts))
    ]
    if not mended:
        return None
    reports = [environment.report for environment in proven or mended]
    broken = [name for environment in proven or mended for name in state_of(environment, alerts).broken]
    notice = notices.recovery(reports, broken, proven=bool(proven))
    return Announce(notice, {report.id: AlertState() for report in reports})


def _summary(inherited: Sequence[WatchedEnvironment]) -> Announce | None:
    if not (broken := [each.report for each in inherited if each.is_final and each.report.errors]):
        return None
    told = {report.id: _with(AlertState(standing=Standing.ALREADY_BROKEN), report.errors) for report in broken}
    return Announce(notices.already_broken(broken), told)


def _awaits_summary(environment: WatchedEnvironment, alerts: Alerts) -> bool:
    return not environment.known.named and state_of(environment, alerts).standing is Standing.INHERITED


def _unannounced(environment: WatchedEnvironment, alerts: Alerts) -> list[Finding]:
    state = state_of(environment, alerts)
    return [error for error in environment.report.errors if not state.has_announced(error.cause)]


def _with(state: AlertState, errors: Sequence[Finding]) -> AlertState:
    announced = dict.fromkeys([*state.announced, *(error.cause for error in errors)])
    broken = dict.fromkeys([*state.broken, *(victim for error in errors for victim in error.victims)])
    return replace(state, announced=tuple(announced), broken=tuple(broken))


def _is_conclusive(environment: WatchedEnvironment) -> bool:
    """Whether an error that its result lacks is really gone."""
    report = environment.report
    return environment.is_final and report.is_complete and not report.has(Kind.ENVIRONMENT_AWAY)


def _without_mended(state: AlertState, report: EnvironmentReport) -> AlertState:
    """The state without the errors that are gone, so that each is news if it returns. The last goes with its notice."""
    if not report.errors:
        # Deleting the environment, or accepting that its framework is gone, ends the trouble but repairs nothing.
        return state if state.announced and (report.frameworks or report.imports) else AlertState()
    standing = tuple(error.cause for error in report.errors if state.has_announced(error.cause))
    return replace(state, announced=standing) if standing else state


def _is_proven_mended(report: EnvironmentReport, state: AlertState) -> bool:
    """Whether the errors are shown to be mended. One also goes when it is muted, or when its test does not run."""
    kinds = [cause.kind for cause in state.announced]
    if any(kind.has(Trait.REMEMBERED) for kind in kinds) and not report.imports_passed:
        return False
    with_cuda = [framework for framework in report.frameworks if framework.cuda and not framework.incidental]
    if with_cuda and all(framework.probe.outcome is Outcome.PASSED for framework in with_cuda):
        return True
    is_muted = any(state.has_announced(finding.cause) for finding in report.findings)
    return not is_muted and all(kind.has(Trait.REMEMBERED) or not kind.has(Trait.FOUND_BY_RUNNING) for kind in kinds)
