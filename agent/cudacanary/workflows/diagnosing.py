"""Diagnose an environment, and record the result in the history."""

import contextlib
import functools

from msgspec.structs import replace

from cudacanary.diagnosis.pipeline import diagnose, is_still_current
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.history.store import Recorder
from cudacanary.installers.activity import is_being_installed
from cudacanary.inventory.environment import Environment
from cudacanary.messages import say
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Finding, Kind, Trait
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport
from cudacanary.probes.session import EarlierPackages
from cudacanary.system.processes.instance import Request, agent_is_running, send_request
from cudacanary.workflows.context import Context


def diagnose_one(
    context: Context,
    known: KnownEnvironment,
    *,
    probe: bool,
    to_keep: bool = False,
    by: Recorder = "check",
    every_program: bool = False,
) -> Diagnosis:
    """Diagnose an environment and record the result. If the history cannot be used, diagnose without a baseline.

    With `to_keep`, the state is recorded even if it has no framework, because a kept state needs a number. With
    `every_program`, a smoke run is repeated even if no change has reached it.
    """
    environment, policy = context.resolve(known.id), known.policy(context.settings)
    try:
        baselines, remember = context.history.baselines(environment.id), True
    except CanaryError as error:
        context.dialog.complain(error)
        baselines, remember = Baselines(), False
    with context.dialog.progress(known.name) as progress:
        policy = replace(policy, is_asked_for=every_program) if probe else policy.without_probes()
        earlier = _earlier_packages(context, environment, policy) if probe else None
        diagnosis = diagnose(environment, context.variables, context.host, baselines, policy, progress, earlier=earlier)
    report = diagnosis.report
    is_current = is_still_current(diagnosis, environment, context.variables, context.host, baselines, policy)
    if not is_current or ((report.errors or diagnosis.footprint.moved()) and is_being_installed(environment.prefix)):
        note = Finding.note(Kind.INSTALL_IN_PROGRESS, say("It is being changed: check again when that has finished"))
        report = replace(report, findings=(*report.findings, note))
    elif remember:
        try:
            context.history.record(diagnosis, by, even_without_framework=to_keep)
            report = context.with_kept(report)
        except CanaryError as error:
            context.dialog.complain(error)
    _ask_agent_to_recheck(context, report, has_probed=policy.no_probe_because is None)
    return replace(diagnosis, report=report)


def _earlier_packages(context: Context, environment: Environment, policy: Policy) -> EarlierPackages:
    # These take a while to load, and a check without probes makes no copy.
    from cudacanary.repair.trials.earlier import with_earlier_packages
    from cudacanary.repair.trials.trial_copy import Original

    original = Original(environment, context.variables, context.host, policy)
    return functools.partial(with_earlier_packages, original, context.folders)


def _ask_agent_to_recheck(context: Context, report: EnvironmentReport, *, has_probed: bool) -> None:
    """Ask the agent to check again if it shows an error that is gone here. With its own variables it may remain."""
    if not agent_is_running(context.folders):
        return
    shown = (error for each in context.agents_report.environments if each.id == report.id for error in each.errors)
    gone = {error.kind for error in shown} - {error.kind for error in report.errors}
    if any(has_probed or not kind.has(Trait.FOUND_BY_RUNNING) for kind in gone):
        with contextlib.suppress(CanaryError, OSError):  # the agent retries later anyway
            send_request(context.folders, Request.RETRY)
