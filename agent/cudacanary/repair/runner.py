"""Run an installer's commands in front of the user, without a shell."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.installers.commands import Pip, Uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.report import Command
from cudacanary.repair.outside_writes import configured_escape
from cudacanary.system.children import kill_tree, run_child
from cudacanary.system.host import Variables
from cudacanary.system.interrupts import interrupts_held
from cudacanary.text import megabytes, numbers_in

_SPARE_ROOM = 50 << 20
_FETCH_LIMIT_S = 3600
_FIRST_PIP_WITH_DRY_RUN = (22, 2)


def run_visibly(command: Command, variables: Variables, folder: Path) -> int:
    """Its output goes to stderr, which keeps stdout for the report. An interrupt ends all that it started."""
    sys.stdout.flush()
    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                process = subprocess.Popen(
                    command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr
                )
                cleanup.callback(_end, process)
        except OSError as error:
            raise CanaryError(f"cannot run {command[0]}: {error.strerror}") from error
        return process.wait()


def _end(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(2)  # it may have had the terminal's interrupt too, and be undoing its work
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        kill_tree(process)


def obstacle(commands: Sequence[Command], inventory: Inventory, folder: Path) -> str | None:
    """Why the commands would fail half-way, as far as the disk can tell beforehand."""
    prefix, packages = inventory.environment.prefix, inventory.packages
    for command in commands:
        tool = _wheel_installer(command)
        if tool and "--user" not in command and (setting := configured_escape(tool, inventory, folder)):
            return f"{setting} would send the install to another place"
    names = {re.split(r"[=<>~!\[]", word)[0] for command in commands for word in command}
    touched = [package for package in packages.all if package.name in names]
    folders = {package.record.parents[1] for package in touched} or {prefix}
    if locked := next((place for place in sorted(folders) if not os.access(place, os.W_OK)), None):
        return f"{locked} is read-only for you, and cudacanary never asks for more rights"
    # Installers keep the old files until the new ones are in place.
    needed = _SPARE_ROOM + sum(file.size or 0 for package in touched for file in package.binaries)
    if (free := shutil.disk_usage(prefix).free) < needed and any("install" in command for command in commands):
        return f"the disk has {megabytes(free)} free, and this needs about {megabytes(needed)}"
    return None


def _wheel_installer(command: Command) -> Pip | Uv | None:
    """None for a command that installs no wheel."""
    if command[1:4] == ("-m", "pip", "install"):
        return Pip(command[0])
    return Uv(command[0], "") if command[1:3] == ("pip", "install") else None


def unfetchable(commands: Sequence[Command], inventory: Inventory, variables: Variables, folder: Path) -> str | None:
    """Where one command relies on a later one to put things right, the later ones are tried without effect first."""
    pip = inventory.packages.wheels.get("pip")
    for command in (command for command in commands[1:] if "install" in command[:4]):
        if command[1:3] == ("-m", "pip") and pip and numbers_in(pip.version) < _FIRST_PIP_WITH_DRY_RUN:
            continue
        done = run_child([*command, "--dry-run"], _FETCH_LIMIT_S, variables=variables, folder=folder)
        if done.status != 0:
            return done.last_words or f"the installer {done.ending}"
    return None
