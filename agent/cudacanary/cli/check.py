"""`cudacanary check`."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from cudacanary.cli import complain
from cudacanary.cli.context import Context
from cudacanary.codec import to_json
from cudacanary.diagnose import diagnose
from cudacanary.diagnosis import Diagnosis, Past, Policy
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.known import WHERE_LOOKED
from cudacanary.report import Finding, Machine, Outcome, Report, Severity, Status, overall_status
from cudacanary.text import listing, printable


def check(words: Sequence[str], *, as_json: bool, probe: bool, require_gpu: bool) -> int:
    context = Context()
    targets = [(word, True) for word in words] or [(known.id, known.named) for known in context.known()]
    diagnoses: dict[str, Diagnosis] = {}
    passed_over, failures = [], 0
    for word, named in targets:
        try:
            environment = context.resolve(word)
            if environment.id not in diagnoses:
                with _progress(environment.name) as progress:
                    diagnosis = _diagnose(context, environment, probe, progress)
                if named or diagnosis.report.frameworks:
                    diagnoses[environment.id] = diagnosis
                else:
                    passed_over.append(environment.id)
        except (CanaryError, OSError) as error:
            complain(error)
            failures += 1
    if failures and not diagnoses:
        return 2

    reports = tuple(diagnosis.report for diagnosis in diagnoses.values())
    machine = next((d.machine for d in diagnoses.values() if d.report.frameworks), Machine())
    report = Report(overall_status(environment.status for environment in reports), machine, reports)
    if as_json:
        print(to_json(report, indent=2))
    else:
        from cudacanary.cli.render import print_report

        print_report(report)
    if not any(environment.frameworks for environment in reports):
        _explain_nothing_found(passed_over, searched=not words)

    ran = any(f.probe.outcome is Outcome.PASSED for environment in reports for f in environment.frameworks)
    if report.status is Status.BROKEN or (require_gpu and not ran):
        return 1
    return 2 if failures else 0


def _diagnose(context: Context, environment: Environment, probe: bool, progress: Callable[[str], None]) -> Diagnosis:
    """A history that cannot be used costs the comparison, not the diagnosis."""
    try:
        past, remember = context.history.past(environment.id), True
    except CanaryError as error:
        complain(error)
        past, remember = Past(), False
    policy = Policy(run_scripts=probe, no_probe_because=None if probe else "--no-probe was given")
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


def _explain_nothing_found(passed_over: Sequence[str], *, searched: bool) -> None:
    if searched:
        seen = f": {listing(passed_over, 5)}" if passed_over else ""
        complain(f"found no GPU framework. Looked in {WHERE_LOOKED}{seen}")
    complain("to check another environment, name it: cudacanary check /path/to/environment")
