"""A reader for /etc/ld.so.cache."""

import os
import struct

_OLD_MAGIC, _MAGIC = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_HEADER_SIZE = 48
_ENTRY = struct.Struct("<iII12x")


def parse_ld_cache(data: bytes) -> dict[str, list[str]]:
    """Each name's files, best first, for every processor. The loader ignores a corrupt cache too."""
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
