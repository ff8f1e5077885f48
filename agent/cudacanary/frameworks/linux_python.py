"""How Python loads things on Linux, in the same terms as on Windows."""

from pathlib import Path

from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import Library, Need
from cudacanary.model.finding import Step
from cudacanary.system.host import Variables


class LinuxPython(GlibcProcess):
    windows = False

    def __init__(self, system: GlibcSystem, python: Path, variables: Variables, sites: list[SiteFolder]) -> None:
        """Raises OSError or BadBinary if the interpreter cannot be read."""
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
        """Load the driver's library, which shows the copy that wins and has it watched."""
        self.dlopen("libcuda.so.1", Step.GPU, caller=self.trace.loaded("libcudart"), need=Need.OPTIONAL)
