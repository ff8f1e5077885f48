"""Notice that the agent's loop is stuck, as it is in a folder on a network drive that no longer answers."""

import contextlib
import threading
from collections.abc import Callable, Iterator

LIMIT_S = 240.0


class StallGuard:
    """A thread that times each turn of the loop. It sleeps for as long as the loop does."""

    def __init__(self, on_stall: Callable[[], None]) -> None:
        """`on_stall` is called once for each stall, on another thread."""
        self._on_stall = on_stall
        self._working, self._resting = threading.Event(), threading.Event()
        self._working.set()
        threading.Thread(target=self._run, name="stall-guard", daemon=True).start()

    @contextlib.contextmanager
    def resting(self) -> Iterator[None]:
        self._working.clear()
        self._resting.set()
        try:
            yield
        finally:
            self._resting.clear()
            self._working.set()

    def _run(self) -> None:
        while self._working.wait():
            # In two halves, because on Windows the machine's sleep can use one up.
            if not any(self._resting.wait(LIMIT_S / 2) for _ in range(2)):
                self._on_stall()
                self._resting.wait()
