"""Make sure that an installer's commands can succeed, and run them in front of the user, without a shell."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.fix import Command, Tool
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.sentences import repair as say
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.children import kill_tree, run_child
from cudacanary.system.host import Variables
from cudacanary.system.interrupts import interrupts_held
from cudacanary.text import megabytes, numbers_in

_SPARE_ROOM = 50 << 20
_FETCH_LIMIT_S = 3600
_FIRST_PIP_WITH_DRY_RUN = (22, 2)


def run_visibly(command: Sequence[str], variables: Variables, folder: Path) -> int:
    """Run a command with its output on stderr, and return its status. An interrupt ends all that it started."""
    sys.stdout.flush()
    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                process = subprocess.Popen(
                    command, env=variables, cwd=folder, stdin=subprocess.DEVNULL, stdout=sys.stderr
                )
                cleanup.callback(_end, process)
        except OSError as error:
            raise CanaryError(say.CANNOT_RUN(program=command[0], reason=error.strerror)) from error
        return process.wait()


def _end(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(2)  # it may have had the terminal's interrupt too, and be undoing its work
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        kill_tree(process)


def obstacle(commands: Sequence[Command], inventory: Inventory, folder: Path) -> Message | None:
    """Why the commands would fail half-way, as far as the disk can tell beforehand."""
    prefix = inventory.environment.prefix
    for tool in {command.tool for command in commands if command.installs} & {Tool.PIP, Tool.UV}:
        if tool and (setting := setting_that_writes_outside(tool, inventory, folder)):
            return say.INSTALLS_ELSEWHERE(setting=setting)
    names = {name for command in commands for name in command.package_names}
    touched = [package for package in inventory.packages.all if package.name in names]
    folders = {package.record.parents[1] for package in touched} or {prefix}
    if locked := next((place for place in sorted(folders) if not os.access(place, os.W_OK)), None):
        return say.READ_ONLY(folder=locked)
    # Installers keep the old files until the new ones are in place.
    needed = _SPARE_ROOM + sum(file.size or 0 for package in touched for file in package.binaries)
    if (free := shutil.disk_usage(prefix).free) < needed and any(command.installs for command in commands):
        return say.DISK_TOO_FULL(free=megabytes(free), needed=megabytes(needed))
    return None


def unfetchable(
    commands: Sequence[Command], inventory: Inventory, variables: Variables, folder: Path
) -> Message | None:
    """Why one of the installs would fail, by a dry run."""
    pip = inventory.packages.wheels.get("pip")
    has_old_pip = pip is not None and numbers_in(pip.version) < _FIRST_PIP_WITH_DRY_RUN
    for command in commands:
        if not command.installs or (has_old_pip and command.tool in (Tool.PIP, Tool.PIP_IN_USER_SITE)):
            continue
        done = run_child([*command.argv, "--dry-run"], _FETCH_LIMIT_S, variables=variables, folder=folder)
        if done.status != 0:
            return verbatim(done.last_words.rstrip(".")) if done.last_words else done.ending(say.THE_INSTALLER())
    return None
