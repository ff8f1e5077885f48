"""What a diagnosis looked at, as it was just before it looked.

The same record tells whether the files held still during a scan, whether anything has moved
since, and which folders to watch.
"""

import os
from pathlib import Path

from msgspec import Struct, field


class Stamp(Struct, frozen=True):
    mode: int
    inode: int
    size: int
    modified_ns: int


def stamp_of(path: str | Path) -> Stamp | None:
    """A path's present stamp, or None where it is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


class Footprint(Struct, frozen=True):
    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    """In the order noted, which is also the order in which they deserve a watch."""

    def moved(self) -> bool:
        return any(stamp_of(path) != stamp for path, stamp in self.stamps.items())
