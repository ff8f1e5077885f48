"""List the files that an environment's packages own. No other file is ever kept, replaced or deleted."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.frameworks.local_builds import may_exist_only_here
from cudacanary.history.kept.manifest import Form, KeptFile, Manifest, Owner, PackageKey, bytecode_of, sha256_of
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder, site_folders
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.wheels import Wheel, every_wheel_in
from cudacanary.messages import say
from cudacanary.model.culprits import Ecosystem
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.host import Host

INSTALLERS_OWN = PackageKey("", Ecosystem.CONDA)
"""The owner of the records that belong to an installer rather than a package."""

# What `setup.py install` and `setup.py develop` leave, which is how many CUDA extensions are built.
_EGG = re.compile(r"([\w.]+?)(?:-([^-]+).*)?\.egg|([\w.-]+)\.egg-link")
_EGGS_CODE = re.compile(r"\.(py[cd]?|so[.\d]*|dll)$")
_CONDAS_RECORDS = ("history", "pixi", ".pixi-environment-fingerprint")
# A larger file of its recorded size is not hashed: after `cp -r`, half of an environment is newer than its record.
_LARGEST_HASHED = 4 << 20
# setuptools compiles and copies an egg's files after it has written the record.
_UNHASHED_SLACK_S = 60

_Recorded = tuple[int | None, str | None]
"""A file's size and hash, as far as its package recorded them."""
_UNRECORDED: _Recorded = (None, None)


class _PackageFiles(Struct):
    owner: Owner
    files: dict[str, _Recorded]
    """The recorded size and hash of each file, by absolute path."""
    installed_at: float = math.inf

    def finds_edited(self, path: str, file: KeptFile) -> bool:
        """Return whether a file differs from the one that the package installed."""
        size, sha256 = self.files.get(path, _UNRECORDED)
        age = file.modified_ns / 1e9 - self.installed_at
        if file.form is Form.SYMLINK or path.endswith(".pyc"):
            return False
        if not sha256:
            return age > _UNHASHED_SLACK_S
        if size is not None and size != file.size:
            return True
        return age > 0 and file.size <= _LARGEST_HASHED and sha256_of(path) != sha256


def list_files(environment: Environment, host: Host) -> Manifest:
    """List an environment's files. Raises OSError, or CanaryError if site-packages is outside the environment."""
    prefix = environment.prefix
    folders = dict.fromkeys(real_path(path) for path in site_folders(environment, prefix) if path.is_dir())
    relative = _RelativePaths(prefix)
    sites = [SiteFolder(folder, "environment") for folder in folders]
    if outside := next((folder for folder in folders if not folder.is_relative_to(prefix)), None):
        raise CanaryError(say("{path} lies outside the environment", path=outside))
    owners: dict[PackageKey, Owner] = {}
    files: dict[str, KeptFile] = {}
    for package in _package_files(environment, sites, host):
        own = {}
        # Installers remove a package's bytecode with it, even if Python compiled that later.
        for absolute, (_, sha256) in (dict.fromkeys(bytecode_of(package.files), _UNRECORDED) | package.files).items():
            if (path := relative.of(absolute)) and (file := KeptFile.at(absolute, sha256)):
                # A shared file is not edited if it matches the record of any of its packages.
                other = files.get(path)
                is_edited = (not other or other.is_edited) and package.finds_edited(absolute, file)
                is_disputed = other and other.sha256 != sha256
                own[path] = replace(file, sha256=None if is_disputed else sha256, is_edited=is_edited)
        files |= own
        earlier = owners[package.owner.key].paths if package.owner.key in owners else ()
        paths, link = tuple(dict.fromkeys([*earlier, *own])), relative.link_out_of(package.files)
        owners[package.owner.key] = replace(package.owner, paths=paths, outside_link=link)
    site_paths = tuple(os.path.relpath(folder, prefix) for folder in folders)
    return Manifest(environment.tag, site_paths, tuple(owners.values()), files)


def with_half_installed(present: Manifest, earlier: Manifest, prefix: Path) -> Manifest:
    """Return `present`, with each half-installed package owning the paths that it had in `earlier`.

    Such a package has no file list yet. It has partial metadata, or pip has left the old metadata under a name with ~.
    """

    def was_interrupted(owner: Owner) -> bool:
        if now := present.packages.get(owner.key):
            return not now.is_listed
        infos = {prefix / os.path.dirname(path) for path in owner.paths if path.endswith("RECORD")}
        return any(info.with_name(f"~{info.name[1:]}").exists() for info in infos)

    owners, files = dict(present.packages), dict(present.files)
    for owner in (owner for owner in earlier.owners if owner.is_listed and was_interrupted(owner)):
        found = {path: file for path in owner.paths if (file := KeptFile.at(os.path.join(prefix, path)))}
        now = owners.get(owner.key) or Owner(owner.key, "", ())
        owners[owner.key] = replace(now, paths=tuple({*now.paths, *found}), is_listed=True)
        files = found | files
    return replace(present, owners=tuple(owners.values()), files=files)


