"""`cudacanary check`."""

from collections.abc import Sequence

import click

from cudacanary.cli.diagnosing import diagnose_all, explain_nothing_found, hardware
from cudacanary.cli.group import driver_option, gpu_option, json_option, no_probe_option, text
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.messages import say
from cudacanary.model.report import Status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.report_text import print_report
from cudacanary.presentation.terminal import complain


@click.command(help=text(say("Diagnose environments now (default: every known one).")))
@click.argument("words", metavar="[ENV]...", nargs=-1)
@json_option
@no_probe_option
@click.option("--require-gpu", is_flag=True, help=text(say("Also exit with 1 unless a GPU test passed.")))
@gpu_option
@driver_option
def check(
    words: Sequence[str], gpu: str | None, driver: str | None, *, as_json: bool, probe: bool, require_gpu: bool
) -> int:
    if require_gpu and (gpu, driver) != (None, None):
        raise click.UsageError(
            text(say("--require-gpu needs a real GPU, so it cannot be combined with --gpu or --driver."))
        )
    context, described = terminal_context(), None
    if gpu is not None or driver is not None:
        described = hardware(context, gpu, driver)
    report, failures = diagnose_all(context, words, probe=probe, described=described)
    if failures and not report.environments:
        return 2
    if as_json:
        print(report_to_json(report, indent=2))
    else:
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
