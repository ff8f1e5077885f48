"""The list of one state's files, and of the packages that own them."""

import hashlib
import os
import re
import stat
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.model.culprits import Ecosystem
from cudacanary.system.files.disk import UNWATCHED

# Tools write into these, which would change them under a link too. A .pth file anywhere else holds a model's weights.
_WRITTEN_IN_PLACE = re.compile(
    r"-packages[\\/][^\\/]+\.(pth|egg-link)$|conda-meta[\\/](history|pixi|\.pixi-environment-fingerprint)$"
)
# Each install of a package writes these anew, and nobody edits them.
_INSTALL_RECORD = re.compile(r"(RECORD|PKG-INFO|\.egg(-link|-info)?|conda-meta[\\/].+\.json)$")


class Form(IntEnum):
    """How a file is kept."""

    HARD_LINK = 0
    COPY = 1
    SYMLINK = 2


class KeptFile(Struct, frozen=True, array_like=True):
    form: Form
    name: str
    """Its name in the pool, which changes whenever the file does. For a symbolic link, what that leads to."""
    size: int = 0
    modified_ns: int = 0
    mode: int = 0
    sha256: str | None = None
    """As its package recorded it."""
    is_edited: bool = False
    """Whether somebody had changed it since its package was installed."""

    @classmethod
    def at(cls, path: str, sha256: str | None = None) -> Self | None:
        """The file that is at a path now. None where there is none, or a folder."""
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if stat.S_ISLNK(status.st_mode):
            return cls(Form.SYMLINK, os.readlink(path))
        if not stat.S_ISREG(status.st_mode):
            return None
        form, name = Form.HARD_LINK, f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
        if _WRITTEN_IN_PLACE.search(path):
            form, name = Form.COPY, sha256_of(path)
        return cls(form, name, status.st_size, status.st_mtime_ns, stat.S_IMODE(status.st_mode), sha256)


class PackageKey(Struct, frozen=True, array_like=True):
    name: str
    ecosystem: Ecosystem


class Owner(Struct, frozen=True):
    """A package, and the paths that it answers for. Packages that collide share some."""

    key: PackageKey
    release: str
    paths: tuple[str, ...]
    is_from_index: bool = False
    is_listed: bool = True
    """False where it has no list of its files, so that only its metadata is known."""
    is_own_build: bool | None = None
    """Whether it was built on this machine or came from a local file. None in a list that does not say."""
    outside_link: str | None = None
    """A folder of its that is a link out of the environment, as to a checkout. What lies there is not listed."""

    @property
    def is_irreplaceable(self) -> bool:
        """Whether its files may exist nowhere else."""
        if self.is_own_build is None:
            return self.key.ecosystem is Ecosystem.WHEEL and not self.is_from_index
        return self.is_own_build

    def __str__(self) -> str:
        return f"{self.key.name} {self.release}".strip()


class Manifest(Struct, frozen=True, dict=True):
    python: str
    sites: tuple[str, ...]
    owners: tuple[Owner, ...]
    files: dict[str, KeptFile]
    """By their paths. These and the sites are relative to the prefix, which may be renamed."""

    @cached_property
    def digest(self) -> str:
        """A short name for these files. Bytecode comes and goes with every import, so it does not count."""
        names = sorted((path, file.name) for path, file in self.files.items() if not source_of_bytecode(path))
        return hashlib.sha256(to_json(names).encode()).hexdigest()[:32]

    @cached_property
    def packages(self) -> dict[PackageKey, Owner]:
        return {owner.key: owner for owner in self.owners}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def has_same_install(self, other: "Manifest", package: PackageKey) -> bool:
        """Whether no installer has touched a package between two states. A copy of its files is the same install."""

        def records(state: Manifest) -> set[tuple[str, int, int]]:
            paths = state.packages[package].paths if package in state.packages else ()
            files = ((path, state.files[path]) for path in paths if _INSTALL_RECORD.search(path))
            return {(path, file.size, file.modified_ns) for path, file in files}

        return bool(own := records(self)) and own == records(other)

    def without(self, packages: Collection[PackageKey]) -> Self:
        """The state without some packages. A file stays if another package owns it too."""
        owners = tuple(owner for owner in self.owners if owner.key not in packages)
        return replace(self, owners=owners, files={path: self.files[path] for owner in owners for path in owner.paths})

    def with_packages_of(self, other: "Manifest", packages: Collection[PackageKey]) -> Self:
        """The state with some packages as they are in another."""
        rest, theirs = self.without(packages), other.without(other.packages.keys() - set(packages))
        return replace(self, owners=(*rest.owners, *theirs.owners), files=rest.files | theirs.files)


def source_of_bytecode(path: str) -> str | None:
    """The module that a file in __pycache__ was compiled from. None for any other file."""
    if not path.endswith(".pyc"):
        return None
    cache, name = os.path.split(path)
    folder, cache_name = os.path.split(cache)
    return os.path.join(folder, name.partition(".")[0] + ".py") if cache_name == "__pycache__" else None


def bytecode_of(sources: Collection[str], start: Path = Path()) -> Iterator[str]:
    """The files that Python has compiled from these. Paths that are relative to `start` stay so."""
    for cache in {os.path.join(os.path.dirname(path), "__pycache__") for path in sources if path.endswith(".py")}:
        paths = (os.path.join(cache, name) for name in UNWATCHED.unsorted_names_in(start / cache))
        yield from (path for path in paths if source_of_bytecode(path) in sources)


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
