"""Look up an environment's packages: which one owns a file or a module, and what depends on what."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.environment import Environment, stated_version
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.inventory.packages.conda import conda_packages
from cudacanary.inventory.packages.versions import Requirement, parse_version
from cudacanary.inventory.packages.wheels import Wheel, wheels_in
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import Culprit, Ecosystem, FileRef, PackageRef
from cudacanary.model.remedies import Wanted
from cudacanary.model.snapshot import Snapshot
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Host
from cudacanary.text import dotted, numbers_in

# Installers do not record extras, so one that brings a GPU stack is assumed to be in use.
_GPU_EXTRA_WORDS = ("cuda", "cudnn", "gpu", "ctk")


class Dependency(Struct, frozen=True):
    """The combined requirement that a package places on another, directly or through its own dependencies."""

    requirement: Requirement
    needed_by: Package
    installed: Package | None
    optional: bool = False
    """Whether only an extra of the framework requires it. No installer records which extras were requested."""

    @property
    def met(self) -> bool:
        return self.installed is not None and self.requirement.allows(self.installed.version)

    @property
    def wanted(self) -> Wanted:
        required = self.requirement
        return Wanted(required.name, str(required.versions), tuple(sorted(required.extras)), self.needed_by.ref)

    def complaint(self, user: object) -> Message:
        """Return a clause saying that this requirement of `user` is not met."""
        if self.installed:
            unmet = Sentence("{user} needs {requirement}, but {version} is installed")
            return unmet(user=user, requirement=self.requirement, version=self.installed.version)
        return say("{user} needs {requirement}, which is not installed", user=user, requirement=self.requirement)

    @property
    def too_new(self) -> bool:
        """Whether the installed version is out of range, and at or above every version that the requirement names."""
        installed = parse_version(self.installed.version) if self.installed and not self.met else None
        named = (parse_version(spec.version.removesuffix(".*")) for spec in self.requirement.versions)
        return installed is not None and all(installed >= version for version in named if version)

    @property
    def falls_short(self) -> bool:
        """Whether the package is missing, or out of range without being too new."""
        return not self.met and not self.too_new


class InstalledPackages:
    def __init__(self, environment: Environment, sites: list[SiteFolder], host: Host, disk: Disk) -> None:
        self.locked_project: Path | None = None
        """The folder of the project whose lock file these come from. A fix may change that project's requirements."""
        self._markers = _markers(environment, host)
        self._claims: dict[Path, list[RecordedFile]] = {}
        self._real = cache(real_path)
        from_conda = conda_packages(environment.prefix, disk) if environment.kind == "conda" else []
        self.conda = {package.name: package for package in from_conda}
        self._conda_by_info = {name: package for package in from_conda for name in package.site_folders}
        self._all_wheels = [wheel for site in sites for wheel in wheels_in(site)]
        self.wheels: dict[str, Wheel] = {}
        """The first wheel of each name on sys.path."""
        for wheel in self._all_wheels:
            self.wheels.setdefault(wheel.name, wheel)

    def manager_of(self, wheel: Wheel) -> Package:
        """Return the conda package that installed this wheel's metadata, or else the wheel itself."""
        owner = self._conda_by_info.get(wheel.info.name)
        ours = owner and wheel.site.origin == "environment" and wheel.installer not in ("pip", "uv")
        return owner if owner and ours else wheel

    def managed(self, name: str) -> Package | None:
        """Return the package that manages this name, whether pip or conda installed it."""
        wheel = self.wheels.get(name)
        return self.manager_of(wheel) if wheel else self.conda.get(name)

    def providing(self, site: Path, names: re.Pattern[str]) -> Package | None:
        """Return the most recently installed package in `site` whose name matches."""
        wheels = [wheel for wheel in self._all_wheels if names.fullmatch(wheel.name) and wheel.site.path == site]
        latest = max(wheels, key=lambda wheel: wheel.installed_at, default=None)
        return self.manager_of(latest) if latest else None

    def copies(self, name: str) -> list[Wheel]:
        """Return every wheel with this name, in sys.path order."""
        return [wheel for wheel in self._all_wheels if wheel.name == name]

    def requirements(self, package: Package) -> list[Requirement]:
        return package.requirements(self._markers, frozenset())

    @cached_property
    def all(self) -> list[Package]:
        wheels = [wheel for wheel in self._all_wheels if self.manager_of(wheel) is wheel]
        return [*wheels, *self.conda.values()]

    @property
    def visible(self) -> list[Package]:
        """All packages except the copies that an earlier one on sys.path hides."""
        return [package for package in self.all if package is self.installed(package.name, package.ecosystem)]

    def claims(self, path: Path) -> list[RecordedFile]:
        """Return each package's record of a binary. There are several if packages install the same file."""
        if path not in self._claims:
            entry = self._real(path.parent) / path.name
            targets = (real_path(entry), entry) if os.path.islink(entry) else (entry,)
            found = ([r for r in self.named(t.name) if self._real(r.path.parent) / r.path.name == t] for t in targets)
            self._claims[path] = next(filter(None, found), [])
        return self._claims[path]

    def owner(self, path: Path) -> Package | None:
        """Return the package whose copy of the file is on disk, among those that record it."""
        claims = sorted(self.claims(path), key=lambda record: -record.package.installed_at)
        if len(claims) > 1:
            claims = [record for record in claims if not record.differs(thorough=False)] or claims
        if len({record.sha256 for record in claims}) > 1:
            claims = [record for record in claims if not record.differs(thorough=True)] or claims
        return claims[0].package if claims else None

    def source_of(self, path: Path) -> Culprit:
        """Return the culprit for a file: its package, or else the file itself."""
        owner = self.owner(path)
        return owner.ref if owner else FileRef(str(path))

    def find(self, ref: PackageRef) -> Package:
        """Return the installed package that a reference points to."""
        return next(package for package in (*self._all_wheels, *self.conda.values()) if package.ref == ref)

    def named(self, file_name: str) -> list[RecordedFile]:
        return self._binaries.get(file_name.lower(), [])

    @cached_property
    def _binaries(self) -> dict[str, list[RecordedFile]]:
        records = defaultdict(list)
        for package in self.all:
            for record in package.binaries:
                records[record.path.name.lower()].append(record)
        return records

    def dependencies(self, roots: Sequence[Package], extras: frozenset[str] = frozenset()) -> dict[str, Dependency]:
        """Return everything that `roots` need, nearest first, followed by what their `extras` would add."""
        needed = self._closure(roots, frozenset())
        optional = self._closure(roots, extras) if any(extras & root.extras for root in roots) else {}
        return needed | {name: replace(d, optional=True) for name, d in optional.items() if name not in needed}

    def _closure(self, roots: Sequence[Package], root_extras: frozenset[str]) -> dict[str, Dependency]:
        found: dict[str, Dependency] = {}
        queue = [(root, root_extras) for root in roots]
        for package, extras in queue:
            for requirement in package.requirements(self._markers, extras):
                installed = self.installed(requirement.name, package.ecosystem)
                known = found.get(requirement.name)
                merged = _merge(known.requirement, requirement) if known else requirement
                found[requirement.name] = Dependency(merged, known.needed_by if known else package, installed)
                if installed and (installed, requirement.extras) not in queue:
                    queue.append((installed, requirement.extras))
        return found

    def changed_since(self, state: Snapshot) -> dict[str, PackageRef]:
        """Return the changed, added and removed packages by name. A removed package has no version."""
        now = {(p.name, p.ecosystem): p for p in self.visible}
        gone = (PackageRef(name, None, each) for each in Ecosystem for name in state.releases(each))
        changed = {ref.name: ref for ref in gone if (ref.name, ref.ecosystem) not in now}
        return changed | {p.name: p.ref for p in now.values() if state.release_of(p.ref) != p.release}

    def installed(self, name: str, ecosystem: Ecosystem) -> Package | None:
        return self.conda.get(name) if ecosystem is Ecosystem.CONDA else self.wheels.get(name)

    def dependents(self, name: str, ecosystem: Ecosystem) -> list[tuple[Package, Requirement]]:
        """Return each package that requires this one, with its requirement."""
        return [
            (package, requirement)
            for package in self.all
            if package.ecosystem is ecosystem and package.may_require(name)
            for requirement in package.requirements(self._markers, _gpu_extras(package))
            if requirement.name == name
        ]


