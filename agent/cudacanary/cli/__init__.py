"""The command line."""

import gc
import io
import os
import sys

from cudacanary.cli.error_input import drain_input
from cudacanary.errors import CanaryError, is_due_to_download
from cudacanary.messages import say
from cudacanary.presentation.language import ENGLISH, use_setting
from cudacanary.presentation.terminal import complain


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A Windows pipe would get the system's code page, which cannot hold every path.
            keep_encoding = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if keep_encoding else "utf-8", errors="backslashreplace")
    if sys.argv[1:] == ["status", "--json"]:  # it must be able to report an agent that is stuck on the settings' drive
        use_setting(ENGLISH)
    from cudacanary.cli.group import dispatch  # which translates the help

    try:
        status = dispatch()
    except (CanaryError, OSError) as error:
        complain(error)
        if is_due_to_download(error):
            complain(say("check the connection and try again. `cudacanary settings` lets you choose a mirror"))
        status = 2
    if sys.argv[1:2] == ["explain"] and (status == 2 or {"-h", "--help"} & {*sys.argv}):
        drain_input(sys.argv[2:])
    gc.freeze()  # Python's last collection would take a tenth of a check's time
    sys.exit(status)
