"""What a framework's recipe provides."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.package import Package
from cudacanary.inventory.syspath import SiteFolder
from cudacanary.loaders.glibc import GlibcProcess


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
    other_modules: tuple[str, ...] = ()
    """The names of those built for other Pythons."""
    lost_files: tuple[str, ...] = ()
    """What its import needs and is not there."""
    accelerator: str | None = None
    """What it is built for in place of CUDA, unless that is the CPU."""

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def folder(self) -> Path:
        return self.site.path / self.recipe.name

    def __str__(self) -> str:
        return str(self.package or f"{self.name} {self.version}")


class Recipe(Protocol):
    name: str
    """The package that is imported."""
    label: str
    distributions: tuple[str, ...]
    imported_requirements: frozenset[str]
    """The Python packages that its import cannot do without."""

    def find(self, site: SiteFolder, inventory: Inventory) -> Build | None: ...

    def replay_linux(self, build: Build, process: GlibcProcess, sites: list[SiteFolder], inventory: Inventory) -> None:
        """Load what the import loads and then what a GPU run loads, in their order."""

    def index_for(self, version: str) -> str | None:
        """The package index for a build that the default one lacks."""
