"""The things that a finding can blame.

Each has the `name` under which it appears in a list of changes. Its `str` is its form in the JSON and the history,
and must not change: the agent uses it to tell a new error from a known one.
"""

from enum import StrEnum

from msgspec import Struct

DRIVER = "NVIDIA driver"


class Ecosystem(StrEnum):
    """The package manager that a package belongs to. pip and conda have separate names, versions and records."""

    WHEEL = "wheel"
    CONDA = "conda"


class PackageRef(Struct, frozen=True, tag=True):
    name: str
    version: str | None = None
    """None if the package is not installed."""
    ecosystem: Ecosystem = Ecosystem.WHEEL
    site: str | None = None
    """The folder on sys.path that holds a wheel."""

    def __str__(self) -> str:
        return self.name if self.version is None else f"{self.name} {self.version}"


class FileRef(Struct, frozen=True, tag=True):
    name: str
    """A path, or only the file name if the file was not found."""

    def __str__(self) -> str:
        return self.name


class VariableRef(Struct, frozen=True, tag=True):
    name: str

    def __str__(self) -> str:
        return self.name


class DriverRef(Struct, frozen=True, tag=True):
    version: str | None = None
    """Set only if this version is the problem."""
    name: str = DRIVER

    def __str__(self) -> str:
        return f"driver {self.version}" if self.version else self.name


class KernelRef(Struct, frozen=True, tag=True):
    name: str
    """The kernel release."""

    def __str__(self) -> str:
        return f"kernel {self.name}"


class GpuRef(Struct, frozen=True, tag=True):
    name: str

    def __str__(self) -> str:
        return self.name


class StoredRef(Struct, frozen=True, tag=True):
    """A culprit read back from the JSON, which does not say what kind of thing it is."""

    name: str
    text: str

    def __str__(self) -> str:
        return self.text


Culprit = PackageRef | FileRef | VariableRef | DriverRef | KernelRef | GpuRef | StoredRef
