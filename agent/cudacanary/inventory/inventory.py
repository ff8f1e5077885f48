"""An environment as a program started in it would see it."""

from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder, search_path
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.inventory.nvidia.toolkits import toolkit_folders
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.installed import InstalledPackages, Modules
from cudacanary.inventory.project import OwnCode, Project
from cudacanary.inventory.project.holds import HoldFile, hold_files
from cudacanary.inventory.project.lock import Lock, find_lock
from cudacanary.inventory.project.sources import project_folder
from cudacanary.inventory.variables.activation import activated, activation_files, with_user_variables
from cudacanary.inventory.variables.login import find_source, startup_files
from cudacanary.inventory.variables.pixi import manifest_of
from cudacanary.inventory.variables.windows import stored_in, stored_variables
from cudacanary.masking import learn_secrets
from cudacanary.messages import Message, say
from cudacanary.model.locks import LockedVersions
from cudacanary.model.policy import Mirrors, Policy
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Host, Variables


class Inventory(Struct, frozen=True, dict=True):
    host: Host
    environment: Environment
    variables: Variables
    sites: list[SiteFolder]
    packages: InstalledPackages
    toolkits: list[Path]
    disk: Disk
    project: Project
    mirrors: Mirrors = Mirrors()
    launched_with: tuple[Path, Variables] | None = None
    """A kernel.json or a .env, and the variables that it adds."""

    @cached_property
    def modules(self) -> Modules:
        return Modules(self.packages, self.sites)

    @cached_property
    def imported_packages(self) -> list[Package]:
        """The packages that the project's own code imports."""
        return list(dict.fromkeys(filter(None, map(self.modules.provider, self.project.sources.imported_modules))))

    @cached_property
    def lock(self) -> Lock | None:
        return find_lock(self.environment, self.project.folder, self.variables)

    @cached_property
    def locked(self) -> LockedVersions:
        """The versions in the lock file, if there is one."""
        return self.lock.read(self.disk) if self.lock else {}

    @property
    def hold_files(self) -> list[HoldFile]:
        return hold_files(self.environment, self.project.folder, self.lock, has_pip="pip" in self.packages.wheels)

    @property
    def own_code(self) -> OwnCode:
        return OwnCode(self.project, self.sites)

    @property
    def is_job_without_gpu(self) -> bool:
        """Whether this is a Slurm job that was given no GPU. The node's own GPUs are then closed to it."""
        visible = self.variables.get("CUDA_VISIBLE_DEVICES")
        given = any(map(self.variables.get, ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE")))
        return "SLURM_JOB_ID" in self.variables and (visible == "NoDevFiles" or not (visible or given))

    def with_variables_of(self, file: Path, own: Variables) -> "Inventory":
        variables = with_user_variables(self.variables, own, self.host)
        sites = search_path(self.environment, variables, self.host, self.disk)
        return replace(
            self,
            variables=variables,
            sites=sites,
            packages=InstalledPackages(self.environment, sites, self.host, self.disk),
            toolkits=toolkit_folders(self.host, variables, self.disk),
            launched_with=(file, own),
        )

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.host, self.disk)

    def source_of(self, variable: str, entry: str) -> Message | None:
        """Return a sentence that says where an entry of a variable is set, if that is known."""
        if self.launched_with and variable in self.launched_with[1]:  # name no line: it may hold a secret
            return say("It is set in {file}.", file=self.launched_with[0])
        if self.host.windows:
            return stored_in(variable, entry, stored_variables(), self.variables)
        files = activation_files(self.environment, UNWATCHED) + startup_files(self.host, self.variables, UNWATCHED)
        manifest = manifest_of(self.environment, UNWATCHED)
        return find_source(variable, entry, [manifest, *files] if manifest else files, self.variables)


def take_inventory(
    environment: Environment,
    variables: Variables,
    host: Host,
    *,
    run_scripts: bool,
    policy: Policy | None = None,
) -> Inventory:
    """Read an environment. Its own variables, its project and the mirrors come from `policy`."""
    policy = policy or Policy(False, None)
    disk = Disk()
    variables = activated(environment, variables, host, disk, run_scripts=run_scripts)
    variables = with_user_variables(variables, policy.variables, host)
    learn_secrets(variables)
    sites = search_path(environment, variables, host, disk)
    packages = InstalledPackages(environment, sites, host, disk)
    disk.note(environment.python)
    if environment.kind == "venv":
        disk.note(environment.prefix / "pyvenv.cfg")
    toolkits = toolkit_folders(host, variables, disk)
    folder = _project_folder(environment, policy.project, variables, host)
    inventory = Inventory(
        host, environment, variables, sites, packages, toolkits, disk, Project(folder), policy.mirrors
    )
    packages.locked_project = real_path(inventory.lock.folder) if inventory.lock else None
    return inventory


def lock_of(environment: Environment, project: str | None, variables: Variables, host: Host) -> Lock | None:
    """Find an environment's lock file without taking its whole inventory. `project` is from the settings."""
    return find_lock(environment, _project_folder(environment, project, variables, host), variables)


def _project_folder(environment: Environment, named: str | None, variables: Variables, host: Host) -> Path | None:
    return Path(named) if named else project_folder(environment, host.home(variables))
