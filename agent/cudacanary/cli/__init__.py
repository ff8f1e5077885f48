"""The command line."""

import gc
import io
import sys

from cudacanary.errors import CanaryError
from cudacanary.text import printable


def complain(message: object) -> None:
    if sys.stderr:
        from cudacanary.presentation.language import translated_for

        print(f"cudacanary: {printable(translated_for(sys.stderr, message))}", file=sys.stderr)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if "run" not in sys.argv[1:2]:
        gc.set_threshold(50_000)  # a short command makes many objects and little garbage
    try:
        status = _run(sys.argv[1:])
    except (CanaryError, OSError) as error:
        complain(error)
        status = 2
    if sys.argv[1:2] == ["explain"] and (status == 2 or {"-h", "--help"} & {*sys.argv}):
        from cudacanary.cli.error_input import pass_input_on

        pass_input_on(sys.argv[2:])
    gc.freeze()  # the last collection would only delay the exit
    sys.exit(status)


def _run(words: list[str]) -> int:
    # Prompts and status bars call this all the time, and importing click takes longer than the command.
    if words in (["status"], ["status", "--json"]):
        from cudacanary.cli.status import status

        return status(as_json=len(words) == 2)
    from cudacanary.cli.commands import dispatch

    return dispatch()
