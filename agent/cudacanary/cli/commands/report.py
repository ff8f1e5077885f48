"""`cudacanary report`."""

import sys
from pathlib import Path

import click
from msgspec.structs import replace

from cudacanary.cli.diagnosing import diagnose_all
from cudacanary.cli.group import flag, no_probe_option, option, subcommand
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.desktop.launch import has_desktop, open_page, readable_by_browser
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.report import Report, Status
from cudacanary.presentation.language import ENGLISH, language, speaking
from cudacanary.presentation.page import Timelines, html_page, markdown_page, redactor
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.system.files.folders import write_private
from cudacanary.system.host import system_name, user_name
from cudacanary.workflows.context import Context
from cudacanary.workflows.reports import with_stored_packages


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
