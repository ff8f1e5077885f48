"""`list`, `add`, `remove` and `settings`: which environments are looked after."""

import os
import sys
from dataclasses import replace

import click

from cudacanary.cli.context import Context
from cudacanary.desktop.launch import has_desktop, open_text
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.discovery.search import from_settings
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.report import EnvironmentReport, Outcome, Probe, Report, Status, overall_status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.labels import by_urgency
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say
from cudacanary.sentences.lists import separated
from cudacanary.system.folders import user_folders
from cudacanary.system.settings import as_path, covers, load_settings
from cudacanary.system.settings_editor import create_settings, edit_list


def list_environments(*, as_json: bool) -> int:
    from cudacanary.cli.check import explain_nothing_found

    context = Context()
    agents = context.agents_report
    latest = {report.id: report for report in agents.environments if agents.agent and agents.agent.running}
    reports = []
    for known in context.known():
        report = latest.get(known.id) or _unchecked(known, context)
        if report.is_for_gpu or known.named:
            reports.append(replace(report, source=known.source, needs_adding=known.needs_adding(context.settings)))
    if as_json:
        print(
            report_to_json(Report(overall_status(r.status for r in reports), agents.machine, tuple(reports)), indent=2)
        )
    elif reports:
        _print_table(by_urgency(reports))
    if not reports:
        explain_nothing_found(context, searched=True)
    return 0


def _unchecked(known: KnownEnvironment, context: Context) -> EnvironmentReport:
    from cudacanary.frameworks.registry import find_builds
    from cudacanary.inventory.inventory import take_inventory

    environment, own = environment_at(as_path(known.id)), known.policy(context.settings).variables
    inventory = environment and take_inventory(environment, context.variables, context.host, run_scripts=False, own=own)
    probe = Probe(Outcome.SKIPPED, say.LIST_RUNS_NO_TEST())
    frameworks = tuple(build.report(probe) for build in find_builds(inventory)) if inventory else ()
    note = Finding.note(Kind.NOT_CHECKED, say.NO_RESULT())
    return EnvironmentReport(
        known.name, str(known.prefix), known.id, Status.UNVERIFIED, frameworks=frameworks, findings=(note,)
    )


def _print_table(reports: list[EnvironmentReport]) -> None:
    terminal = Terminal()
    terminal.table(
        [
            (report.name, "bold"),
            terminal.status(report.status) if report.checked_at else (say.NOT_CHECKED(), "dim"),
            separated(report.frameworks) if report.frameworks else say.NO_FRAMEWORK(),
            (report.source or "", "dim"),
            (report.id, "dim"),
        ]
        for report in reports
    )


def add(word: str) -> int:
    context = Context()
    known, path = context.named(word), context.folders.settings
    edit_list(path, "ignore", drop=lambda entry: str(as_path(entry)) == known.id)
    if any(from_settings(entry).id == known.id for entry in context.settings.environments):
        Terminal().line(say.ALREADY_ADDED(name=known.name))
    else:
        edit_list(path, "environments", drop=lambda _: False, append=[known.id])
        Terminal().line(say.ADDED(name=known.name, id=known.id), whole=True)
    return 0


def remove(word: str) -> int:
    context = Context()
    path, settings = context.folders.settings, context.settings
    try:
        known = context.named(word)
    except CanaryError:  # one that was deleted can still be in the settings
        listed = (from_settings(entry) for entry in settings.environments)
        stale = next((known for known in listed if word == known.name or os.path.abspath(word) == known.id), None)
        if not stale:
            raise
        known = stale
    edit_list(path, "environments", drop=lambda entry: from_settings(entry).id == known.id)
    if os.path.exists(known.id) and not any(covers(entry, known.name, known.id) for entry in settings.ignore):
        edit_list(path, "ignore", drop=lambda _: False, append=[known.id])
    Terminal().line(say.REMOVED(name=known.name))
    return 0


def open_settings() -> int:
    path = user_folders().settings
    create_settings(path)
    Terminal().line(str(path), whole=True)
    if sys.stdin and sys.stdin.isatty() and (os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        click.edit(filename=str(path))
        load_settings(path)
    elif has_desktop() and not open_text(path):
        raise CanaryError(say.NO_EDITOR(path=path))
    return 0
