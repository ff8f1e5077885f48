"""The steps that the Windows installer, its uninstaller and its Start menu entry run with `python -m`."""

import contextlib
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path

import psutil

from cudacanary.cli.commands import service
from cudacanary.cli.commands.control import stop_agent
from cudacanary.desktop.launch import page_arguments, start_detached
from cudacanary.desktop.startup import starts_at_login
from cudacanary.errors import CanaryError
from cudacanary.inventory.variables.windows import index_in_path, stored_variables
from cudacanary.model.fix import VariableChange
from cudacanary.presentation.terminal import complain
from cudacanary.repair.user_variables import make_change
from cudacanary.system.files.folders import user_folders
from cudacanary.system.processes.own_process import launcher_beside, own_command

_IN_USE = 3
"""setup.nsi asks the user to try again on this status."""
_COMMAND_WAIT_S, _EXIT_WAIT_S = 2, 10


def install() -> int:
    _put_on_path()
    service.install(systemd=False, start=False)
    stop_agent(user_folders())  # an agent that pip installed may be running
    service.start_agent()
    return 0


def upgrade() -> int:
    _put_on_path()
    if starts_at_login():  # this version may write the entry differently
        service.install(systemd=False, start=False)
    service.start_agent()
    return 0


def open_from_start_menu() -> int:
    """Start the agent if need be, and open the page."""
    service.start_agent()
    start_detached(own_command(*page_arguments(), windowless=True))
    return 0


def stop() -> int:
    """End the processes that hold this install's files open. Never kill a command: it may be in the middle of a fix."""
    if psutil.wait_procs(_running("python.exe"), _COMMAND_WAIT_S)[1]:
        return _IN_USE
    with contextlib.suppress(CanaryError, OSError):
        stop_agent(user_folders())
    # The agent releases its lock before it exits, and a hung agent does neither.
    _, left = psutil.wait_procs(_running("pythonw.exe"), _EXIT_WAIT_S)
    for process in left:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(left, _EXIT_WAIT_S)
    return _IN_USE if _running("pythonw.exe") else 0


def uninstall() -> int:
    if _is_on_path():
        make_change(VariableChange("PATH", remove=(_command_folder(),)), os.environ)
    return service.uninstall(stop=True)


def _running(program: str) -> list[psutil.Process]:
    """Return the other processes that are running this install's `program`."""
    ours, found = Path(sys.executable).with_name(program), []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            theirs = _program_of(process)
            if process.pid != os.getpid() and theirs.name.lower() == program and ours.samefile(theirs):
                found.append(process)
    return found


def _program_of(process: psutil.Process) -> Path:
    try:
        return Path(process.exe())
    except OSError:  # Wine lacks the call
        return Path(process.cmdline()[0])


def _command_folder() -> str:
    return str(launcher_beside(Path(sys.prefix)).parent)


def _is_on_path() -> bool:
    _, user = stored_variables()
    return "PATH" in user and index_in_path(_command_folder(), user["PATH"].text.split(";"), os.environ) is not None


def _put_on_path() -> None:
    if not _is_on_path():  # adding it again would move it to the end
        make_change(VariableChange("PATH", _command_folder()), os.environ)


_STEPS: dict[str, Callable[[], int]] = {
    "install": install,
    "upgrade": upgrade,
    "open": open_from_start_menu,
    "stop": stop,
    "uninstall": uninstall,
}

if __name__ == "__main__":
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # the installer reads its pipe in the system's code page
            stream.reconfigure(encoding="locale", errors="backslashreplace")
    try:
        sys.exit(_STEPS[sys.argv[1]]())
    except (CanaryError, OSError) as error:
        complain(error)
        sys.exit(2)
