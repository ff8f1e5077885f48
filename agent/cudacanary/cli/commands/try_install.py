"""`cudacanary try`."""

import contextlib
import sys
from collections.abc import Sequence

import click

from cudacanary.cli.diagnosing import print_as_json
from cudacanary.cli.group import json_option, no_probe_option, subcommand
from cudacanary.cli.terminal_dialog import command_context, end_cleanly_on_sigterm
from cudacanary.messages import say
from cudacanary.model.report import Status
from cudacanary.workflows.rehearse import rehearse, show_forecast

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
def try_install(env: str, arguments: Sequence[str], *, as_json: bool, probe: bool) -> int:
    context = command_context()
    end_cleanly_on_sigterm()
    with contextlib.redirect_stdout(sys.stderr):  # its progress goes where the installer's output does
        outcome = rehearse(context, env, arguments, probe=probe)
    if as_json:
        print_as_json(outcome.report, outcome.machine)
    else:
        show_forecast(context.dialog, outcome)
    return int(outcome.report.status is Status.BROKEN)
