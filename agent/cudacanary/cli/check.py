"""`cudacanary check`."""

from collections.abc import Sequence

from cudacanary.cli import complain
from cudacanary.cli.diagnosing import diagnose_all, explain_nothing_found
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.model.report import Status
from cudacanary.model.report_json import report_to_json


def check(
    words: Sequence[str], gpu: str | None, driver: str | None, *, as_json: bool, probe: bool, require_gpu: bool
) -> int:
    context, described = terminal_context(), None
    if gpu is not None or driver is not None:
        from cudacanary.cli.hardware import hardware

        described = hardware(context, gpu, driver)
    report, failures = diagnose_all(context, words, probe=probe, described=described)
    if failures and not report.environments:
        return 2
    if as_json:
        print(report_to_json(report, indent=2))
    else:
        from cudacanary.presentation.report_text import print_report

        print_report(report)
    for note in () if words else context.discovery.notes:
        complain(note)
    if not any(environment.frameworks or environment.errors for environment in report.environments):
        explain_nothing_found(context, searched=not words)
    if described:  # a gate must not pass for having judged nothing
        failures += not report.environments or not all(each.frameworks for each in report.environments)
    gpu_is_proven = any(environment.gpu_test_passed for environment in report.environments)
    if report.status is Status.BROKEN or (require_gpu and not gpu_is_proven):
        return 1
    return 2 if failures else 0
