"""What a framework's recipe has to say."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.extension import WrongPython
from cudacanary.frameworks.offers import Offer
from cudacanary.frameworks.python import LinuxPython, WindowsPython
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.messages import Message, Sentence
from cudacanary.model.culprits import PackageRef
from cudacanary.model.remedies import Release, Remedy
from cudacanary.model.report import FrameworkReport, Probe
from cudacanary.system.files.resources import read_table

Python = LinuxPython | WindowsPython
"""The process that a recipe loads its libraries into, on either system."""


class Build(Struct, frozen=True):
    """One installed copy of a framework."""

    recipe: "Recipe"
    version: str
    cuda: str | None
    site: SiteFolder
    package: Package | None
    module: Path | None
    """The extension module that its import loads, where one fits this Python."""
    wrong_python: WrongPython | None = None
    lost_files: tuple[str, ...] = ()
    """What its import needs and is not there."""
    accelerator: str | None = None
    """What it is built for in place of CUDA, unless that is the CPU."""
    cudnn: str | None = None
    """The cuDNN that it was built with, where its files or the tables say."""
    parts: tuple[Package, ...] = ()
    """Its other distributions, where it comes in several."""
    needs_avx: bool = False
    compiles_with_xla: bool = False

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def folder(self) -> Path:
        return self.site.path / self.recipe.name

    @property
    def ref(self) -> PackageRef:
        return self.package.ref if self.package else PackageRef(self.name, self.version)

    @property
    def cuda_major(self) -> str:
        """The first number of its CUDA, or nothing for a build without CUDA."""
        return (self.cuda or "").partition(".")[0]

    @property
    def packages(self) -> list[Package]:
        return list(dict.fromkeys(filter(None, (self.package, *self.parts))))

    @property
    def cuda_extras(self) -> frozenset[str]:
        return frozenset(extra.format(self.cuda_major) for extra in self.recipe.cuda_extras)

    def report(self, probe: Probe) -> FrameworkReport:
        incidental = self.recipe.cpu_build_is_incidental and not self.cuda
        return FrameworkReport(self.name, self.recipe.label, self.version, self.cuda, probe, incidental=incidental)

    def __str__(self) -> str:
        return str(self.ref)


class Pairing(Struct, frozen=True):
    """A requirement that holds although the metadata does not state it."""

    package: Package
    needs: str
    allowed: str
    why: Sentence
    """What is the matter, with a place for the {package}."""
    required: bool = False
    """Whether it also fails where the other is not installed."""
    unless: str | None = None
    """A variable that avoids the failure."""
    symbol: str | None = None
    """Where set, it holds only if such a symbol is lacking."""
    is_in_its_files: bool = False
    """Whether it was read from this very build, and not from a table."""


class Jit(Struct, frozen=True):
    """How a framework compiles kernels while a program runs."""

    packages: re.Pattern[str]
    """The names of the compiler that it requires."""
    module: str
    """Its own module that drives that compiler."""
    used_by: re.Pattern[str]
    """What shows in a project's code that the project compiles."""


class Recipe(ABC):
    """What one framework is like. A recipe has to give what has no default here, and `find` and `replay`."""

    name: str
    """The package that is imported."""
    label: str
    distributions: re.Pattern[str]
    """The names that it is published under. They all install the same folder."""
    part_names: re.Pattern[str] | None = None
    imported_requirements: frozenset[str]
    """The Python packages that its import or its GPU path cannot do without."""
    cuda_extras: frozenset[str] = frozenset()
    """The extras that install its CUDA libraries, with {} for the major."""
    libraries: re.Pattern[str] | None = None
    """The files that add-ons link."""
    symbols: re.Pattern[str] | None = None
    """What marks a symbol as its own."""
    kernel_libraries: tuple[str, ...] = ()
    """How the names start of the files that hold its GPU code."""
    platform_variable: str | None = None
    """A variable of its own that lists the kinds of device that it may use."""
    toolkit_variable: str | None = None
    """The variable that leads it to the CUDA Toolkit on Windows, where PATH does not."""
    systems: tuple[str, ...] = ("linux", "windows")
    has_left_windows: bool = False
    """Whether its current releases reach a GPU on Windows only through WSL2."""
    borrows_from: str | None = None
    """A framework that programs commonly import first, to get this one its CUDA libraries."""
    serves_cpu_users: bool = False
    """Its one package is for machines with and without a GPU."""
    cpu_build_is_incidental: bool = False
    """Many packages depend on its CPU build, which then says nothing about the GPU."""
    has_gpu_test: bool = True
    """Whether its folder has a probe.py. Otherwise it is only imported."""
    jit: Jit | None = None
    extensions_built_by: re.Pattern[str] | None = None
    """What shows in a project's code that it builds extensions with the machine's nvcc."""

    @property
    def module(self) -> str:
        """What its user imports."""
        return self.name

    @abstractmethod
    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        """The copy in one folder of sys.path, if there is one."""

    @abstractmethod
    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        """Load what the import loads and then what a GPU run loads, in their order."""

    def replay_import(self, build: Build, process: Python, inventory: Inventory) -> None:
        """Load only what the import loads. It matters for a framework that another borrows from."""
        if build.module:
            process.import_extension(build.module)

    def has_library(self, file_name: str) -> bool:
        return bool(self.libraries and self.libraries.fullmatch(file_name))

    def is_own(self, distribution: str) -> bool:
        return any(names and names.fullmatch(distribution) for names in (self.distributions, self.part_names))

    def pairings(self, build: Build, inventory: Inventory) -> list[Pairing]:
        """The requirements between its own parts that no metadata states. config/drift.toml has the rest."""
        return []

    def index_for(self, version: str) -> str | None:
        """The package index for a build that the default one lacks."""
        return None

    def releases(self, build: Build, inventory: Inventory) -> list[Release]:
        """The releases that use the machine's own CUDA and suit this Python, newest first."""
        return []

    def offers(self) -> list[Offer]:
        """The builds that can be advised, the newest first. They are in the releases.toml beside the recipe."""
        table = Path(__file__).with_name(self.name) / "releases.toml"
        return from_plain(list[Offer], read_table(table)["offers"]) if self.name in FRAMEWORKS else []

    def variant_for(self, build: Build, architectures: list[int], driver_cuda: str | None) -> Release | None:
        """The same version for another CUDA, which suits these GPUs and this driver."""
        return None

    def add_on_series(self, build: Build, add_on: str) -> str | None:
        """The releases of an add-on that were built for this one, as in '0.20'."""
        return None

    def without_cuda(self, build: Build, inventory: Inventory) -> tuple[Message, Remedy] | None:
        """Why, and what to do, where this release has no CUDA build for this system at all."""
        return None

    def mended_in(self, build: Build, library: str) -> str | None:
        """The next version, where this one is known to have shipped without a library that it needs."""
        return None


def lacking(folder: str, present: Mapping[str, object]) -> tuple[str, ...]:
    """The paths of the files that `present` says are not there."""
    return tuple(f"{folder}/{name}" for name, there in present.items() if not there)
