"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import os
from pathlib import Path

import click

from cudacanary import __version__
from cudacanary.errors import CanaryError
from cudacanary.sentences import commands as say

_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
_no_probe = click.option("--no-probe", is_flag=True, help="Read files and ask the driver, but run no test.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="cudacanary")
def cli() -> None:
    """Says when, and why, an upgrade broke your GPU Python stack.

    ENV is a prefix, an interpreter, a project folder that holds one environment, or the name of a known
    environment. The exit status is 0 if nothing is broken, 1 if something is, and 2 if the job could not
    be done.
    """


@cli.command()
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@_json
@_no_probe
@click.option("--require-gpu", is_flag=True, help="Also exit with 1 unless a GPU test passed.")
def check(environments: tuple[str, ...], as_json: bool, no_probe: bool, require_gpu: bool) -> int:
    """Diagnose environments now (default: every known one)."""
    from cudacanary.cli.check import check

    return check(environments, as_json=as_json, probe=not no_probe, require_gpu=require_gpu)


@cli.command()
@click.argument("environment", metavar="ENV")
@click.argument("library")
def why(environment: str, library: str) -> int:
    """Show who needs a library and which copy of it loads.

    LIBRARY is a file name or part of one, such as libcudnn.so.9 or nccl.
    """
    from cudacanary.cli.why import why

    return why(environment, library)


@cli.command()
@click.argument("environment", metavar="ENV")
@click.option("--yes", "-y", is_flag=True, help="Run the commands without asking.")
@click.option("--rollback", is_flag=True, help="Go back to the packages that last worked, whatever the cause.")
@click.option("--set-variables", is_flag=True, help="On Windows, change your own PATH or CUDA_PATH without asking.")
@_no_probe
@click.option("--window", is_flag=True, hidden=True)
def fix(environment: str, yes: bool, rollback: bool, set_variables: bool, no_probe: bool, window: bool) -> int:
    """Show the commands that mend it, ask, run them and check again."""
    from cudacanary.cli.fix import fix, fix_in_window

    if window:
        return fix_in_window(environment, rollback=rollback)
    return fix(environment, yes=yes, rollback=rollback, probe=not no_probe, set_variables=set_variables)


@cli.command()
@click.argument("environment", metavar="ENV")
@_json
@_no_probe
def save(environment: str, as_json: bool, no_probe: bool) -> int:
    """Check it, and keep its files as they are now for `undo`."""
    from cudacanary.cli.save import save

    return save(environment, as_json=as_json, probe=not no_probe)


@cli.command()
@click.argument("environment", metavar="ENV")
@click.option("--to", type=click.IntRange(1, 1 << 62), metavar="N", help="Return to this state of `history`.")
@click.option("--yes", "-y", is_flag=True, help="Go ahead without asking.")
@click.option("--variables", is_flag=True, help="Take back only what `fix` has made of your PATH or CUDA_PATH.")
@_json
@_no_probe
@click.option("--window", is_flag=True, hidden=True)
def undo(
    environment: str, to: int | None, yes: bool, variables: bool, as_json: bool, no_probe: bool, window: bool
) -> int:
    """Take back the latest change, whole and offline, from kept files."""
    if variables and (to or as_json):
        raise click.UsageError(str(say.VARIABLES_ALONE()))
    if variables:
        from cudacanary.cli.undo_variables import undo_variables

        return undo_variables(environment, yes=yes)
    from cudacanary.cli.undo import undo, undo_in_window

    if window:
        return undo_in_window(environment, to)
    return undo(environment, to, yes=yes, probe=not no_probe, as_json=as_json)


@cli.command("try")
@click.argument("environment", metavar="ENV")
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, required=True)
@_json
@_no_probe
def rehearse(environment: str, arguments: tuple[str, ...], as_json: bool, no_probe: bool) -> int:
    """Rehearse an install on a throwaway copy.

    COMMAND is one of pip, uv or conda as you would type it, or only the arguments of `pip install`.

    \b
    cudacanary try ml -- uv sync --upgrade
    cudacanary try ml -- --upgrade torch
    """
    from cudacanary.cli.rehearse import rehearse

    return rehearse(environment, arguments, as_json=as_json, probe=not no_probe)


@cli.command()
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@click.option("--no-tray", is_flag=True, help="Show no icon. Alerts still appear.")
@click.option("--home", metavar="FOLDER", help="As CUDACANARY_HOME, which a start-up entry cannot always set.")
@click.option("--restart", is_flag=True, help="Start it again if it crashes or is killed.")
def run(environments: tuple[str, ...], no_tray: bool, home: str | None, restart: bool) -> int:
    """Run the agent in the foreground (default: for every known environment)."""
    if home:
        os.environ["CUDACANARY_HOME"] = home
    if restart:
        from cudacanary.desktop.startup.restarting import keep_running
        from cudacanary.system.own_command import run_command

        return keep_running(run_command(environments, tray=not no_tray))
    from cudacanary.cli.run import run

    return run(environments, tray=not no_tray)


@cli.command()
@_json
def status(as_json: bool) -> int:
    """Show the agent's latest results, and whether it runs."""
    from cudacanary.cli.status import status

    return status(as_json=as_json)


