"""`fix`, `upgrade`, `undo`, `save` and `accept`, which change an environment or what it is compared with."""

import contextlib
import sys
from collections.abc import Sequence

import click

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.group import flag, json_option, no_probe_option, option, subcommand, text
from cudacanary.cli.terminal_dialog import command_context, end_cleanly_on_sigterm
from cudacanary.messages import say
from cudacanary.workflows import undo as undo_workflow
from cudacanary.workflows.accept import accept_changes
from cudacanary.workflows.fix import FixWorkflow
from cudacanary.workflows.save import save_state, show_saved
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
def fix(
    env: str,
    command: Sequence[str],
    *,
    yes: bool,
    rollback: bool,
    hold: bool,
    set_variables: bool,
    probe: bool,
) -> int:
    if command and (rollback or not probe):
        raise click.UsageError(text(say("COMMAND cannot be combined with --rollback or --no-probe.")))
    end_cleanly_on_sigterm()
    options = {"yes": yes, "probe": probe, "set_variables": set_variables, "hold": hold}
    return int(FixWorkflow(command_context(), env, command=command, **options).run(rollback=rollback))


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
    return int(UpgradeWorkflow(command_context(), env, packages, yes=yes, hold=hold).run())


@subcommand(say("Undo the latest change from kept files, without the network."))
@click.argument("env", metavar="ENV")
@option("--to", type=click.IntRange(1, 1 << 62), metavar="N", help=say("Return to this state of `history`."))
@flag("--yes", "-y", help=say("Go ahead without asking."))
@flag("--variables", help=say("Undo only the changes that `fix` made to your PATH or CUDA_PATH."))
@json_option
@no_probe_option
def undo(env: str, to: int | None, yes: bool, variables: bool, as_json: bool, probe: bool) -> int:
    if variables and (to or as_json):
        raise click.UsageError(text(say("--variables cannot be combined with --to or --json.")))
    if variables:
        undo_workflow.undo_variables(command_context(), env, yes=yes)
        return 0
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        diagnosis = undo_workflow.UndoWorkflow(command_context(), env, yes=yes, probe=probe).run(to)
    if as_json:
        print_as_json(diagnosis.report, diagnosis.machine)
    return int(bool(diagnosis.report.errors))


@subcommand(say("Check it, and keep its files as they are now for `undo`."))
@click.argument("env", metavar="ENV")
@json_option
@no_probe_option
def save(env: str, *, as_json: bool, probe: bool) -> int:
    context = command_context()
    diagnosis, number = save_state(context, env, probe=probe)
    if as_json:
        print_as_json(diagnosis.report, diagnosis.machine)
    else:
        show_saved(context.dialog, diagnosis.report, number)
    return int(bool(diagnosis.report.errors))


@subcommand(say("Accept a change as intended, such as a removed framework or a CPU-only build."))
@click.argument("env", metavar="ENV")
def accept(env: str) -> int:
    return int(accept_changes(command_context(), env))
