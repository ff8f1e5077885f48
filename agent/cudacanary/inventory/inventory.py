"""One environment as a program started in it would find it."""

from dataclasses import dataclass
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder, search_path
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.inventory.nvidia.toolkits import toolkit_folders
from cudacanary.inventory.packages.installed import InstalledPackages
from cudacanary.inventory.variables.activation import activated, activation_files, with_own
from cudacanary.inventory.variables.startup_files import find_source, startup_files
from cudacanary.inventory.variables.windows import stored_in, stored_variables
from cudacanary.sentences.message import Message
from cudacanary.system.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables


@dataclass(frozen=True)
class Inventory:
    host: Host
    environment: Environment
    variables: Variables
    sites: list[SiteFolder]
    packages: InstalledPackages
    toolkits: list[Path]
    disk: Disk

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.host, self.disk)

    def source_of(self, variable: str, entry: str) -> Message | None:
        """A sentence that says where an entry of a variable is set, if that can be told."""
        if self.host.windows:
            return stored_in(variable, entry, stored_variables(), self.variables)
        files = activation_files(self.environment, UNWATCHED) + startup_files(self.host, self.variables, UNWATCHED)
        return find_source(variable, entry, files, self.variables)


def take_inventory(
    environment: Environment, variables: Variables, host: Host, *, run_scripts: bool, own: Variables | None = None
) -> Inventory:
    disk = Disk()
    variables = activated(environment, variables, host, disk, run_scripts=run_scripts)
    variables = with_own(variables, own or {}, host)
    sites = search_path(environment, variables, host, disk)
    packages = InstalledPackages(environment, sites, host, disk)
    disk.note(environment.python)
    if environment.kind == "venv":
        disk.note(environment.prefix / "pyvenv.cfg")
    toolkits = toolkit_folders(host, variables, disk)
    return Inventory(host, environment, variables, sites, packages, toolkits, disk)
