"""One agent at a time, and how other processes reach it: a lock file and a folder of requests."""

import contextlib
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.sentences import system as say
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.folders import Folders

# `status` holds the lock for an instant to see whether anyone else does.
_LOCK_WAIT_S = 1


class Request(StrEnum):
    STOP = "stop"
    CHECK = "check"
    RETRY = "retry"
    """Look again at what is broken."""
    REFRESH = "refresh"
    """The pause, the start-up entry or the kept files have changed."""


@contextlib.contextmanager
def only_instance(folders: Folders) -> Iterator[None]:
    """Hold the agent's lock. The system releases it however the process ends, so it is never stale."""
    import filelock

    if _is_deleted_lock_held(folders):
        raise CanaryError(say.ALREADY_RUNNING())
    folders.create_state()
    lock = filelock.FileLock(folders.lock, mode=0o600)
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise CanaryError(say.ALREADY_RUNNING()) from None
    except OSError as error:
        raise CanaryError(say.CANNOT_LOCK(path=folders.lock, reason=error.strerror)) from error
    try:
        take_requests(folders)  # these were meant for an agent that is gone
        yield
    finally:
        lock.release()


def _is_deleted_lock_held(folders: Folders) -> bool:
    """Whether an agent runs whose state folder has just been deleted. Windows does not delete an open file."""
    deleted = f"{os.path.realpath(folders.lock)} (deleted)"
    processes = [] if sys.platform == "win32" else filter(str.isdigit, UNWATCHED.names_in(Path("/proc")))
    for folder in (Path("/proc", process, "fd") for process in processes):
        for name in UNWATCHED.unsorted_names_in(folder):
            with contextlib.suppress(OSError):
                if os.readlink(folder / name) == deleted:
                    return True
    return False


def agent_is_running(folders: Folders) -> bool:
    if not folders.lock.exists():
        return False
    if sys.platform != "win32":  # the same lock as filelock's, without its slow import
        import fcntl

        try:
            with open(folders.lock, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False
    import filelock

    try:
        with filelock.FileLock(folders.lock, mode=0o600).acquire(timeout=0):
            return False
    except filelock.Timeout:
        return True


def send_request(folders: Folders, request: Request) -> None:
    folders.create_state()
    (folders.requests / request).touch(mode=0o600)


def take_requests(folders: Folders) -> list[Request]:
    taken = []
    for request in Request:
        with contextlib.suppress(OSError):
            (folders.requests / request).unlink()
            taken.append(request)
    return taken


def nudge_agent(folders: Folders) -> None:
    if agent_is_running(folders):
        send_request(folders, Request.REFRESH)
