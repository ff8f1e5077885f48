"""Packages as conda, mamba and pixi record them in conda-meta."""

import json
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet

from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.inventory.packages.versions import Requirement, parse_range
from cudacanary.messages import say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.snapshot import CondaBuild
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED, Disk

_RECORD_NAME = re.compile(r"(.+)-([^-]+)-([^-]+)\.json")
_RECORD_LIMIT = 256 << 20
_INFO_FOLDER = re.compile(r"[^/\\]+\.(?:dist|egg)-info")
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, RecursionError)


class CondaPackage(Package):
    ecosystem = Ecosystem.CONDA

    def __init__(self, name: str, version: str, build: str, record: Path) -> None:
        super().__init__(name, version, record)
        self.build, self.prefix = build, record.parents[1]
        self.channel = ""
        self._depends: list[str] = []
        self._binaries: list[RecordedFile] = []
        self.site_folders: set[str] = set()
        """The .dist-info and .egg-info folders that the package installed."""
        try:
            self._read(json.loads(UNWATCHED.text_of(record, _RECORD_LIMIT)))
        except _MALFORMED:
            self.problems.append(say("conda-meta/{name} is malformed or cannot be read", name=record.name))

    @property
    def release(self) -> str:
        return self.recorded_build.release

    @property
    def recorded_build(self) -> CondaBuild:
        return CondaBuild(self.version, self.build, self.channel)

    def _read(self, record: dict[str, Any]) -> None:
        self.channel = _channel_name(str(record.get("channel") or ""))
        self._depends = [str(entry) for entry in record.get("depends") or ()]
        names = record.get("files") or ()
        self.site_folders = {folder for name in names if "-info" in name for folder in _INFO_FOLDER.findall(name)}
        self._binaries = self._recorded(record, BINARY_NAME.search)

    def _recorded(self, record: dict[str, Any], is_wanted: Callable[[str], object]) -> list[RecordedFile]:
        details = {entry["_path"]: entry for entry in (record.get("paths_data") or {}).get("paths", ())}
        files = []
        for name in filter(is_wanted, record.get("files") or ()):
            entry = details.get(name, {})
            # A link has no content of its own, and conda rewrites files that name their prefix.
            exact = entry.get("path_type") == "hardlink" and "prefix_placeholder" not in entry
            # pixi omits sha256_in_prefix when it equals sha256.
            digest = entry.get("sha256_in_prefix") or entry.get("sha256")
            size, digest = (entry.get("size_in_bytes"), digest) if exact else (None, None)
            files.append(RecordedFile(self, self.prefix / name, size if isinstance(size, int) else None, digest))
        return files

    def files(self) -> list[RecordedFile]:
        try:
            return self._recorded(json.loads(UNWATCHED.text_of(self.record, _RECORD_LIMIT)), bool)
        except _MALFORMED:
            return []

    @property
    def binaries(self) -> list[RecordedFile]:
        return self._binaries

    def may_require(self, name: str) -> bool:
        return any(entry.split()[:1] == [name] for entry in self._depends)

    def requirements(self, markers: Mapping[str, str], extras: frozenset[str]) -> list[Requirement]:
        return self._requirements

    @cached_property
    def _requirements(self) -> list[Requirement]:
        specs = (entry.split() for entry in self._depends if entry.strip() and not entry.startswith("__"))
        return [Requirement(name, _versions(rest[0] if rest else "")) for name, *rest in specs]


def conda_packages(prefix: Path, disk: Disk) -> list[CondaPackage]:
    folder = prefix / "conda-meta"
    matches = filter(None, map(_RECORD_NAME.fullmatch, disk.names_in(folder)))
    return [CondaPackage(match[1], match[2], match[3], folder / match[0]) for match in matches]


def _versions(spec: str) -> SpecifierSet:
    """Parse the range in a conda spec. Forms that PEP 440 lacks, such as `a|b`, allow any version."""
    parts = [f"=={part.rstrip('.*')}.*" if part[:1].isdigit() else part for part in spec.split(",")]
    try:
        return parse_range(",".join(parts))
    except ValueError:
        return SpecifierSet()


def _channel_name(channel: str) -> str:
    """Strip the platform folder and any credentials from a channel's URL."""
    channel = re.sub(r"/(noarch|(linux|win|osx)-\w+)/?$", "", channel)
    return re.sub(r"/t/[^/]+", "", re.sub(r"(?<=//)[^/@]+@", "", channel))
