"""Look for a constant in a binary without holding the file in memory."""

import re
from collections.abc import Iterator

from cudacanary.binaries.fatbin import Binary

_BLOCK, _OVERLAP = 4 << 20, 128


def constants(file: Binary, pattern: re.Pattern[bytes]) -> Iterator[str]:
    """The first group of each match in the read-only data. Raises BadBinary."""
    start, size = file.section(b".rodata") or file.section(b".rdata") or (0, 0)
    for at in range(start, start + size, _BLOCK):
        for match in pattern.finditer(file.read(at, min(_BLOCK + _OVERLAP, start + size - at))):
            yield match[1].decode("latin-1")
