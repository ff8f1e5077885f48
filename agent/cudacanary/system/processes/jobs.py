"""Find the programs that are running from an environment."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from cudacanary.messages import Message, say


def running_from(prefix: str | Path, processes: Iterable[psutil.Process]) -> Iterator[psutil.Process]:
    """Yield the processes that were started from an environment, or have loaded one of its libraries."""
    start = os.path.join(prefix, "")
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if (argv := process.cmdline()) and (argv[0].startswith(start) or _has_loaded(process, start)):
                yield process


def running_jobs(prefix: Path, agent_pid: int | None) -> list[Message]:
    """Describe the user's programs that are running from an environment.

    Only the program, script and process id are shown, since the rest of a command line could hold a secret.
    """
    jobs = []
    for process in running_from(prefix, psutil.process_iter()):
        with contextlib.suppress(psutil.Error, OSError, IndexError):
            if not {os.getpid(), agent_pid} & {each.pid for each in (process, *process.parents())}:
                argv = process.cmdline()
                scripts = [Path(word).name for word in argv[1:] if word.endswith((".py", ".ipynb"))]
                program = " ".join([Path(argv[0]).name, *scripts[:1]])
                jobs.append(say("{program} (process {pid})", program=program, pid=process.pid))
    return jobs


def _has_loaded(process: psutil.Process, start: str) -> bool:
    if sys.platform == "linux":  # psutil would read smaps, for which the kernel counts every page
        return b" " + os.fsencode(start) in Path(f"/proc/{process.pid}/maps").read_bytes()
    return any(os.path.normcase(each.path).startswith(os.path.normcase(start)) for each in process.memory_maps())
