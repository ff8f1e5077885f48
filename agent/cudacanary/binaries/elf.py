"""Read the parts of an ELF file that the dynamic loader uses.

The reader follows the program headers, as the loader does, and looks symbols up through the file's own hash table, so
a 2 GB library costs a few small reads. The file is not mapped, because truncating a mapped file kills the process.
"""

import os
import struct
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from cudacanary.binaries.errors import BadBinary, ForeignBinary, Truncated
from cudacanary.messages import Sentence

_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _PF_X = 1, 2, 0x6474E551, 1
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 1, 4, 5, 6, 10
_DT_SONAME, _DT_RPATH, _DT_RUNPATH = 14, 15, 29
_DT_GNU_HASH, _DT_VERSYM, _DT_FLAGS_1 = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFB
_DT_VERDEF, _DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_DF_1_NODEFLIB = 0x800
_STB_GLOBAL = 1
_VER_FLG_BASE, _VER_FLG_WEAK, _HIDDEN = 1, 2, 0x8000
_SYMBOL = struct.Struct("<IBBHQQ")
_MACHINES = {3: "x86", 21: "ppc64le", 40: "arm", 62: "x86_64", 183: "aarch64", 243: "riscv64"}

_TABLE_LIMIT = 64 << 20
_STRING_LIMIT = 1 << 20
_LIST_LIMIT = 1 << 15
_IMPORT_LIMIT = 1 << 18
_NAMES_LIMIT = 64 << 20
_CHAIN_LIMIT = 1 << 10

_DIGITS = b"0123456789abcdefghijklmnopqrstuvw"
_HIGH, _LOW = (bytes(_DIGITS[divmod(byte, 33)[place]] for byte in range(256)) for place in (0, 1))
_POWERS = [pow(33, length, 1 << 32) for length in range(513)]
# These libraries never change the symbols of a version, so a version that is present has all its symbols.
_FROZEN_VERSIONS = ("GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_")


class Import(NamedTuple):
    name: bytes
    hash: int
    version: str | None
    library: str | None
    """The file that the version belongs to."""


class VersionNeed(Struct, frozen=True):
    library: str
    version: str
    weak: bool


class _Symbol(NamedTuple):
    address: int
    size: int


class _HashTable(NamedTuple):
    first: int
    """The index of the first symbol in the table. Undefined symbols come before it."""
    buckets: "memoryview[int]"
    chains: "memoryview[int]"


def gnu_hash(name: bytes) -> int:
    """Return a name's GNU hash. Parsing the name in base 33 with `int` is far faster than `value * 33 + byte`."""
    value = 5381
    for start in range(0, len(name), 512):  # `int` refuses very long numbers
        part = name[start : start + 512]
        value = value * _POWERS[len(part)] + 33 * int(part.translate(_HIGH), 33) + int(part.translate(_LOW), 33)
    return value & 0xFFFFFFFF


