"""The command line. Each command imports what it needs when it runs, so that the quick ones stay quick."""

import io
import sys

import click

from cudacanary import __version__
from cudacanary.errors import CanaryError
from cudacanary.text import printable

_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")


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
@click.option("--no-probe", is_flag=True, help="Read files and ask the driver, but run no GPU test.")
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
@click.argument("environments", metavar="[ENV]...", nargs=-1)
@click.option("--no-tray", is_flag=True, help="Show no icon. Alerts still appear.")
def run(environments: tuple[str, ...], no_tray: bool) -> int:
    """Run the agent in the foreground (default: for every known environment)."""
    from cudacanary.cli.run import run

    return run(environments, tray=not no_tray)


@cli.command()
@_json
def status(as_json: bool) -> int:
    """Show the agent's latest results, and whether it runs."""
    from cudacanary.cli.control import status

    return status(as_json=as_json)


@cli.command()
@click.argument("environment", metavar="[ENV]", required=False)
def history(environment: str | None) -> int:
    """Show what changed, and when it broke."""
    from cudacanary.cli.history import history

    return history(environment)


@cli.command()
def stop() -> int:
    """Stop the agent."""
    from cudacanary.cli.control import stop

    return stop()


@cli.command("test-alert")
def test_alert() -> int:
    """Show a sample notification."""
    from cudacanary.cli.control import test_alert

    return test_alert()


def complain(message: object) -> None:
    click.echo(f"cudacanary: {printable(str(message))}", err=True)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = cli.main(prog_name="cudacanary", standalone_mode=False, windows_expand_args=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.UsageError as error:
        complain(f"{error.format_message()} See `{error.ctx.command_path if error.ctx else 'cudacanary'} --help`.")
        status = 2
    except click.Abort:
        status = 130
    except (CanaryError, OSError) as error:
        complain(error)
        status = 2
    sys.exit(status)
