"""Put a recipe through the loader of the system that it is installed on."""

import contextlib
from functools import cached_property
from typing import TYPE_CHECKING

from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.syspath import search_path
from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import Need, Trace
from cudacanary.report import Step
from cudacanary.system.host import Variables

if TYPE_CHECKING:
    from cudacanary.loaders.windows_system import WindowsSystem


class Replayer:
    """Keeps files open between replays, so close it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def replay(self, build: Build, variables: Variables) -> Trace:
        """Raises OSError or BadBinary if the interpreter is no binary that can be read."""
        return (self._on_windows if self._inventory.host.windows else self._on_linux)(build, variables)

    def _on_linux(self, build: Build, variables: Variables) -> Trace:
        inventory = self._inventory
        sites = search_path(inventory.environment, variables, inventory.host, inventory.footprint)
        process = GlibcProcess(self._glibc, inventory.environment.python, variables)
        build.recipe.replay_linux(build, process, sites, inventory)
        if build.cuda:
            # The driver's own answer rules. This shows which copy gave it, and has it watched.
            process.dlopen("libcuda.so.1", Step.GPU, caller=process.trace.loaded("libcudart"), need=Need.OPTIONAL)
        return process.trace

    def _on_windows(self, build: Build, variables: Variables) -> Trace:
        from cudacanary.frameworks.windows_python import WindowsPython

        inventory = self._inventory
        process = WindowsPython(self._windows, inventory.host, inventory.environment, variables)
        build.recipe.replay_windows(build, process, inventory)
        if build.cuda:
            process.load("nvcuda.dll", Step.GPU, need=Need.OPTIONAL)
        process.finish()
        return process.trace

    @cached_property
    def _glibc(self) -> GlibcSystem:
        system = GlibcSystem(self._inventory.host, self._inventory.footprint)
        return self._opened.enter_context(contextlib.closing(system))

    @cached_property
    def _windows(self) -> "WindowsSystem":
        from cudacanary.loaders.windows_system import WindowsSystem

        return self._opened.enter_context(contextlib.closing(WindowsSystem(self._inventory.footprint)))
