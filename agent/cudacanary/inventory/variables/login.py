"""The variables that a new terminal would get, which differ from a long-running agent's own."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.startup_files import apply_assignments, session_files, startup_files
from cudacanary.inventory.variables.windows import stored_variables, with_stored
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables, in_container
from cudacanary.system.processes.children import run_child

MARKER = "CUDACANARY_READING_VARIABLES"
"""Set in the shell, so that a start-up file can skip what is slow or interactive."""
_TIME_LIMIT_S = 10
_FENCE = "--cudacanary--"
# Start-up files print banners. A bad LD_PRELOAD could kill `env` itself, so it is passed under another name.
_PRINT = f'printf %s {_FENCE}; LD_PRELOAD= /usr/bin/env -0 "_PRELOAD=$LD_PRELOAD"; printf %s {_FENCE}'
_PRINT_PORTABLY = f"/bin/sh -c {shlex.quote(_PRINT)}"
# A shell passes on what it inherits, so these would otherwise survive their removal from a profile.
_STALE = ("LD_", "PYTHON", "CUDA_", "CONDA_", "_CONDA", "_CE_", "VIRTUAL_ENV", "TORCH_", "PYTORCH_", "XLA_", "JAX_")
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


def shell_variables(
    shell: str, arguments: Callable[[str], Sequence[str]], variables: Variables, folder: Path
) -> dict[str, str]:
    """Run a shell and return its variables, or raise CanaryError. `arguments` gets the command that prints them."""
    command = _PRINT if Path(shell).name in ("bash", "zsh", "sh", "dash", "ksh") else _PRINT_PORTABLY
    start = {**variables, MARKER: "1"}
    done = run_child([shell, *arguments(command)], _TIME_LIMIT_S, variables=start, folder=folder)
    parts = os.fsdecode(done.stdout).split(_FENCE)
    if len(parts) < 3 or "=" not in parts[-2]:
        raise CanaryError(say("{ending} before it gave its variables", ending=done.ending(shell)))
    found = {name: value for name, _, value in (pair.partition("=") for pair in parts[-2].split("\0")) if name}
    found["LD_PRELOAD"] = found.pop("_PRELOAD", "")
    unwanted = {MARKER, "_", "SHLVL", "PWD", "OLDPWD"} | (set() if found["LD_PRELOAD"] else {"LD_PRELOAD"})
    return {name: value for name, value in found.items() if name not in unwanted}


def login_variables(host: Host, own: Variables, disk: Disk) -> dict[str, str]:
    """Return a new terminal's variables and add their source files to the footprint, or raise CanaryError."""
    variables = {name: value for name, value in own.items() if not name.startswith(_STALE)}
    if host.windows:
        return with_stored(variables, stored_variables())
    startup_files(host, own, disk)
    variables |= {"PATH": _DEFAULT_PATH} | _from_outside_the_shell(host, own)
    for file in session_files(host, own, disk):
        variables = apply_assignments(UNWATCHED.text_of(file), variables)
    shell = own.get("SHELL") or "/bin/sh"

    def arguments(command: str) -> Sequence[str]:
        if Path(shell).name == "bash":
            # As on a desktop: the session reads the profile, then the terminal reads .bashrc.
            return ["-lc", 'exec "$0" -ic "$1"', shell, command]
        return ["-ic", command] if shell.endswith("csh") else ["-l", "-i", "-c", command]

    home = host.home(own)
    return shell_variables(shell, arguments, variables, home if os.path.isdir(home) else host.root)


def _from_outside_the_shell(host: Host, own: Variables) -> dict[str, str]:
    """Return the variables set by a container's image or by Slurm. No start-up file would set them again."""
    if "SLURM_JOB_ID" in own:
        given = dict(own)
    elif in_container(host.root):
        entries = UNWATCHED.text_of(host.root / "proc/1/environ").split("\0")
        given = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
    else:
        return {}
    return {name: value for name, value in given.items() if name.startswith(_STALE) or name == "PATH"}
