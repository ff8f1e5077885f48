"""`try`: run an install on a throwaway copy, and say what it would do."""

from collections.abc import Sequence

from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.messages import Message, listing, say, verbatim
from cudacanary.model.baselines import Baselines
from cudacanary.model.finding import Severity
from cudacanary.presentation.labels import project_results
from cudacanary.presentation.report_text import describe
from cudacanary.repair.trials.forecast import Forecast, forecast
from cudacanary.repair.trials.trial_copy import Original
from cudacanary.system.processes.quoting import command_line
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Dialog, Tone


def rehearse(context: Context, env: str, arguments: Sequence[str], *, probe: bool) -> Forecast:
    """Raises CanaryError."""
    known, dialog = context.named(env), context.dialog
    policy = known.policy(context.settings)
    policy = policy if probe else policy.without_probes()
    baselines = context.history.baselines(known.id) if context.folders.history.exists() else Baselines()

    def progress(doing: Message) -> None:
        dialog.show(say("{label}: {text}", label=known.name, text=doing), Tone.QUIET)

    try:
        original = Original(context.resolve(known.id), context.variables, context.host, policy)
        return forecast(original, arguments, context.folders, replace(baselines, proof=None), progress, dialog.listener)
    except CanaryError as error:
        raise CanaryError(say("{reason:clause}. {name} is unchanged.", reason=error, name=known.name)) from error


def show_forecast(dialog: Dialog, forecast: Forecast) -> None:
    report = forecast.report
    dialog.end_section()
    dialog.show(say("It would change:") if report.changes else say("It would change nothing."), Tone.HEADING)
    for change in report.changes:
        dialog.show(change.message, indent=2)
    dialog.end_section()
    dialog.show(*_verdict(forecast))
    for finding in report.alarms:
        dialog.show_finding(finding)
    for line in () if report.errors else (*map(describe, report.frameworks), *project_results(report)):
        dialog.show(line, indent=2)
    added = [change.what for change in report.changes if change.before is None]
    blamed = [name for name in added if any(name in error.blamed_packages for error in report.errors)]
    if report.constraints:
        dialog.show(say("To avoid it, keep:"), Tone.HEADING, verbatim(command_line(report.constraints)), copyable=True)
    elif blamed:
        dialog.show(say("To avoid it, leave out:"), Tone.HEADING, listing(blamed))
    dialog.show(say("{name} itself is unchanged.", name=report.name), Tone.QUIET)


def _verdict(forecast: Forecast) -> tuple[Message, Tone]:
    report, name = forecast.report, forecast.report.name
    if forecast.new(Severity.ERROR):
        return say("It would break {name}.", name=name), Tone.BAD
    if report.errors:
        return say("{name} is already broken, and would stay so.", name=name), Tone.BAD
    if not report.frameworks:
        return say("{name} would have no GPU framework.", name=name), Tone.HEADING
    if not report.is_complete:
        return say("The copy of {name} could not be fully checked.", name=name), Tone.HEADING
    if forecast.new(Severity.WARNING):
        return say("It may break {name}.", name=name), Tone.WARNING
    if forecast.was_broken:
        return say("It would repair {name}.", name=name), Tone.GOOD
    return say("It would not break {name}.", name=name), Tone.GOOD
