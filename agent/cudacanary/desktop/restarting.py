"""Restart the agent when it dies. systemd does this for a unit, but desktops do not for start-up entries."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence

from cudacanary.system.files.folders import user_folders
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.instance import Request

FLAG = "--restart"
_PAUSE_S, _QUICK_S, _MAX_QUICK_DEATHS = 5, 60, 5
_STOPPED, _ALREADY_RUNNING = 0, 2


def keep_running(argv: Sequence[str]) -> int:
    stop_file = user_folders().requests / Request.STOP
    if sys.platform != "win32":
        # The same loop as below. A waiting shell takes a tenth of the memory of a waiting Python.
        os.execv("/bin/sh", ["sh", str(data_file("service", "keep-running.sh")), str(stop_file), *argv])
    quick_deaths = 0
    while True:
        started, status = time.monotonic(), subprocess.call(argv)
        quick_deaths = quick_deaths + 1 if time.monotonic() - started < _QUICK_S else 0
        if status in (_STOPPED, _ALREADY_RUNNING) or quick_deaths == _MAX_QUICK_DEATHS:
            return status
        time.sleep(_PAUSE_S)
        if stop_file.exists():
            return _STOPPED
