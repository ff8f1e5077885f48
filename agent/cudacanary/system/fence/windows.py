"""The fence on Windows. A low integrity level stops writes, and scripts/sitecustomize.py stops Python's connections.

Every file and process has the medium level unless it is labelled otherwise, and a low process can change none of them.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from ctypes import wintypes
from pathlib import Path
from typing import Any

import psutil

from cudacanary.messages import say
from cudacanary.system.fence import Enclosure, NoFence
from cudacanary.system.fence.self_test import Start
from cudacanary.system.processes.children import hidden_child_options

assert sys.platform == "win32"

_LOW_LEVEL = "S-1-16-4096"
# A label that lets low processes write, and that new files and folders inherit.
_LOW_LABEL = "S:(ML;OICI;NW;;;LW)"
_LABEL_SECURITY_INFORMATION = 0x10
_TOKEN_ADJUST_DEFAULT, _TOKEN_INTEGRITY_LEVEL, _SE_GROUP_INTEGRITY = 0x80, 25, 0x20
_WRITE_OWNER, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x80000, 7, 3, 0x2000000
_CURRENT_PROCESS = _INVALID_HANDLE = wintypes.HANDLE(-1)
_WITH_ACCESS_LISTS = ("NTFS", "ReFS")
_advapi = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE


class _MandatoryLabel(ctypes.Structure):
    _fields_ = (("sid", wintypes.LPVOID), ("attributes", wintypes.DWORD))


@contextlib.contextmanager
def fence_around(enclosure: Enclosure) -> Iterator[Start]:
    """Confine this process for good, and yield a function that starts children. Raises NoFence or OSError."""
    for drive in psutil.disk_partitions(all=True):
        if "rw" in drive.opts.split(",") and (drive.fstype not in _WITH_ACCESS_LISTS or "remote" in drive.opts):
            raise NoFence(say("Windows cannot protect the files on the drive {drive}", drive=drive.mountpoint))
    (hook := Path(enclosure.writable).with_name("hook")).mkdir()
    shutil.copy(Path(__file__).with_name("scripts") / "sitecustomize.py", hook)
    path = os.pathsep.join(filter(None, [str(hook), enclosure.variables.get("PYTHONPATH")]))
    variables = enclosure.variables | {"PYTHONPATH": path}
    _label_as_low(enclosure.writable)
    _lower_own_level()

    def start(argv: Sequence[str]) -> subprocess.Popen[bytes]:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sys.stdout, "stderr": sys.stderr}
        return subprocess.Popen(argv, env=variables, cwd=enclosure.folder, **streams | hidden_child_options())

    yield start


def _label_as_low(folder: str) -> None:
    """Label a folder's own files and folders one by one. Windows' recursive calls would label the links' targets."""
    descriptor, waiting = wintypes.LPVOID(), [folder]
    convert = _advapi.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _require(convert(_LOW_LABEL, 1, ctypes.byref(descriptor), None))
    for path in waiting:
        status = os.lstat(path)
        if status.st_reparse_tag or status.st_nlink > 1:
            continue
        # SetFileSecurityW would do, but Wine's does not ask for the right that a label needs.
        opened = _kernel.CreateFileW(path, _WRITE_OWNER, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
        _require((handle := wintypes.HANDLE(opened)).value != _INVALID_HANDLE.value)
        try:
            _require(_advapi.SetKernelObjectSecurity(handle, _LABEL_SECURITY_INFORMATION, descriptor))
        finally:
            _kernel.CloseHandle(handle)
        waiting += [entry.path for entry in os.scandir(path)] if os.path.isdir(path) else []


def _lower_own_level() -> None:
    token, sid = wintypes.HANDLE(), wintypes.LPVOID()
    _require(_advapi.OpenProcessToken(_CURRENT_PROCESS, _TOKEN_ADJUST_DEFAULT, ctypes.byref(token)))
    _require(_advapi.ConvertStringSidToSidW(_LOW_LEVEL, ctypes.byref(sid)))
    label = _MandatoryLabel(sid, _SE_GROUP_INTEGRITY)
    size = ctypes.sizeof(label) + _advapi.GetLengthSid(sid)
    _require(_advapi.SetTokenInformation(token, _TOKEN_INTEGRITY_LEVEL, ctypes.byref(label), size))


def _require(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
