"""Run a child with a time limit, and leave nothing of it behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from cudacanary.sentences import system as say
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables
from cudacanary.system.interrupts import interrupts_held
from cudacanary.system.orphans import put_in_a_job

_OUTPUT_LIMIT = 4 << 20
# A child that prints without end would fill the disk before its time ran out.
_FLOOD_LIMIT, _FLOOD_CHECK_S = 64 << 20, 0.05
# Windows' monotonic clock runs on while the machine sleeps, which is no time that the child has had.
_LONGEST_LOOK_S = 2
# A process stuck in the driver cannot be killed, so the wait for it has to end as well.
_KILL_WAIT_S = 3
# On Windows a crash is an exit status with its top bit set.
_WINDOWS_CRASHES = {
    0xC0000005: say.ACCESS_VIOLATION,
    0xC000001D: say.ILLEGAL_INSTRUCTION,
    0xC000007B: say.BAD_DLL,
    0xC0000135: say.MISSING_DLL,
    0xC0000139: say.MISSING_FUNCTION,
    0xC0000409: say.ABORTED,
}


class Finished(Struct, frozen=True):
    status: int | None
    """None where it ran out of time; negative for a signal."""
    stdout: bytes
    stderr: bytes
    flooded: bool = False

    @property
    def crashed(self) -> bool:
        return self.status is not None and (self.status < 0 or bool(self.status >> 31))

    @property
    def was_killed(self) -> bool:
        """Whether something else ended it, as the kernel does when memory runs out."""
        return sys.platform != "win32" and self.status in (-signal.SIGKILL, -signal.SIGTERM)

    def ending(self, program: object) -> Message:
        """How it ended, as in 'Python hung'."""
        if self.status is None:
            return say.FLOODED(program=program) if self.flooded else say.HUNG(program=program)
        if self.status < 0:
            with contextlib.suppress(ValueError):
                return say.CRASHED_WITH(program=program, signal=signal.Signals(-self.status).name)
            return say.CRASHED_WITH_NUMBER(program=program, number=-self.status)
        if self.crashed:
            return _WINDOWS_CRASHES.get(self.status, say.CRASHED)(program=program, code=f"0x{self.status:08X}")
        return say.EXITED(program=program, status=self.status)

    @property
    def last_words(self) -> str:
        lines = self.stderr.decode(errors="replace").strip().splitlines()
        return lines[-1].strip()[:500] if lines else ""


def hidden_child_options() -> dict[str, Any]:
    """Popen's options for a child with no terminal, no window and no dialogs."""
    if sys.platform == "win32":
        import msvcrt

        # Inherited. A crash or a bad DLL would otherwise open a message box and wait for a click.
        msvcrt.SetErrorMode(
            msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX | msvcrt.SEM_NOOPENFILEERRORBOX
        )
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"start_new_session": True}


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    import psutil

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
            self._process = subprocess.Popen(
                argv,
                env=variables,
                cwd=folder,
                stdin=source,
                stdout=self._stdout,
                stderr=self._stderr,
                **hidden_child_options(),
            )
            files.callback(put_in_a_job(self._process.pid))
            self._files = files.pop_all()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def finish(self, seconds: float) -> Finished:
        """Wait that long at most, then end whatever is left of it."""
        left, looked_at = seconds, time.monotonic()
        try:
            while self.running and not self._floods() and left > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(min(left, _FLOOD_CHECK_S))
                before, looked_at = looked_at, time.monotonic()
                left -= min(looked_at - before, _LONGEST_LOOK_S)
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
    """Starts a child, and gives the function that waits for it. One that cannot start ends with 127, as in a shell."""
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
    """A temporary file, in memory where that can be, so that a full disk stops no scan."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):  # portable builds of Python lack it
            return open(os.memfd_create("cudacanary"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _tail(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_LIMIT))
    return file.read(_OUTPUT_LIMIT)
