"""Open an ELF or PE binary, and read its linked libraries, its constants and the version that it states."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import PeFile
from cudacanary.text import dotted

_BLOCK, _OVERLAP = 4 << 20, 128
# cuDNN 8 and 9 export their version as three bytes: patch, minor, major.
_CUDNN_SYMBOLS = ("cudnn_graph_version", "cudnn_ops_infer_version", "cudnn_adv_infer_version")
# x86-64: `movl $constant, (%rdi)`.
_STORE_CONSTANT = re.compile(rb"\xc7\x07(..\0\0)", re.DOTALL)
_CUBLAS_DLL = re.compile(rb"cublas(?:Lt)?64_(\d\d)\.dll")
CUDNN_PARTS_NAMING_CUBLAS = ("cudnn_ops_infer64_", "cudnn_adv64_")
"""The name prefixes of the DLL that names its cuBLAS, in cuDNN 8 and in cuDNN 9."""


class Binary(Protocol):
    def section(self, name: bytes) -> tuple[int, int] | None: ...

    def read(self, offset: int, size: int) -> bytes: ...


def open_binary(path: Path) -> ElfFile | PeFile:
    """Open a PE or ELF file, depending on its suffix. Raise OSError or BadBinary on failure."""
    return PeFile(path) if path.suffix.lower() in (".dll", ".pyd") else ElfFile(path)


def libraries_needed(path: Path) -> list[str]:
    """Return the libraries that a binary links, or an empty list if it cannot be read."""
    with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(path)) as file:
        return file.needed
    return []


def constants(file: Binary, pattern: re.Pattern[bytes]) -> Iterator[str]:
    """Yield the first group of each match in the read-only data, reading it in blocks. May raise BadBinary."""
    start, size = file.section(b".rodata") or file.section(b".rdata") or (0, 0)
    for at in range(start, start + size, _BLOCK):
        for match in pattern.finditer(file.read(at, min(_BLOCK + _OVERLAP, start + size - at))):
            yield match[1].decode("latin-1")


def elf_version(file: ElfFile) -> str | None:
    """Return the version that an NVIDIA library itself states, whatever its package claims."""
    with contextlib.suppress(BadBinary):
        for prefix, read in (("libcudnn", _cudnn_version), ("libnccl", _nccl_version)):
            if file.path.name.startswith(prefix) and (version := read(file)):
                return version
    # Toolkits and conda name the real file in full; wheels give only the major.
    full_name = re.search(r"\.so\.(\d+\.\d+\.[\d.]+|\d{3}\.\d+)$", os.path.realpath(file.path))
    return full_name[1] if full_name else None


def pe_version(file: PeFile) -> str | None:
    name = file.path.name.lower()
    if name.startswith("cudnn"):
        with contextlib.suppress(BadBinary):
            if code := file.constant_from(b"cudnnGetVersion"):
                return _unpack_version(code)
        # Before cuDNN 8 the version resource gives the driver model's 6.14 and then CUDA's version.
        return dotted(file.file_version[:3]) if file.file_version >= (8,) else None
    return (dotted(file.file_version[:3]) or None) if name.startswith(("msvc", "vcruntime")) else None


def cuda_of_cudnn(file: PeFile) -> str | None:
    """Return the CUDA version that a cuDNN DLL was built for. cuDNN 8 and 9 reveal only their cuBLAS's major."""
    name = file.path.name.lower()
    with contextlib.suppress(BadBinary):
        if name.startswith("cudnn") and (code := file.constant_from(b"cudnnGetCudartVersion")):
            return f"{code // 1000}.{code % 1000 // 10}"
        if name.startswith(CUDNN_PARTS_NAMING_CUBLAS) and (major := next(constants(file, _CUBLAS_DLL), None)):
            return major
    return None


def _cudnn_version(file: ElfFile) -> str | None:
    data = next(filter(None, (file.bytes_of(symbol, 3) for symbol in _CUDNN_SYMBOLS)), None)
    return dotted(reversed(data)) if data else None


def _nccl_version(file: ElfFile) -> str | None:
    match = _STORE_CONSTANT.search(file.bytes_of("ncclGetVersion", 32) or b"")
    return _unpack_version(int.from_bytes(match[1], "little")) if match else None


def _unpack_version(code: int) -> str:
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return dotted((major, *divmod(rest, 100)))
