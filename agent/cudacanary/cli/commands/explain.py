"""`cudacanary explain`."""

import sys
from pathlib import Path

import click

from cudacanary.cli.error_input import WINDOW, read_input
from cudacanary.cli.group import json_option, no_probe_option, option, subcommand
from cudacanary.cli.terminal_dialog import TerminalDialog, command_context
from cudacanary.errors import CanaryError
from cudacanary.messages import Sentence, say
from cudacanary.model.report import Status
from cudacanary.presentation.terminal import complain
from cudacanary.text import megabytes
from cudacanary.tracebacks.reading import PastedError, read_error
from cudacanary.workflows.context import Context
from cudacanary.workflows.explain import answer_for, answer_to_json, show_answer


@subcommand(
    say("Name the cause of an error that you already have."),
    say("It reads the error from FILE, or else from standard input."),
)
@click.argument("file", metavar="[FILE]", type=Path, required=False)
@option("--env", metavar="ENV", help=say("The environment in which it happened, if its paths do not say."))
@json_option
@no_probe_option
def explain(file: Path | None, env: str | None, *, as_json: bool, probe: bool) -> int:
    context = command_context()
    named = context.resolve(env) if env else None  # before the user is asked to paste
    error = _read_pasted_error(context, file)
    answer = answer_for(context, error, named, probe=probe)
    if as_json:
        print(answer_to_json(answer))
    else:
        show_answer(context.dialog, answer)
    return int(answer.report.status is Status.BROKEN if answer.report.environments else answer.is_about_the_stack)


def _read_pasted_error(context: Context, file: Path | None) -> PastedError:
    """Read and parse the error from the file or standard input. Raise CanaryError if there is none."""
    if str(file or "-") == "-" and TerminalDialog().can_ask:
        complain(
            say("Paste the error. Then press Enter, Ctrl+Z and Enter.")
            if sys.platform == "win32"
            else say("Paste the error. Then press Enter and Ctrl+D.")
        )
    excerpt = read_input(file)
    if not excerpt.is_whole:
        too_long = Sentence(
            "the input is long, so this looks at its last {size}, or else at the last error before that"
        )
        context.dialog.complain(too_long(size=megabytes(WINDOW)))
    if error := next(filter(None, map(read_error, excerpt.texts())), None):
        return error
    raise CanaryError(say("found no error in the input; give the whole traceback, down to its last line"))
