"""Decide when a fenced program has to end, so that it never gets in the way of the user's own work."""

import contextlib
import os
import shutil
import time
from pathlib import Path

import psutil

import cudacanary
from cudacanary.system.fence import Enclosure, Limit
from cudacanary.system.processes.jobs import running_from

# What must stay free, unless the machine started with less than twice as much.
_SPARE_MEMORY = _SPARE_DISK = 1 << 30
_MOST_OUTPUT = 32 << 20
# Editors and shell prompts run an environment's Python for a moment all the time.
_SHORTEST_JOB_S = 2
# Windows' monotonic clock keeps running during sleep.
_LONGEST_POLL_S = 2


class Limits:
    def __init__(self, enclosure: Enclosure) -> None:
        self._enclosure, self._parent = enclosure, psutil.Process().parent()
        self._seconds, self._polled_at, self._jobs_listed_at = 0.0, time.monotonic(), 0.0
        self._least_memory = min(_SPARE_MEMORY, psutil.virtual_memory().available // 2)
        self._least_disk = min(_SPARE_DISK, shutil.disk_usage(enclosure.writable).free // 2)
        self._seen_at = dict.fromkeys(psutil.pids(), float("inf"))
        """When each process was first seen. Those that were there from the start never count."""

    def reached(self) -> Limit | None:
        before, self._polled_at = self._polled_at, time.monotonic()
        self._seconds += min(self._polled_at - before, _LONGEST_POLL_S)
        if self._seconds >= self._enclosure.seconds or not (self._parent and self._parent.is_running()):
            return Limit.TIME
        if os.fstat(1).st_size + os.fstat(2).st_size > _MOST_OUTPUT:
            return Limit.OUTPUT
        if psutil.virtual_memory().available < self._least_memory:
            return Limit.MEMORY
        if shutil.disk_usage(self._enclosure.writable).free < self._least_disk:
            return Limit.DISK
        return Limit.JOB if self._has_user_started_a_job() else None

    def _has_user_started_a_job(self) -> bool:
        if (now := self._seconds) < self._jobs_listed_at + 1:
            return False
        self._jobs_listed_at, self._seen_at = now, {pid: self._seen_at.get(pid, now) for pid in psutil.pids()}
        others = []
        for pid in (pid for pid, seen_at in self._seen_at.items() if now - seen_at >= _SHORTEST_JOB_S):
            with contextlib.suppress(psutil.Error):
                others += [] if _is_ours(process := psutil.Process(pid)) else [process]
        return any(running_from(self._enclosure.gives_way_to, others))


def _is_ours(process: psutil.Process) -> bool:
    """Return whether a process belongs to the fenced program, or to a test that another cudacanary is running."""
    scripts = os.path.join(Path(cudacanary.__file__).parent, "")
    family = [process, *process.parents()]
    return psutil.Process() in family or any(word.startswith(scripts) for each in family for word in each.cmdline())
