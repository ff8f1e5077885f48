"""Compiled packages that link a framework or CUDA, and how their files load after that framework's import."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries import fatbin
from cudacanary.binaries.binary import constants, open_binary
from cudacanary.binaries.errors import BadBinary
from cudacanary.frameworks.recipe import Build, Python
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of, is_nvidias
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import Fault, FaultKind, Library, Need
from cudacanary.model.finding import Step
from cudacanary.text import numbers_in

_CUBLAS_BY_NAME = re.compile(rb"(libcublas\.so\.\d+|cublas64_\d+\.dll)\0")
_DRIVERS = ("libcuda.so.1", "nvcuda.dll")
_PYTHON_TAG = re.compile(r"\.cp(?:ython-)?(3\d+t?)m?-")


class AddOn(Struct, frozen=True):
    package: Package
    files: dict[Path, list[str]]
    """The binaries that link the framework or CUDA, or hold GPU code, each with the libraries that it links."""
    links_framework: bool
    damaged: tuple[Path, ...] = ()
    borrows: bool = False
    """Whether it may use any package's libraries, because any package may be imported before it."""


class Binaries(Struct, frozen=True):
    """What a package's own binaries link, and which of them hold GPU code."""

    needs: dict[Path, list[str]]
    with_gpu_code: set[Path]
    damaged: tuple[Path, ...]

    @property
    def linked(self) -> set[str]:
        return {name for needed in self.needs.values() for name in needed}

    @property
    def for_cuda(self) -> dict[Path, list[str]]:
        """The binaries that hold GPU code or link a CUDA or driver library, each with the libraries that it links."""
        return {
            path: needed
            for path, needed in self.needs.items()
            if path in self.with_gpu_code or any(component_of(name) or name in _DRIVERS for name in needed)
        }


class FileLoad(Struct, frozen=True):
    """One file of an add-on, after an attempt to load it."""

    path: Path
    library: Library | None
    faults: list[Fault]
    helpers: tuple[Path, ...] = ()
    """The libraries that were opened first, as the add-on is assumed to do itself."""


def find_add_ons(builds: Sequence[Build], inventory: Inventory) -> dict[str, list[AddOn]]:
    """Return each framework's add-ons. A CUDA-only add-on goes with the framework that it requires, or the first."""
    packages, found = inventory.packages, defaultdict(list)
    stack = {d.installed for build in builds for d in packages.dependencies(build.packages).values()}
    stack.update(build.package for build in builds)
    for package in packages.all:
        if package in stack or is_framework(package.name) or is_nvidias(package.name):
            continue
        if hosted := _as_add_on(package, builds, inventory):
            found[hosted[0].name].append(hosted[1])
    return found


def read_binaries(package: Package, inventory: Inventory) -> Binaries:
    needs, has_gpu_code, damaged = {}, set(), []
    for record in _importable_binaries(package, inventory):
        try:
            with contextlib.closing(open_binary(record.path)) as file:
                needs[record.path] = file.needed
                if file.section(fatbin.SECTION):
                    has_gpu_code.add(record.path)
        except (OSError, BadBinary):
            if record.path not in needs and record.differs(thorough=False):
                damaged.append(record.path)
    return Binaries(needs, has_gpu_code, tuple(damaged))


def load_add_on(add_on: AddOn, build: Build, process: Python, inventory: Inventory) -> list[FileLoad]:
    """Load an add-on's files. For each group of variants, return the first that loads or the one with fewest faults.

    A plugin that needs something from elsewhere, such as FFmpeg, is optional and is left out.
    """
    groups = defaultdict(list)
    for path in add_on.files:
        folder = re.sub(r"\d+", "", str(path.parent))
        groups[folder, re.split(r"\d|\.", path.name)[0]].append(path)
    results = []
    for variants in groups.values():
        if variants[1:] and all(re.search(rf"{build.name}[_-]?\d", path.name) for path in variants):
            # One file per framework release. The add-on picks by name, and handles the lack of a match itself.
            release = "[._]?".join(map(str, numbers_in(build.version)[:2]))
            variants[:] = [path for path in variants if re.search(rf"{build.name}[_-]?{release}(?!\d)", path.name)]
        attempts = []
        for path in sorted(variants, key=lambda path: sum(not process.has(name) for name in add_on.files[path])):
            attempts.append(_load(path, add_on, build, process, inventory))
            if not attempts[-1].faults:
                break
        ours = [attempt for attempt in attempts if not any(_is_foreign(fault, build) for fault in attempt.faults)]
        results += sorted(ours, key=lambda attempt: len(attempt.faults))[:1]
    return results


