"""A path's time and size without opening it. On Windows `os.stat` opens it, at 100 times the cost under Wine."""

import sys

if sys.platform == "win32":
    import ctypes
    import stat
    import struct

    _read_attributes = ctypes.WinDLL("kernel32").GetFileAttributesExW
    # WIN32_FILE_ATTRIBUTE_DATA: the attributes, two other times, the time of the last write, and the size in halves.
    _DATA = struct.Struct("<I16xQII")
    _TICKS_BEFORE_1970 = 116_444_736_000_000_000

    def glance(path: str) -> tuple[int, int | None] | None:
        """The time in nanoseconds, and a file's size. None where only `os.stat` can tell, as for a link."""
        data = ctypes.create_string_buffer(_DATA.size)
        if "\0" in path or not _read_attributes(path, 0, data):
            return None
        attributes, ticks, high, low = _DATA.unpack(data.raw)
        if attributes & stat.FILE_ATTRIBUTE_REPARSE_POINT:
            return None
        size = None if attributes & stat.FILE_ATTRIBUTE_DIRECTORY else high << 32 | low
        return (ticks - _TICKS_BEFORE_1970) * 100, size

else:

    def glance(path: str) -> tuple[int, int | None] | None:
        return None
