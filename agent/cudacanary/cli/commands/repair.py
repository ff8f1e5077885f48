"""`fix`, `undo`, `save` and `accept`: the commands that change an environment or what it is compared with."""

import contextlib
import sys
from collections.abc import Sequence

import click

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.group import flag, json_option, no_probe_option, option, subcommand, text
from cudacanary.cli.terminal_dialog import end_cleanly_on_sigterm, in_window, terminal_context
from cudacanary.errors import CanaryError
from cudacanary.installers.activity import is_being_installed
from cudacanary.messages import Sentence, say
from cudacanary.model.finding import Kind
from cudacanary.presentation.terminal import Terminal
from cudacanary.system.processes.instance import Request, agent_is_running, request_refresh, send_request
from cudacanary.system.processes.quoting import command_line
from cudacanary.system.settings import OwnSettings
from cudacanary.system.settings.editor import edit_environment
from cudacanary.workflows import undo as undo_workflow
from cudacanary.workflows.context import Context
from cudacanary.workflows.diagnosing import diagnose_one
from cudacanary.workflows.fix import FixWorkflow
from cudacanary.workflows.upgrade import UpgradeWorkflow

hold_option = flag("--hold", help=say("Without a lock file too, keep the installer from bringing a bad release back."))


@subcommand(
    say("Show the commands that repair it, ask, run them and check again."),
    say("With COMMAND, it finds the change that has made that command fail, and takes back only that."),
)
@click.argument("env", metavar="ENV")
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@flag("--yes", "-y", help=say("Run the commands without asking."))
@flag("--rollback", help=say("Go back to the packages that last worked, whatever the cause."))
@hold_option
@flag("--set-variables", help=say("On Windows, change your own PATH or CUDA_PATH without asking."))
@no_probe_option
@click.option("--window", is_flag=True, hidden=True)
def fix(
    env: str,
    command: Sequence[str],
    *,
    yes: bool,
    rollback: bool,
    hold: bool,
    set_variables: bool,
    probe: bool,
    window: bool,
) -> int:
    if command and (rollback or not probe):
        raise click.UsageError(text(say("COMMAND cannot be combined with --rollback or --no-probe.")))

    def run(context: Context) -> int:
        options = {"yes": yes, "probe": probe, "set_variables": set_variables, "hold": hold}
        return int(FixWorkflow(context, env, command=command, **options).run(rollback=rollback))

    end_cleanly_on_sigterm()
    return in_window(run) if window else run(terminal_context())


@subcommand(
    say("Move to the newest versions that pass every test."),
    say("It searches on a throwaway copy, and asks before it changes anything. Without PACKAGE, it upgrades all."),
)
@click.argument("env", metavar="ENV")
@click.argument("packages", metavar="[PACKAGE]...", nargs=-1)
@flag("--yes", "-y", help=say("Go ahead without asking."))
@hold_option
def upgrade(env: str, packages: Sequence[str], *, yes: bool, hold: bool) -> int:
    end_cleanly_on_sigterm()
    return int(UpgradeWorkflow(terminal_context(), env, packages, yes=yes, hold=hold).run())


@subcommand(say("Undo the latest change from kept files, without the network."))
@click.argument("env", metavar="ENV")
@option("--to", type=click.IntRange(1, 1 << 62), metavar="N", help=say("Return to this state of `history`."))
@flag("--yes", "-y", help=say("Go ahead without asking."))
@flag("--variables", help=say("Undo only the changes that `fix` made to your PATH or CUDA_PATH."))
@json_option
@no_probe_option
@click.option("--window", is_flag=True, hidden=True)
def undo(env: str, to: int | None, yes: bool, variables: bool, as_json: bool, probe: bool, window: bool) -> int:
    if variables and (to or as_json):
        raise click.UsageError(text(say("--variables cannot be combined with --to or --json.")))

    def run(context: Context) -> int:
        if variables:
            undo_workflow.undo_variables(context, env, yes=yes)
            return 0
        with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
            diagnosis = undo_workflow.UndoWorkflow(context, env, yes=yes, probe=probe).run(to)
        if as_json:
            print_as_json(diagnosis.report, diagnosis.machine)
        return int(bool(diagnosis.report.errors))

    return in_window(run) if window else run(terminal_context())


