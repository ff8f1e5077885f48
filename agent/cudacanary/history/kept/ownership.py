"""List the files that an environment's packages own. No other file is ever kept, replaced or deleted."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import KeptFile, Manifest, Owner, PackageKey, bytecode_of
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder, site_folders
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.packages.wheels import Wheel, every_wheel_in
from cudacanary.model.culprits import Ecosystem
from cudacanary.sentences import undo as say
from cudacanary.system.disk import UNWATCHED, real_path
from cudacanary.system.host import Host

INSTALLERS_OWN = PackageKey("", Ecosystem.CONDA)
"""The owner of the records that belong to an installer and to no package."""

# What `setup.py install` and `setup.py develop` leave, which is how many CUDA extensions are built.
_EGG = re.compile(r"([\w.]+?)(?:-([^-]+).*)?\.egg|([\w.-]+)\.egg-link")


class _Claim(Struct):
    owner: Owner
    files: dict[str, str | None]
    """Absolute paths, each with its recorded hash."""


def list_files(environment: Environment, host: Host) -> Manifest:
    """Raises CanaryError where the files lie outside the environment, and OSError."""
    prefix = environment.prefix
    folders = dict.fromkeys(real_path(path) for path in site_folders(environment, prefix) if path.is_dir())
    relative = _RelativePaths(prefix)
    sites = [SiteFolder(folder, "environment") for folder in folders]
    if outside := next((folder for folder in folders if not folder.is_relative_to(prefix)), None):
        raise CanaryError(say.LEADS_OUTSIDE(path=outside))
    owners: dict[PackageKey, Owner] = {}
    files: dict[str, KeptFile] = {}
    for claim in _claims(environment, sites, host):
        own = {}
        # Installers remove with a package what Python has compiled from it since.
        for absolute, sha256 in (dict.fromkeys(bytecode_of(claim.files)) | claim.files).items():
            if (path := relative.of(absolute)) and (file := KeptFile.at(absolute, sha256)):
                is_disputed = path in files and files[path].sha256 != sha256
                own[path] = replace(file, sha256=None) if is_disputed else file
        files |= own
        earlier = owners[claim.owner.key].paths if claim.owner.key in owners else ()
        owners[claim.owner.key] = replace(claim.owner, paths=tuple(dict.fromkeys([*earlier, *own])))
    site_paths = tuple(os.path.relpath(folder, prefix) for folder in folders)
    return Manifest(environment.tag, site_paths, tuple(owners.values()), files)


def with_half_installed(present: Manifest, earlier: Manifest, prefix: Path) -> Manifest:
    """The present state, in which a package whose install was cut off owns the paths that it had in an earlier one.

    Such a package has no list of its files yet. It has some metadata, or pip has left the old under a name with ~.
    """

    def was_cut_off(owner: Owner) -> bool:
        if now := present.packages.get(owner.key):
            return not now.is_listed
        infos = {prefix / os.path.dirname(path) for path in owner.paths if path.endswith("RECORD")}
        return any(info.with_name(f"~{info.name[1:]}").exists() for info in infos)

    owners, files = dict(present.packages), dict(present.files)
    for owner in (owner for owner in earlier.owners if owner.is_listed and was_cut_off(owner)):
        found = {path: file for path in owner.paths if (file := KeptFile.at(os.path.join(prefix, path)))}
        now = owners.get(owner.key) or Owner(owner.key, "", ())
        owners[owner.key] = replace(now, paths=tuple({*now.paths, *found}), is_listed=True)
        files = found | files
    return replace(present, owners=tuple(owners.values()), files=files)


class _RelativePaths:
    def __init__(self, prefix: Path) -> None:
        self._start, self._real = os.path.join(prefix, ""), cache(os.path.realpath)

    def of(self, path: str) -> str | None:
        """A path from the prefix on, with the links among its folders followed. None for one that is elsewhere."""
        if not path.startswith(self._start):
            return None
        folder, name = os.path.split(path)
        real = os.path.join(self._real(folder), name)
        if not real.startswith(self._start):
            raise CanaryError(say.LEADS_OUTSIDE(path=folder))
        return real[len(self._start) :]


def _claims(environment: Environment, sites: list[SiteFolder], host: Host) -> Iterator[_Claim]:
    """Of two records with one name, the one that stands comes last."""
    packages = InstalledPackages(environment, sites, host, UNWATCHED)
    records = [environment.prefix / "conda-meta/history", *(site.path / "easy-install.pth" for site in sites)]
    yield _Claim(Owner(INSTALLERS_OWN, "", ()), dict.fromkeys(map(str, records)))
    for package in packages.conda.values():
        files = {os.path.normpath(file.path): file.sha256 for file in package.files()}
        yield _Claim(
            Owner(PackageKey(package.name, package.ecosystem), package.release, ()), files | {str(package.record): None}
        )
    for site in sites:
        yield from _eggs(site.path)
        for wheel in sorted(every_wheel_in(site), key=lambda wheel: wheel.installed_at):
            if packages.manager_of(wheel) is wheel:
                yield _wheel(wheel)


def _wheel(wheel: Wheel) -> _Claim:
    listed = wheel.hashes()
    for line in UNWATCHED.text_of(wheel.info / "installed-files.txt").splitlines():
        listed[os.path.normpath(wheel.info / line)] = None
    owner = Owner(PackageKey(wheel.name, wheel.ecosystem), wheel.version, (), wheel.is_from_index, bool(listed))
    return _Claim(owner, _all_in(wheel.info) | listed)


def _eggs(site: Path) -> Iterator[_Claim]:
    for match in filter(None, map(_EGG.fullmatch, UNWATCHED.names_in(site))):
        key = PackageKey(canonicalize_name(match[1] or match[3]), Ecosystem.WHEEL)
        yield _Claim(Owner(key, match[2] or "", ()), _all_in(site / match[0]))


def _all_in(path: Path) -> dict[str, str | None]:
    """The files in a folder, or the path itself where it is a file."""
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
    return dict.fromkeys([str(path), *inside])
