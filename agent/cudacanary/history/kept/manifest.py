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

# Tools edit these in place, which would change a hard link too. A .pth file elsewhere holds model weights.
_WRITTEN_IN_PLACE = re.compile(
    r"-packages[\\/][^\\/]+\.(pth|egg-link)$|conda-meta[\\/](history|pixi|\.pixi-environment-fingerprint)$"
)
# Each install of a package rewrites these, and nobody edits them.
_INSTALL_RECORD = re.compile(r"(RECORD|PKG-INFO|\.egg(-link|-info)?|conda-meta[\\/].+\.json)$")


class Form(IntEnum):
    """How a file is kept."""

    HARD_LINK = 0
    COPY = 1
    SYMLINK = 2


class KeptFile(Struct, frozen=True, array_like=True):
    form: Form
    name: str
    """Its name in the `Pool`, which changes whenever the file does. For a symbolic link, the link's target."""
    size: int = 0
    modified_ns: int = 0
    mode: int = 0
    sha256: str | None = None
    """The hash that its package recorded."""
    is_edited: bool = False
    """Whether the file was changed after its package was installed."""

    @classmethod
    def at(cls, path: str, sha256: str | None = None) -> Self | None:
        """Describe the file at a path. Return None if there is no file, or a folder."""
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
    """A package and the paths that it owns. Conflicting packages share some paths."""

    key: PackageKey
    release: str
    paths: tuple[str, ...]
    is_from_index: bool = False
    is_listed: bool = True
    """False if the package has no file list, so that only its metadata is known."""
    is_own_build: bool | None = None
    """Whether it was built on this machine or came from a local file. None if the manifest does not record this."""
    outside_link: str | None = None
    """A folder of the package that links out of the environment, as to a checkout. Its files are not listed."""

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
    """The files by path. These paths and `sites` are relative to the prefix, which may be renamed."""

    @cached_property
    def digest(self) -> str:
        """A hash of the file list. Bytecode is left out, since any import can change it."""
        names = sorted((path, file.name) for path, file in self.files.items() if not source_of_bytecode(path))
        return hashlib.sha256(to_json(names).encode()).hexdigest()[:32]

    @cached_property
    def packages(self) -> dict[PackageKey, Owner]:
        return {owner.key: owner for owner in self.owners}

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def has_same_install(self, other: "Manifest", package: PackageKey) -> bool:
        """Return whether no installer touched a package between two states. Copied files count as the same install."""

        def records(state: Manifest) -> set[tuple[str, int, int]]:
            paths = state.packages[package].paths if package in state.packages else ()
            files = ((path, state.files[path]) for path in paths if _INSTALL_RECORD.search(path))
            return {(path, file.size, file.modified_ns) for path, file in files}

        return bool(own := records(self)) and own == records(other)

    def without(self, packages: Collection[PackageKey]) -> Self:
        """Return the state without some packages. A file remains if another package owns it too."""
        owners = tuple(owner for owner in self.owners if owner.key not in packages)
        return replace(self, owners=owners, files={path: self.files[path] for owner in owners for path in owner.paths})

    def with_packages_of(self, other: "Manifest", packages: Collection[PackageKey]) -> Self:
        """Return the state with some packages taken from another state."""
        rest, theirs = self.without(packages), other.without(other.packages.keys() - set(packages))
        return replace(self, owners=(*rest.owners, *theirs.owners), files=rest.files | theirs.files)


def source_of_bytecode(path: str) -> str | None:
    """Return the source path of a file in __pycache__, or None for any other file."""
    if not path.endswith(".pyc"):
        return None
    cache, name = os.path.split(path)
    folder, cache_name = os.path.split(cache)
    return os.path.join(folder, name.partition(".")[0] + ".py") if cache_name == "__pycache__" else None


def bytecode_of(sources: Collection[str], start: Path = Path()) -> Iterator[str]:
    """Yield the bytecode files of these sources. Paths that are relative to `start` remain relative."""
    for cache in {os.path.join(os.path.dirname(path), "__pycache__") for path in sources if path.endswith(".py")}:
        paths = (os.path.join(cache, name) for name in UNWATCHED.unsorted_names_in(start / cache))
        yield from (path for path in paths if source_of_bytecode(path) in sources)


def sha256_of(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