class Modules:
    """Maps module names to the packages that install them."""

    def __init__(self, packages: InstalledPackages, sites: list[SiteFolder]) -> None:
        self._packages = packages
        self._folders = [site.path for site in sites]
        # The other folders hold the user's own source, which is never run.
        self._site_packages = [site.path for site in sites if site.origin not in ("pth", "PYTHONPATH")]

    @cached_property
    def _wheel_by_module(self) -> dict[str, Wheel]:
        """The wheel of each outermost module. If two install the same module, the later one overwrote it."""
        wheels = sorted(self._packages.wheels.values(), key=lambda wheel: wheel.installed_at)
        return {module: wheel for wheel in wheels for module in wheel.modules}

    def provider(self, module: str) -> Package | None:
        wheel = next(filter(None, map(self._wheel_by_module.get, with_parents(module))), None)
        return self._packages.manager_of(wheel) if wheel else None

    def is_installed(self, module: str) -> bool:
        """Return whether a module is in a regular package. The namespace `google` does not imply `google.colab`."""
        if self.provider(module):
            return True
        paths = (site.joinpath(*name.split(".")) for site in self._site_packages for name in with_parents(module))
        files = (file for path in paths for file in (path / "__init__.py", path.with_suffix(".py")))
        return any(map(UNWATCHED.is_file, files))

    def name_of(self, file: str) -> str | None:
        """Return the module name of a file, if the file is on sys.path."""
        path = real_path(os.path.dirname(file)) / os.path.basename(file)
        for folder in sorted(self._folders, key=lambda folder: -len(folder.parts)):
            if os.path.isabs(file) and path.is_relative_to(folder) and path != folder:
                *parents, last = path.relative_to(folder).parts
                return ".".join([*parents, last.partition(".")[0]]).removesuffix(".__init__")
        return None


def with_parents(module: str) -> list[str]:
    """Return a module and its parent packages, as in ['a.b', 'a']."""
    parts = module.split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]


def _gpu_extras(package: Package) -> frozenset[str]:
    return frozenset(extra for extra in package.extras if any(word in extra for word in _GPU_EXTRA_WORDS))


def _merge(first: Requirement, second: Requirement) -> Requirement:
    return replace(first, versions=first.versions & second.versions, extras=first.extras | second.extras)


def _markers(environment: Environment, host: Host) -> dict[str, str]:
    full_version = dotted((*(numbers_in(stated_version(environment.config)) or environment.version), 0)[:3])
    return {
        "python_version": dotted(environment.version),
        "python_full_version": full_version,
        "implementation_version": full_version,
        "sys_platform": "win32" if host.windows else "linux",
        "platform_system": host.system.capitalize(),
        "os_name": "nt" if host.windows else "posix",
        "platform_machine": host.machine,
    }
