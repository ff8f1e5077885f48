"""Ask a shell which variables it ends up with."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.sentences import environments as say
from cudacanary.system.children import run_child
from cudacanary.system.host import Variables

MARKER = "CUDACANARY_READING_VARIABLES"
"""Set in the shell, so that a start-up file can skip what is slow or interactive."""
_TIME_LIMIT_S = 10
_FENCE = "--cudacanary--"
# Start-up files print banners. A bad LD_PRELOAD could kill `env` itself, so it travels under another name.
_PRINT = f'printf %s {_FENCE}; LD_PRELOAD= /usr/bin/env -0 "_PRELOAD=$LD_PRELOAD"; printf %s {_FENCE}'
_PRINT_PORTABLY = f"/bin/sh -c {shlex.quote(_PRINT)}"


def shell_variables(
    shell: str, arguments: Callable[[str], Sequence[str]], variables: Variables, folder: Path
) -> dict[str, str]:
    """The shell's variables. `arguments` is given the command that prints them. Raises CanaryError."""
    command = _PRINT if Path(shell).name in ("bash", "zsh", "sh", "dash", "ksh") else _PRINT_PORTABLY
    start = {**variables, MARKER: "1"}
    done = run_child([shell, *arguments(command)], _TIME_LIMIT_S, variables=start, folder=folder)
    parts = os.fsdecode(done.stdout).split(_FENCE)
    if len(parts) < 3 or "=" not in parts[-2]:
        raise CanaryError(say.SHELL_FAILED(ending=done.ending(shell)))
    found = {name: value for name, _, value in (pair.partition("=") for pair in parts[-2].split("\0")) if name}
    found["LD_PRELOAD"] = found.pop("_PRELOAD", "")
    unwanted = {MARKER, "_", "SHLVL", "PWD", "OLDPWD"} | (set() if found["LD_PRELOAD"] else {"LD_PRELOAD"})
    return {name: value for name, value in found.items() if name not in unwanted}
