"""What the agent itself stands on: its install and its lock. It starts afresh when either has been replaced."""

import os
import sys
import time
from pathlib import Path

import cudacanary
from cudacanary.installers.activity import is_being_installed
from cudacanary.sentences import agent as say
from cudacanary.sentences.message import Message
from cudacanary.system.children import run_child
from cudacanary.system.disk import Disk
from cudacanary.system.folders import Folders
from cudacanary.system.footprint import stamp_of
from cudacanary.system.own_command import own_command

_START_LIMIT_S = 60
_TRY_AGAIN_S = 10


class Footing:
    def __init__(self, folders: Folders) -> None:
        self._lock, self._lock_stamp = folders.lock, stamp_of(folders.lock)
        install = Disk()
        install.note(cudacanary.__file__)  # an upgrade replaces every file
        install.note(sys.executable)
        self._install, self._tried_at = install.footprint, 0.0
        self.problem: Message | None = None
        """Why it can neither scan nor start afresh."""

    @property
    def files(self) -> list[Path]:
        """Those worth a watch."""
        return [self._lock, Path(cudacanary.__file__)]

    @property
    def has_shifted(self) -> bool:
        now = stamp_of(self._lock)
        has_lost_lock = self._lock_stamp is not None and (now is None or now.inode != self._lock_stamp.inode)
        return has_lost_lock or self._install.moved()

    @property
    def is_being_replaced(self) -> bool:
        return self.has_shifted and is_being_installed(Path(sys.prefix))

    def calls_for_restart(self) -> bool:
        """Whether it has shifted, and a new agent could start. Otherwise `problem` says why none could."""
        if not self.has_shifted:
            self.problem = None
            return False
        if self.problem and time.monotonic() < self._tried_at + _TRY_AGAIN_S:
            return False
        self._tried_at = time.monotonic()
        if run_child(own_command("--version"), _START_LIMIT_S, variables=os.environ).status == 0:
            return True
        self.problem = say.INSTALL_IS_GONE(prefix=sys.prefix)
        return False
