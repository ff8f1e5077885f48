"""One environment as a program started in it would find it."""

from dataclasses import dataclass
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder, search_path
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.inventory.nvidia.toolkits import toolkit_folders
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.variables.activation import activated, activation_files, with_own
from cudacanary.inventory.variables.startup_files import Source, find_source, startup_files
from cudacanary.inventory.variables.windows import stored_in, stored_variables
from cudacanary.system.footprint import Footprint
from cudacanary.system.host import Host, Variables


@dataclass(frozen=True)
class Inventory:
    host: Host
    environment: Environment
    variables: Variables
    sites: list[SiteFolder]
    packages: InstalledPackages
    toolkits: list[Path]
    footprint: Footprint

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.host, self.footprint)

    def source_of(self, variable: str, entry: str) -> Source | None:
        if self.host.windows:
            place = stored_in(variable, entry, stored_variables(), self.variables)
            return Source(place) if place else None
        unwatched = Footprint()
        files = activation_files(self.environment, unwatched) + startup_files(self.host, self.variables, unwatched)
        return find_source(variable, entry, files, self.variables)


def take_inventory(
    environment: Environment, variables: Variables, host: Host, *, run_scripts: bool, own: Variables | None = None
) -> Inventory:
    footprint = Footprint()
    variables = activated(environment, variables, host, footprint, run_scripts=run_scripts)
    variables = with_own(variables, own or {}, host)
    sites = search_path(environment, variables, host, footprint)
    packages = InstalledPackages(environment, sites, host, footprint)
    footprint.note(environment.python)
    if environment.kind == "venv":
        footprint.note(environment.prefix / "pyvenv.cfg")
    toolkits = toolkit_folders(host, variables, footprint)
    return Inventory(host, environment, variables, sites, packages, toolkits, footprint)
