"""`check` and `report`: the commands that diagnose environments and show the result."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from cudacanary.cli.diagnosing import diagnose_all, explain_nothing_found
from cudacanary.cli.group import driver_option, flag, gpu_option, json_option, no_probe_option, option, subcommand, text
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.desktop.launch import has_desktop, open_page, readable_by_browser
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.report import Report, Status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.language import ENGLISH, language, speaking
from cudacanary.presentation.page import Timelines, html_page, markdown_page, redactor
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.system.files.folders import write_private
from cudacanary.system.host import system_name, user_name
from cudacanary.workflows.context import Context
from cudacanary.workflows.reports import described_hardware, with_stored_packages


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


@subcommand(say("Check, and open the result as a page."))
@click.argument("env", metavar="[ENV]", required=False)
@option("--output", "-o", type=Path, metavar="FILE", help=say("Write it there, and open nothing."))
@flag("--markdown", help=say("For a bug report: without your user name and home folder."))
@flag("--english", help=say("In English, whatever your language is."))
@flag("--from-agent", help=say("Show the agent's latest results in place of a new check."))
@no_probe_option
def report(
    env: str | None, output: Path | None, *, markdown: bool, english: bool, from_agent: bool, probe: bool
) -> int:
    context = command_context()
    if from_agent:
        found = _report_from_agent(context, env)
    else:
        found, failures = diagnose_all(context, [env] if env else [], probe=probe)
        if failures and not found.environments:
            return 2
    found = replace(found, environments=tuple(context.with_kept(each, measure=True) for each in found.environments))
    timelines = _timelines(context, found)
    with speaking(ENGLISH if english else language()):
        redact = redactor(Path.home(), user_name())
        text = markdown_page(found, timelines, redact) if markdown else html_page(found, timelines)
    if output:
        try:
            output.write_text(text, encoding="utf-8")
        except OSError as error:
            raise CanaryError(say("cannot write {path}: {reason}", path=output, reason=error.strerror)) from error
    elif markdown:
        sys.stdout.write(text + "\n")
    else:
        context.folders.create_state()
        write_private(page := readable_by_browser(context.folders.page), text)
        Terminal().line(str(page), whole=True)
        if not open_page(page.as_uri()) and has_desktop():
            raise CanaryError(say("no browser could be opened for {page}", page=page))
    return int(found.status is Status.BROKEN)


def _report_from_agent(context: Context, env: str | None) -> Report:
    latest = context.agents_report
    environments = tuple(with_stored_packages(context, report) for report in latest.environments)
    latest = replace(latest, machine=replace(latest.machine, system=system_name()), environments=environments)
    if not env:
        return latest
    id = context.id_of(env)
    for report in latest.environments:
        if report.id == id:
            return replace(latest, status=report.status, environments=(report,))
    raise CanaryError(say("the agent has no result for {name}; leave out --from-agent to check it now", name=env))


def _timelines(context: Context, found: Report) -> Timelines:
    try:
        return {report.id: context.history.timeline(report.id) for report in found.environments}
    except CanaryError as error:
        complain(error)
        return {report.id: [] for report in found.environments}
