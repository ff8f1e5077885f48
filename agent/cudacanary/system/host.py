"""Describe the machine, and tell apart machines that share a home folder, as cluster nodes do."""

import contextlib
import getpass
import os
import platform
import sqlite3
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.mounts import is_remote

Variables = Mapping[str, str]
"""Environment variables. On Windows the names are in upper case."""


class Host(Struct, frozen=True):
    """A machine as a plain value, so that the logic for one system can be tested on another."""

    system: Literal["linux", "windows"]
    machine: str
    root: Path = Path("/")
    """Where /etc, /proc, /sys and /usr are, or the system drive."""

    @property
    def windows(self) -> bool:
        return self.system == "windows"

    @property
    def list_separator(self) -> str:
        return ";" if self.windows else ":"

    @property
    def library_path(self) -> str:
        """The variable that adds folders to the loader's search."""
        return "PATH" if self.windows else "LD_LIBRARY_PATH"

    def entries(self, variables: Variables, name: str) -> list[str]:
        """Return the entries of a variable such as PATH."""
        return [entry for entry in variables.get(name, "").split(self.list_separator) if entry]

    def folders(self, variables: Variables, name: str) -> list[Path]:
        """Return the absolute folders in a variable such as PATH. Relative ones depend on an unknown working folder."""
        paths = (Path(entry.strip('" ') if self.windows else entry) for entry in self.entries(variables, name))
        return list(dict.fromkeys(path for path in paths if path.is_absolute()))

    def home(self, variables: Variables) -> Path:
        return Path(variables.get("USERPROFILE" if self.windows else "HOME") or Path.home())

    def windows_folder(self, variables: Variables) -> Path:
        return Path(variables.get("SYSTEMROOT") or self.root / "Windows")

    def program_files(self, variables: Variables) -> Path:
        return Path(variables.get("PROGRAMFILES") or self.root / "Program Files")

    def app_data(self, variables: Variables) -> Path:
        return Path(variables.get("APPDATA") or self.home(variables) / "AppData/Roaming")


def user_name() -> str:
    """Return the user's login name, or an empty string in a container whose user has none."""
    try:
        return getpass.getuser()
    except (OSError, KeyError, ImportError):
        return ""


def system_name() -> str:
    """Describe this system by what a wheel depends on, as in 'Linux x86_64, glibc 2.36'."""
    host = this_host()
    if sys.platform == "win32":
        return f"Windows {host.machine}, build {sys.getwindowsversion().build}"
    return f"Linux {host.machine}, glibc {glibc}" if (glibc := glibc_version()) else f"Linux {host.machine}"


def glibc_version() -> str | None:
    if sys.platform != "win32":
        with contextlib.suppress(ValueError, OSError):  # another C library
            return (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")[2] or None
    return None


def this_host() -> Host:
    if sys.platform == "win32":
        machine = os.environ.get("PROCESSOR_ARCHITEW6432") or os.environ.get("PROCESSOR_ARCHITECTURE", "AMD64")
        return Host("windows", machine, Path(os.environ.get("SYSTEMDRIVE", "C:") + "\\"))
    if sys.platform == "linux":
        return Host("linux", os.uname().machine)
    raise CanaryError(say("cudacanary runs on Linux and Windows, not on {system}", system=sys.platform))


def in_container(root: Path = Path("/")) -> bool:
    return any(os.path.exists(root / marker) for marker in (".dockerenv", "run/.containerenv"))


def machine_name(shared: Path) -> str:
    """Return a name that distinguishes this machine from the others that use the folder `shared`."""
    id = UNWATCHED.text_of(Path("/etc/machine-id")).strip()[:12]
    # Cluster nodes can boot one image with one id, while a laptop's or a container's host name can change.
    if is_remote(shared) or not (id or in_container()):
        return f"{platform.node()}-{id}".replace("/", "-")
    return id or "container"


def belongs_to_gpu_node(history: Path) -> bool:
    """Return whether a history without a recorded owner was written by a GPU node, while this node has no GPU."""
    if not history.exists() or not is_remote(history):
        return False
    vendors = (UNWATCHED.text_of(file).strip() for file in Path("/sys/bus/pci/devices").glob("*/vendor"))
    if "0x10de" in vendors:
        return False
    had_gpu = """SELECT 1 FROM states WHERE snapshot LIKE '%"gpus": ["%'"""
    try:
        with contextlib.closing(sqlite3.connect(f"{history.as_uri()}?mode=ro", uri=True)) as database:
            return bool(database.execute(had_gpu).fetchone())
    except sqlite3.Error:
        return False
