"""Whether some program is at work deep in an environment, as a file manager is that deletes or unpacks one."""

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
    """Whether a folder or a binary was written that recently.

    It opens no file. The latest folders are searched first, since they lead to where the work is.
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
        except OSError:  # if something has just gone, the folder that held it shows that
            above = filter(None, map(stamp_of, (Path(folder), *Path(folder).parents)))
            if any(is_recent(stamp.modified_ns / 1e9) for stamp in islice(above, 1)):
                return True
    return False


def _counts(entry: os.DirEntry[str]) -> bool:
    """Whether an entry's time is worth a look. A large binary takes seconds to write, while no folder changes."""
    return entry.name != "__pycache__" and (entry.is_dir(follow_symlinks=False) or bool(BINARY_NAME.search(entry.name)))
