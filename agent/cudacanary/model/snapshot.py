"""The state of one environment at one moment. History stores this form: only add fields with defaults."""

import hashlib
from dataclasses import dataclass, field

from cudacanary.codec import to_json


@dataclass(frozen=True)
class CondaBuild:
    version: str
    build: str
    channel: str


@dataclass(frozen=True)
class LibrarySnapshot:
    path: str
    size: int
    modified_ns: int
    owner: str | None = None
    version: str | None = None


@dataclass(frozen=True)
class Snapshot:
    python: str = ""
    wheels: dict[str, str] = field(default_factory=dict)
    conda: dict[str, CondaBuild] = field(default_factory=dict)
    frameworks: dict[str, str | None] = field(default_factory=dict)
    """Each framework's CUDA version, or None for a build without CUDA."""
    libraries: dict[str, LibrarySnapshot] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    """The GPUs that CUDA could use."""
    stack: tuple[str, ...] = ()
    """The frameworks' packages, all that they need, those whose CUDA libraries they load, and their add-ons."""
    local: tuple[str, ...] = ()
    """The wheels that were installed from a folder, a file or a repository."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(to_json(self).encode()).hexdigest()[:32]
