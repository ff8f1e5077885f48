"""The `Recipe` for standalone GPU libraries, built from a library's binaries and its entry in libraries.toml."""

import contextlib
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cudacanary.binaries.binary import open_binary
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.fatbin import fatbins
from cudacanary.frameworks.add_ons import AddOn, Binaries, cublas_opened_by, load_add_on, read_binaries
from cudacanary.frameworks.cudnn import replay_cudnn
from cudacanary.frameworks.libraries import TESTED
from cudacanary.frameworks.recipe import Build, Python, Recipe
from cudacanary.frameworks.registry import is_framework, recipes
from cudacanary.frameworks.standalone import Row, rows
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of, is_nvidias
from cudacanary.inventory.nvidia.compatibility import cuda_for_ptx
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import Need
from cudacanary.messages import say
from cudacanary.model.finding import Step
from cudacanary.system.files.disk import real_path

_FATBINS_READ = 50


def find_standalones(inventory: Inventory) -> Iterator[Build]:
    packages = inventory.packages
    for wheel in packages.wheels.values():
        package, row = packages.manager_of(wheel), rows().get(wheel.name, Row())
        if is_framework(wheel.name) or is_nvidias(wheel.name) or not (package.binaries or row.opens):
            continue
        binaries = read_binaries(package, inventory)
        if not wheel.public_modules or _is_for_a_framework(wheel, binaries, inventory):
            continue
        recipe = Standalone(wheel, row, binaries)
        if (recipe.files or row.opens) and (build := recipe.find(wheel.site, inventory)):
            yield build


def _is_for_a_framework(wheel: Wheel, binaries: Binaries, inventory: Inventory) -> bool:
    links_one = any(recipe.has_library(name) for recipe in recipes() for name in binaries.linked)
    return links_one or any(is_framework(need.name) for need in inventory.packages.requirements(wheel))


class Standalone(Recipe):
    imported_requirements = frozenset()

    def __init__(self, wheel: Wheel, row: Row, binaries: Binaries) -> None:
        self.name, self.label = wheel.public_modules[0], row.label or wheel.name
        self.has_gpu_test = self.name in TESTED
        self.distributions = re.compile(re.escape(wheel.name))
        opened = {path: cublas_opened_by(path, links) for path, links in (binaries.for_cuda or binaries.needs).items()}
        self._cublas = {path: names for path, names in opened.items() if names}
        self.files = binaries.for_cuda or {path: binaries.needs[path] for path in self._cublas}
        """Its binaries that use CUDA, with what each links."""
        self.cuda_extras = frozenset(row.cuda_extras)
        self._wheel, self._row, self._binaries = wheel, row, binaries
        sizes = {record.path: record.size or 0 for record in wheel.binaries}
        self._kernels = max(binaries.with_gpu_code, key=lambda path: (sizes.get(path, 0), path), default=None)
        self.kernel_libraries = (self._kernels.name,) if self._kernels else ()

    @property
    def module(self) -> str:
        return self._row.module or self.name

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        if site != self._wheel.site:
            return None
        package = inventory.packages.manager_of(self._wheel)
        return Build(self, package.version, self._cuda(inventory), site, package, next(iter(self.files), None))

    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        add_on = AddOn(inventory.packages.manager_of(self._wheel), self.files, links_framework=False)
        for load in load_add_on(add_on, build, process, inventory):
            for helper in load.helpers:
                process.ctypes(helper, Need.OPTIONAL)
            # Other faults may not occur in the library's real load order, so leave those to the import test.
            lacks_cuda = any(component_of(fault.name) for fault in load.faults)
            library = process.import_extension(load.path, need=Need.REQUIRED if lacks_cuda else Need.OPTIONAL)
            if library and (names := self._cublas.get(load.path)):
                self._open(next((name for name in names if process.finds(name, library)), names[0]), process, inventory)
        for name in self._row.opens.get(inventory.host.system, ()):
            self._open(name.format(build.cuda_major), process, inventory)
        replay_cudnn(process, inventory.disk, Step.GPU, process.trace.loaded("libcudnn-"))

    def _open(self, name: str, process: Python, inventory: Inventory) -> None:
        """Open a library by name, as its first GPU work does."""
        packages, caller = inventory.packages, process.trace.loaded(*self.kernel_libraries)
        required = filter(None, (each.installed for each in packages.dependencies([self._wheel]).values()))
        holders = packages.all if self._row.searches_packages else [self._wheel, *required]
        places = [record.path for package in holders for record in package.binaries if _matches_name(record.path, name)]
        if not process.finds(name, caller):
            parts = self._row.toolkit_folders
            places += (real_path(toolkit / part) / name for toolkit in inventory.toolkits for part in parts)
        process.open_from(caller, next(filter(inventory.disk.is_file, places), name), Step.GPU)

    def _cuda(self, inventory: Inventory) -> str:
        row = self._row
        source = inventory.disk.text_of(self._wheel.site.path / row.cuda_file) if row.cuda_file else ""
        if stated := re.search(r"(?m)^cuda_version\s*=\s*'(\d+\.\d+)", source):
            return stated[1]
        if package := inventory.packages.wheels.get(row.cuda_package or ""):
            return package.version.partition(".")[0]
        linked = next(filter(None, map(cuda_of, sorted(self._binaries.linked))), None)
        opened = next((cuda_of(names[0]) for names in self._cublas.values()), None)
        return linked or self._cuda_of_ptx() or opened or str(say("unknown"))

    def _cuda_of_ptx(self) -> str | None:
        """Infer the CUDA version from the PTX version, which differs for each CUDA release."""
        if not self._kernels:
            return None
        with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(self._kernels)) as file:
            versions = [target.ptx for each in islice(fatbins(file), _FATBINS_READ) for target in each if target.ptx]
            return cuda_for_ptx(max(versions)) if versions else None
        return None


def _matches_name(file: Path, name: str) -> bool:
    """Return whether a file is the named library, allowing a longer or shorter version suffix."""
    return f"{file.name}.".startswith(f"{name}.") or f"{name}.".startswith(f"{file.name}.")
