"""Check that installer commands can succeed and disturb no running job, then run them visibly and without a shell."""

import collections
import contextlib
import functools
import io
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from cudacanary.errors import CanaryError
from cudacanary.installers.resolving import InstallerRefused, failed_download, run_installer
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import masked
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.fix import Command, Tool
from cudacanary.repair.outside_writes import setting_that_writes_outside
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import kill_tree
from cudacanary.system.processes.own_process import interrupts_held
from cudacanary.text import megabytes, numbers_in

_SPARE_BYTES = 50 << 20
_LINES_KEPT = 200
_FIRST_PIP_WITH_DRY_RUN = (22, 2)
Listener = Callable[[str], None]
"""Receives each line of an installer's output."""


def run_visibly(command: Sequence[str], variables: Variables, folder: Path, listener: Listener | None = None) -> int:
    """Run an installer, and return its status. An interrupt kills its whole process tree. Raises CanaryError.

    Its output goes to `listener`, or else to stderr, where pip can draw its progress bars.
    """
    sys.stdout.flush()
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sys.stderr, "stderr": subprocess.PIPE}
    if listener:
        streams |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        variables = {**variables, "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
    latest = collections.deque[str](maxlen=_LINES_KEPT)

    def pass_on(pipe: IO[bytes]) -> None:
        with io.TextIOWrapper(pipe, "utf-8" if listener else sys.stderr.encoding, "replace") as lines:
            for line in lines:
                latest.append(line := masked(line.rstrip()))
                (listener or functools.partial(print, file=sys.stderr))(line)

    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                process = subprocess.Popen(command, env=variables, cwd=folder, **streams)
                cleanup.callback(_wait_or_kill, process)
        except OSError as error:
            message = say("cannot run {program}: {reason}", program=command[0], reason=error.strerror)
            raise CanaryError(message) from error
        (reader := threading.Thread(target=pass_on, args=[process.stdout or process.stderr], daemon=True)).start()
        while process.poll() is None:  # on Windows nothing can interrupt `wait`
            time.sleep(0.05)
        reader.join(2)  # a process that it has left behind may keep the pipe open
    if process.returncode and (failure := failed_download("\n".join(latest.copy()))):
        raise failure
    return process.returncode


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


def require_downloads(commands: Sequence[Command], inventory: Inventory, variables: Variables, folder: Path) -> None:
    """Dry-run each install. Raises CanaryError if one fails."""
    pip = inventory.packages.wheels.get("pip")
    has_old_pip = pip is not None and numbers_in(pip.version) < _FIRST_PIP_WITH_DRY_RUN
    for command in commands:
        if not command.installs or (has_old_pip and command.tool in (Tool.PIP, Tool.PIP_IN_USER_SITE)):
            continue
        try:
            run_installer([*command.argv, "--dry-run"], variables, folder)
        except InstallerRefused as error:
            raise CanaryError(say("the packages cannot be fetched: {reason}", reason=error.message)) from error


def _wait_or_kill(process: subprocess.Popen[bytes]) -> None:
    try:
        process.wait(2)  # it may have received the interrupt too, and be rolling back
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        kill_tree(process)
