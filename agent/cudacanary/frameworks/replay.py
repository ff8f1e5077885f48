"""Put a recipe through the loader of the system that it is installed on."""

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.syspath import search_path
from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import Need, Trace
from cudacanary.report import Step
from cudacanary.system.host import Variables


class Replayer:
    """Keeps files open between replays, so close it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._system = GlibcSystem(inventory.host, inventory.footprint)

    def close(self) -> None:
        self._system.close()

    def replay(self, build: Build, variables: Variables) -> Trace:
        """Raises OSError or BadBinary if the interpreter is no binary that can be read."""
        inventory = self._inventory
        sites = search_path(inventory.environment, variables, inventory.host, inventory.footprint)
        process = GlibcProcess(self._system, inventory.environment.python, variables)
        build.recipe.replay_linux(build, process, sites, inventory)
        if build.cuda:
            # The driver's own answer rules. This shows which copy gave it, and has it watched.
            runtime = next((library for library in process.trace.libraries if "cudart" in library.name), None)
            process.dlopen("libcuda.so.1", Step.GPU, caller=runtime, need=Need.OPTIONAL)
        return process.trace
