"""Helpers shared by the commands that diagnose environments."""

from collections.abc import Sequence

from msgspec.structs import replace

from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.messages import listing, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.report import EnvironmentReport, Machine, Report, overall_status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.labels import SEARCHED_PLACES
from cudacanary.presentation.terminal import complain
from cudacanary.system.host import system_name
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.reports import with_packages


def print_as_json(report: EnvironmentReport, machine: Machine) -> None:
    print(report_to_json(Report(report.status, machine, (report,)), indent=2))


def diagnose_all(
    context: Context, envs: Sequence[str], *, probe: bool, described: Driver | None = None
) -> tuple[Report, int]:
    """Return the report and the number of environments that could not be checked. Print those errors on stderr."""
    settings = context.settings
    diagnoses: dict[str, Diagnosis] = {}
    failures = 0
    for target in envs or context.known():
        try:
            known = context.named(target) if isinstance(target, str) else target
            if known.id not in diagnoses:
                if described:
                    diagnosis = _diagnose_for(described, context, known, may_run_code=probe)
                else:
                    diagnosis = diagnose_one(context, known, probe=probe, every_program=True)
                if known.named or diagnosis.report.is_for_gpu:
                    report = with_packages(diagnosis.report, diagnosis.snapshot)
                    report = replace(report, source=known.source, needs_adding=known.needs_adding(settings))
                    diagnoses[known.id] = replace(diagnosis, report=report)
        except (CanaryError, OSError) as error:
            context.dialog.complain(error)
            failures += 1
    reports = tuple(diagnosis.report for diagnosis in diagnoses.values())
    machine = next((d.machine for d in diagnoses.values() if d.report.frameworks), Machine())
    machine = replace(machine, system=system_name())
    return Report(overall_status(environment.status for environment in reports), machine, reports), failures


def explain_nothing_found(context: Context, *, searched: bool) -> None:
    if searched:
        message = say("found no GPU framework. Looked in {places}", places=SEARCHED_PLACES)
        if others := [known.id for known in context.discovery.others]:
            message = say("{nothing}: {environments}", nothing=message, environments=listing(others, 5))
        complain(message)
    complain(say("to check another environment, name it: cudacanary check /path/to/environment"))


def _diagnose_for(described: Driver, context: Context, known: KnownEnvironment, *, may_run_code: bool) -> Diagnosis:
    """Diagnose for other hardware. The history is neither read nor written, because it applies only to this machine."""
    policy = known.policy(context.settings)
    reason = say("only the files can be judged for other hardware")
    policy = replace(policy, may_run_code=policy.may_run_code and may_run_code, no_probe_because=reason)
    environment = context.resolve(known.id)
    return diagnose(environment, context.variables, context.host, Baselines(), policy, described=described)
