"""`cudacanary history`."""

from pathlib import Path

from cudacanary.cli import complain
from cudacanary.cli.context import Context
from cudacanary.errors import CanaryError
from cudacanary.history.store import Entry, History
from cudacanary.presentation.labels import SEVERITY_WORDS, local_time
from cudacanary.presentation.terminal import Terminal
from cudacanary.sentences import commands as say

# For every environment at once, only the recent past, and not every package of a large install.
_ENTRIES_SHOWN, _CHANGES_SHOWN = 10, 8


def history(word: str | None) -> int:
    context, terminal = Context(), Terminal()
    ids = [_identify(context, word)] if word else context.history.environments()
    timelines = [timeline for id in ids if (timeline := context.history.timeline(id))]
    if not timelines:
        terminal.line(say.NO_HISTORY())
    for number, timeline in enumerate(timelines):
        latest = timeline[-1].report
        if number:
            terminal.line()
        terminal.line((latest.name, "bold"), (f"  {latest.id}", "dim"), whole=True)
        for entry in timeline if word else timeline[-_ENTRIES_SHOWN:]:
            _entry(terminal, entry, in_full=bool(word), first=entry is timeline[0])
    if count := context.history.unreadable:
        complain(say.UNREADABLE_STATES(count, count=count))
    return 0


def _identify(context: Context, word: str) -> str:
    try:
        return context.resolve(word).id
    except CanaryError:
        # A deleted environment still has a history.
        for id in context.history.environments():
            names = {entry.report.name for entry in History(context.folders).timeline(id)}
            if id == str(Path(word).absolute()) or word in names:
                return id
        raise


def _entry(terminal: Terminal, entry: Entry, *, in_full: bool, first: bool) -> None:
    report = entry.report
    source = say.SEEN_BY_CHECK() if entry.seen_by == "check" else ""
    terminal.line(f"{local_time(entry.first_seen)}  ", terminal.status(report.status), (f"  {source}", "dim"), indent=2)
    if first:
        for framework in report.frameworks:
            terminal.line(str(framework), indent=4)
    changes = entry.changes if in_full else entry.changes[:_CHANGES_SHOWN]
    for change in changes:
        terminal.line(str(change), indent=4)
    if len(changes) < len(entry.changes):
        terminal.line((say.AND_MORE(count=len(entry.changes) - len(changes)), "dim"), indent=4)
    for finding in report.alarms:
        terminal.line((f"{SEVERITY_WORDS[finding.severity]}: {finding.title}", "bold"), indent=4)
