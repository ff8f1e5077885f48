"""How Python itself starts and loads extension modules and ctypes libraries, on Linux and on Windows."""

import re
from pathlib import Path

from cudacanary.binaries.errors import BadBinary
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import real_program
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.variables.activation import CONDA_FOLDERS
from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import Library, Need, Place
from cudacanary.loaders.windows import Search, WindowsProcess, WindowsSystem
from cudacanary.messages import say
from cudacanary.model.finding import Step
from cudacanary.system.host import Variables


class LinuxPython(GlibcProcess):
    """A simulated Python process on Linux, with the same interface as `WindowsPython`."""

    windows = False

    def __init__(self, system: GlibcSystem, python: Path, variables: Variables, sites: list[SiteFolder]) -> None:
        """Start the process. Raise OSError or BadBinary if the interpreter cannot be read."""
        super().__init__(system, python, variables)
        self.sites = sites

    def import_extension(self, path: Path, step: Step = Step.IMPORT, need: Need = Need.REQUIRED) -> Library | None:
        return self.dlopen(path, step, need=need)

    def ctypes(self, name: str | Path, need: Need = Need.REQUIRED, step: Step = Step.IMPORT) -> Library | None:
        return self.dlopen(name, step, need=need)

    def open_from(
        self, caller: Library | None, name: str | Path, step: Step, need: Need = Need.REQUIRED
    ) -> Library | None:
        """Load a library as native code does."""
        return self.dlopen(name, step, caller=caller, need=need)

    def finish(self) -> None:
        """Load the driver's library, to learn which copy wins and add it to the footprint."""
        self.dlopen("libcuda.so.1", Step.GPU, caller=self.trace.loaded("libcudart"), need=Need.OPTIONAL)


class WindowsPython(WindowsProcess):
    """A simulated Python process on Windows."""

    windows = True

    def __init__(
        self, system: WindowsSystem, inventory: Inventory, variables: Variables, sites: list[SiteFolder]
    ) -> None:
        """Start the process. Raise OSError or BadBinary if the interpreter cannot be read."""
        environment, self._disk = inventory.environment, inventory.disk
        program, version = real_program(environment), environment.version
        super().__init__(system, inventory.host, program, system.open(environment.python).machine, variables)
        self.sites = sites
        self._ignores_path = version >= (3, 8)
        try:
            system.open(program)
        except (OSError, BadBinary):  # the Microsoft Store's is only an alias
            self.provided |= {"python3.dll", f"python{environment.short_tag}.dll"}
        else:
            self.load(program, Step.IMPORT)
            self.provided.add("python3.dll")  # Python finds this one itself, before any extension needs it
        if self._disk.is_folder(environment.base_prefix / "conda-meta"):
            self._patch_as_conda_does(environment)

    def _patch_as_conda_does(self, environment: Environment) -> None:
        rule, version = say("conda's Python"), environment.version
        if version < (3, 8):
            self.path.insert(0, Place(environment.prefix / "Library/bin", rule))
        if version <= (3, 10) and self.variables.get("CONDA_DLL_SEARCH_MODIFICATION_ENABLE"):
            self.add_dll_directories(reversed(self.path))
        if version >= (3, 8):
            self.add_dll_directories(Place(environment.base_prefix / name, rule) for name in reversed(CONDA_FOLDERS))

    def add_vendored_dlls(self, package: Path) -> None:
        """Search the folder beside a package to which delvewheel moved its DLLs, as its patched __init__.py does."""
        source = self._disk.text_of(package / "__init__.py")
        if "delvewheel" in source and (name := re.search(r"""['"]([\w.-]+\.libs)['"]""", source)):
            rule = say("{package}'s own search", package=package.name)
            self.add_dll_directories([Place(package.parent / name[1], rule)])

    def import_extension(self, path: Path, step: Step = Step.IMPORT, need: Need = Need.REQUIRED) -> Library | None:
        return self.load(path, step, Search.SAFE if self._ignores_path else Search.ALTERED, need=need)

    def ctypes(self, name: str | Path, need: Need = Need.REQUIRED, step: Step = Step.IMPORT) -> Library | None:
        return self.load(name, step, Search.SAFE if self._ignores_path else Search.STANDARD, need=need)

    def open_from(
        self, caller: Library | None, name: str | Path, step: Step, need: Need = Need.REQUIRED
    ) -> Library | None:
        """Load a library as native code does."""
        search = Search.ALTERED if isinstance(name, Path) else Search.STANDARD
        return self.load(name, step, search, caller=caller, need=need)

    def finish(self) -> None:
        """Load what any use of the GPU may load later."""
        self.load("nvcuda.dll", Step.GPU, need=Need.OPTIONAL)
        self.load_delay_imports(lambda name: Need.LIKELY if component_of(name) else Need.OPTIONAL)
