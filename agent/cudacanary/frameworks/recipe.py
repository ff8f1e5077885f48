"""What a framework's recipe provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.frameworks.extension import Misfit
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.package import Package
from cudacanary.inventory.syspath import SiteFolder
from cudacanary.loaders.glibc import GlibcProcess

if TYPE_CHECKING:
    from cudacanary.frameworks.windows_python import WindowsPython


@dataclass(frozen=True)
class Build:
    """One installed copy of a framework."""

    recipe: "Recipe"
    version: str
    cuda: str | None
    site: SiteFolder
    package: Package | None
    module: Path | None
    """The extension module that its import loads, where one fits this Python."""
    misfit: Misfit | None = None
    lost_files: tuple[str, ...] = ()
    """What its import needs and is not there."""
    accelerator: str | None = None
    """What it is built for in place of CUDA, unless that is the CPU."""
    cudnn: str | None = None
    """The cuDNN that it was built with, where its files or the tables say."""
    no_cuda_because: str | None = None
    """Set where this release has no CUDA build for this system at all."""

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def folder(self) -> Path:
        return self.site.path / self.recipe.name

    def __str__(self) -> str:
        return str(self.package or f"{self.name} {self.version}")


@dataclass(frozen=True)
class Release:
    """A CUDA build that can be installed in place of the present one."""

    distribution: str
    version: str
    cuda: str
    cudnn: str
    constraints: tuple[str, ...] = ()
    """What its metadata fails to rule out."""


class Recipe(ABC):
    name: str
    """The package that is imported."""
    label: str
    distributions: tuple[str, ...]
    imported_requirements: frozenset[str]
    """The Python packages that its import cannot do without."""
    systems: tuple[str, ...] = ("linux", "windows")

    @abstractmethod
    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None: ...

    def replay_linux(self, build: Build, process: GlibcProcess, sites: list[SiteFolder], inventory: Inventory) -> None:
        """Load what the import loads and then what a GPU run loads, in their order."""
        raise NotImplementedError

    @abstractmethod
    def replay_windows(self, build: Build, process: "WindowsPython", inventory: Inventory) -> None: ...

    def index_for(self, version: str) -> str | None:
        """The package index for a build that the default one lacks."""
        return None

    def releases(self, build: Build, inventory: Inventory) -> list[Release]:
        """Those that use the machine's own CUDA and suit this Python, newest first."""
        return []

    def mended_in(self, build: Build, library: str) -> str | None:
        """The next version, where this one is known to have shipped without a library that it needs."""
        return None
