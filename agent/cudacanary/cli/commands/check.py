"""`cudacanary check`."""

from collections.abc import Sequence

import click

from cudacanary.cli.diagnosing import diagnose_all, explain_nothing_found
from cudacanary.cli.group import driver_option, flag, gpu_option, json_option, no_probe_option, subcommand, text
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.messages import say
from cudacanary.model.report import Status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.terminal import complain
from cudacanary.workflows.reports import described_hardware


@subcommand(say("Diagnose environments now (default: every known one)."))
@click.argument("envs", metavar="[ENV]...", nargs=-1)
@json_option
@no_probe_option
@flag("--require-gpu", help=say("Also exit with 1 unless a GPU test passed."))
@gpu_option
@driver_option
def check(
    envs: Sequence[str], gpu: str | None, driver: str | None, *, as_json: bool, probe: bool, require_gpu: bool
) -> int:
    other_hardware = gpu is not None or driver is not None
    if require_gpu and other_hardware:
        conflict = say("--require-gpu needs a real GPU, so it cannot be combined with --gpu or --driver.")
        raise click.UsageError(text(conflict))
    context = command_context()
    described = described_hardware(context, gpu, driver) if other_hardware else None
    report, failures = diagnose_all(context, envs, probe=probe, described=described)
    if failures and not report.environments:
        return 2
    if as_json:
        print(report_to_json(report, indent=2))
    else:
        context.dialog.show_report(report)
    for note in () if envs else context.discovery.notes:
        complain(note)
    if not any(environment.frameworks or environment.errors for environment in report.environments):
        explain_nothing_found(context, searched=not envs)
    if described:  # a CI gate must not pass because there was nothing to check
        failures += not report.environments or not all(each.frameworks for each in report.environments)
    gpu_test_passed = any(environment.gpu_test_passed for environment in report.environments)
    if report.status is Status.BROKEN or (require_gpu and not gpu_test_passed):
        return 1
    return 2 if failures else 0
