"""Allow only one agent at a time, and let other processes control it through request files and a pause file."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.report import timestamp
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders, write_private

# `status` holds the lock for an instant to see whether anyone else does.
_LOCK_WAIT_S = 1
_ALREADY_RUNNING = say("the agent is already running; `cudacanary stop` ends it")


class AlreadyRunning(CanaryError):
    """Another agent holds the lock."""


class Request(StrEnum):
    STOP = "stop"
    CHECK = "check"
    RETRY = "retry"
    """Scan the broken environments again."""
    REFRESH = "refresh"
    """The pause, the start-up entry or the kept files have changed."""


@contextlib.contextmanager
def only_instance(folders: Folders) -> Iterator[None]:
    """Hold the agent's lock. The system releases it however the process ends, so it is never stale."""
    import filelock  # which a check without an agent never needs

    if _is_deleted_lock_held(folders):
        raise AlreadyRunning(_ALREADY_RUNNING)
    folders.create_state()
    lock = filelock.FileLock(folders.lock, mode=0o600)
    try:
        lock.acquire(timeout=_LOCK_WAIT_S)
    except filelock.Timeout:
        raise AlreadyRunning(_ALREADY_RUNNING) from None
    except OSError as error:
        raise CanaryError(say("cannot lock {path}: {reason}", path=folders.lock, reason=error.strerror)) from error
    try:
        take_requests(folders)  # these were meant for an agent that is gone
        yield
    finally:
        lock.release()


def _is_deleted_lock_held(folders: Folders) -> bool:
    """Return whether a running agent holds a lock file that was deleted. Windows cannot delete an open file."""
    deleted = f"{os.path.realpath(folders.lock)} (deleted)"
    processes = [] if sys.platform == "win32" else filter(str.isdigit, UNWATCHED.names_in(Path("/proc")))
    for folder in (Path("/proc", process, "fd") for process in processes):
        for name in UNWATCHED.unsorted_names_in(folder):
            with contextlib.suppress(OSError):
                if os.readlink(folder / name) == deleted:
                    return True
    return False


def agent_is_running(folders: Folders) -> bool:
    return is_locked(folders.lock)


def is_locked(lock: Path) -> bool:
    if not lock.exists():
        return False
    import filelock

    try:
        # The short wait outlasts another `status` that asks at the same moment.
        with filelock.FileLock(lock, mode=0o600).acquire(timeout=0.03, poll_interval=0.005):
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


def request_refresh(folders: Folders) -> None:
    if agent_is_running(folders):
        send_request(folders, Request.REFRESH)


def pause_until(folders: Folders, when: float) -> None:
    """Pause until a Unix time, or until `resume` if it is infinite. The pause is a file, so it survives a restart."""
    folders.create_state()
    write_private(folders.pause, repr(when))


def end_pause(folders: Folders) -> None:
    folders.pause.unlink(missing_ok=True)


def paused_until(folders: Folders) -> float:
    try:
        return float(folders.pause.read_text())
    except (OSError, ValueError):
        return 0


def pause_end_timestamp(when: float) -> str | None:
    return timestamp(when) if math.isfinite(when) else None
