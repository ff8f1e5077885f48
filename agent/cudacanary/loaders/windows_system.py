"""The parts of Windows' DLL search that are the same for every process on a machine."""

import contextlib
import re
from pathlib import Path

from cudacanary.binaries.pe import PeFile
from cudacanary.system.disk import Disk

_API_SET = re.compile(r"(api|ext)-ms-.*")
# KnownDLLs, less those that only some editions list. No copy elsewhere can take their place.
_KNOWN = re.compile(
    r"(advapi32|combase|comdlg32|gdi32|imagehlp|imm32|kernel32|kernelbase|msvcrt|normaliz|ntdll|ole32|oleaut32"
    r"|psapi|rpcrt4|sechost|setupapi|shcore|shell32|shlwapi|ucrtbase|user32|wldap32|ws2_32)\.dll"
)


def is_part_of_windows(name: str) -> bool:
    return bool(_API_SET.fullmatch(name) or _KNOWN.fullmatch(name))


class WindowsSystem:
    """Also holds the open files of one diagnosis. They cannot be replaced until it is closed."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._listings: dict[Path, dict[str, str]] = {}
        self._files: dict[Path, PeFile] = {}
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def find(self, folder: Path, name: str) -> Path | None:
        """In any letter case, whatever file system this runs on."""
        if folder not in self._listings:
            # Windows writes logs into its own folders all day, so only what may be code counts as a change.
            self._listings[folder] = {entry.name.lower(): entry.name for entry in self._disk.note_code_in(folder)}
        found = self._listings[folder].get(name.lower())
        return folder / found if found else None

    def open(self, path: Path) -> PeFile:
        """Raises OSError or BadBinary."""
        if path not in self._files:
            self._disk.note(path)
            self._files[path] = self._opened.enter_context(contextlib.closing(PeFile(path)))
        return self._files[path]
