"""Run a child with a time limit, and end every process that it leaves behind."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import IO, Any

import psutil
from msgspec import Struct

from cudacanary.messages import Message, Sentence, say
from cudacanary.system.host import Variables
from cudacanary.system.processes.own_process import interrupts_held

_OUTPUT_LIMIT = 4 << 20
# A child that prints without end would fill the disk before its time ran out.
_FLOOD_LIMIT, _FLOOD_CHECK_S = 64 << 20, 0.05
# Windows' monotonic clock keeps running during sleep, so one poll uses at most this much of a child's time limit.
_MAX_POLL_S = 2
# A process stuck in the driver cannot be killed, so the wait for it needs a limit too.
_KILL_WAIT_S = 3
# On Windows a crash is an exit status with its top bit set.
_WINDOWS_CRASHES = {
    0xC0000005: Sentence("{program} crashed with an access violation ({code})"),
    0xC000001D: Sentence("{program} crashed with an illegal instruction ({code})"),
    0xC000007B: Sentence("{program} could not start: a DLL is damaged or for another processor ({code})"),
    0xC0000135: Sentence("{program} could not start: a DLL is missing ({code})"),
    0xC0000139: Sentence("{program} could not start: a DLL lacks a function ({code})"),
    0xC0000409: Sentence("{program} was aborted ({code})"),
}
_PR_SET_CHILD_SUBREAPER = 36
_KILL_ON_JOB_CLOSE, _EXTENDED_LIMITS = 0x2000, 9
_SET_QUOTA_AND_TERMINATE = 0x101
# An orphan may start another process while it is being killed, so killing takes several rounds.
_MAX_KILL_ROUNDS = 10


class Finished(Struct, frozen=True):
    status: int | None
    """The exit status: None after a timeout, and negative for a signal."""
    stdout: bytes
    stderr: bytes
    flooded: bool = False

    @property
    def crashed(self) -> bool:
        return self.status is not None and (self.status < 0 or bool(self.status >> 31))

    @property
    def was_killed(self) -> bool:
        """Whether something else killed the child, as the kernel does when memory runs out."""
        return sys.platform != "win32" and self.status in (-signal.SIGKILL, -signal.SIGTERM)

    def ending(self, program: object) -> Message:
        """Describe how the child ended, as in 'Python hung'."""
        if self.status is None and self.flooded:
            return say("{program} printed without end", program=program)
        if self.status is None:
            return say("{program} hung", program=program)
        if self.status < 0:
            with contextlib.suppress(ValueError):
                return say("{program} crashed with {signal}", program=program, signal=signal.Signals(-self.status).name)
            return say("{program} crashed with signal {number}", program=program, number=-self.status)
        if self.crashed:
            crash = _WINDOWS_CRASHES.get(self.status, Sentence("{program} crashed ({code})"))
            return crash(program=program, code=f"0x{self.status:08X}")
        return say("{program} exited with status {status}", program=program, status=self.status)

    @property
    def last_words(self) -> str:
        lines = self.stderr.decode(errors="replace").strip().splitlines()
        return lines[-1].strip()[:500] if lines else ""


def hidden_child_options() -> dict[str, Any]:
    """Return Popen's options for a child with no terminal, no window and no dialogs."""
    if sys.platform == "win32":
        import msvcrt

        # Children inherit this mode. A crash or a bad DLL would otherwise open a message box and wait for a click.
        no_dialogs = msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX | msvcrt.SEM_NOOPENFILEERRORBOX
        msvcrt.SetErrorMode(no_dialogs)
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(process.pid)
        with contextlib.suppress(psutil.Error, OSError):
            parent.suspend()  # or it could start another child after the list is taken
        for child in parent.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()
    process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_KILL_WAIT_S)


class Child:
    """A running child. Its output goes to files, since a grandchild could keep a pipe open for ever."""

    def __init__(
        self,
        argv: Sequence[str | Path],
        *,
        variables: Variables | None = None,
        folder: Path | None = None,
        stdin: bytes = b"",
    ) -> None:
        with contextlib.ExitStack() as files, _scratch_file() as source:
            self._stdout = files.enter_context(_scratch_file())
            self._stderr = files.enter_context(_scratch_file())
            source.write(stdin)
            source.seek(0)
            options = {"stdin": source, "stdout": self._stdout, "stderr": self._stderr, **hidden_child_options()}
            self._process: subprocess.Popen[bytes] = subprocess.Popen(argv, env=variables, cwd=folder, **options)
            files.callback(_assign_to_job(self._process.pid))
            self._files = files.pop_all()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def finish(self, seconds: float) -> Finished:
        """Wait at most `seconds` for the child to exit, then kill it and its descendants."""
        left, polled_at = seconds, time.monotonic()
        try:
            while self.running and not self._floods() and left > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(min(left, _FLOOD_CHECK_S))
                before, polled_at = polled_at, time.monotonic()
                left -= min(polled_at - before, _MAX_POLL_S)
            status, flooded = self._process.poll(), self._floods()
            self._kill()
            return Finished(status, _tail(self._stdout), _tail(self._stderr), flooded and status is None)
        finally:
            self.close()

    def close(self) -> None:
        if not self._stdout.closed:
            self._kill()
            self._files.close()

    def _floods(self) -> bool:
        return sum(os.fstat(file.fileno()).st_size for file in (self._stdout, self._stderr)) > _FLOOD_LIMIT

    def _kill(self) -> None:
        if self.running:
            kill_tree(self._process)
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)


@contextlib.contextmanager
def started_child(
    argv: Sequence[str | Path], *, variables: Variables, folder: Path | None = None, stdin: bytes = b""
) -> Iterator[Callable[[float], Finished]]:
    """Start a child and yield a function that waits for it. If it cannot start, its status is 127, as in a shell."""
    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                child = Child(argv, variables=variables, folder=folder, stdin=stdin)
                cleanup.callback(child.close)
        except (OSError, ValueError) as error:
            failure = Finished(127, b"", str(error).encode(errors="replace"))
            yield lambda _: failure
        else:
            yield child.finish


def run_child(
    argv: Sequence[str | Path], seconds: float, *, variables: Variables, folder: Path | None = None, stdin: bytes = b""
) -> Finished:
    with started_child(argv, variables=variables, folder=folder, stdin=stdin) as finish:
        return finish(seconds)


def _scratch_file() -> IO[bytes]:
    """Open a temporary file, in memory if possible, so that a full disk does not stop a scan."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):  # portable builds of Python lack it
            return open(os.memfd_create("cudacanary"), "w+b")
    return tempfile.TemporaryFile()


def _tail(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_LIMIT))
    return file.read(_OUTPUT_LIMIT)


@contextlib.contextmanager
def killing_orphans() -> Iterator[None]:
    """On Linux, kill the processes left behind by children started in the block, even those that have detached.

    Nothing else may start a child meanwhile. On Windows, each child's job object does this.
    """
    if sys.platform != "linux":
        yield
        return
    prctl, own = ctypes.CDLL(None).prctl, psutil.Process()
    earlier = own.children()
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        for _ in range(_MAX_KILL_ROUNDS):
            if not (orphans := [child for child in own.children() if child not in earlier]):
                break
            for orphan in orphans:
                with contextlib.suppress(psutil.Error):
                    orphan.kill()
            psutil.wait_procs(orphans, timeout=1)  # their own children are orphans by then
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _assign_to_job(pid: int) -> Callable[[], object]:
    """On Windows, put a process in a job object. Return a function that kills the job, as our own exit also does."""
    if sys.platform != "win32":
        return lambda: None
    import _winapi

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
