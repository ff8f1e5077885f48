"""Detect trouble with the agent itself: it was upgraded, its lock file was replaced, or its loop is stuck."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cudacanary
from cudacanary.installers.activity import is_being_installed
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import Disk, stamp_of
from cudacanary.system.files.folders import Folders
from cudacanary.system.processes.children import run_child
from cudacanary.system.processes.own_process import own_command

_START_LIMIT_S = 60
_TRY_AGAIN_S = 10
LIMIT_S = 240.0


class InstallWatcher:
    """Detect that cudacanary was upgraded or its lock file replaced, so that the agent can restart."""

    def __init__(self, folders: Folders) -> None:
        self._lock, self._lock_stamp = folders.lock, stamp_of(folders.lock)
        install = Disk()
        install.note(cudacanary.__file__)  # an upgrade replaces every file
        install.note(sys.executable)
        self._install, self._tried_at = install.footprint, 0.0
        self.problem: Message | None = None
        """Why the agent can neither scan nor restart."""

    @property
    def files(self) -> list[Path]:
        """The files to watch."""
        return [self._lock, Path(cudacanary.__file__)]

    @property
    def has_changed(self) -> bool:
        now = stamp_of(self._lock)
        has_lost_lock = self._lock_stamp is not None and (now is None or now.inode != self._lock_stamp.inode)
        return has_lost_lock or self._install.moved()

    @property
    def is_being_replaced(self) -> bool:
        return self.has_changed and is_being_installed(Path(sys.prefix))

    def should_restart(self) -> bool:
        """Return whether the install or lock changed and a new agent can start. If none can, set `problem`."""
        if not self.has_changed:
            self.problem = None
            return False
        if self.problem and time.monotonic() < self._tried_at + _TRY_AGAIN_S:
            return False
        self._tried_at = time.monotonic()
        if run_child(own_command("--version"), _START_LIMIT_S, variables=os.environ).status == 0:
            return True
        self.problem = say(
            "Its install in {prefix} was moved, removed or broken. Install it again, and run `cudacanary service "
            "install`.",
            prefix=sys.prefix,
        )
        return False


class StallGuard:
    """A thread that detects a stuck loop, as on an unresponsive network drive. It sleeps while the loop does."""

    def __init__(self, on_stall: Callable[[], None]) -> None:
        """Start the thread, which calls `on_stall` once for each stall."""
        self._on_stall = on_stall
        self._working, self._resting = threading.Event(), threading.Event()
        self._working.set()
        threading.Thread(target=self._run, name="stall-guard", daemon=True).start()

    @contextlib.contextmanager
    def resting(self) -> Iterator[None]:
        self._working.clear()
        self._resting.set()
        try:
            yield
        finally:
            self._resting.clear()
            self._working.set()

    def _run(self) -> None:
        while self._working.wait():
            # Wait in two halves, because on Windows the time that the machine sleeps can use one up.
            if not any(self._resting.wait(LIMIT_S / 2) for _ in range(2)):
                self._on_stall()
                self._resting.wait()
