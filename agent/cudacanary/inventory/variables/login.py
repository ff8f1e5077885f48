"""The variables that a new terminal would get, which a long-running agent's own are not."""

import os
from collections.abc import Sequence
from pathlib import Path

from cudacanary.inventory.variables.shell import shell_variables
from cudacanary.inventory.variables.startup_files import apply_assignments, session_files, startup_files
from cudacanary.inventory.variables.windows import stored_variables, with_stored
from cudacanary.system.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables
from cudacanary.system.machine_name import in_container

# A shell passes on what it inherits, so a line removed from a profile would otherwise live on.
_STALE = ("LD_", "PYTHON", "CUDA_", "CONDA_", "_CONDA", "_CE_", "VIRTUAL_ENV", "TORCH_", "PYTORCH_", "XLA_", "JAX_")
_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


def login_variables(host: Host, own: Variables, disk: Disk) -> dict[str, str]:
    """A new terminal's variables. The files that they come from are noted. Raises CanaryError."""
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
    """The variables that a container's image or Slurm has set. No start-up file would set them again."""
    if "SLURM_JOB_ID" in own:
        given = dict(own)
    elif in_container(host.root):
        entries = UNWATCHED.text_of(host.root / "proc/1/environ").split("\0")
        given = {name: value for name, _, value in (entry.partition("=") for entry in entries)}
    else:
        return {}
    return {name: value for name, value in given.items() if name.startswith(_STALE) or name == "PATH"}
