"""What a diagnosis looked at, as it was just before it looked.

The same record tells whether the files held still during a scan, whether anything has moved
since, and which folders to watch.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Stamp:
    mode: int
    inode: int
    size: int
    modified_ns: int


def stamp_of(path: str | Path) -> Stamp | None:
    """None for a path that is not there."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class Footprint:
    stamps: dict[str, Stamp | None] = field(default_factory=dict)
    """In the order noted, which is also the order in which they deserve a watch."""

    def note(self, path: str | Path) -> bool:
        """Remember a file, or a folder whose list of names matters. Returns whether it exists."""
        key = os.fspath(path)
        if key not in self.stamps:
            self.stamps[key] = stamp_of(key)
        return bool(self.stamps[key])

    def names_in(self, folder: Path) -> list[str]:
        self.note(folder)
        return names_in(folder)

    def text_of(self, path: Path) -> str:
        self.note(path)
        return text_of(path)

    def moved(self, within: str = "") -> bool:
        return any(stamp_of(path) != stamp for path, stamp in self.stamps.items() if path.startswith(within))


def names_in(folder: Path) -> list[str]:
    """Sorted, and empty for a folder that cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def text_of(path: Path, limit: int = 4 << 20) -> str:
    """The start of a text file, or nothing where it cannot be read."""
    try:
        if not os.path.isfile(path):  # opening a pipe would block
            return ""
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            # A read sets its whole size aside first. The files in /proc state none.
            return file.read(min(limit, os.fstat(file.fileno()).st_size or 1 << 20))
    except OSError:
        return ""
