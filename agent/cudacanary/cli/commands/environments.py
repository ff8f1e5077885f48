"""`list`, `add`, `remove` and `settings`: the commands that show and choose which environments are watched."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from cudacanary.cli.diagnosing import explain_nothing_found
from cudacanary.cli.group import flag, json_option, option, subcommand, text
from cudacanary.cli.terminal_dialog import TerminalDialog, command_context
from cudacanary.desktop.launch import has_desktop, open_text
from cudacanary.discovery.search import from_settings
from cudacanary.errors import CanaryError
from cudacanary.messages import listing, say, say_plural, separated
from cudacanary.model.report import EnvironmentReport, Report, overall_status
from cudacanary.model.report_json import report_to_json
from cudacanary.presentation.labels import SOURCE_WORDS, by_urgency
from cudacanary.presentation.terminal import Terminal, complain
from cudacanary.system import fence
from cudacanary.system.files.folders import user_folders
from cudacanary.system.processes.quoting import command_words
from cudacanary.system.settings import as_path, covers, load_settings, mistake_in_imports
from cudacanary.system.settings.editor import Value, create_settings, edit_environment, edit_list
from cudacanary.workflows.reports import known_reports


@subcommand(say("List the environments that have a GPU framework."), name="list")
@json_option
def list_environments(*, as_json: bool) -> int:
    context = command_context()
    reports, machine = known_reports(context), context.agents_report.machine
    if as_json:
        status = overall_status(report.status for report in reports)
        print(report_to_json(Report(status, machine, tuple(reports)), indent=2))
    elif reports:
        _print_table(by_urgency(reports))
    for note in context.discovery.notes:
        complain(note)
    if not reports:
        explain_nothing_found(context, searched=True)
    return 0


def show_and_offer_tests() -> None:
    """List the environments, and offer to allow tests in those that the user has not added yet."""
    context, terminal = command_context(), Terminal()
    if not (reports := known_reports(context)):
        terminal.line(say("It has found no GPU environment yet. To name one: cudacanary add /path/to/environment"))
        return
    terminal.line()
    _print_table(by_urgency(reports))
    if not (names := [report.name for report in reports if report.needs_adding]):
        return
    terminal.line()
    notice = say_plural(
        "Only the files of {names} are checked, because a test would run its code.",
        "Only the files of {names} are checked, because a test would run their code.",
        len(names),
        names=listing(names),
    )
    terminal.line(notice)
    question = say_plural("Test its imports and its GPU too?", "Test their imports and their GPU too?", len(names))
    if TerminalDialog().ask(question):
        _add_all()
    else:
        terminal.line(say("To allow the tests: cudacanary add --all"), whole=True)


def _print_table(reports: list[EnvironmentReport]) -> None:
    terminal = Terminal()
    terminal.table(
        [
            (report.name, "bold"),
            terminal.status(report.status) if report.checked_at else (say("not checked"), "dim"),
            separated(report.frameworks) if report.frameworks else say("no framework"),
            (SOURCE_WORDS.get(report.source, report.source) if report.source else "", "dim"),
            (report.id, "dim"),
        ]
        for report in reports
    )


@subcommand(say("Watch an environment, and allow tests in it."))
@click.argument("env", metavar="[ENV]", required=False)
@option("--project", type=Path, metavar="FOLDER", help=say("The project whose import lines to test."))
@option("--import", "imports", multiple=True, metavar="NAME", help=say("Test this import too. Can be repeated."))
@option("--test", metavar="COMMAND", help=say("Run this after each change, as in 'python train.py --steps 1'."))
@option(
    "--smoke",
    multiple=True,
    metavar="COMMAND",
    help=say("Run this briefly inside a fence after an upgrade. Can be repeated, or be 'auto' or 'never'."),
)
@flag("--all", "everything", help=say("Allow tests in every environment that was found."))
def add(
    env: str | None,
    project: Path | None,
    imports: Sequence[str],
    test: str | None,
    smoke: Sequence[str],
    everything: bool,
) -> int:
    if env is not None and not everything:
        return _add(env, _own_settings(project, imports, test) | _smoke_setting(smoke))
    if not everything or env or project or imports or test or smoke:
        raise click.UsageError(text(say("Name an environment, or give --all by itself.")))
    return _add_all()


def _add(env: str, own: Mapping[str, Value]) -> int:
    context = command_context()
    known, path = context.named(env), context.folders.settings
    if own:
        edit_environment(path, context.heading_for(known), own)
        Terminal().line(say("Set {keys} for {name}.", keys=listing(own), name=known.name))
    if own.get("smoke", "never") != "never":
        Terminal().line(fence.what_it_stops())
    edit_list(path, "ignore", drop=lambda entry: str(as_path(entry)) == known.id)
    if not any(from_settings(entry).id == known.id for entry in context.settings.environments):
        edit_list(path, "environments", append=[known.id])
        Terminal().line(say("Added {name} ({id}).", name=known.name, id=known.id), whole=True)
    elif not own:
        Terminal().line(say("{name} is already in the settings.", name=known.name))
    return 0


def _add_all() -> int:
    if not (waiting := [report for report in known_reports(command_context()) if report.needs_adding]):
        Terminal().line(say("No environment is waiting for its tests to be allowed."))
    for report in waiting:
        _add(report.id, {})
    return 0


def _own_settings(project: Path | None, imports: Sequence[str], test: str | None) -> dict[str, Value]:
    """Convert the options of `add` to an environment's settings. Raise CanaryError for an invalid option."""
    own: dict[str, Value] = {}
    if project:
        if not (folder := project.expanduser()).is_dir():
            raise CanaryError(say("{path} is not a folder", path=project))
        own["project"] = os.path.abspath(folder)
    if mistake := mistake_in_imports(imports):
        raise CanaryError(mistake)
    if imports:
        own["imports"] = imports
    if test is not None:
        own["test"] = command_words(test)
    return own