class _RelativePaths:
    def __init__(self, prefix: Path) -> None:
        self._start, self._real = os.path.join(prefix, ""), cache(os.path.realpath)

    def of(self, path: str) -> str | None:
        """Return a path relative to the prefix, with links in its folders resolved. Return None if it is outside."""
        if not path.startswith(self._start):
            return None
        folder, name = os.path.split(path)
        real = os.path.join(self._real(folder), name)
        return real[len(self._start) :] if real.startswith(self._start) else None

    def link_out_of(self, paths: Iterable[str]) -> str | None:
        """Return the topmost of these paths' folders that is named inside the environment but resolves outside."""
        folders = (os.path.join(folder, "") for folder in set(map(os.path.dirname, paths)))
        inside = (folder for folder in folders if folder.startswith(self._start))
        leading_out = (folder[:-1] for folder in inside if not self.of(folder + "any"))
        return min(leading_out, key=len, default=None)


def _package_files(environment: Environment, sites: list[SiteFolder], host: Host) -> Iterator[_PackageFiles]:
    """Yield each package's files. Of two records with the same name, the one in effect comes last."""
    packages = InstalledPackages(environment, sites, host, UNWATCHED)
    records = [environment.prefix / "conda-meta" / name for name in _CONDAS_RECORDS]
    records += [site.path / "easy-install.pth" for site in sites]
    yield _PackageFiles(Owner(INSTALLERS_OWN, "", ()), dict.fromkeys(map(str, records), _UNRECORDED))
    for package in packages.conda.values():
        files = {os.path.normpath(file.path): (file.size, file.sha256) for file in package.files()}
        owner = Owner(PackageKey(package.name, package.ecosystem), package.release, ())
        yield _PackageFiles(owner, files | {str(package.record): _UNRECORDED}, package.installed_at)
    for site in sites:
        yield from _eggs(site.path)
        for wheel in sorted(every_wheel_in(site), key=lambda wheel: wheel.installed_at):
            if packages.manager_of(wheel) is wheel:
                yield _wheel(wheel)


def _wheel(wheel: Wheel) -> _PackageFiles:
    listed, old_list = wheel.sizes_and_hashes(), wheel.info / "installed-files.txt"
    for line in UNWATCHED.text_of(old_list).splitlines():
        listed[os.path.normpath(wheel.info / line)] = _UNRECORDED
    key = PackageKey(wheel.name, wheel.ecosystem)
    owner = Owner(key, wheel.version, (), wheel.is_from_index, bool(listed), may_exist_only_here(wheel))
    files = dict.fromkeys(_all_in(wheel.info), _UNRECORDED) | listed
    return _PackageFiles(owner, files, wheel.installed_at or _modified_at(old_list))


def _eggs(site: Path) -> Iterator[_PackageFiles]:
    """Yield each egg's code and listed sources. Any other file in an egg, such as weights, is the user's."""
    for match in filter(None, map(_EGG.fullmatch, UNWATCHED.names_in(site))):
        egg, key = site / match[0], PackageKey(canonicalize_name(match[1] or match[3]), Ecosystem.WHEEL)
        sources = {line.rpartition("/")[2] for line in UNWATCHED.text_of(egg / "EGG-INFO/SOURCES.txt").splitlines()}
        shipped = (path for path in _all_in(egg) if _EGGS_CODE.search(path) or os.path.basename(path) in sources)
        files = dict.fromkeys([str(egg), *_all_in(egg / "EGG-INFO"), *shipped], _UNRECORDED)
        owner = Owner(key, match[2] or "", (), is_own_build=bool(match[1]))
        yield _PackageFiles(owner, files, _modified_at(egg / "EGG-INFO/PKG-INFO"))


def _all_in(path: Path) -> list[str]:
    """Return the path itself, which may be a file, and all the files under it."""
    return [str(path), *(os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)]


def _modified_at(record: Path) -> float:
    return stamp.modified_ns / 1e9 if (stamp := UNWATCHED.stamp(record)) else math.inf