if sys.platform == "win32":

    def _read_at(descriptor: int, size: int, offset: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

else:
    _read_at = os.pread


class ElfFile:
    """A 64-bit little-endian ELF file. Any method can raise BadBinary."""

    def __init__(self, path: Path, machine: str | None = None) -> None:
        """Open the file. If `machine` is given, raise ForeignBinary for a file built for any other processor."""
        if not os.path.isfile(path) and os.path.exists(path):
            raise BadBinary(Sentence("{file} is not a regular file"))
        self.path = path
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._text_budget = _NAMES_LIMIT
        try:
            self._descriptor = self._file.fileno()
            status = os.fstat(self._descriptor)
            self.identity = (status.st_dev, status.st_ino)
            self.size = status.st_size
            self._read_headers(machine)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def _read_headers(self, wanted: str | None) -> None:
        header = self._file.read(64)
        if len(header) < 64 or header[:4] != b"\x7fELF":
            raise BadBinary(Sentence("{file} is not a shared library") if header else Sentence("{file} is empty"))
        code, table, entry_size, count = struct.unpack_from("<18xH12xQ14xHH", header)
        self.machine = _MACHINES.get(code, f"machine {code}")
        if header[4] == 1:
            raise ForeignBinary(Sentence("{file} is 32-bit"))
        if header[4] != 2 or header[5] != 1:
            raise ForeignBinary(Sentence("{file} is built for another processor"))
        if wanted and self.machine != wanted:
            raise ForeignBinary(Sentence("{file} is built for {machine}"), machine=self.machine)
        if entry_size != 56:
            raise BadBinary(Sentence("{file} has a corrupt header"))
        self._section_table = struct.unpack_from("<40xQ12xHH", header)
        headers = self.read(table, 56 * count)
        segments = list(struct.iter_unpack("<I4xQQ8xQ16x", headers))
        flags_by_kind = struct.iter_unpack("<II48x", headers)
        self.wants_executable_stack = any(kind == _PT_GNU_STACK and flags & _PF_X for kind, flags in flags_by_kind)
        self._loads = [segment[1:] for segment in segments if segment[0] == _PT_LOAD]
        end = max((offset + size for offset, _, size in self._loads), default=0)
        if end > self.size:
            cut_short = Sentence("{file} is cut short: {size} of at least {needed} bytes")
            raise Truncated(cut_short, size=f"{self.size:,}", needed=f"{end:,}")
        tags: list[tuple[int, int]] = []
        dynamic = next((segment for segment in segments if segment[0] == _PT_DYNAMIC), None)
        self.is_dynamic = dynamic is not None
        if dynamic:
            size = min(dynamic[3] // 16, _LIST_LIMIT) * 16
            entries = struct.iter_unpack("<qQ", self.read(self._offset(dynamic[2]), size))
            tags = list(takewhile(lambda entry: entry[0], entries))  # a zero tag ends the table
        self._tag = dict(tags)
        if dynamic and not {_DT_STRTAB, _DT_SYMTAB} <= self._tag.keys():
            raise BadBinary(Sentence("{file} has a corrupt dynamic section"))
        self.needed = [self._text(value) for tag, value in tags if tag == _DT_NEEDED]
        self.soname, self.rpath, self.runpath = (
            self._text(self._tag[tag]) if tag in self._tag else None for tag in (_DT_SONAME, _DT_RPATH, _DT_RUNPATH)
        )
        self.skips_default_folders = bool(self._tag.get(_DT_FLAGS_1, 0) & _DF_1_NODEFLIB)

    @cached_property
    def version_needs(self) -> dict[int, VersionNeed]:
        needs: dict[int, VersionNeed] = {}
        for at, (count, file, first, _) in self._linked(self._table(_DT_VERNEED), "<2xHIII"):
            for _, (flags, number, name, _) in self._linked(at + first if count else None, "<4xHHII"):
                if number & ~_HIDDEN in needs:
                    raise BadBinary(Sentence("{file} has a corrupt version table"))
                weak = bool(flags & _VER_FLG_WEAK)
                needs[number & ~_HIDDEN] = VersionNeed(self._text(file), self._text(name), weak)
        return needs

    @cached_property
    def versions(self) -> dict[int, str]:
        """The symbol versions that the file defines. Number 1 is the file's own name, which matches no symbol."""
        return {
            1 if flags & _VER_FLG_BASE else number: self._text(self._unpack("<I", at + name)[0])
            for at, (flags, number, name, _) in self._linked(self._table(_DT_VERDEF), "<2xHH6xII")
        }

    @cached_property
    def imports(self) -> list[Import]:
        """The undefined symbols that must be looked up. Weak ones and those in `_FROZEN_VERSIONS` are left out."""
        return self._imports(None)

    @cached_property
    def c_imports(self) -> list[Import]:
        """The same as `imports`, without the C++ symbols."""
        return self._imports(b"_Z")

    def _imports(self, unwanted: bytes | None) -> list[Import]:
        count = self._undefined_bound()
        if count > _IMPORT_LIMIT:
            raise BadBinary(Sentence("{file} has a corrupt symbol table"))
        versym = self._table(_DT_VERSYM)
        numbers = struct.unpack(f"<{count}H", self.read(versym, 2 * count)) if versym else (0,) * count
        origins = {number: (need.version, need.library) for number, need in self.version_needs.items()}
        frozen = {number for number, (version, _) in origins.items() if version.startswith(_FROZEN_VERSIONS)}
        found, strings = [], self._tables.get(_DT_STRTAB, 0)
        for number, (name_at, info, _, section, _, _) in zip(numbers, self._symbols(count), strict=True):
            if section or info >> 4 != _STB_GLOBAL or number in frozen:
                continue
            if unwanted and self.read(strings + name_at, 2) == unwanted:
                continue
            if name := self._string(name_at):
                found.append(Import(name, gnu_hash(name), *origins.get(number & ~_HIDDEN, (None, None))))
        return found

    def provides(self, symbol: Import) -> bool:
        name, hashed, version, _ = symbol
        for number in self._candidates(name, hashed):
            # C names that differ by a digit can collide. For a C++ name, 31 matching bits and the bucket suffice.
            if not (name[:2] == b"_Z" and self._hash_table) and not self._definition(number, name):
                continue
            if self._version_numbers is None:
                return True
            if number >= len(self._version_numbers):
                raise BadBinary(Sentence("{file} has a corrupt version table"))
            own, hidden = self._version_numbers[number] & ~_HIDDEN, self._version_numbers[number] & _HIDDEN
            if version is None:
                if own < 3 or not hidden:
                    return True
            elif self.versions.get(own) == version if own > 1 else not hidden:
                return True
        return False

    def bytes_of(self, name: str, limit: int) -> bytes | None:
        """Return up to `limit` bytes from the start of an exported variable or function."""
        for number in self._candidates(name.encode(), gnu_hash(name.encode())):
            if definition := self._definition(number, name.encode()):
                return self.read(self._offset(definition.address), min(limit, definition.size))
        return None

    def section(self, name: bytes) -> tuple[int, int] | None:
        """Return a section's offset and size."""
        table, count, names_index = self._section_table
        sections = list(struct.iter_unpack("<I20xQQ24x", self.read(table, 64 * count)))
        names = self.read(*sections[names_index][1:]) if names_index < count else b""
        return next(((offset, size) for at, offset, size in sections if names.startswith(name + b"\0", at)), None)

    def _definition(self, number: int, name: bytes) -> _Symbol | None:
        at = self._tables[_DT_SYMTAB] + _SYMBOL.size * number
        name_at, info, _, section, address, size = _SYMBOL.unpack(self.read(at, _SYMBOL.size))
        at = self._tables[_DT_STRTAB] + name_at
        matches = section and info >> 4 and at + len(name) < self.size and self.read(at, len(name) + 1) == name + b"\0"
        return _Symbol(address, size) if matches else None

    def _candidates(self, name: bytes, hashed: int) -> Sequence[int]:
        if not self._hash_table:
            return self._symbols_by_name.get(name, ())
        first, buckets, chains = self._hash_table
        start, found = buckets[hashed % len(buckets)] - first, []
        if start >= 0 and start + first:
            for number, entry in enumerate(chains[start : start + _CHAIN_LIMIT], start + first):
                if entry | 1 == hashed | 1:
                    found.append(number)
                if entry & 1:
                    break
        return found

    @cached_property
    def _hash_table(self) -> _HashTable | None:
        if not (at := self._table(_DT_GNU_HASH)):
            return None
        count, first, bloom_words = self._unpack("<3I4x", at)
        if not count or not bloom_words:
            raise BadBinary(Sentence("{file} has a corrupt hash table"))
        at += 16 + 8 * bloom_words
        buckets = memoryview(self.read(at, 4 * count)).cast("I")
        at += 4 * count
        # The table does not state its length, but the last chain starts in the last bucket that has one.
        last = next(filter(None, reversed(buckets)), first)
        length = min(max(last - first, 0) + _CHAIN_LIMIT, (self.size - at) // 4)
        return _HashTable(first, buckets, memoryview(self.read(at, 4 * length)).cast("I"))

    @cached_property
    def _version_numbers(self) -> "memoryview[int] | None":
        if not (at := self._table(_DT_VERSYM)):
            return None
        table = self._hash_table
        count = table.first + len(table.chains) if table else self._undefined_bound()
        return memoryview(self.read(at, 2 * min(count, (self.size - at) // 2))).cast("H")

    @cached_property
    def _symbols_by_name(self) -> dict[bytes, list[int]]:
        """Symbol indexes by name, for the rare file that has only the older hash table."""
        numbers: dict[bytes, list[int]] = {}
        for number, symbol in enumerate(self._symbols(self._undefined_bound())):
            numbers.setdefault(self._string(symbol[0]), []).append(number)
        return numbers

    def _undefined_bound(self) -> int:
        """Return how many symbols, counted from the first, include all the undefined ones."""
        if self._hash_table and any(self._hash_table.buckets):
            return self._hash_table.first
        if at := self._table(_DT_HASH):
            return int(self._unpack("<4xI", at)[0])
        # A file that exports nothing has an empty hash table. Linkers put the strings next.
        following = (self._tag[tag] for tag in (_DT_STRTAB, _DT_VERSYM, _DT_GNU_HASH) if tag in self._tag)
        gaps = (address - self._tag[_DT_SYMTAB] for address in following)
        return min((gap for gap in gaps if gap > 0), default=0) // _SYMBOL.size

    def _symbols(self, count: int) -> Iterator[tuple[Any, ...]]:
        return _SYMBOL.iter_unpack(self.read(self._table(_DT_SYMTAB) or 0, _SYMBOL.size * count))

    def _linked(self, at: int | None, layout: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yield the offset and fields of each record in a list whose last field is the distance to the next record."""
        for _ in range(_LIST_LIMIT):
            if at is None:
                return
            record = self._unpack(layout, at)
            yield at, record
            at = at + record[-1] if record[-1] else None
        raise BadBinary(Sentence("{file} has a corrupt version table"))

    @cached_property
    def _tables(self) -> dict[int, int]:
        tags = (_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH, _DT_VERSYM, _DT_VERDEF, _DT_VERNEED)
        return {tag: self._offset(self._tag[tag]) for tag in tags if tag in self._tag}

    def _table(self, tag: int) -> int | None:
        return self._tables.get(tag)

    def _offset(self, address: int) -> int:
        for offset, start, size in self._loads:
            if start <= address < start + size:
                return int(offset + address - start)
        raise BadBinary(Sentence("{file} points outside itself"))

    def _text(self, at: int) -> str:
        return os.fsdecode(self._string(at))

    def _string(self, at: int) -> bytes:
        start = self._tables[_DT_STRTAB] + at
        for size in (256, 16 << 10, _STRING_LIMIT) if at < self._tag.get(_DT_STRSZ, self.size) else ():
            string, end, _ = self.read(start, min(size, self.size - start)).partition(b"\0")
            self._text_budget -= len(string)  # otherwise a small file could name one long string many times
            if end and self._text_budget > 0:
                return string
        raise BadBinary(Sentence("{file} has a corrupt string table"))

    def _unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def read(self, offset: int, size: int) -> bytes:
        if not 0 <= size <= _TABLE_LIMIT or offset + size > self.size:
            raise BadBinary(Sentence("{file} points outside itself"))
        try:
            data = _read_at(self._descriptor, size, offset)
        except OSError as error:
            raise BadBinary(Sentence("{file} cannot be read: {reason}"), reason=error.strerror) from error
        if len(data) < size:
            raise Truncated(Sentence("{file} was cut short while it was being read"))
        return data
