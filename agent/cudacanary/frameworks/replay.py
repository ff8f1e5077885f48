"""Put a recipe through the loader of the system that it is installed on."""

import contextlib
import re
from functools import cached_property
from typing import TYPE_CHECKING

from cudacanary.frameworks.linux_python import LinuxPython
from cudacanary.frameworks.pytorch import PyTorch
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import FaultKind, Library, Prelude, Trace
from cudacanary.system.host import Variables

if TYPE_CHECKING:
    from cudacanary.frameworks.recipe import Python
    from cudacanary.loaders.windows_system import WindowsSystem


_TOOLCHAIN = re.compile(r"ld-linux|lib(c|m|dl|rt|util|pthread|z|gomp|gcc_s|stdc\+\+)\.so")


class Replayer:
    """Keeps files open between replays, so close it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def replay(self, build: Build, variables: Variables) -> Trace:
        return self.run(build, variables).trace

    def run(self, build: Build, variables: Variables) -> "Python":
        """Raises OSError or BadBinary if the interpreter is no binary that can be read."""
        process = self._run(variables, build)
        lacks_cuda = any(f.kind is FaultKind.MISSING and component_of(f.name) for f in process.trace.faults)
        if lacks_cuda and build.recipe.borrows_from_torch and (torch := self._torch(process)):
            after_torch = self._run(variables, torch, build)
            if _is_better(after_torch.trace, process.trace):
                after_torch.trace.prelude = Prelude.TORCH
                return after_torch
        return process

    def _run(self, variables: Variables, *builds: Build) -> "Python":
        inventory = self._inventory
        sites = search_path(inventory.environment, variables, inventory.host, inventory.footprint)
        process: Python
        if inventory.host.windows:
            from cudacanary.frameworks.windows_python import WindowsPython

            process = WindowsPython(self._windows, inventory.host, inventory.environment, variables, sites)
            for build in builds:
                process.add_vendored_dlls(build.folder)
        else:
            process = LinuxPython(self._glibc, inventory.environment.python, variables, sites)
        for build in builds:
            build.recipe.replay(build, process, inventory)
        if builds[-1].cuda:
            process.finish()
        return process

    def _torch(self, process: "Python") -> Build | None:
        """Only its import counts: what it loads later is no help to a framework that is imported next."""
        torch = next(filter(None, (_TorchImport().find(site, self._inventory) for site in process.sites)), None)
        return torch if torch and torch.cuda else None

    def _is_sealed(self, library: Library, linked: list[Library]) -> bool:
        """It and its C++ neighbours were linked together, and are as their one wheel installed them."""
        is_nvidias = component_of(library.name)
        neighbours = (o for o in linked if not _TOOLCHAIN.match(o.name) and (is_nvidias or not component_of(o.name)))
        claims = [self._inventory.packages.claims(file.path) for file in (library, *neighbours)]
        records = [record for some in claims for record in some]
        one_wheel = (
            all(claims) and len({record.package for record in records}) == 1 and isinstance(records[0].package, Wheel)
        )
        return one_wheel and not any(record.touched or record.differs(thorough=False) for record in records)

    @cached_property
    def _glibc(self) -> GlibcSystem:
        system = GlibcSystem(self._inventory.host, self._inventory.footprint, self._is_sealed)
        return self._opened.enter_context(contextlib.closing(system))

    @cached_property
    def _windows(self) -> "WindowsSystem":
        from cudacanary.loaders.windows_system import WindowsSystem

        return self._opened.enter_context(contextlib.closing(WindowsSystem(self._inventory.footprint)))


class _TorchImport(PyTorch):
    def replay(self, build: Build, process: "Python", inventory: Inventory) -> None:
        self.replay_import(build, process, inventory)


def _is_better(trace: Trace, other: Trace) -> bool:
    return not any(fault.certain for fault in trace.faults) and len(trace.faults) < len(other.faults)
