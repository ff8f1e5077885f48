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

GroupKey = tuple[bool, str]
"""Whether a list of optional packages is an extra or else a group, and its name."""
_LARGEST = 64 << 20
# How uv, PDM and Poetry mark a package that is built from a folder or a repository.
_IN_A_FOLDER = {"editable", "virtual", "directory"}
_NOT_FROM_AN_INDEX = {*_IN_A_FOLDER, "git", "path"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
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
        with contextlib.suppress(*_MALFORMED):
            packages = _in_pixi_lock(text, self.environment) if self.manager is Manager.PIXI else _in_toml_lock(text)
            for name, version in list(packages):
                versions[name].append(version)
        return {name: sorted(set(each)) for name, each in versions.items()}

    def builds_in(self, text: str) -> set[str]:
        """Return a word for each locked package, which also tells builds, indexes and revisions apart."""
        with contextlib.suppress(*_MALFORMED):
            if self.manager is Manager.PIXI:
                return {each.get("conda") or each["pypi"] for each in _pixis_entries(_yaml(text), self.environment)}
            packages = [each for each in tomllib.loads(text)["package"] if _IN_A_FOLDER.isdisjoint(_marks(each))]
            return {str([each.get(key) for key in ("name", "version", "source", "revision")]) for each in packages}
        return set()

    def conflicts(self) -> list[dict[GroupKey, list[tuple[str, str]]]]:
        """Return each set of uv's extras and groups that exclude each other, with the versions that set them apart."""
        with contextlib.suppress(*_MALFORMED):
            data = tomllib.loads(UNWATCHED.text_of(self.file, _LARGEST)) if self.manager is Manager.UV else {}
            packages = {each["name"]: each for each in data["package"]}
            return [dict(_rival(each, packages[each["package"]]) for each in rivals) for rivals in data["conflicts"]]
        return []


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


def is_in_lock(locked: LockedVersions, name: str, version: str) -> bool:
    return canonicalize_version(version) in map(canonicalize_version, locked.get(name, ()))


def out_of_step(locked: LockedVersions, installed: Mapping[str, str]) -> list[str]:
    """Return the packages that are installed in another version than the lock file has."""
    return [name for name, version in installed.items() if name in locked and not is_in_lock(locked, name, version)]


def _in_toml_lock(text: str) -> Iterator[tuple[str, str]]:
    for package in tomllib.loads(text).get("package", ()):
        if _NOT_FROM_AN_INDEX.isdisjoint(_marks(package)):
            yield canonicalize_name(package["name"]), package["version"]


def _marks(package: dict[str, Any]) -> set[str]:
    source = package.get("source", {})
    return {*package, *source, source.get("type")}


def _rival(entry: dict[str, str], package: dict[str, Any]) -> tuple[GroupKey, list[tuple[str, str]]]:
    is_extra, name = "extra" in entry, entry.get("extra") or entry["group"]
    needs = package.get("optional-dependencies" if is_extra else "dev-dependencies", {}).get(name, ())
    return (is_extra, name), [(each["name"], each["version"]) for each in needs if "version" in each]


def _in_pixi_lock(text: str, environment: str) -> Iterator[tuple[str, str]]:
    data = _yaml(text)
    wheels = {each["pypi"]: each for each in data["packages"] if "://" in each.get("pypi", "") and "version" in each}
    for entry in _pixis_entries(data, environment):
        if file := _CONDA_FILE.fullmatch(entry.get("conda", "")):
            yield file[1], file[2]
        elif wheel := wheels.get(entry.get("pypi")):
            yield canonicalize_name(wheel["name"]), str(wheel["version"])


def _pixis_entries(data: Any, environment: str) -> list[Any]:
    return [entry for each in data["environments"][environment]["packages"].values() for entry in each]


def _yaml(text: str) -> Any:
    import yaml

    try:
        return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError as error:
        raise ValueError(error) from error
