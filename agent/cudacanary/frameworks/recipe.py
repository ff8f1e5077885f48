"""`Recipe`, the base class that describes a framework, and `Build`, an installed copy of one."""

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
"""The simulated process that a replay loads libraries into, on either system."""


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
    """The files that its import needs and that are missing."""
    accelerator: str | None = None
    """The accelerator that it is built for in place of CUDA, such as ROCm. None for a CPU or CUDA build."""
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
        """The major version of its CUDA, or an empty string for a build without CUDA."""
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
    """The reason to show, with a {package} placeholder."""
    required: bool = False
    """Whether it is also violated when `needs` is not installed."""
    unless: str | None = None
    """A variable that avoids the failure."""
    symbol: str | None = None
    """If set, the requirement applies only when a symbol with this prefix is missing."""
    is_in_its_files: bool = False
    """Whether it was read from the package's binaries, not from a table."""


class Jit(Struct, frozen=True):
    """How a framework compiles kernels while a program runs."""

    packages: re.Pattern[str]
    """Matches the package names of the compiler."""
    module: str
    """The framework's module that drives the compiler."""
    used_by: re.Pattern[str]
    """Matches project code that uses the compiler."""


class Recipe(ABC):
    """How to find and replay one framework. Subclasses set the attributes that have no default."""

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
    own_add_ons: tuple[str, ...] = ()
    """The add-ons that are published with it, in one build for each of its own."""
    libraries: re.Pattern[str] | None = None
    """The files that add-ons link."""
    symbols: re.Pattern[str] | None = None
    """Matches the symbols that belong to the framework."""
    kernel_libraries: tuple[str, ...] = ()
    """The name prefixes of the files that hold its GPU code."""
    platform_variable: str | None = None
    """The environment variable that lists the kinds of device that it may use."""
    toolkit_variable: str | None = None
    """The variable that leads it to the CUDA Toolkit on Windows, where PATH does not."""
    systems: tuple[str, ...] = ("linux", "windows")
    has_left_windows: bool = False
    """Whether its current releases reach a GPU on Windows only through WSL2."""
    borrows_from: str | None = None
    """A framework that programs commonly import first, to get this one its CUDA libraries."""
    serves_cpu_users: bool = False
    """Whether the same package is used on machines with and without a GPU."""
    cpu_build_is_incidental: bool = False
    """Whether its CPU build is a common dependency, and so does not show that the user wants a GPU."""
    has_gpu_test: bool = True
    """Whether it has a probe.py, or a test in libraries/. Otherwise it is only imported."""
    jit: Jit | None = None
    extensions_built_by: re.Pattern[str] | None = None
    """Matches project code that builds extensions with the machine's nvcc."""

    @property
    def module(self) -> str:
        """The module that users import."""
        return self.name

    @abstractmethod
    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None:
        """Return the copy in one folder of sys.path, if there is one."""

    @abstractmethod
    def replay(self, build: Build, process: Python, inventory: Inventory) -> None:
        """Load what the import loads and then what a GPU run loads, in their order."""

    def replay_import(self, build: Build, process: Python, inventory: Inventory) -> None:
        """Load only what the import loads. This is used when another framework names this one in `borrows_from`."""
        if build.module:
            process.import_extension(build.module)

    def has_library(self, file_name: str) -> bool:
        return bool(self.libraries and self.libraries.fullmatch(file_name))

    def is_own(self, distribution: str) -> bool:
        return any(names and names.fullmatch(distribution) for names in (self.distributions, self.part_names))

    def pairings(self, build: Build, inventory: Inventory) -> list[Pairing]:
        """Return the unstated requirements between the framework's own packages. config/drift.toml has the rest."""
        return []

    def index_for(self, version: str) -> str | None:
        """Return the package index for a build that the default index lacks."""
        return None

    def releases(self, build: Build, inventory: Inventory) -> list[Release]:
        """Return the releases that use the machine's own CUDA and suit this Python, newest first."""
        return []

    def offers(self) -> list[Offer]:
        """Return the builds that can be recommended, newest first, from the framework's releases.toml."""
        table = Path(__file__).with_name(self.name) / "releases.toml"
        return from_plain(list[Offer], read_table(table)["offers"]) if self.name in FRAMEWORKS else []

    def variant_for(self, build: Build, architectures: list[int], driver_cuda: str | None) -> Release | None:
        """Return the same version built for another CUDA that suits these GPUs and this driver."""
        return None

    def add_on_series(self, build: Build, add_on: str) -> str | None:
        """Return the release series of an add-on that matches this build, as in '0.20'."""
        return None

    def without_cuda(self, build: Build, inventory: Inventory) -> tuple[Message, Remedy] | None:
        """Return a message and a remedy if this release has no CUDA build for this system at all."""
        return None

    def fixed_in(self, build: Build, library: str) -> str | None:
        """Return the version with the fix, if this build is known to have shipped without a library that it needs."""
        return None


def lacking(folder: str, present: Mapping[str, object]) -> tuple[str, ...]:
    """Return the paths of the files whose value in `present` is false."""
    return tuple(f"{folder}/{name}" for name, there in present.items() if not there)
