"""`cudacanary check`."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cudacanary.cli import complain
from cudacanary.cli.context import Context
from cudacanary.codec import to_json
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import Finding, Machine, Outcome, Report, Severity, Status, overall_status
from cudacanary.text import listing, printable


def check(words: Sequence[str], *, as_json: bool, probe: bool, require_gpu: bool) -> int:
    context = Context()
    report, failures = diagnose_all(context, words, probe=probe)
    if failures and not report.environments:
        return 2
    if as_json:
        print(to_json(report, indent=2))
    else:
        from cudacanary.presentation.report_text import print_report

        print_report(report)
    frameworks = [framework for environment in report.environments for framework in environment.frameworks]
    if not frameworks:
        explain_nothing_found(context, searched=not words)
    if report.status is Status.BROKEN or (
        require_gpu and not any(f.probe.outcome is Outcome.PASSED for f in frameworks)
    ):
        return 1
    return 2 if failures else 0


def diagnose_all(context: Context, words: Sequence[str], *, probe: bool) -> tuple[Report, int]:
    """Also returns how many could not be checked. Each of those has had its line on stderr."""
    settings = context.settings
    diagnoses: dict[str, Diagnosis] = {}
    failures = 0
    for target in words or context.known():
        try:
            known = context.named(target) if isinstance(target, str) else target
            if known.id not in diagnoses:
                diagnosis = diagnose_one(context, known, probe=probe)
                if known.named or diagnosis.report.is_for_gpu:
                    report = replace(diagnosis.report, source=known.source, needs_adding=known.needs_adding(settings))
                    diagnoses[known.id] = replace(diagnosis, report=report)
        except (CanaryError, OSError) as error:
            complain(error)
            failures += 1
    reports = tuple(diagnosis.report for diagnosis in diagnoses.values())
    machine = next((d.machine for d in diagnoses.values() if d.report.frameworks), Machine())
    return Report(overall_status(environment.status for environment in reports), machine, reports), failures


def diagnose_one(context: Context, known: KnownEnvironment, *, probe: bool) -> Diagnosis:
    policy = known.policy(context.settings)
    with _progress(known.name) as progress:
        return _diagnose(context, context.resolve(known.id), policy if probe else policy.without_probes(), progress)


def _diagnose(context: Context, environment: Environment, policy: Policy, progress: Callable[[str], None]) -> Diagnosis:
    """A history that cannot be used costs the comparison, not the diagnosis."""
    try:
        past, remember = context.history.past(environment.id), True
    except CanaryError as error:
        complain(error)
        past, remember = Past(), False
    diagnosis = diagnose(environment, context.variables, context.host, past, policy, progress)
    report = diagnosis.report
    if diagnosis.footprint.moved() or (report.errors and _is_being_installed(environment)):
        note = Finding("install-in-progress", Severity.NOTE, "It is being changed: check again when that has finished")
        report = replace(report, findings=(*report.findings, note))
    elif remember:
        try:
            report = context.history.record(diagnosis, "check")
        except CanaryError as error:
            complain(error)
    return replace(diagnosis, report=report)


def _is_being_installed(environment: Environment) -> bool:
    from cudacanary.installers.activity import running_installers

    return any(not i.everywhere and i.touches(environment.prefix) for i in running_installers())


@contextlib.contextmanager
def _progress(name: str) -> Iterator[Callable[[str], None]]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as spinner:
        yield lambda doing: spinner.update(Text(printable(f"{name}: {doing}")))


def explain_nothing_found(context: Context, *, searched: bool) -> None:
    if searched:
        from cudacanary.discovery.search import WHERE_LOOKED

        others = [known.id for known in context.discovery.others]
        complain(f"found no GPU framework. Looked in {WHERE_LOOKED}" + (f": {listing(others, 5)}" if others else ""))
    complain("to check another environment, name it: cudacanary check /path/to/environment")
