"""`cudacanary try`."""

import signal
import sys
from collections.abc import Sequence

import click
from msgspec.structs import replace

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.errors import CanaryError
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Severity
from cudacanary.model.report import Status
from cudacanary.presentation.language import translated_for
from cudacanary.presentation.report_text import describe, print_evidence
from cudacanary.presentation.terminal import Terminal
from cudacanary.repair.trials.forecast import Forecast, forecast
from cudacanary.repair.trials.trial_copy import Original
from cudacanary.sentences import repair as say
from cudacanary.sentences import reports
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.system.quoting import command_line
from cudacanary.text import printable


def rehearse(word: str, arguments: Sequence[str], *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    known = context.named(word)
    policy = known.policy(context.settings)
    policy = policy if probe else policy.without_probes()
    baselines = context.history.baselines(known.id) if context.folders.history.exists() else Baselines()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the copy is removed

    def progress(doing: Message) -> None:
        click.echo(printable(f"{known.name}: {translated_for(sys.stderr, doing)}"), err=True)

    try:
        original = Original(context.resolve(known.id), context.variables, context.host, policy)
        outcome = forecast(original, arguments, context.folders, replace(baselines, proof=None), progress)
    except CanaryError as error:
        raise CanaryError(say.NOT_REHEARSED(reason=error, name=known.name)) from error
    if as_json:
        print_as_json(outcome.report, outcome.machine)
    else:
        _print(outcome)
    return int(outcome.report.status is Status.BROKEN)


def _print(forecast: Forecast) -> None:
    terminal, report = Terminal(), forecast.report
    terminal.line()
    terminal.line((say.WOULD_CHANGE() if report.changes else say.WOULD_CHANGE_NOTHING(), "bold"))
    for change in report.changes:
        terminal.line(change.message, indent=2)
    terminal.line()
    terminal.line(_verdict(forecast))
    for finding in report.alarms:
        print_evidence(terminal, finding)
    if not report.errors:
        for framework in report.frameworks:
            terminal.line(describe(framework), indent=2)
        if report.imports:
            terminal.line(reports.IMPORTS(detail=report.imports.detail), indent=2)
    added = [change.what for change in report.changes if change.before is None]
    blamed = [name for name in added if any(name in error.blamed_packages for error in report.errors)]
    if report.constraints:
        terminal.line((say.KEEP(), "bold green"), " ", command_line(report.constraints), whole=True)
    elif blamed:
        terminal.line((say.LEAVE_OUT(), "bold green"), " ", listing(blamed))
    terminal.line((say.ITSELF_UNCHANGED(name=report.name), "dim"))


def _verdict(forecast: Forecast) -> tuple[Message, str]:
    report, name = forecast.report, forecast.report.name
    if forecast.new(Severity.ERROR):
        return say.WOULD_BREAK(name=name), "bold red"
    if report.errors:
        return say.WOULD_STAY_BROKEN(name=name), "bold red"
    if not report.frameworks:
        return say.WOULD_HAVE_NO_FRAMEWORK(name=name), "bold"
    if not report.is_complete:
        return say.CANNOT_TELL(name=name), "bold"
    if forecast.new(Severity.WARNING):
        return say.MAY_BREAK(name=name), "bold yellow"
    return (say.WOULD_REPAIR(name=name) if forecast.was_broken else say.WOULD_NOT_BREAK(name=name)), "bold green"
