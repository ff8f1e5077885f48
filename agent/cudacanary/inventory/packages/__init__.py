"""Base classes for pip and conda packages and their files."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.packages.versions import Requirement
from cudacanary.messages import Message
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.system.files.disk import is_gone

# Installers write their record last, but some file systems round times to two seconds.
_INSTALL_SLACK_S = 2


class RecordedFile(Struct, frozen=True):
    """A file as its package installed it."""

    package: "Package"
    path: Path
    size: int | None
    sha256: str | None

    @property
    def exists(self) -> bool:
        return not is_gone(self.path)

    @property
    def touched(self) -> bool:
        """Whether the file was modified after its package was installed."""
        try:
            return self.path.stat().st_mtime > self.package.installed_at + _INSTALL_SLACK_S
        except (OSError, ValueError):
            return False

    def differs(self, *, thorough: bool) -> bool:
        """Return whether the file differs from its record. Only `thorough` hashes it, at about a second per GB."""
        try:
            if self.size is not None and self.path.stat().st_size != self.size:
                return True
            if not thorough or not self.sha256:
                return False
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() != self.sha256
        except (OSError, ValueError):
            return True


class Package(ABC):
    ecosystem: Ecosystem

    def __init__(self, name: str, version: str, record: Path) -> None:
        self.name, self.version, self.record = name, version, record
        self.problems: list[Message] = []
        """The metadata errors found so far."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @property
    def ref(self) -> PackageRef:
        return PackageRef(self.name, self.version, self.ecosystem)

    @property
    def release(self) -> str:
        """The text that identifies this build of the package in a snapshot."""
        return self.version

    @cached_property
    def installed_at(self) -> float:
        try:
            return os.stat(self.record).st_mtime
        except OSError:
            return 0

    @abstractmethod
    def requirements(self, markers: Mapping[str, str], extras: frozenset[str]) -> list[Requirement]:
        """Return the requirements that apply on this platform, with these extras."""

    @abstractmethod
    def may_require(self, name: str) -> bool:
        """Return whether the package might require `name`. This quick test avoids parsing most requirements."""

    @property
    @abstractmethod
    def binaries(self) -> list[RecordedFile]: ...

    @abstractmethod
    def files(self) -> list[RecordedFile]:
        """Return every file that the package installed. This is slow."""

    @property
    def extras(self) -> frozenset[str]:
        return frozenset()
