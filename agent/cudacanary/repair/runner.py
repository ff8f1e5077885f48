"""Check that installer commands can succeed and disturb no running job, then run them visibly and without a shell."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, Sentence, say, verbatim
from cudacanary.model.fix import Command, Tool
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import kill_tree, run_child
from cudacanary.system.processes.own_process import interrupts_held
from cudacanary.text import megabytes, numbers_in

_SPARE_BYTES = 50 << 20
_FETCH_LIMIT_S = 3600
_FIRST_PIP_WITH_DRY_RUN = (22, 2)


def run_visibly(command: Sequence[str], variables: Variables, folder: Path) -> int:
    """Run a command with its output on stderr, and return its status. An interrupt kills its whole process tree."""
    sys.stdout.flush()
    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                process = subprocess.Popen(
                    command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr
                )
                cleanup.callback(_wait_or_kill, process)
        except OSError as error:
            message = say("cannot run {program}: {reason}", program=command[0], reason=error.strerror)
            raise CanaryError(message) from error
        return process.wait()


def obstacle(commands: Sequence[Command], inventory: Inventory, folder: Path) -> Message | None:
    """Return why the commands would fail half-way, judging by the settings, permissions and free space."""
    prefix = inventory.environment.prefix
    for tool in {command.tool for command in commands if command.installs} & {Tool.PIP, Tool.UV}:
        if tool and (setting := setting_that_writes_outside(tool, inventory, folder)):
            return say("{setting} would send the install to another place", setting=setting)
    names = {name for command in commands for name in command.package_names}
    touched = [package for package in inventory.packages.all if package.name in names]
    folders = {package.record.parents[1] for package in touched} or {prefix}
    if locked := next((place for place in sorted(folders) if not os.access(place, os.W_OK)), None):
        return say("{folder} is read-only for you, and cudacanary never asks for more rights", folder=locked)
    # Installers keep the old files until the new ones are in place.
    needed = _SPARE_BYTES + sum(file.size or 0 for package in touched for file in package.binaries)
    if (free := shutil.disk_usage(prefix).free) < needed and any(command.installs for command in commands):
        no_room = Sentence("the disk has {free} free, and this needs about {needed}")
        return no_room(free=megabytes(free), needed=megabytes(needed))
    return None


def download_problem(
    commands: Sequence[Command], inventory: Inventory, variables: Variables, folder: Path
) -> Message | None:
    """Dry-run each install, and return the reason if one fails."""
    pip = inventory.packages.wheels.get("pip")
    has_old_pip = pip is not None and numbers_in(pip.version) < _FIRST_PIP_WITH_DRY_RUN
    for command in commands:
        if not command.installs or (has_old_pip and command.tool in (Tool.PIP, Tool.PIP_IN_USER_SITE)):
            continue
        done = run_child([*command.argv, "--dry-run"], _FETCH_LIMIT_S, variables=variables, folder=folder)
        if done.status != 0:
            return verbatim(done.last_words.rstrip(".")) if done.last_words else done.ending(say("the installer"))
    return None


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(2)  # it may have received the interrupt too, and be rolling back
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        kill_tree(process)
