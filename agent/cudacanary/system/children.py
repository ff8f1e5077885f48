"""Run a child with a time limit, and leave nothing of it behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from cudacanary.system.host import Variables
from cudacanary.system.interrupts import interrupts_held

_OUTPUT_LIMIT = 4 << 20
# A child that prints without end would fill the disk before its time ran out.
_FLOOD_LIMIT, _FLOOD_CHECK_S = 64 << 20, 0.05
# A process stuck in the driver cannot be killed, so the wait for it has to end as well.
_KILL_WAIT_S = 3
# On Windows a crash is an exit status with its top bit set.
_WINDOWS_CRASHES = {
    0xC0000005: "crashed with an access violation",
    0xC000001D: "crashed with an illegal instruction",
    0xC000007B: "could not start: a DLL is damaged or for another processor",
    0xC0000135: "could not start: a DLL is missing",
    0xC0000139: "could not start: a DLL lacks a function",
    0xC0000409: "was aborted",
}


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None where it ran out of time; negative for a signal."""
    stdout: bytes
    stderr: bytes
    flooded: bool = False

    @property
    def ending(self) -> str:
        """How it ended, to follow a subject."""
        if self.status is None:
            return "printed without end" if self.flooded else "hung"
        if self.status < 0:
            with contextlib.suppress(ValueError):
                return f"crashed with {signal.Signals(-self.status).name}"
            return f"crashed with signal {-self.status}"
        if self.status >> 31:
            return f"{_WINDOWS_CRASHES.get(self.status, 'crashed')} (0x{self.status:08X})"
        return f"exited with status {self.status}"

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
    """Output goes to files: a grandchild that keeps a pipe open could block its reader for ever."""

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
            self._files = files.pop_all()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def finish(self, seconds: float) -> Finished:
        """Wait that long at most, then end whatever is left of it."""
        deadline = time.monotonic() + seconds
        try:
            while self.running and not self._floods() and (left := deadline - time.monotonic()) > 0:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(min(left, _FLOOD_CHECK_S))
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
    argv: Sequence[str | Path], *, variables: Variables, folder: Path | None = None
) -> Iterator[Callable[[float], Finished]]:
    """Gives a function that waits for its end. One that cannot be started ends with status 127, as in a shell."""
    with contextlib.ExitStack() as cleanup:
        try:
            with interrupts_held():
                child = cleanup.enter_context(contextlib.closing(Child(argv, variables=variables, folder=folder)))
        except (OSError, ValueError) as error:
            failure = Finished(127, b"", str(error).encode(errors="replace"))
            yield lambda _: failure
        else:
            yield child.finish


def run_child(
    argv: Sequence[str | Path], seconds: float, *, variables: Variables, folder: Path | None = None
) -> Finished:
    with started_child(argv, variables=variables, folder=folder) as finish:
        return finish(seconds)


def _scratch_file() -> IO[bytes]:
    """In memory where that can be, so that a full disk stops no scan."""
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):  # portable builds of Python lack it
            return open(os.memfd_create("cudacanary"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _tail(file: IO[bytes]) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_LIMIT))
    return file.read(_OUTPUT_LIMIT)
