"""`cudacanary history`."""

from pathlib import Path

from cudacanary.cli.context import Context
from cudacanary.errors import CanaryError
from cudacanary.history.store import Entry
from cudacanary.presentation.labels import local_time
from cudacanary.presentation.terminal import Terminal

# For every environment at once, only the recent past, and not every package of a large install.
_ENTRIES_SHOWN, _CHANGES_SHOWN = 10, 8


def history(word: str | None) -> int:
    context, terminal = Context(), Terminal()
    ids = [_identify(context, word)] if word else context.history.environments()
    timelines = [timeline for id in ids if (timeline := context.history.timeline(id))]
    if not timelines:
        terminal.line("No history yet. `cudacanary check` and the agent both record it.")
    for number, timeline in enumerate(timelines):
        latest = timeline[-1].report
        if number:
            terminal.line()
        terminal.line((latest.name, "bold"), (f"  {latest.id}", "dim"), whole=True)
        for entry in timeline if word else timeline[-_ENTRIES_SHOWN:]:
            _entry(terminal, entry, in_full=bool(word), first=entry is timeline[0])
    return 0


def _identify(context: Context, word: str) -> str:
    try:
        return context.resolve(word).id
    except CanaryError:
        # A deleted environment still has a history.
        for id in context.history.environments():
            if id == str(Path(word).absolute()) or context.history.timeline(id)[-1].report.name == word:
                return id
        raise


def _entry(terminal: Terminal, entry: Entry, *, in_full: bool, first: bool) -> None:
    report = entry.report
    source = "  seen by `check`" if entry.seen_by == "check" else ""
    terminal.line(f"{local_time(entry.first_seen)}  ", terminal.status(report.status), (source, "dim"), indent=2)
    for framework in report.frameworks if first else ():
        terminal.line(str(framework), indent=4)
    changes = entry.changes if in_full else entry.changes[:_CHANGES_SHOWN]
    for change in changes:
        terminal.line(str(change), indent=4)
    if len(changes) < len(entry.changes):
        terminal.line((f"and {len(entry.changes) - len(changes)} more", "dim"), indent=4)
    for finding in report.alarms:
        terminal.line((f"{finding.severity}: {finding.title}", "bold"), indent=4)
