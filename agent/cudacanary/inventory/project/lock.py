"""Find the lock file that an environment is installed from, and read the versions in it."""

import contextlib
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Any

from msgspec import Struct
from packaging.utils import canonicalize_name, canonicalize_version

from cudacanary.inventory.environment import Environment, pixi_project
from cudacanary.model.locks import LockedVersions
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Variables

_LARGEST = 64 << 20
# How uv, PDM and Poetry mark a package that is built from a folder or a repository.
_NOT_FROM_AN_INDEX = {"editable", "virtual", "directory", "git", "path"}
_CONDA_FILE = re.compile(r".*/([^/]+)-([^/-]+)-[^/-]+\.(?:conda|tar\.bz2)")


class Manager(StrEnum):
    """A tool that keeps a lock file. Its value is the name of its program."""

    UV = "uv"
    POETRY = "poetry"
    PDM = "pdm"
    PIXI = "pixi"


class Lock(Struct, frozen=True):
    manager: Manager
    folder: Path
    environment: str
    """For pixi, which of the project's environments this is."""

    @property
    def file(self) -> Path:
        return self.folder / f"{self.manager}.lock"

    @property
    def manifest(self) -> Path:
        """The file in which the project declares what it needs."""
        is_pixis_own = self.manager is Manager.PIXI and UNWATCHED.is_file(self.folder / "pixi.toml")
        return self.folder / ("pixi.toml" if is_pixis_own else "pyproject.toml")

    def read(self, disk: Disk = UNWATCHED) -> LockedVersions:
        return self.versions_in(disk.text_of(self.file, _LARGEST))

    def versions_in(self, text: str) -> LockedVersions:
        """Return the versions of the packages that come from an index. A file with a merge conflict has none."""
        versions = defaultdict(list)
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            packages = _in_pixi_lock(text, self.environment) if self.manager is Manager.PIXI else _in_toml_lock(text)
            for name, version in list(packages):
                versions[name].append(version)
        return {name: sorted(set(each)) for name, each in versions.items()}


def find_lock(environment: Environment, project: Path | None, variables: Variables) -> Lock | None:
    """Return the lock whose manager installs into this environment. Of several, it is the latest written."""
    prefix = environment.prefix
    if folder := pixi_project(prefix):
        candidates = [Lock(Manager.PIXI, folder, prefix.name)]
    elif project and environment.kind == "venv":
        is_usual = real_path(project / ".venv") == prefix
        manages = {
            Manager.UV: real_path(project / variables.get("UV_PROJECT_ENVIRONMENT", ".venv")) == prefix,
            Manager.POETRY: is_usual or "pypoetry" in prefix.parts,
            Manager.PDM: is_usual or Path(UNWATCHED.text_of(project / ".pdm-python")).is_relative_to(prefix),
        }
        candidates = [Lock(manager, project, "") for manager, does in manages.items() if does]
    else:
        return None
    stamps = {lock: UNWATCHED.stamp(lock.file) for lock in candidates if UNWATCHED.is_file(lock.manifest)}
    times = {lock: stamp.modified_ns for lock, stamp in stamps.items() if stamp}
    return max(times, key=times.__getitem__, default=None)


def is_locked(locked: LockedVersions, name: str, version: str) -> bool:
    return canonicalize_version(version) in map(canonicalize_version, locked.get(name, ()))


def out_of_step(locked: LockedVersions, installed: Mapping[str, str]) -> list[str]:
    """Return the packages that are installed in another version than the lock file has."""
    return [name for name, version in installed.items() if name in locked and not is_locked(locked, name, version)]


def _in_toml_lock(text: str) -> Iterator[tuple[str, str]]:
    for package in tomllib.loads(text).get("package", ()):
        source = package.get("source", {})
        if _NOT_FROM_AN_INDEX.isdisjoint({*package, *source, source.get("type")}):
            yield canonicalize_name(package["name"]), package["version"]


def _in_pixi_lock(text: str, environment: str) -> Iterator[tuple[str, str]]:
    import yaml

    try:
        data: Any = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from error
    wheels = {each["pypi"]: each for each in data["packages"] if "://" in each.get("pypi", "") and "version" in each}
    for entry in (entry for each in data["environments"][environment]["packages"].values() for entry in each):
        if file := _CONDA_FILE.fullmatch(entry.get("conda", "")):
            yield file[1], file[2]
        elif wheel := wheels.get(entry.get("pypi")):
            yield canonicalize_name(wheel["name"]), str(wheel["version"])