@subcommand(say("Check it, and keep its files as they are now for `undo`."))
@click.argument("env", metavar="ENV")
@json_option
@no_probe_option
def save(env: str, *, as_json: bool, probe: bool) -> int:
    context = terminal_context()
    known = context.named(env)
    diagnosis = diagnose_one(context, known, probe=probe, to_keep=True, every_program=True)
    if diagnosis.report.has(Kind.INSTALL_IN_PROGRESS) or is_being_installed(known.prefix):
        busy = say("{name} is being changed by another program; try again when that has finished", name=known.name)
        raise CanaryError(busy)
    try:
        state = (saver := context.saver(known)).keep(diagnosis.footprint, saved=True)
        number = saver.store().numbering().number_of(state)
    except CanaryError as error:
        rollback = command_line(["cudacanary", "fix", known.id, "--rollback"])
        reason = say("{name} is not saved: {reason}", name=known.name, reason=error.message)
        hint = say("{reason:clause}. `{command}` goes back through the package index", reason=reason, command=rollback)
        raise CanaryError(hint) from error
    finally:
        context.tell_of_housekeeping()
    request_refresh(context.folders)
    report = context.with_kept(diagnosis.report)
    if as_json:
        print_as_json(report, diagnosis.machine)
    else:
        terminal = Terminal()
        saved = Sentence("Saved {name} as state {number}. Its files take space only once an upgrade replaces them.")
        terminal.line(saved(name=known.name, number=number))
        if report.errors:
            terminal.line((say("It is broken in this state: {title}", title=report.errors[0].heading), "bold red"))
        command = command_line(["cudacanary", "undo", known.id, "--to", str(number)])
        terminal.line(say("To return to it: {command}", command=command), whole=True)
    return int(bool(report.errors))


@subcommand(say("Accept a change as intended, such as a removed framework or a CPU-only build."))
@click.argument("env", metavar="ENV")
def accept(env: str) -> int:
    context, terminal = terminal_context(), Terminal()
    known = context.named(env)
    # These checks run no code: test failures are remembered, and the tray offers `accept` for any environment.
    before = diagnose_one(context, known, probe=False).report
    if before.has(Kind.INSTALL_IN_PROGRESS):
        raise CanaryError(say("It is being changed: check again when that has finished"))
    # Include the agent's report. The agent uses a new terminal's variables, so other imports may fail there.
    reports = [before, *(each for each in context.agents_report.environments if each.id == known.id)]
    reports += [entry.report for entry in context.history.timeline(known.id)[-1:]]  # with the GPU tests' results
    if not any(report.may_be_meant for report in reports):
        note = say("{name} has no warning or error about a change, so there is nothing to accept.", name=known.name)
        terminal.line(note)
        return int(bool(before.errors))
    context.history.accept(known.id)
    after = diagnose_one(context, known, probe=False).report
    if after.unused_gpu:  # the user wants the CPU build, so mute the warning for later releases too
        heading = context.heading_for(known)
        muted = context.settings.environment.get(heading, OwnSettings()).mute
        edit_environment(context.folders.settings, heading, {"mute": [*map(str, muted), str(Kind.NO_CUDA_BUILD)]})
        after = diagnose_one(terminal_context(), known, probe=False).report
    remaining = {alarm.title for alarm in after.alarms}
    for title, alarm in {alarm.title: alarm for report in reports for alarm in report.alarms}.items():
        if title not in remaining:
            terminal.line(say("Accepted: {title}", title=alarm.heading))
    for alarm in after.alarms:
        refusal = say("This cannot be accepted, because it does not depend on a change: {title}", title=alarm.heading)
        terminal.line(refusal)
    terminal.line(say("From now on, changes to {name} are compared with its present state.", name=known.name))
    if agent_is_running(context.folders):
        send_request(context.folders, Request.CHECK)
    return int(bool(after.errors))