@cli.command()
@click.argument("environment", metavar="[ENV]", required=False)
@_json
def history(environment: str | None, as_json: bool) -> int:
    """Show what changed, when it broke, and which states are kept."""
    from cudacanary.cli.history import history

    return history(environment, as_json=as_json)


@cli.command()
def stop() -> int:
    """Stop the agent."""
    from cudacanary.cli.control import stop

    return stop()


@cli.command()
@click.argument("duration", required=False)
def pause(duration: str | None) -> int:
    """Stop checking and alerting, until `resume` or for a DURATION such as 30m, 2h or 1d."""
    from cudacanary.cli.control import pause

    return pause(duration)


@cli.command()
def resume() -> int:
    """End a pause."""
    from cudacanary.cli.control import resume

    return resume()


@cli.command("list")
@_json
def list_environments(as_json: bool) -> int:
    """List the environments that have a GPU framework."""
    from cudacanary.cli.environments import list_environments

    return list_environments(as_json=as_json)


@cli.command()
@click.argument("environment", metavar="[ENV]", required=False)
@click.option("--project", type=Path, metavar="FOLDER", help="The project whose import lines to test.")
@click.option("--import", "imports", multiple=True, metavar="NAME", help="Test this import too. Can be repeated.")
@click.option("--test", metavar="COMMAND", help="Run this after each change, as in 'python train.py --steps 1'.")
@click.option("--all", "everything", is_flag=True, help="Allow tests in every environment that was found.")
def add(
    environment: str | None, project: Path | None, imports: tuple[str, ...], test: str | None, everything: bool
) -> int:
    """Look after an environment, and allow tests in it."""
    from cudacanary.cli.environments import add, add_all

    if environment is not None and not everything:
        return add(environment, project=project, imports=imports, test=test)
    if not everything or environment or project or imports or test:
        raise click.UsageError(str(say.ENV_OR_ALL()))
    return add_all()


@cli.command()
@click.argument("environment", metavar="ENV")
def accept(environment: str) -> int:
    """Say that a change was meant, such as removing a framework."""
    from cudacanary.cli.accept import accept

    return accept(environment)


@cli.command()
@click.argument("environment", metavar="ENV")
def remove(environment: str) -> int:
    """Stop looking after an environment. It is not deleted."""
    from cudacanary.cli.environments import remove

    return remove(environment)


@cli.command()
def settings() -> int:
    """Open the settings file, and print where it is."""
    from cudacanary.cli.environments import open_settings

    return open_settings()


@cli.command()
@click.argument("environment", metavar="[ENV]", required=False)
@click.option("--output", "-o", type=Path, metavar="FILE", help="Write it there, and open nothing.")
@click.option("--markdown", is_flag=True, help="For a bug report: without your user name and home folder.")
@click.option("--from-agent", is_flag=True, help="Show the agent's latest results in place of a new check.")
@_no_probe
def report(environment: str | None, output: Path | None, markdown: bool, from_agent: bool, no_probe: bool) -> int:
    """Check, and open the result as a page."""
    from cudacanary.cli.page import report

    return report(environment, output, markdown=markdown, from_agent=from_agent, probe=not no_probe)


@cli.group()
def service() -> None:
    """Start the agent at login."""


@service.command("install")
@click.option("--systemd", is_flag=True, help="As a systemd user unit, which is the default without a desktop.")
@click.option("--no-start", is_flag=True, help="Do not start the agent now.")
def service_install(systemd: bool, no_start: bool) -> int:
    """Start the agent now and at each login."""
    from cudacanary.cli.service import install

    return install(systemd=systemd, start=not no_start)


@service.command("uninstall")
@click.option("--no-stop", is_flag=True, help="Leave the agent running until you log out.")
def service_uninstall(no_stop: bool) -> int:
    """Stop the agent, and remove all but your settings and history."""
    from cudacanary.cli.service import uninstall

    return uninstall(stop=not no_stop)


@service.command("status")
def service_status() -> int:
    """Show whether the agent starts at login, and whether it runs."""
    from cudacanary.cli.service import status

    return status()


@cli.command("test-alert")
def test_alert() -> int:
    """Show a sample notification."""
    from cudacanary.cli.control import test_alert

    return test_alert()


@cli.command("shell-hook")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish", "powershell"], case_sensitive=False))
def shell_hook(shell: str) -> int:
    """Print a snippet that shows the agent's news at the next prompt.

    \b
    In ~/.bashrc:        eval "$(cudacanary shell-hook bash)"
    In ~/.zshrc:         eval "$(cudacanary shell-hook zsh)"
    In config.fish:      cudacanary shell-hook fish | source
    In your $PROFILE:    cudacanary shell-hook powershell | Out-String | Invoke-Expression
    """
    from cudacanary.cli.shell_hook import shell_hook

    return shell_hook(shell)


@cli.command(hidden=True)
@click.option("--folder", type=Path, required=True)
def news(folder: Path) -> int:
    """Show the notices that wait for a prompt. The shell's hook calls this."""
    from cudacanary.cli.shell_hook import show_news

    return show_news(folder)


def dispatch() -> int:
    try:
        return int(cli.main(prog_name="cudacanary", standalone_mode=False, windows_expand_args=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.UsageError as error:
        help = f"{error.ctx.command_path if error.ctx else 'cudacanary'} --help"
        raise CanaryError(say.BAD_USAGE(error=error.format_message(), help=help)) from error
    except click.Abort:
        return 130
