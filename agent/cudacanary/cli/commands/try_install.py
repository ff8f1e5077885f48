"""`cudacanary try`."""

import functools
from collections.abc import Sequence

import click
from msgspec.structs import replace

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.group import json_option, no_probe_option, subcommand
from cudacanary.cli.terminal_dialog import end_cleanly_on_sigterm, in_window, terminal_context
from cudacanary.errors import CanaryError
from cudacanary.messages import Message, listing, say
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Severity
from cudacanary.model.report import Status
from cudacanary.presentation.labels import project_results
from cudacanary.presentation.language import translated
from cudacanary.presentation.report_text import describe, print_evidence
from cudacanary.presentation.terminal import Terminal
from cudacanary.repair.trials.forecast import Forecast, forecast
from cudacanary.repair.trials.trial_copy import Original
from cudacanary.system.processes.quoting import command_line
from cudacanary.text import printable
from cudacanary.workflows.context import Context

# After \b, click keeps the lines of a paragraph as they are.
_EXAMPLES = """\b
cudacanary try ml -- uv sync --upgrade
cudacanary try ml -- --upgrade torch"""


@subcommand(
    say("Try an install on a throwaway copy."),
    say(
        "COMMAND is one of pip, uv, Poetry, PDM, pixi or conda as you would type it, or only the arguments of "
        "`pip install`. Without one, it tries the project's lock file."
    ),
    name="try",
    epilog=_EXAMPLES,
)
@click.argument("env", metavar="ENV")
@click.argument("arguments", metavar="[-- COMMAND...]", nargs=-1)
@json_option
@no_probe_option
@click.option("--window", is_flag=True, hidden=True)
def try_install(env: str, arguments: Sequence[str], *, as_json: bool, probe: bool, window: bool) -> int:
    run = functools.partial(_try, env=env, arguments=arguments, as_json=as_json, probe=probe)
    return in_window(run) if window else run(terminal_context())


def _try(context: Context, env: str, arguments: Sequence[str], *, as_json: bool, probe: bool) -> int:
    known = context.named(env)
    policy = known.policy(context.settings)
    policy = policy if probe else policy.without_probes()
    baselines = context.history.baselines(known.id) if context.folders.history.exists() else Baselines()
    end_cleanly_on_sigterm()

    def progress(doing: Message) -> None:
        click.echo(printable(f"{known.name}: {translated(doing)}"), err=True)

    try:
        original = Original(context.resolve(known.id), context.variables, context.host, policy)
        outcome = forecast(original, arguments, context.folders, replace(baselines, proof=None), progress)
    except CanaryError as error:
        raise CanaryError(say("{reason:clause}. {name} is unchanged.", reason=error, name=known.name)) from error
    if as_json:
        print_as_json(outcome.report, outcome.machine)
    else:
        _print(outcome)
    return int(outcome.report.status is Status.BROKEN)


def _print(forecast: Forecast) -> None:
    terminal, report = Terminal(), forecast.report
    terminal.line()
    terminal.line((say("It would change:") if report.changes else say("It would change nothing."), "bold"))
    for change in report.changes:
        terminal.line(change.message, indent=2)
    terminal.line()
    terminal.line(_verdict(forecast))
    for finding in report.alarms:
        print_evidence(terminal, finding)
    if not report.errors:
        for framework in report.frameworks:
            terminal.line(describe(framework), indent=2)
        for line in project_results(report):
            terminal.line(line, indent=2)
    added = [change.what for change in report.changes if change.before is None]
    blamed = [name for name in added if any(name in error.blamed_packages for error in report.errors)]
    if report.constraints:
        terminal.line((say("To avoid it, keep:"), "bold green"), " ", command_line(report.constraints), whole=True)
    elif blamed:
        terminal.line((say("To avoid it, leave out:"), "bold green"), " ", listing(blamed))
    terminal.line((say("{name} itself is unchanged.", name=report.name), "dim"))


def _verdict(forecast: Forecast) -> tuple[Message, str]:
    report, name = forecast.report, forecast.report.name
    if forecast.new(Severity.ERROR):
        return say("It would break {name}.", name=name), "bold red"
    if report.errors:
        return say("{name} is already broken, and would stay so.", name=name), "bold red"
    if not report.frameworks:
        return say("{name} would have no GPU framework.", name=name), "bold"
    if not report.is_complete:
        return say("The copy of {name} could not be fully checked.", name=name), "bold"
    if forecast.new(Severity.WARNING):
        return say("It may break {name}.", name=name), "bold yellow"
    if forecast.was_broken:
        return say("It would repair {name}.", name=name), "bold green"
    return say("It would not break {name}.", name=name), "bold green"
