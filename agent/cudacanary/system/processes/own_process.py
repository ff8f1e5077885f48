"""cudacanary's own process: the command lines that start it, its handling of Ctrl-C and its memory."""

import contextlib
import ctypes
import gc
import os
import shutil
import signal
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from cudacanary.errors import CanaryError
from cudacanary.messages import say

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def own_command(*words: str, windowless: bool = False) -> list[str]:
    """Return the argv that runs this install of cudacanary. -P keeps the working folder off sys.path."""
    python = Path(sys.executable)
    if windowless and os.path.isfile(python.with_name("pythonw.exe")):
        python = python.with_name("pythonw.exe")
    return [str(python), "-P", "-m", "cudacanary", *words]


def console_command(*words: str) -> list[str]:
    """Like `own_command`, but never with pythonw.exe, whose children would each open a console of their own."""
    python, *arguments = own_command(*words)
    return [python.replace("pythonw.exe", "python.exe"), *arguments]


def agent_command(environments: Sequence[str], *flags: str, tray: bool) -> list[str]:
    """Return the argv that runs the agent."""
    named = ["--", *environments] if environments else []
    return own_command("run", *flags, *([] if tray else ["--no-tray"]), *named)


def as_typed(*words: str, path: str | None = None) -> list[str]:
    """Return the shortest argv that the user can paste in a terminal whose PATH is `path` (by default, ours)."""
    prefix = Path(sys.prefix)
    scripts = launcher_beside(prefix).parent if is_bundled(prefix) else sysconfig.get_path("scripts")
    script, found = shutil.which("cudacanary", path=str(scripts)), shutil.which("cudacanary", path=path)
    # A relative PATH entry works from only one folder.
    if found and os.path.isabs(found):
        return ["cudacanary", *words]
    return [script, *words] if script else console_command(*words)


def launcher_beside(prefix: Path) -> Path:
    return prefix.parent / "bin/cudacanary.exe"


def is_bundled(prefix: Path) -> bool:
    """Return whether this Python came from the Windows installer, which puts it in `runtime` beside `bin`."""
    return prefix.name == "runtime" and os.path.isfile(launcher_beside(prefix))


def refuse_store_python() -> None:
    """Raise CanaryError on the Microsoft Store's Python, whose registry and AppData writes only it can see."""
    if "windowsapps" in (part.lower() for part in PureWindowsPath(sys.base_prefix).parts):
        message = say(
            "Windows ignores what the Microsoft Store's Python writes to the registry. Install cudacanary with its "
            "installer, cudacanary-setup.exe"
        )
        raise CanaryError(message)


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends. A signal mask would not do, since children inherit it."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {int(number): handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda caught, _: held.append(caught))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in held:
            handlers[number](number, None)


def release_memory() -> None:
    """Return freed memory to the system, since the agent runs for months.

    Python's free lists shrink only in a full collection, and glibc keeps the holes in its heap until asked.
    """
    gc.collect()
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))
