"""Print a report as text: the status, the cause, what changed and the fix."""

from collections.abc import Sequence

from cudacanary.messages import Message, say
from cudacanary.model.finding import Area, Finding, Kind, Severity
from cudacanary.model.fix import Command, Fix
from cudacanary.model.report import EnvironmentReport, FrameworkReport, Outcome, Report, Status
from cudacanary.presentation.labels import (
    SEVERITY_WORDS,
    hold_lines,
    kept_lines,
    local_time,
    project_results,
    with_severity,
)
from cudacanary.presentation.next_steps import next_steps
from cudacanary.presentation.terminal import Terminal
from cudacanary.system.processes.quoting import command_line, scripts

_CHANGES_SHOWN = 6
_STYLES = {Severity.ERROR: "bold red", Severity.WARNING: "bold yellow", Severity.NOTE: "dim"}


def print_report(report: Report) -> None:
    terminal, machine = Terminal(), report.machine
    if machine.driver or machine.gpus:
        hardware = say("Judged for {machine}", machine=machine) if machine.is_described else machine.message
        terminal.line((hardware, "dim"))
        terminal.line()
    for number, environment in enumerate(report.environments):
        if number:
            terminal.line()
        _print_heading(terminal, environment, with_time=report.agent is not None)
        if environment.status is Status.CHECKING:  # its results are from before the change
            continue
        _print_results(terminal, environment)
        if not machine.is_described:  # the suggested commands would check this machine's hardware
            _print_next_steps(terminal, environment)
        _print_notes(terminal, environment, is_status=report.agent is not None)


def _print_heading(terminal: Terminal, environment: EnvironmentReport, *, with_time: bool) -> None:
    place: str | Message = environment.id
    if with_time and environment.checked_at and environment.status is not Status.CHECKING:
        place = say("{place}, checked {time}", place=place, time=local_time(environment.checked_at))
    status = terminal.status(environment.status)
    terminal.line((environment.name, "bold"), ": ", status, "  ", (place, "dim"), whole=True)


def _print_results(terminal: Terminal, environment: EnvironmentReport) -> None:
    for framework in environment.frameworks:
        terminal.line(framework.message if environment.errors else describe(framework), indent=2)
    for line in () if environment.errors else project_results(environment):
        terminal.line(line, indent=2)
    if environment.smoke_offer and not environment.errors:
        hint = command_line(["cudacanary", *environment.smoke_consent])
        terminal.line((say("To allow them:"), "bold"), " ", hint, indent=2, whole=True)
    for line in hold_lines(environment):
        terminal.line(line, indent=2)
    for finding in environment.alarms:
        terminal.line()
        print_evidence(terminal, finding)
        print_fix(terminal, finding.fix)
    _print_changes(terminal, environment)


def _print_changes(terminal: Terminal, environment: EnvironmentReport) -> None:
    if environment.alarms and environment.changes:
        terminal.line()
        terminal.line((say("Changed since it last worked:"), "bold"), indent=2)
        for change in environment.changes[:_CHANGES_SHOWN]:
            terminal.line(change.message, indent=4)
        if hidden := len(environment.changes[_CHANGES_SHOWN:]):
            terminal.line((say("and {count} more: see `cudacanary history`", count=hidden), "dim"), indent=4)


def _print_next_steps(terminal: Terminal, environment: EnvironmentReport) -> None:
    if environment.fix_options is not None:
        terminal.line()
    for step in next_steps(environment):
        terminal.line((step.introduction, "bold green"), " ", step.command, indent=2, whole=True)


def _print_notes(terminal: Terminal, environment: EnvironmentReport, *, is_status: bool) -> None:
    """Print the notes. `status` leaves out those that do not affect the environment's status."""
    if is_status and environment.kept:
        for line in kept_lines(environment.kept):
            terminal.line((line, "dim"), indent=2)
    for note in environment.findings[len(environment.alarms) :]:
        is_an_event = note.kind.area is Area.ENVIRONMENT or note.kind is Kind.RUN_FAILED
        if is_status and not is_an_event and note.kind.area not in (Area.GPU, Area.DRIVER):
            continue
        if note.kind is not Kind.NO_GPU or not environment.errors:
            terminal.line((with_severity(note), "dim"), indent=2)
        if is_an_event:  # its details say what happened
            _print_details(terminal, note)


def describe(framework: FrameworkReport) -> Message:
    """Describe a framework, with the result of its GPU test or the reason why none ran."""
    probe = framework.probe
    if probe.outcome is Outcome.PASSED:
        return say("{framework}: {detail}", framework=framework, detail=probe.detail)
    if probe.outcome is Outcome.SKIPPED:
        return say("{framework}. No GPU test: {detail}", framework=framework, detail=probe.detail)
    return framework.message


def print_evidence(terminal: Terminal, finding: Finding) -> None:
    label = say("{label}: {text}", label=SEVERITY_WORDS[finding.severity], text="")
    terminal.line((label, _STYLES[finding.severity]), (finding.heading, "bold"), indent=2)
    _print_details(terminal, finding)


def _print_details(terminal: Terminal, finding: Finding) -> None:
    for detail in finding.details:
        terminal.line((detail, "dim"), indent=4)


def print_fix(terminal: Terminal, fix: Fix | None) -> None:
    if fix:
        terminal.line((say("fix:"), "bold green"), " ", fix.summary, indent=2)
        print_commands(terminal, fix.commands)


def print_commands(terminal: Terminal, commands: Sequence[Command]) -> None:
    for shell, lines in scripts([command.argv for command in commands]).items():
        if shell:
            terminal.line((say("in {shell}:", shell=shell), "dim"), indent=2)
        for line in lines:
            terminal.line((line, "cyan"), indent=4, whole=True)
