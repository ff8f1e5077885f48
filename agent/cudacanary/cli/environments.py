"""`list`, `add`, `remove` and `settings`: which environments are looked after."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from cudacanary.cli import complain
from cudacanary.cli.terminal_dialog import TerminalDialog, terminal_context
from cudacanary.desktop.launch import has_desktop, open_text
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.discovery.search import from_settings
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.report import EnvironmentReport, Outcome, Probe, Report, Status, overall_status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.labels import SOURCE_WORDS, by_urgency
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say
from cudacanary.sentences import system
from cudacanary.sentences.lists import listing, separated
from cudacanary.system.folders import user_folders
from cudacanary.system.settings import as_path, covers, load_settings
from cudacanary.system.settings_editor import create_settings, edit_environment, edit_list
from cudacanary.text import is_dotted_name
from cudacanary.workflows.context import Context


def list_environments(*, as_json: bool) -> int:
    from cudacanary.cli.diagnosing import explain_nothing_found

    context = terminal_context()
    reports, agents = _found(context), context.agents_report
    if as_json:
        print(
            report_to_json(Report(overall_status(r.status for r in reports), agents.machine, tuple(reports)), indent=2)
        )
    elif reports:
        _print_table(by_urgency(reports))
    for note in context.discovery.notes:
        complain(note)
    if not reports:
        explain_nothing_found(context, searched=True)
    return 0


def show_and_offer_tests() -> None:
    """Show what was found, and ask whether to test those that wait for the user's word."""
    context, terminal = terminal_context(), Terminal()
    if not (reports := _found(context)):
        terminal.line(say.NONE_YET())
        return
    terminal.line()
    _print_table(by_urgency(reports))
    if not (names := [report.name for report in reports if report.needs_adding]):
        return
    terminal.line()
    terminal.line(say.ONLY_FILES_CHECKED(len(names), names=listing(names)))
    if TerminalDialog().ask(say.TEST_THEM(len(names))):
        add_all()
    else:
        terminal.line(say.TO_TEST_ALL(), whole=True)


def _found(context: Context) -> list[EnvironmentReport]:
    agents = context.agents_report
    latest = {report.id: report for report in agents.environments if agents.agent and agents.agent.running}
    reports = []
    for known in context.known():
        report = latest.get(known.id) or _unchecked(known, context)
        if report.is_for_gpu or known.named:
            reports.append(replace(report, source=known.source, needs_adding=known.needs_adding(context.settings)))
    return reports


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
            (SOURCE_WORDS.get(report.source, report.source) if report.source else "", "dim"),
            (report.id, "dim"),
        ]
        for report in reports
    )


def add(word: str, *, project: Path | None = None, imports: Sequence[str] = (), test: str | None = None) -> int:
    context = terminal_context()
    known, path = context.named(word), context.folders.settings
    if own := _own_settings(project, imports, test):
        edit_environment(path, context.heading_for(known), own)
        Terminal().line(say.SET_FOR(keys=listing(own), name=known.name))
    edit_list(path, "ignore", drop=lambda entry: str(as_path(entry)) == known.id)
    if any(from_settings(entry).id == known.id for entry in context.settings.environments):
        Terminal().line(say.ALREADY_ADDED(name=known.name))
    else:
        edit_list(path, "environments", drop=lambda _: False, append=[known.id])
        Terminal().line(say.ADDED(name=known.name, id=known.id), whole=True)
    return 0


def add_all() -> int:
    if not (waiting := [report for report in _found(terminal_context()) if report.needs_adding]):
        Terminal().line(say.NONE_WAITS())
    for report in waiting:
        add(report.id)
    return 0


def _own_settings(project: Path | None, imports: Sequence[str], test: str | None) -> dict[str, str | Sequence[str]]:
    """The settings that the options stand for. Raises CanaryError for one that could not be used."""
    own: dict[str, str | Sequence[str]] = {}
    if project:
        if not (folder := project.expanduser()).is_dir():
            raise CanaryError(say.NO_FOLDER(path=project))
        own["project"] = os.path.abspath(folder)
    if wrong := [name for name in imports if not is_dotted_name(name)]:
        raise CanaryError(system.NO_DOTTED_NAME(name=repr(wrong[0])))
    if imports:
        own["imports"] = imports
    if test is not None:
        words = shlex.shlex(test, posix=True)
        words.whitespace_split, words.commenters = True, ""
        words.escape = "" if sys.platform == "win32" else "\\"
        try:
            own["test"] = [word for word in words if word.strip()]
        except ValueError as error:
            raise CanaryError(say.BAD_TEST(reason=str(error).lower())) from error
    return own


def remove(word: str) -> int:
    context = terminal_context()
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
    if TerminalDialog().can_ask and (os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        click.edit(filename=str(path))
        load_settings(path)
    elif has_desktop() and not open_text(path):
        raise CanaryError(say.NO_EDITOR(path=path))
    return 0