def _smoke_setting(commands: Sequence[str]) -> dict[str, Value]:
    """Convert the values of --smoke to the setting. Raise CanaryError if they are invalid."""
    if not {"auto", "never"}.intersection(commands):
        lists = list(map(command_words, commands))
        if not all(lists):
            raise CanaryError(say("--smoke needs a command, such as 'python train.py'"))
        return {"smoke": lists} if lists else {}
    if len(commands) > 1:
        raise CanaryError(say("--smoke auto and --smoke never cannot be combined with another --smoke"))
    if commands[0] == "auto" and not fence.STOPS_ALL_CONNECTIONS:
        raise CanaryError(say("the fence cannot stop every connection here, so name each program with --smoke"))
    return {"smoke": commands[0]}


@subcommand(say("Stop watching an environment. It is not deleted."))
@click.argument("env", metavar="ENV")
def remove(env: str) -> int:
    context = command_context()
    path, settings = context.folders.settings, context.settings
    try:
        known = context.named(env)
    except CanaryError:  # a deleted environment can still be in the settings
        listed = (from_settings(entry) for entry in settings.environments)
        stale = next((known for known in listed if env == known.name or os.path.abspath(env) == known.id), None)
        if not stale:
            raise
        known = stale
    edit_list(path, "environments", drop=lambda entry: from_settings(entry).id == known.id)
    if os.path.exists(known.id) and not any(covers(entry, known.name, known.id) for entry in settings.ignore):
        edit_list(path, "ignore", append=[known.id])
    Terminal().line(say("{name} is no longer watched. `cudacanary add` brings it back.", name=known.name))
    return 0


@subcommand(say("Open the settings file, and print where it is."), name="settings")
def open_settings() -> int:
    path = user_folders().settings
    create_settings(path)
    Terminal().line(str(path), whole=True)
    if TerminalDialog().can_ask and (os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        click.edit(filename=str(path))
        load_settings(path)
    elif has_desktop() and not open_text(path):
        raise CanaryError(say("cannot open an editor without xdg-open; the settings are in {path}", path=path))
    return 0
