"""The parts of glibc's search that are the same for every process on a machine."""

import contextlib
import os
import re
import struct
from functools import cached_property
from pathlib import Path

from cudacanary.binaries.elf import ElfFile
from cudacanary.loaders.glibc_symbols import Sealed
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host

# The /proc/cpuinfo flag that identifies each level, best level first.
_HWCAPS = {"x86-64-v4": "avx512vl", "x86-64-v3": "avx2", "x86-64-v2": "sse4_2"}
_OLD_MAGIC, _MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("<iII12x")


class GlibcSystem:
    """The machine's library search, and the open files that all replays in one diagnosis share."""

    def __init__(self, host: Host, disk: Disk, is_sealed: Sealed | None = None) -> None:
        self.host, self.is_sealed = host, is_sealed
        self._disk = disk
        self._files: dict[tuple[Path, str | None], ElfFile] = {}
        self._folders: dict[Path, list[Path]] = {}

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def open(self, path: Path, machine: str | None) -> ElfFile:
        """Open an ELF file, or reuse it if it is already open. Raise OSError or BadBinary on failure."""
        if (path, machine) not in self._files:
            if os.path.lexists(path):
                self._disk.note(path)
                self._disk.note(os.path.realpath(path))
            self._files[path, machine] = ElfFile(path, machine)
        return self._files[path, machine]

    def searched_in(self, folder: Path) -> list[Path]:
        """Return the folders that the loader searches for one search path entry: none if it does not exist."""
        if folder not in self._folders:
            real = Path(os.path.realpath(folder))
            self._disk.note(real if ".." in folder.parts else folder)
            hwcaps = real / "glibc-hwcaps"
            tuned = [hwcaps / level for level in self._levels] if os.path.isdir(hwcaps) else []
            self._folders[folder] = [*filter(self._disk.exists, tuned), real] if os.path.isdir(folder) else []
        return self._folders[folder]

    def cached(self, name: str) -> list[Path]:
        paths = [Path(path) for path in self._cache.get(name, ())]
        tuned = {path.parent.name: path for path in paths if path.parent.parent.name == "glibc-hwcaps"}
        best = [tuned[level] for level in self._levels if level in tuned] if tuned else []
        return best + [path for path in paths if path not in tuned.values()]

    @cached_property
    def preloads(self) -> list[str]:
        text = self._disk.text_of(self.host.root / "etc/ld.so.preload")
        return re.findall(r"[^\s:]+", re.sub("#.*", "", text))

    @cached_property
    def lib(self) -> str:
        """The value of $LIB."""
        multiarch = f"lib/{self.host.machine}-linux-gnu"
        if os.path.isdir(self.host.root / "usr" / multiarch):
            return multiarch
        return "lib" if os.path.islink(self.host.root / "usr/lib64") else "lib64"

    @cached_property
    def default_folders(self) -> list[Path]:
        names = [self.lib, "lib"] if "/" in self.lib else [self.lib]
        return [self.host.root / parent / name for name in names for parent in ("", "usr")]

    @cached_property
    def _cache(self) -> dict[str, list[str]]:
        path = self.host.root / "etc/ld.so.cache"
        self._disk.note(path)
        with contextlib.suppress(OSError):
            return parse_ld_cache(path.read_bytes())
        return {}

    @cached_property
    def _levels(self) -> list[str]:
        flags = UNWATCHED.text_of(self.host.root / "proc/cpuinfo", 16 << 10).split()
        return [level for level, flag in _HWCAPS.items() if flag in flags]


def parse_ld_cache(data: bytes) -> dict[str, list[str]]:
    """Return each name's files for all processors, best first. A corrupt ld.so.cache is ignored, as glibc does."""
    try:
        if data.startswith(_OLD_MAGIC):  # before glibc 2.32 an older table comes first
            (old_count,) = struct.unpack_from("<I", data, 12)
            data = data[(16 + 12 * old_count + 7) // 8 * 8 :]
        if not data.startswith(_MAGIC):
            return {}
        (count,) = struct.unpack_from("<I", data, len(_MAGIC))
        files: dict[str, list[str]] = {}
        for number in range(count):
            _, name, path = _ENTRY.unpack_from(data, _HEADER_SIZE + _ENTRY.size * number)
            files.setdefault(_string(data, name), []).append(_string(data, path))
    except (struct.error, ValueError):
        return {}
    return files


def _string(data: bytes, start: int) -> str:
    return os.fsdecode(data[start : data.index(b"\0", start, start + 4096)])
