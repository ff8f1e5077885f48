"""A report as text: the verdict, the cause, what changed, the fix."""

from collections.abc import Sequence

from cudacanary.model.report import Command, EnvironmentReport, Finding, FrameworkReport, Outcome, Report, Severity
from cudacanary.presentation.labels import local_time
from cudacanary.presentation.terminal import Terminal
from cudacanary.system.quoting import command_line, scripts

_CHANGES_SHOWN = 6
_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "dim"}


def print_report(report: Report) -> None:
    terminal = Terminal()
    if report.machine.driver or report.machine.gpus:
        terminal.line((str(report.machine), "dim"))
        terminal.line()
    for number, environment in enumerate(report.environments):
        if number:
            terminal.line()
        _environment(terminal, environment, with_time=report.agent is not None)


def _environment(terminal: Terminal, environment: EnvironmentReport, *, with_time: bool) -> None:
    when = f", checked {local_time(environment.checked_at)}" if with_time and environment.checked_at else ""
    where = (f"  {environment.id}{when}", "dim")
    terminal.line((environment.name, "bold"), ": ", terminal.status(environment.status), where, whole=True)
    for framework in environment.frameworks:
        terminal.line(str(framework) if environment.errors else describe(framework), indent=2)
    serious = environment.alarms
    for finding in serious:
        terminal.line()
        print_finding(terminal, finding)
    if serious and environment.changes:
        terminal.line()
        terminal.line(("Changed since it last worked:", "bold"), indent=2)
        for change in environment.changes[:_CHANGES_SHOWN]:
            terminal.line(str(change), indent=4)
        if hidden := len(environment.changes[_CHANGES_SHOWN:]):
            terminal.line((f"and {hidden} more: see `cudacanary history`", "dim"), indent=4)
    if (options := environment.fix_options) is not None:
        terminal.line()
        hint = command_line(["cudacanary", "fix", environment.id, *options])
        terminal.line(("To mend it: ", "bold green"), hint, indent=2, whole=True)
    for note in environment.findings[len(serious) :]:
        if note.id != "no-gpu" or not environment.errors:
            terminal.line((f"note: {note.title}", "dim"), indent=2)
        if note.id in ("no-framework", "check-failed"):
            terminal.line((note.detail, "dim"), indent=4)


def describe(framework: FrameworkReport) -> str:
    probe = framework.probe
    words = {Outcome.PASSED: f": {probe.detail}", Outcome.SKIPPED: f". No GPU test: {probe.detail}"}
    return f"{framework}{words.get(probe.outcome, '')}"


def print_evidence(terminal: Terminal, finding: Finding) -> None:
    terminal.line((f"{finding.severity}: ", _STYLES[finding.severity]), (finding.title, "bold"), indent=2)
    for line in filter(None, finding.detail.split("\n")):
        terminal.line((line, "dim"), indent=4)


def print_finding(terminal: Terminal, finding: Finding) -> None:
    print_evidence(terminal, finding)
    if finding.fix.summary:
        terminal.line(("fix: ", "bold green"), finding.fix.summary, indent=2)
    print_commands(terminal, finding.fix.commands)


def print_commands(terminal: Terminal, commands: Sequence[Command]) -> None:
    for shell, lines in scripts(commands).items():
        if shell:
            terminal.line((f"in {shell}:", "dim"), indent=2)
        for line in lines:
            terminal.line((line, "cyan"), indent=4, whole=True)
