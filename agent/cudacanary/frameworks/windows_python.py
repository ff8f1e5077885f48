"""What Python itself does on Windows: its start-up, and how it loads extensions and ctypes libraries."""

import os
import re
from pathlib import Path

from cudacanary.binaries.errors import BadBinary
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.environment.windows_layout import real_program
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.variables.activation import CONDA_FOLDERS
from cudacanary.loaders.trace import Library, Need, Place
from cudacanary.loaders.windows import Search, WindowsProcess
from cudacanary.loaders.windows_system import WindowsSystem
from cudacanary.model.report import Step
from cudacanary.system.footprint import text_of
from cudacanary.system.host import Host, Variables


class WindowsPython(WindowsProcess):
    windows = True

    def __init__(
        self, system: WindowsSystem, host: Host, environment: Environment, variables: Variables, sites: list[SiteFolder]
    ) -> None:
        """Raises OSError or BadBinary if the interpreter cannot be read."""
        program, version = real_program(environment), environment.version
        super().__init__(system, host, program, system.open(environment.python).machine, variables)
        self.sites = sites
        self._ignores_path = version >= (3, 8)
        try:
            system.open(program)
        except (OSError, BadBinary):  # the Microsoft Store's is only an alias
            self.provided |= {"python3.dll", f"python{environment.tag.replace('.', '')}.dll"}
        else:
            self.load(program, Step.IMPORT)
            self.provided.add("python3.dll")  # Python finds this one itself, before any extension needs it
        if os.path.isdir(environment.base_prefix / "conda-meta"):
            self._patch_as_conda_does(environment)

    def _patch_as_conda_does(self, environment: Environment) -> None:
        rule, version = "conda's Python", environment.version
        if version < (3, 8):
            self.path.insert(0, Place(environment.prefix / "Library/bin", rule))
        if version <= (3, 10) and self.variables.get("CONDA_DLL_SEARCH_MODIFICATION_ENABLE"):
            self.add_dll_directories(reversed(self.path))
        if version >= (3, 8):
            self.add_dll_directories(Place(environment.base_prefix / name, rule) for name in reversed(CONDA_FOLDERS))

    def add_vendored_dlls(self, package: Path) -> None:
        """delvewheel moves a wheel's DLLs to a folder beside the package, and patches __init__.py to add it."""
        source = text_of(package / "__init__.py")
        names = re.findall(r"""['"]([\w.-]+\.libs)['"]""", source) if "delvewheel" in source else []
        self.add_dll_directories(Place(package.parent / name, f"{package.name}'s own search") for name in names[:1])

    def import_extension(self, path: Path, step: Step = Step.IMPORT, need: Need = Need.REQUIRED) -> Library | None:
        return self.load(path, step, Search.SAFE if self._ignores_path else Search.ALTERED, need=need)

    def ctypes(self, name: str | Path, need: Need = Need.REQUIRED, step: Step = Step.IMPORT) -> Library | None:
        return self.load(name, step, Search.SAFE if self._ignores_path else Search.STANDARD, need=need)

    def open_from(
        self, caller: Library | None, name: str | Path, step: Step, need: Need = Need.REQUIRED
    ) -> Library | None:
        """As native code does."""
        search = Search.ALTERED if isinstance(name, Path) else Search.STANDARD
        return self.load(name, step, search, caller=caller, need=need)

    def finish(self) -> None:
        """What any use of the GPU may load later."""
        self.load("nvcuda.dll", Step.GPU, need=Need.OPTIONAL)
        self.load_delay_imports(lambda name: Need.LIKELY if component_of(name) else Need.OPTIONAL)
