"""What the commands that diagnose share: checking and recording, and saying that nothing was found."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from cudacanary.cli import complain
from cudacanary.cli.context import Context
from cudacanary.diagnosis.pipeline import diagnose, has_held_still
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind, Trait
from cudacanary.model.report import EnvironmentReport, Machine, Report, overall_status
from cudacanary.model.report_json import report_to_json
from cudacanary.model.snapshot import Snapshot
from cudacanary.presentation.language import translated_for
from cudacanary.sentences import commands as say
from cudacanary.sentences import common
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.host import system_name
from cudacanary.system.instance import Request, agent_is_running, send_request
from cudacanary.text import printable


def print_as_json(report: EnvironmentReport, machine: Machine) -> None:
    print(report_to_json(Report(report.status, machine, (report,)), indent=2))


def diagnose_all(
    context: Context, words: Sequence[str], *, probe: bool, described: Driver | None = None
) -> tuple[Report, int]:
    """The report, and how many environments could not be checked. Each of those has had its line on stderr."""
    settings = context.settings
    diagnoses: dict[str, Diagnosis] = {}
    failures = 0
    for target in words or context.known():
        try:
            known = context.named(target) if isinstance(target, str) else target
            if known.id not in diagnoses:
                if described:
                    diagnosis = _diagnose_for(described, context, known, may_run_code=probe)
                else:
                    diagnosis = diagnose_one(context, known, probe=probe)
                if known.named or diagnosis.report.is_for_gpu:
                    report = with_packages(diagnosis.report, diagnosis.snapshot)
                    report = replace(report, source=known.source, needs_adding=known.needs_adding(settings))
                    diagnoses[known.id] = replace(diagnosis, report=report)
        except (CanaryError, OSError) as error:
            complain(error)
            failures += 1
    reports = tuple(diagnosis.report for diagnosis in diagnoses.values())
    machine = next((d.machine for d in diagnoses.values() if d.report.frameworks), Machine())
    machine = replace(machine, system=system_name())
    return Report(overall_status(environment.status for environment in reports), machine, reports), failures


def with_packages(report: EnvironmentReport, snapshot: Snapshot) -> EnvironmentReport:
    """The report with all that `compare` and the reader of a bug report need."""
    return replace(report, python=snapshot.python or None, packages=snapshot.versions)


def _diagnose_for(described: Driver, context: Context, known: KnownEnvironment, *, may_run_code: bool) -> Diagnosis:
    """What has worked here says nothing about other hardware, so the history is neither read nor written."""
    policy = known.policy(context.settings)
    policy = replace(policy, may_run_code=policy.may_run_code and may_run_code, no_probe_because=say.OTHER_HARDWARE())
    return diagnose(
        context.resolve(known.id), context.variables, context.host, Baselines(), policy, described=described
    )


def diagnose_one(context: Context, known: KnownEnvironment, *, probe: bool, to_keep: bool = False) -> Diagnosis:
    """Diagnose and record. A history that cannot be used costs the comparison, not the diagnosis.

    A state that is `to_keep` needs its number, and so is recorded even if it has no framework.
    """
    environment, policy = context.resolve(known.id), known.policy(context.settings)
    try:
        baselines, remember = context.history.baselines(environment.id), True
    except CanaryError as error:
        complain(error)
        baselines, remember = Baselines(), False
    with _progress(known.name) as progress:
        policy = policy if probe else policy.without_probes()
        diagnosis = diagnose(environment, context.variables, context.host, baselines, policy, progress)
    report = diagnosis.report
    is_current = has_held_still(diagnosis, environment, context.variables, context.host, baselines, policy)
    if not is_current or ((report.errors or diagnosis.footprint.moved()) and _is_being_installed(environment)):
        note = Finding.note(Kind.INSTALL_IN_PROGRESS, say.BEING_CHANGED())
        report = replace(report, findings=(*report.findings, note))
    elif remember:
        try:
            context.history.record(diagnosis, "check", even_without_framework=to_keep)
            report = context.with_kept(report)
        except CanaryError as error:
            complain(error)
    _tell_agent_of_mends(context, report, has_probed=policy.no_probe_because is None)
    return replace(diagnosis, report=report)


def _tell_agent_of_mends(context: Context, report: EnvironmentReport, *, has_probed: bool) -> None:
    """Have the agent look again if it shows an error that is gone here. Its own variables may still bring it."""
    if not agent_is_running(context.folders):
        return
    shown = (error for each in context.agents_report.environments if each.id == report.id for error in each.errors)
    gone = {error.kind for error in shown} - {error.kind for error in report.errors}
    if any(has_probed or not kind.has(Trait.FOUND_BY_RUNNING) for kind in gone):
        with contextlib.suppress(CanaryError, OSError):  # it tries again by itself
            send_request(context.folders, Request.RETRY)


def _is_being_installed(environment: Environment) -> bool:
    from cudacanary.installers.activity import is_being_installed

    return is_being_installed(environment.prefix)


@contextlib.contextmanager
def _progress(name: str) -> Iterator[Callable[[Message], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as spinner:
        yield lambda doing: spinner.update(Text(printable(f"{name}: {translated_for(sys.stderr, doing)}")))


def explain_nothing_found(context: Context, *, searched: bool) -> None:
    if searched:
        nothing = say.NOTHING_FOUND(places=common.WHERE_LOOKED())
        others = [known.id for known in context.discovery.others]
        complain(say.WITH_OTHERS(nothing=nothing, environments=listing(others, 5)) if others else nothing)
    complain(say.NAME_ANOTHER())
