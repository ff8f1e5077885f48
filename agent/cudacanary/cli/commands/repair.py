"""`fix`, `undo`, `save` and `accept`: the commands that change an environment or what it is compared with."""

import contextlib
import sys

import click

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.group import json_option, no_probe_option, text
from cudacanary.cli.terminal_dialog import in_window, terminal_context
from cudacanary.errors import CanaryError
from cudacanary.installers.activity import is_being_installed
from cudacanary.messages import say
from cudacanary.model.finding import Kind
from cudacanary.presentation.terminal import Terminal
from cudacanary.system.processes.instance import Request, agent_is_running, nudge_agent, send_request
from cudacanary.system.processes.quoting import command_line
from cudacanary.system.settings import OwnSettings
from cudacanary.system.settings.editor import edit_environment
from cudacanary.workflows import undo as undo_workflow
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.fix import FixWorkflow


# MERGED `cudacanary fix` and `cudacanary undo`.
@click.command(help=text(say("Show the commands that repair it, ask, run them and check again.")))
@click.argument("word", metavar="ENV")
@click.option("--yes", "-y", is_flag=True, help=text(say("Run the commands without asking.")))
@click.option(
    "--rollback", is_flag=True, help=text(say("Go back to the packages that last worked, whatever the cause."))
)
@click.option(
    "--set-variables",
    is_flag=True,
    help=text(say("On Windows, change your own PATH or CUDA_PATH without asking.")),
)
@no_probe_option
@click.option("--window", is_flag=True, hidden=True)
def fix(word: str, yes: bool, rollback: bool, set_variables: bool, probe: bool, window: bool) -> int:
    def run(context: Context) -> int:
        workflow = FixWorkflow(context, word, yes=yes, probe=probe, set_variables=set_variables)
        return int(workflow.run(rollback=rollback))

    return in_window(run) if window else run(terminal_context())


@click.command(help=text(say("Undo the latest change from kept files, without the network.")))
@click.argument("word", metavar="ENV")
@click.option(
    "--to", type=click.IntRange(1, 1 << 62), metavar="N", help=text(say("Return to this state of `history`."))
)
@click.option("--yes", "-y", is_flag=True, help=text(say("Go ahead without asking.")))
@click.option(
    "--variables", is_flag=True, help=text(say("Undo only the changes that `fix` made to your PATH or CUDA_PATH."))
)
@json_option
@no_probe_option
@click.option("--window", is_flag=True, hidden=True)
def undo(word: str, to: int | None, yes: bool, variables: bool, as_json: bool, probe: bool, window: bool) -> int:
    if variables and (to or as_json):
        raise click.UsageError(text(say("--variables cannot be combined with --to or --json.")))

    def run(context: Context) -> int:
        if variables:
            undo_workflow.undo_variables(context, word, yes=yes)
            return 0
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            diagnosis = undo_workflow.UndoWorkflow(context, word, yes=yes, probe=probe).run(to)
        if as_json:
            print_as_json(diagnosis.report, diagnosis.machine)
        return int(bool(diagnosis.report.errors))

    return in_window(run) if window else run(terminal_context())


# MERGED `cudacanary save`.
@click.command(help=text(say("Check it, and keep its files as they are now for `undo`.")))
@click.argument("word", metavar="ENV")
@json_option
@no_probe_option
def save(word: str, *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    known = context.named(word)
    diagnosis = diagnose_one(context, known, probe=probe, to_keep=True)
    if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS) or is_being_installed(known.prefix):
        raise CanaryError(
            say("{name} is being changed by another program; try again when that has finished", name=known.name)
        )
    try:
        state = (saver := context.saver(known)).keep(diagnosis.footprint, saved=True)
        number = saver.store().numbering().number_of(state)
    except CanaryError as error:
        rollback = command_line(["cudacanary", "fix", known.id, "--rollback"])
        reason = say("{name} is not saved: {reason}", name=known.name, reason=error.message)
        raise CanaryError(
            say("{reason:clause}. `{command}` goes back through the package index", reason=reason, command=rollback)
        ) from error
    finally:
        context.tell_of_housekeeping()
    nudge_agent(context.folders)
    report = context.with_kept(diagnosis.report)
    if as_json:
        print_as_json(report, diagnosis.machine)
    else:
        terminal = Terminal()
        terminal.line(
            say(
                "Saved {name} as state {number}. Its files take space only once an upgrade replaces them.",
                name=known.name,
                number=number,
            )
        )
        if report.errors:
            terminal.line((say("It is broken in this state: {title}", title=report.errors[0].heading), "bold red"))
        command = command_line(["cudacanary", "undo", known.id, "--to", str(number)])
        terminal.line(say("To return to it: {command}", command=command), whole=True)
    return int(bool(report.errors))


# MERGED `cudacanary accept`.
@click.command(help=text(say("Accept a change as intended, such as a removed framework or a CPU-only build.")))
@click.argument("word", metavar="ENV")
def accept(word: str) -> int:
    context, terminal = terminal_context(), Terminal()
    known = context.named(word)
    # Neither look runs any code: the tests' failures are remembered, and the tray offers this for any environment.
    before = diagnose_one(context, known, probe=False).report
    if before.has(Kind.INSTALL_IN_PROGRESS):
        raise CanaryError(say("It is being changed: check again when that has finished"))
    # The agent has a new terminal's variables, with which other imports may fail than with this one's.
    reports = [before, *(each for each in context.agents_report.environments if each.id == known.id)]
    if not any(report.may_be_meant for report in reports):
        terminal.line(
            say("{name} has no warning or error about a change, so there is nothing to accept.", name=known.name)
        )
        return int(bool(before.errors))
    context.history.accept(known.id)
    after = diagnose_one(context, known, probe=False).report
    if after.unused_gpu:  # the CPU is meant, and will be in every later release too
        heading = context.heading_for(known)
        muted = context.settings.environment.get(heading, OwnSettings()).mute
        edit_environment(context.folders.settings, heading, {"mute": [*map(str, muted), str(Kind.NO_CUDA_BUILD)]})
        after = diagnose_one(terminal_context(), known, probe=False).report
    remaining = {alarm.title for alarm in after.alarms}
    for title, alarm in {alarm.title: alarm for report in reports for alarm in report.alarms}.items():
        if title not in remaining:
            terminal.line(say("Accepted: {title}", title=alarm.heading))
    for alarm in after.alarms:
        terminal.line(
            say("This cannot be accepted, because it does not depend on a change: {title}", title=alarm.heading)
        )
    terminal.line(say("From now on, changes to {name} are compared with its present state.", name=known.name))
    if agent_is_running(context.folders):
        send_request(context.folders, Request.CHECK)
    return int(bool(after.errors))
