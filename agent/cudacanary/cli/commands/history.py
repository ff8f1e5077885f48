"""`cudacanary history`."""

from collections.abc import Collection, Sequence
from pathlib import Path

import click

from cudacanary.cli.group import json_option, subcommand
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.errors import CanaryError
from cudacanary.history.kept.index import find_index, read_indexes
from cudacanary.history.kept.summary import Numbering
from cudacanary.history.store import Entry, History
from cudacanary.history.timeline_json import Timeline, timelines_to_json
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.messages import say, say_plural
from cudacanary.model.report import timestamp
from cudacanary.presentation.labels import local_time, with_severity
from cudacanary.presentation.terminal import Piece, Terminal, complain
from cudacanary.workflows.context import Context

# Without ENV, show only the latest entries, and only the first changes of a large install.
_ENTRIES_SHOWN, _CHANGES_SHOWN = 10, 8


@subcommand(say("Show what changed, when it broke, and which states are kept."))
@click.argument("env", metavar="[ENV]", required=False)
@json_option
def history(env: str | None, *, as_json: bool) -> int:
    context = command_context()
    indexes, timelines = read_indexes(context.folders), []
    for id in [_identify(context, env)] if env else context.history.environments():
        entries, found, environment = context.history.timeline(id), find_index(indexes, id), environment_at(Path(id))
        numbering = Numbering.of(found[1], context.history, id) if found else Numbering({})
        listed = {entry.number for entry in entries}
        older = {
            rows[-1].number: timestamp(state.kept_at)
            for state, rows in numbering.rows.items()
            if listed.isdisjoint(row.number for row in rows)
        }
        if entries or (older and environment):
            name = environment.name if environment else entries[-1].report.name
            timelines.append(Timeline(id, name, entries, numbering.numbers, older))
    if as_json:
        print(timelines_to_json(timelines))
    else:
        _print(timelines, in_full=bool(env))
    if count := context.history.unreadable:
        complain(
            say_plural(
                "1 stored state cannot be read, and is not shown",
                "{count} stored states cannot be read, and are not shown",
                count,
            )
        )
    context.tell_of_housekeeping()
    return 0


def _identify(context: Context, env: str) -> str:
    try:
        return context.resolve(env).id
    except CanaryError:
        # A deleted environment still has a history.
        for id in context.history.environments():
            names = {entry.report.name for entry in History(context.folders).timeline(id)}
            if id == str(Path(env).absolute()) or env in names:
                return id
        raise


def _print(timelines: Sequence[Timeline], *, in_full: bool) -> None:
    terminal = Terminal()
    if not timelines:
        terminal.line(say("No history yet. `cudacanary check` and the agent both record it."))
    for timeline in timelines:
        if timeline is not timelines[0]:
            terminal.line()
        terminal.line((timeline.name, "bold"), (f"  {timeline.id}", "dim"), whole=True)
        for number, time in timeline.older_kept.items():
            mark = say("kept before this history begins")
            terminal.line((f"{number:>3}", "bold"), f"  {local_time(time)}  ", (mark, "bold cyan"))
        for entry in timeline.entries if in_full else timeline.entries[-_ENTRIES_SHOWN:]:
            _print_entry(terminal, entry, timeline.kept, in_full=in_full, first=entry is timeline.entries[0])


def _print_entry(terminal: Terminal, entry: Entry, kept: Collection[int], *, in_full: bool, first: bool) -> None:
    report = entry.report
    marks: list[Piece] = [terminal.status(report.status)]
    if entry.number in kept:
        marks += ["  ", (say("kept"), "bold cyan")]
    if entry.seen_by in ("fix", "undo", "upgrade"):
        marks += ["  ", (say("made by `{command}`", command=entry.seen_by), "dim")]
    terminal.line((f"{entry.number:>3}", "bold"), f"  {local_time(entry.first_seen)}  ", *marks)
    if first:
        for framework in report.frameworks:
            terminal.line(framework.message, indent=7)
    elif not entry.changes:
        terminal.line((say("no package version changed"), "dim"), indent=7)
    changes = entry.changes if in_full else entry.changes[:_CHANGES_SHOWN]
    for change in changes:
        terminal.line(change.message, indent=7)
    if len(changes) < len(entry.changes):
        terminal.line((say("and {count} more", count=len(entry.changes) - len(changes)), "dim"), indent=7)
    for finding in report.alarms:
        terminal.line((with_severity(finding), "bold"), indent=7)
