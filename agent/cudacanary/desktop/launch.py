"""Start programs on the user's desktop: cudacanary's commands, the browser, the editor, and the agent if it dies."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.system.files.folders import user_folders
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.children import hidden_child_options, run_child
from cudacanary.system.processes.instance import Request
from cudacanary.system.processes.own_process import own_command

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_CURRENT_DESKTOP")
_FULL_DESKTOPS = re.compile("(?i)gnome|kde|xfce|cinnamon|mate|lxqt|lxde|budgie|pantheon|unity|deepin|dde|ukui|cosmic")
RESTART_FLAG = "--restart"
_PAUSE_S, _QUICK_S, _MAX_QUICK_DEATHS = 5, 60, 5
# Some venvs have a pythonw.exe that opens a console. So a Run key's command starts a hidden agent, and ends at once.
DETACH_FLAG = "--detach"
SUPERVISED_FLAG = "--supervised"
ALREADY_RUNNING = 3
"""The exit status of a supervised agent that found another one. Every other failure may pass, and is retried."""


def page_arguments(environment: str | None = None, start: Sequence[str] = (), screen: str = "") -> tuple[str, ...]:
    """Return the arguments that open the live page on an environment or a screen, and start a command there."""
    options = [*(f"--start={word}" for word in start), *([f"--screen={screen}"] if screen else [])]
    return "open", "--browser", *options, *([environment] if environment else [])


def has_desktop() -> bool:
    return sys.platform == "win32" or any(os.environ.get(name) for name in _DISPLAY_VARIABLES[:2])


def has_own_session(kernel: Kernel) -> bool:
    """Return whether a desktop session runs here. WSL and `ssh -X` have none."""
    return sys.platform == "win32" or (bool(os.environ.get("XDG_CURRENT_DESKTOP")) and not kernel.is_wsl)


def runs_autostart_entries() -> bool:
    """Return whether an autostart entry is the best way to start here. sway, Hyprland and their like ignore one."""
    if sys.platform == "win32" or _FULL_DESKTOPS.search(os.environ.get("XDG_CURRENT_DESKTOP", "")):
        return True
    question = ["systemctl", "--user", "is-active", "xdg-desktop-autostart.target"]
    # These mean "inactive" and "no such unit". Where no systemd answers, a unit would not start either.
    return run_child(question, 5, variables=os.environ).status not in (3, 4)


def start_detached(argv: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
    """Start a program that outlives this process and its terminal."""
    null, root, options = subprocess.DEVNULL, Path.home().anchor, hidden_child_options()
    options |= {"stdin": null, "stdout": null, "stderr": null, "cwd": root, **streams}
    if sys.platform == "win32":
        # OpenSSH ends a session's job object at logout. A job that lets no process leave refuses the flag.
        with contextlib.suppress(PermissionError):
            flags = options["creationflags"] | subprocess.CREATE_BREAKAWAY_FROM_JOB
            return subprocess.Popen(argv, **options | {"creationflags": flags})
    return subprocess.Popen(argv, **options)


def run_in_background(words: Sequence[str], on_failure: Callable[[str], None]) -> None:
    def run() -> None:
        if (reason := run_without_window(words)) is not None:
            on_failure(reason)

    threading.Thread(target=run, name="command", daemon=True).start()


def run_without_window(words: Sequence[str]) -> str | None:
    """Run a cudacanary command without a window. Return its last error line if it fails. Its children keep running."""
    with tempfile.TemporaryFile() as errors:
        variables = {**_session_variables(), **os.environ, "PYTHONIOENCODING": "utf-8"}
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
        if subprocess.call(own_command(*words), env=variables, **streams, **hidden_child_options()) in (0, 1):
            return None
        errors.seek(0)
        return errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def _session_variables() -> dict[str, str]:
    """Return the display variables, which a systemd unit lacks if it started before the desktop."""
    if has_desktop():
        return {}
    listing = run_child(["systemctl", "--user", "show-environment"], 5, variables=os.environ).stdout
    pairs = (line.partition("=") for line in os.fsdecode(listing).splitlines())
    return {name: value for name, _, value in pairs if name in _DISPLAY_VARIABLES}


def readable_by_browser(page: Path) -> Path:
    """Return a path that the browser can read. Snaps, such as Ubuntu's Firefox, cannot read hidden folders."""
    browser = os.fsdecode(run_child(["xdg-settings", "get", "default-web-browser"], 5, variables=os.environ).stdout)
    common = Path.home() / "snap" / browser.partition("_")[0] / "common"
    return common / f"cudacanary-{page.name}" if "_" in browser and os.path.isdir(common) else page


def has_browser() -> bool:
    """Without a desktop, Python would start a text browser in the user's terminal."""
    return bool(has_desktop() or os.environ.get("BROWSER"))


def open_page(address: str) -> bool:
    import webbrowser

    return has_browser() and webbrowser.open(address)


def open_text(file: Path) -> bool:
    opener = "notepad.exe" if sys.platform == "win32" else shutil.which("xdg-open")
    return bool(opener and start_detached([opener, str(file)]))


def keep_running(argv: Sequence[str]) -> int:
    stop_file = user_folders().requests / Request.STOP
    if sys.platform != "win32":
        # The same loop as below. A waiting shell takes a tenth of the memory of a waiting Python.
        os.execv("/bin/sh", ["sh", str(data_file("service", "keep-running.sh")), str(stop_file), *argv])
    quick_deaths = 0
    while True:
        started, status = time.monotonic(), subprocess.call(argv)
        quick_deaths = quick_deaths + 1 if time.monotonic() - started < _QUICK_S else 0
        if status == ALREADY_RUNNING:
            return 2
        if status == 0 or quick_deaths == _MAX_QUICK_DEATHS:
            return status
        time.sleep(_PAUSE_S)
        if stop_file.exists():
            return 0
