"""Keep a process that runs for months at the size that it needs."""

import ctypes
import gc
import sys

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_memory() -> None:
    """Give freed memory back to the system.

    Python's free lists shrink only in a full collection, and glibc keeps the holes in its heap until asked.
    """
    gc.collect()
    if _TRIM:
        _TRIM(ctypes.c_size_t(0))