def cublas_opened_by(path: Path, links: list[str]) -> list[str]:
    """Return the cuBLAS names among a binary's strings, which it may open at run time if it links no CUDA runtime."""
    if any(component_of(name) and not name.startswith(("libcudnn", "cudnn")) for name in links):
        return []
    with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(path)) as file:
        return list(dict.fromkeys(constants(file, _CUBLAS_BY_NAME)))
    return []


def _as_add_on(package: Package, builds: Sequence[Build], inventory: Inventory) -> tuple[Build, AddOn] | None:
    binaries = read_binaries(package, inventory)
    linked = [build for build in builds if any(map(build.recipe.has_library, binaries.linked))]
    uses_cuda, damaged = binaries.for_cuda, binaries.damaged
    if not linked and not uses_cuda and not damaged:
        return None
    required = [need.name for need in inventory.packages.requirements(package)]
    hosts = linked or [build for build in builds if any(map(build.recipe.is_own, required))]
    if not hosts and not uses_cuda:
        return None
    host = (hosts or sorted(builds, key=lambda build: not build.cuda))[0]
    files = {
        path: needed
        for path, needed in binaries.needs.items()
        if path in uses_cuda or any(map(host.recipe.has_library, needed))
    }
    for path in (*files, *damaged):  # other packages' binaries are too many to watch, and decide nothing
        inventory.disk.note(path)
    return host, AddOn(package, files, bool(linked), damaged, borrows=not linked)


def _importable_binaries(package: Package, inventory: Inventory) -> Iterator[RecordedFile]:
    """Yield a package's binaries, except bundled NVIDIA libraries and modules for other Python versions."""
    python, sites = inventory.environment.short_tag, tuple(str(site.path) for site in inventory.sites)
    for record in package.binaries:
        tag = _PYTHON_TAG.search(record.path.name)
        if str(record.path).startswith(sites) and not component_of(record.path.name) and (not tag or tag[1] == python):
            yield record


def _is_foreign(fault: Fault, build: Build) -> bool:
    """Return whether a fault is a missing library that belongs to neither NVIDIA nor the framework."""
    return fault.kind is FaultKind.MISSING and not (component_of(fault.name) or build.recipe.has_library(fault.name))


def _load(path: Path, add_on: AddOn, build: Build, process: Python, inventory: Inventory) -> FileLoad:
    first: list[Path] = []
    while True:
        with process.aside(sharing=True) as trace:
            for preloaded in first:
                process.ctypes(preloaded, Need.OPTIONAL)
            library = process.import_extension(path, Step.LATER)
        # nvcuda.dll is missing on every machine without the driver, which is not the add-on's fault.
        faults = [fault for fault in trace.faults if fault.name != "nvcuda.dll"]
        helpers = (_helper(fault.name, add_on, build, inventory) for fault in faults if fault.kind is FaultKind.MISSING)
        if not (new := [helper for helper in helpers if helper and helper not in first]):
            return FileLoad(path, library, faults, tuple(first))
        first = [*new, *first, *new]


def _helper(name: str, add_on: AddOn, build: Build, inventory: Inventory) -> Path | None:
    """Find a library that the add-on can be assumed to preload: its own, the framework's, or a dependency's."""
    packages = inventory.packages
    if not (records := [record for record in packages.named(name) if record.exists]):
        return None
    needed = packages.dependencies([add_on.package])
    trusted = {add_on.package, *build.packages, *(dependency.installed for dependency in needed.values())}
    return next((record.path for record in records if record.package in trusted or add_on.borrows), None)
