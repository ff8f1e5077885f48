"""Read what Windows' loader reads from a DLL or a program.

pefile parses the headers and the version resource. The import and export tables are parsed here, because
pefile truncates names at 512 bytes and tables at 8,192 entries, and PyTorch exceeds both.
"""

import bisect
import contextlib
import mmap
import os
import struct
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import pefile
from msgspec import Struct

from cudacanary.binaries.errors import BadBinary
from cudacanary.messages import Sentence

X86 = "32-bit"
_MACHINES = {0x14C: X86, 0x8664: "64-bit", 0xAA64: "ARM64"}
_EXPORTS, _IMPORTS, _RESOURCES, _DELAY_IMPORTS = 0, 1, 2, 13
_NAME_LIMIT = 4096
_DLL_LIMIT, _SYMBOL_LIMIT = 1024, 1 << 18

Symbol = bytes | int
"""A name or an ordinal."""


class _Exports(Struct, frozen=True):
    name: int = 0
    first_ordinal: int = 0
    function_count: int = 0
    name_count: int = 0
    functions: int = 0
    names: int = 0
    ordinals: int = 0


class PeFile:
    """A PE file. Opening it may raise OSError or BadBinary, and reading a corrupt table raises BadBinary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not os.path.getsize(path) or not os.path.isfile(path):
            raise BadBinary(Sentence("{file} is empty"))
        with contextlib.ExitStack() as opened:
            with open(path, "rb") as file:
                self._data = opened.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            try:
                self._pe = pefile.PE(data=self._data, fast_load=True)
            except Exception as error:  # on corrupt headers pefile raises more than its own error
                raise BadBinary(Sentence("{file} is not a Windows binary")) from error
            self._sections = [
                (section.VirtualAddress, section.SizeOfRawData, section.PointerToRawData, section.Name.rstrip(b"\0"))
                for section in self._pe.sections
            ]
            if len(self._sections) < self._pe.FILE_HEADER.NumberOfSections or any(
                size and offset + size > len(self._data) for _, size, offset, _ in self._sections
            ):
                raise BadBinary(Sentence("{file} is cut short"))
            self.close = opened.pop_all().close
        header = self._pe.OPTIONAL_HEADER
        self.machine = _MACHINES.get(self._pe.FILE_HEADER.Machine)
        """The processor's name, or None if it is not in `_MACHINES`."""
        self.linker: tuple[int, int] = (header.MajorLinkerVersion, header.MinorLinkerVersion)
        self.is_wines = self._data[64:80] == b"Wine builtin DLL"
        """Whether this is one of Wine's own DLLs, whose missing exports Wine's loader makes up."""
        self._word = "<Q" if header.Magic == pefile.OPTIONAL_HEADER_MAGIC_PE_PLUS else "<I"

    @cached_property
    def imports(self) -> dict[str, list[int]]:
        """Each DLL's name in lower case, and the tables to pass to `symbols`."""
        rows = self._rows(_IMPORTS, "<5I", name_field=3)
        return self._by_dll((name, lookup or addresses) for lookup, _, _, name, addresses in rows)

    @property
    def needed(self) -> list[str]:
        return list(self.imports)

    @cached_property
    def delay_imports(self) -> dict[str, list[int]]:
        rows = self._rows(_DELAY_IMPORTS, "<8I", name_field=1)
        return self._by_dll((row[1], row[4]) for row in rows if row[0] & 1)  # the other form predates 2002

    def symbols(self, tables: list[int]) -> Iterator[Symbol]:
        size = struct.calcsize(self._word)
        for table in tables:
            for index in range(_SYMBOL_LIMIT):
                (entry,) = self._read(self._word, table + index * size)
                if not entry:
                    break
                yield entry & 0xFFFF if entry >> (8 * size - 1) else self._text(entry + 2)

    @cached_property
    def own_name(self) -> str | None:
        """The name that the linker gave the DLL, which renaming the file does not change."""
        return self._text(self._exports.name).decode("latin-1").lower() if self._exports.name else None

    def address_of(self, symbol: Symbol) -> int:
        """Return an export's address, or zero if it is absent. Like Windows, this bisects the sorted names."""
        exports = self._exports
        if isinstance(symbol, int):
            index = symbol - exports.first_ordinal
        else:
            position = bisect.bisect_left(range(exports.name_count), symbol, key=self._export_name)
            if position == exports.name_count or self._export_name(position) != symbol:
                return 0
            (index,) = self._read("<H", exports.ordinals + 2 * position)
        return self._read("<I", exports.functions + 4 * index)[0] if 0 <= index < exports.function_count else 0

    def constant_from(self, function: bytes) -> int | None:
        """Return the result of an exported function that is only `mov eax, constant; ret`."""
        if not (address := self.address_of(function)):
            return None
        move, constant, after = self._read("<BIB", address)
        return constant if (move, after) == (0xB8, 0xC3) else None

    def section(self, name: bytes) -> tuple[int, int] | None:
        """Return a section's offset and size. Section names are truncated to eight bytes."""
        return next(((offset, size) for _, size, offset, own in self._sections if own == name[:8]), None)

    def read(self, offset: int, size: int) -> bytes:
        if offset + size > len(self._data):
            raise BadBinary(Sentence("{file} points outside itself"))
        return self._data[offset : offset + size]

    @cached_property
    def file_version(self) -> tuple[int, ...]:
        with contextlib.suppress(Exception):  # absent or corrupt, and the loader does not read it
            self._pe.parse_data_directories([_RESOURCES])
            info = self._pe.VS_FIXEDFILEINFO[0]
            return (*divmod(info.FileVersionMS, 1 << 16), *divmod(info.FileVersionLS, 1 << 16))
        return ()

    @cached_property
    def _exports(self) -> _Exports:
        address = self._directory(_EXPORTS)
        return _Exports(*self._read("<12x7I", address)) if address else _Exports()

    def _export_name(self, position: int) -> bytes:
        return self._text(self._read("<I", self._exports.names + 4 * position)[0])

    def _directory(self, number: int) -> int:
        directories = self._pe.OPTIONAL_HEADER.DATA_DIRECTORY
        return int(directories[number].VirtualAddress) if number < len(directories) else 0

    def _rows(self, directory: int, layout: str, name_field: int) -> Iterator[tuple[int, ...]]:
        address = self._directory(directory)
        for index in range(_DLL_LIMIT if address else 0):
            row = self._read(layout, address + index * struct.calcsize(layout))
            if not row[name_field]:
                return
            yield row

    def _by_dll(self, pairs: Iterator[tuple[int, int]]) -> dict[str, list[int]]:
        tables: dict[str, list[int]] = {}
        for name, table in pairs:
            tables.setdefault(self._text(name).decode("latin-1").lower(), []).append(table)
        return tables

    def _offset(self, address: int) -> int:
        for start, size, offset, _ in self._sections:
            if start <= address < start + size:
                return int(offset + address - start)
        raise BadBinary(Sentence("{file} has a corrupt table"))

    def _read(self, layout: str, address: int) -> tuple[int, ...]:
        try:
            return struct.unpack_from(layout, self._data, self._offset(address))
        except struct.error as error:
            raise BadBinary(Sentence("{file} has a corrupt table")) from error

    def _text(self, address: int) -> bytes:
        start = self._offset(address)
        end = self._data.find(b"\0", start, start + _NAME_LIMIT + 1)
        if end < 0:
            raise BadBinary(Sentence("{file} has a corrupt name"))
        return self._data[start:end]
