"""End the processes that a child has started and left behind, even those that have detached themselves."""

import contextlib
import sys
from collections.abc import Callable, Iterator

_PR_SET_CHILD_SUBREAPER = 36
_KILL_ON_JOB_CLOSE, _EXTENDED_LIMITS = 0x2000, 9
_SET_QUOTA_AND_TERMINATE = 0x101
# One may start another while it is being ended.
_MOST_ROUNDS = 10


@contextlib.contextmanager
def orphans_ended() -> Iterator[None]:
    """On Linux, adopt the orphans of the children that run in the block, and end them after it.

    Nothing else may start a child meanwhile. On Windows each child has its job object.
    """
    if sys.platform != "linux":
        yield
        return
    import ctypes

    import psutil

    prctl, own = ctypes.CDLL(None).prctl, psutil.Process()
    earlier = own.children()
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        for _ in range(_MOST_ROUNDS):
            if not (orphans := [child for child in own.children() if child not in earlier]):
                break
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    orphan.kill()
            psutil.wait_procs(orphans, timeout=1)  # their own children are orphans by then
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def put_in_a_job(pid: int) -> Callable[[], object]:
    """On Windows, give a process a job object. Returns what ends all in it, which also happens when this one dies."""
    if sys.platform != "win32":
        return lambda: None
    import _winapi
    import ctypes
    from ctypes import wintypes

    kernel = ctypes.WinDLL("kernel32")
    kernel.CreateJobObjectW.restype = wintypes.HANDLE
    job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
    # JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose flags follow two times of 8 bytes.
    limits = (wintypes.DWORD * (36 if ctypes.sizeof(wintypes.HANDLE) == 8 else 28))()
    limits[4] = _KILL_ON_JOB_CLOSE
    kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
    with contextlib.suppress(OSError):  # it has ended already
        process = _winapi.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid)
        kernel.AssignProcessToJobObject(job, wintypes.HANDLE(process))
        _winapi.CloseHandle(process)
    return lambda: kernel.CloseHandle(job)
