"""What pip's and conda's packages have in common."""

import hashlib
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.specifiers import Specifier, SpecifierSet
from packaging.version import InvalidVersion, Version

BINARY_NAME = re.compile(r"\.(so(\.[\w.]+)?|dll|pyd)$", re.IGNORECASE)
# Installers write their record last, but some file systems keep time to two seconds.
_INSTALL_SLACK_S = 2


@dataclass(frozen=True)
class Requirement:
    name: str
    versions: SpecifierSet
    extras: frozenset[str] = frozenset()

    def allows(self, version: str) -> bool:
        """A version that cannot be compared gets the benefit of the doubt."""
        parsed = parse_version(version)
        return parsed is None or self.versions.contains(parsed, prereleases=True)


@dataclass(frozen=True)
class RecordedFile:
    """A binary as its package installed it."""

    package: "Package"
    path: Path
    size: int | None
    sha256: str | None

    @property
    def touched(self) -> bool:
        """Whether it was written after its package was installed."""
        try:
            return self.path.stat().st_mtime > self.package.installed_at + _INSTALL_SLACK_S
        except (OSError, ValueError):
            return False

    def differs(self, *, thorough: bool) -> bool:
        """Hashing takes about a second for each GB, so only `thorough` does it."""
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
    def __init__(self, name: str, version: str, record: Path) -> None:
        self.name, self.version, self.record = name, version, record
        self.problems: list[str] = []
        """What could not be read of its metadata, so far."""

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @cached_property
    def installed_at(self) -> float:
        try:
            return os.stat(self.record).st_mtime
        except OSError:
            return 0

    @abstractmethod
    def requirements(self, markers: Mapping[str, str], extras: frozenset[str]) -> list[Requirement]:
        """Those that apply on this platform, with these extras."""

    def may_require(self, name: str) -> bool:
        """A quick test that spares most packages the parsing of their requirements."""
        return True

    @property
    @abstractmethod
    def binaries(self) -> list[RecordedFile]: ...

    @abstractmethod
    def files(self) -> list[RecordedFile]:
        """All of them, which is slow."""

    @property
    def extras(self) -> frozenset[str]:
        return frozenset()


def parse_range(text: str) -> SpecifierSet:
    """Raises ValueError, also for a number too long for `int`, which packaging meets only when it compares."""
    if re.search(r"\d{100}", text):
        raise ValueError("a number is too long")
    return SpecifierSet(text)


def is_satisfiable(versions: SpecifierSet) -> bool:
    """If any version is allowed, then so is one that is named, or one just above it."""
    named = [spec.version.removesuffix(".*") for spec in versions]
    candidates = ("0", *named, *(f"{version}.0.0.1" for version in named))
    return any(versions.contains(parsed, prereleases=True) for parsed in map(parse_version, candidates) if parsed)


def tightest(versions: SpecifierSet) -> str:
    """Without the bounds that others make redundant, and with the lower one first."""

    def bounds(*operators: str) -> list[Specifier]:
        chosen = (spec for spec in versions if spec.operator in operators)
        return sorted(
            chosen, key=lambda spec: (parse_version(spec.version) or Version("0"), spec.operator in (">", "<="))
        )

    rest = sorted(str(spec) for spec in versions if spec.operator not in (">", ">=", "<", "<="))
    return ",".join(dict.fromkeys(map(str, [*bounds(">", ">=")[-1:], *bounds("<", "<=")[:1], *rest])))


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_version(text: str) -> Version | None:
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        return None
