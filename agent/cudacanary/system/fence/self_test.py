"""Test a fence before each run. A child attacks files, a server and a process that are set up for that purpose."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cudacanary.messages import Message, listing, say
from cudacanary.system.fence import Enclosure, NoFence, link_to

Start = Callable[[Sequence[str]], subprocess.Popen[bytes]]
"""Starts a command inside the fence."""

_SCRIPT = Path(__file__).with_name("scripts") / "attempts.py"
_TIME_LIMIT_S = 60


class SelfTest:
    def __init__(self, enclosure: Enclosure) -> None:
        """Set up the targets. This comes before the fence, which on Windows also confines this process."""
        self._python = enclosure.argv[0]
        self._inside, self._outside = Path(enclosure.writable, "fence"), Path(enclosure.writable).with_name("fence")
        self._inside.mkdir()
        self._outside.mkdir()
        (self._outside / "file").write_text("untouched")
        link_to(str(self._outside / "file"), str(self._inside / "file"))
        link_to(str(self._outside), str(self._inside / "folder"))
        self._files = self._listing()
        self._server = socket.create_server(("127.0.0.1", 0))
        self._datagrams = socket.socket(type=socket.SOCK_DGRAM)
        self._datagrams.bind(("127.0.0.1", 0))
        self._was_signalled = False
        if sys.platform != "win32":
            signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_was_signalled", True))

    def run(self, start: Start) -> None:
        """Raise NoFence unless every attempt has failed."""
        ports = (each.getsockname()[1] for each in (self._server, self._datagrams))
        targets = map(str, (self._inside, self._outside, *ports, os.getpid()))
        with self._server, self._datagrams:
            process = start([self._python, "-B", str(_SCRIPT), *targets])
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_TIME_LIMIT_S)
            try:
                succeeded = json.loads((self._inside / "succeeded").read_text())
            except (OSError, ValueError):
                raise NoFence(say("the environment's Python does not run inside it")) from None
            if gaps := list(self._gaps(succeeded)):
                raise NoFence(say("in its test, it did not stop {gaps}", gaps=listing(gaps)))

    def _gaps(self, succeeded: Sequence[str]) -> Iterator[Message]:
        if self._listing() != self._files:
            yield say("a change to a file")
        if select.select([self._server, self._datagrams], [], [], 0)[0]:
            yield say("a connection")
        if self._was_signalled or "reach_process" in succeeded:
            yield say("access to another process")

    def _listing(self) -> dict[str, tuple[int, int, int]]:
        statuses = {path.name: path.stat() for path in self._outside.iterdir()}
        return {name: (each.st_size, each.st_mode, each.st_mtime_ns) for name, each in statuses.items()}
