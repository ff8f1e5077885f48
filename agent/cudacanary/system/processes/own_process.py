"""Defer Ctrl-C during a critical step, and keep this process's memory small."""

import contextlib
import ctypes
import gc
import signal
import sys
import threading
from collections.abc import Iterator

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Defer SIGINT and SIGTERM until the block ends. A signal mask would not do, since children inherit it."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers = {int(number): handler for number in numbers if callable(handler := signal.getsignal(number))}
    held: list[int] = []
    try:
        for number in handlers:
            signal.signal(number, lambda caught, _: held.append(caught))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in held:
            handlers[number](number, None)


def release_memory() -> None:
    """Return freed memory to the system, since the agent runs for months.

    Python's free lists shrink only in a full collection, and glibc keeps the holes in its heap until asked.
    """
    gc.collect()
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))
