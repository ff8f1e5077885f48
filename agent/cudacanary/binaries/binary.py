"""A binary of either system: opening it, what it links, and the constants in it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary

if TYPE_CHECKING:  # pefile is slow to import, and Linux has no use for it
    from cudacanary.binaries.pe import PeFile

_BLOCK, _OVERLAP = 4 << 20, 128


class Binary(Protocol):
    def section(self, name: bytes) -> tuple[int, int] | None: ...

    def read(self, offset: int, size: int) -> bytes: ...


def open_binary(path: Path) -> "ElfFile | PeFile":
    """A binary of either system. Raises OSError or BadBinary."""
    if path.suffix.lower() not in (".dll", ".pyd"):
        return ElfFile(path)
    from cudacanary.binaries.pe import PeFile

    return PeFile(path)


def libraries_needed(path: Path) -> list[str]:
    """What a binary links, or nothing if it cannot be read."""
    with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(path)) as file:
        return file.needed
    return []


def constants(file: Binary, pattern: re.Pattern[bytes]) -> Iterator[str]:
    """The first group of each match in the read-only data, which is read a block at a time. Raises BadBinary."""
    start, size = file.section(b".rodata") or file.section(b".rdata") or (0, 0)
    for at in range(start, start + size, _BLOCK):
        for match in pattern.finditer(file.read(at, min(_BLOCK + _OVERLAP, start + size - at))):
            yield match[1].decode("latin-1")
