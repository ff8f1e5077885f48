"""The command line."""

import io
import os
import sys

from cudacanary.cli.error_input import pass_input_on
from cudacanary.cli.group import dispatch
from cudacanary.errors import CanaryError
from cudacanary.presentation.terminal import complain


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows pipe would get the system's code page, which cannot hold every path.
            keeps_its_own = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if keeps_its_own else "utf-8", errors="backslashreplace")
    try:
        status = dispatch()
    except (CanaryError, OSError) as error:
        complain(error)
        status = 2
    if sys.argv[1:2] == ["explain"] and (status == 2 or {"-h", "--help"} & {*sys.argv}):
        pass_input_on(sys.argv[2:])
    sys.exit(status)
