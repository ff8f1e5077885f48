"""Read which GPUs a binary has code for from the headers of its fatbins.

NVIDIA does not publish this layout. The tests check it against the output of NVIDIA's own tools.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from cudacanary.binaries.binary import Binary
from cudacanary.binaries.errors import BadBinary
from cudacanary.messages import Sentence

SECTION = b".nv_fatbin"
_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<I2xHQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ")
_PTX, _SASS = 1, 2
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_ENTRY_LIMIT = 1 << 17
_JETSONS = (53, 62, 72, 87)
_FIRST_CUDA_FOR_BOTH = (13, 2)
# Linkers align each fatbin, and pad with zeros.
_PADDING_LIMIT = 4096


class Target(NamedTuple):
    """One compilation of a fatbin's kernels."""

    architecture: int
    """86 for compute capability 8.6."""
    suffix: str = ""
    ptx: tuple[int, int] | None = None
    """The version of the PTX, or None for machine code."""

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.architecture}{self.suffix}"

    def runs_on(self, gpu: int, cuda: tuple[int, ...] = _FIRST_CUDA_FOR_BOTH) -> bool:
        """Return whether this code, compiled by `cuda`, runs on a GPU. Before 13.2, Jetsons need exact machine code."""
        if self.suffix == "a" or (gpu in _JETSONS and not self.ptx and cuda < _FIRST_CUDA_FOR_BOTH):
            return gpu == self.architecture
        if self.ptx and not self.suffix:
            return gpu >= self.architecture
        return gpu // 10 == self.architecture // 10 and gpu >= self.architecture


Fatbin = frozenset[Target]


def fatbins(file: Binary) -> Iterator[Fatbin]:
    """Yield the targets of each fatbin in a binary. May raise BadBinary."""
    at, size = file.section(SECTION) or (0, 0)
    end, budget = at + size, iter(range(_ENTRY_LIMIT))

    def unpack(layout: struct.Struct, offset: int) -> tuple[int, ...]:
        if next(budget, None) is None:
            raise BadBinary(Sentence("{file} has too many fatbins"))
        return layout.unpack(file.read(offset, layout.size))

    while at + _CONTAINER.size <= end:
        magic, header, length = unpack(_CONTAINER, at)
        if magic != _MAGIC:
            ahead = file.read(at, min(_PADDING_LIMIT, end - at))
            if not (padding := len(ahead) - len(ahead.lstrip(b"\0"))):
                raise BadBinary(Sentence("{file} has a corrupt fatbin"))
            at += padding
            continue
        entry, at = at + header, at + header + length
        if header < _CONTAINER.size or at > end:
            raise BadBinary(Sentence("{file} has a corrupt fatbin"))
        targets = set()
        while entry + _ENTRY.size <= at:
            kind, header, length, minor, major, architecture, flags = unpack(_ENTRY, entry)
            if header < _ENTRY.size:
                raise BadBinary(Sentence("{file} has a corrupt fatbin"))
            if kind in (_PTX, _SASS):
                suffix = next((suffix for bit, suffix in _SUFFIXES.items() if flags & bit), "")
                targets.add(Target(architecture, suffix, (major, minor) if kind == _PTX else None))
            entry += header + length
        if targets:
            yield frozenset(targets)


def common_targets(found: list[Fatbin]) -> Fatbin:
    """Return the targets that the binary as a whole is built for.

    A framework compiles most kernels for one list of GPUs and a few for others, which must not count.
    NVIDIA's libraries have a fatbin for each GPU, and there every one counts.
    """
    general = [targets for targets in found if len({target.architecture for target in targets}) > 1]
    everything = frozenset[Target]().union(*found)
    if 2 * len(general) < len(found):
        return everything
    return frozenset(target for target in everything if 2 * sum(target in some for some in general) >= len(general))
