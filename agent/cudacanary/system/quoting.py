"""Write a command so that it can be pasted into a terminal."""

import shlex
from collections.abc import Sequence


def command_line(argv: Sequence[str]) -> str:
    return shlex.join(argv)
