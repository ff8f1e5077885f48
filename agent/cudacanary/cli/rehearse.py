"""`cudacanary try`."""

import signal
import sys
from collections.abc import Sequence
from dataclasses import replace

import click

from cudacanary.cli.context import Context
from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.model.past import Past
from cudacanary.model.report import Report, Status
from cudacanary.presentation.report_text import describe, print_evidence
from cudacanary.presentation.terminal import Terminal
from cudacanary.repair.rehearsal import Forecast, Rehearsal
from cudacanary.system.quoting import command_line
from cudacanary.text import listing, printable


def rehearse(word: str, arguments: Sequence[str], *, as_json: bool, probe: bool) -> int:
    context = Context()
    known = context.named(word)
    policy = known.policy(context.settings)
    policy = policy if probe else policy.without_probes()
    past = context.history.past(known.id) if context.folders.history.exists() else Past()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that the copy is removed

    def progress(doing: str) -> None:
        click.echo(printable(f"{known.name}: {doing}"), err=True)

    try:
        rehearsal = Rehearsal(context.resolve(known.id), context.variables, context.host, policy, progress)
        forecast = rehearsal.run(arguments, context.folders, replace(past, proof=None))
    except CanaryError as error:
        raise CanaryError(f"{str(error).rstrip('.')}. {known.name} is unchanged.") from error
    if as_json:
        print(to_json(Report(forecast.report.status, forecast.machine, (forecast.report,)), indent=2))
    else:
        _print(forecast)
    return int(forecast.report.status is Status.BROKEN)


def _print(forecast: Forecast) -> None:
    terminal, report = Terminal(), forecast.report
    terminal.line()
    terminal.line(("It would change:" if report.changes else "It would change nothing.", "bold"))
    for change in report.changes:
        terminal.line(str(change), indent=2)
    terminal.line()
    terminal.line(_verdict(forecast))
    for finding in report.alarms:
        print_evidence(terminal, finding)
    for framework in () if report.errors else report.frameworks:
        terminal.line(describe(framework), indent=2)
    added = [change.what for change in report.changes if change.before is None]
    blamed = [name for name in added if any(c.split()[:1] == [name] for error in report.errors for c in error.culprits)]
    if report.constraints:
        terminal.line(("To avoid it, keep: ", "bold green"), command_line(report.constraints), whole=True)
    elif blamed:
        terminal.line(("To avoid it, leave out: ", "bold green"), listing(blamed))
    terminal.line((f"{report.name} itself is unchanged.", "dim"))


def _verdict(forecast: Forecast) -> tuple[str, str]:
    report, name = forecast.report, forecast.report.name
    if any(error.title not in forecast.errors_before for error in report.errors):
        return f"It would break {name}.", "bold red"
    if report.errors:
        return f"{name} is already broken, and would stay so.", "bold red"
    if not report.frameworks:
        return f"{name} would have no GPU framework.", "bold"
    return (f"It would repair {name}." if forecast.errors_before else f"It would not break {name}."), "bold green"
