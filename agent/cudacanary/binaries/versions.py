"""The version of an NVIDIA library as the file itself states it, whatever its package claims."""

import contextlib
import os
import re

from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary
from cudacanary.text import dotted

# cuDNN 8 and 9 export their version as three bytes: patch, minor, major.
_CUDNN_SYMBOLS = ("cudnn_graph_version", "cudnn_ops_infer_version", "cudnn_adv_infer_version")
# x86-64: `movl $constant, (%rdi)`.
_STORE_CONSTANT = re.compile(rb"\xc7\x07(..\0\0)", re.DOTALL)


def elf_version(file: ElfFile) -> str | None:
    with contextlib.suppress(BadBinary):
        for prefix, read in (("libcudnn", _cudnn_version), ("libnccl", _nccl_version)):
            if file.path.name.startswith(prefix) and (version := read(file)):
                return version
    # Toolkits and conda name the real file in full; wheels give only the major.
    full_name = re.search(r"\.so\.(\d+\.\d+\.[\d.]+)$", os.path.realpath(file.path))
    return full_name[1] if full_name else None


def _cudnn_version(file: ElfFile) -> str | None:
    data = next(filter(None, (file.bytes_of(symbol, 3) for symbol in _CUDNN_SYMBOLS)), None)
    return dotted(reversed(data)) if data else None


def _nccl_version(file: ElfFile) -> str | None:
    if not (match := _STORE_CONSTANT.search(file.bytes_of("ncclGetVersion", 32) or b"")):
        return None
    code = int.from_bytes(match[1], "little")
    major, rest = divmod(code, 10000 if code >= 10000 else 1000)
    return dotted((major, *divmod(rest, 100)))
