"""The things that a finding can blame.

Each has the `name` under which it appears in a list of changes. Its `str` is its form in the JSON and in the history,
which must not change: the agent tells a new error from a known one by it.
"""

from enum import StrEnum

from msgspec import Struct

DRIVER = "NVIDIA driver"


class Ecosystem(StrEnum):
    """Whose package it is. pip and conda each have their own names, versions and records."""

    WHEEL = "wheel"
    CONDA = "conda"


class PackageRef(Struct, frozen=True, tag=True):
    name: str
    version: str | None = None
    """None for one that is not installed."""
    ecosystem: Ecosystem = Ecosystem.WHEEL
    site: str | None = None
    """The folder on sys.path that holds a wheel."""

    def __str__(self) -> str:
        return self.name if self.version is None else f"{self.name} {self.version}"


class FileRef(Struct, frozen=True, tag=True):
    name: str
    """A path, or only a file's name where it is nowhere."""

    def __str__(self) -> str:
        return self.name


class VariableRef(Struct, frozen=True, tag=True):
    name: str

    def __str__(self) -> str:
        return self.name


class DriverRef(Struct, frozen=True, tag=True):
    version: str | None = None
    """Set where this version is the trouble."""
    name: str = DRIVER

    def __str__(self) -> str:
        return f"driver {self.version}" if self.version else self.name


class KernelRef(Struct, frozen=True, tag=True):
    name: str
    """Its release."""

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
