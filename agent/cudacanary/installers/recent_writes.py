"""Detect recent writes deep inside an environment, as when a file manager is deleting or unpacking it."""

import heapq
import os
import time
from itertools import islice
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.system.files.disk import stamp_of

# Not the prefix itself, which can be a busy project folder or hold other environments.
_PARTS = ("bin", "lib", "include", "share", "conda-meta", "Lib", "Library", "Scripts", "DLLs")
# On a local disk the whole search takes a few tenths of a second.
_SEARCH_LIMIT_S = 3


def changed_within(seconds: float, environment: Environment) -> bool:
    """Return whether a folder or a binary in the environment was modified within the last `seconds`.

    No file is opened. The newest folders are searched first, since they lead to where the writing happens.
    """
    if environment.kind == "system" and not environment.windows:
        return False

    def is_recent(modified: float) -> bool:
        return abs(time.time() - modified) < seconds

    deadline = time.monotonic() + _SEARCH_LIMIT_S
    queue: list[tuple[float, str, tuple[str, ...]]] = [(-float("inf"), str(environment.prefix), _PARTS)]
    while queue and time.monotonic() < deadline:
        _, folder, only = heapq.heappop(queue)
        try:
            with os.scandir(folder) as listing:
                entries = [entry for entry in listing if (entry.name in only if only else _counts(entry))]
            for entry in entries:
                modified = os.lstat(entry).st_mtime  # on Windows the listing's own times lag behind
                if is_recent(modified):
                    return True
                if entry.is_dir(follow_symlinks=False):
                    heapq.heappush(queue, (-modified, entry.path, ()))
        except OSError:  # if the folder was just deleted, its nearest remaining parent shows that
            above = filter(None, map(stamp_of, (Path(folder), *Path(folder).parents)))
            if any(is_recent(stamp.modified_ns / 1e9) for stamp in islice(above, 1)):
                return True
    return False


def _counts(entry: os.DirEntry[str]) -> bool:
    """Return whether an entry's time matters. Binaries do: a large one takes seconds while no folder changes."""
    return entry.name != "__pycache__" and (entry.is_dir(follow_symlinks=False) or bool(BINARY_NAME.search(entry.name)))
