"""Start programs on the user's desktop: cudacanary's own commands, the browser and the editor."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import hidden_child_options, run_child
from cudacanary.system.processes.own_command import own_command

# The desktop's own choice first. After its flag, each takes the command as separate words.
_TERMINALS = (
    "xdg-terminal-exec",
    "x-terminal-emulator -e",
    "ptyxis --",
    "gnome-terminal --",
    "konsole -e",
    "xfce4-terminal -x",
    "xterm -e",
)
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_CURRENT_DESKTOP")


def terminal_program() -> list[str] | None:
    """What runs a command in a window of its own, once the command is appended."""
    if sys.platform == "win32":
        return []
    known = ((shutil.which(name), flags) for name, *flags in map(str.split, _TERMINALS))
    return next(([program, *flags] for program, flags in known if program), None)


def open_in_terminal(*words: str) -> None:
    python, *arguments = own_command(*words)
    if sys.platform == "win32":
        subprocess.Popen(
            [Path(python).with_name("python.exe"), *arguments], creationflags=subprocess.CREATE_NEW_CONSOLE
        )
    elif terminal := terminal_program():
        start_detached([*terminal, python, *arguments], {**_session_variables(), **os.environ})


def has_desktop() -> bool:
    return sys.platform == "win32" or any(os.environ.get(name) for name in _DISPLAY_VARIABLES[:2])


def has_own_session(kernel: Kernel) -> bool:
    """Whether a desktop session runs here, which starts programs at login. WSL and `ssh -X` have only a display."""
    return sys.platform == "win32" or (bool(os.environ.get("XDG_CURRENT_DESKTOP")) and not kernel.is_wsl)


def start_detached(argv: Sequence[str], variables: Variables | None = None) -> subprocess.Popen[bytes]:
    """Start a program that outlives this process and its terminal."""
    nowhere = subprocess.DEVNULL
    return subprocess.Popen(
        argv,
        env=variables,
        stdin=nowhere,
        stdout=nowhere,
        stderr=nowhere,
        cwd=Path.home().anchor,
        **hidden_child_options(),
    )


def run_in_background(words: Sequence[str], on_failure: Callable[[str], None]) -> None:
    def run() -> None:
        if (reason := run_unseen(words)) is not None:
            on_failure(reason)

    threading.Thread(target=run, name="command", daemon=True).start()


def run_unseen(words: Sequence[str]) -> str | None:
    """Run one of cudacanary's own commands, and give its last words if it fails. A browser that it starts lives on."""
    with tempfile.TemporaryFile() as errors:
        variables = {**_session_variables(), **os.environ, "PYTHONIOENCODING": "utf-8"}
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
        if subprocess.call(own_command(*words), env=variables, **streams, **hidden_child_options()) in (0, 1):
            return None
        errors.seek(0)
        return errors.read().decode(errors="replace").strip().rpartition("\n")[2]


def _session_variables() -> dict[str, str]:
    """The desktop's variables, for a systemd unit that started before the desktop and so lacks them."""
    if has_desktop():
        return {}
    listing = run_child(["systemctl", "--user", "show-environment"], 5, variables=os.environ).stdout
    pairs = (line.partition("=") for line in os.fsdecode(listing).splitlines())
    return {name: value for name, _, value in pairs if name in _DISPLAY_VARIABLES}


def readable_by_browser(page: Path) -> Path:
    """Where to put a page. A browser in a snap, such as Ubuntu's Firefox, cannot read hidden folders."""
    browser = os.fsdecode(run_child(["xdg-settings", "get", "default-web-browser"], 5, variables=os.environ).stdout)
    common = Path.home() / "snap" / browser.partition("_")[0] / "common"
    return common / f"cudacanary-{page.name}" if "_" in browser and os.path.isdir(common) else page


def open_page(page: Path) -> bool:
    import webbrowser

    # Without a desktop it would start a text browser in the user's terminal.
    return bool(has_desktop() or os.environ.get("BROWSER")) and webbrowser.open(page.as_uri())


def open_text(file: Path) -> bool:
    opener = "notepad.exe" if sys.platform == "win32" else shutil.which("xdg-open")
    return bool(opener and start_detached([opener, str(file)]))
