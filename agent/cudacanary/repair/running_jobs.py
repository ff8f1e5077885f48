"""The programs that are running from an environment, and would meet a mix of old and new files."""

import contextlib
import os
import sys
from pathlib import Path

import psutil

from cudacanary.inventory.environment import Environment
from cudacanary.sentences import undo as say
from cudacanary.sentences.message import Message


def running_jobs(environment: Environment, agent_pid: int | None) -> list[Message]:
    """Each by its program, its script and its process id. The rest of a command line could hold a secret."""
    start, jobs = os.path.join(environment.prefix, ""), []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            argv = process.cmdline()
            if not argv or not (argv[0].startswith(start) or _has_loaded(process, start)):
                continue
            if not {os.getpid(), agent_pid} & {each.pid for each in (process, *process.parents())}:
                scripts = [Path(word).name for word in argv[1:] if word.endswith((".py", ".ipynb"))]
                jobs.append(say.JOB(program=" ".join([Path(argv[0]).name, *scripts[:1]]), pid=process.pid))
    return jobs


def _has_loaded(process: psutil.Process, start: str) -> bool:
    if sys.platform == "linux":  # psutil would read smaps, for which the kernel counts every page
        return b" " + os.fsencode(start) in Path(f"/proc/{process.pid}/maps").read_bytes()
    return any(os.path.normcase(each.path).startswith(os.path.normcase(start)) for each in process.memory_maps())
