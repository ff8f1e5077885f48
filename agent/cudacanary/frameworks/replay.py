"""Replay a build's library loading in a simulation of the system's loader."""

import contextlib
import re
from functools import cached_property

from cudacanary.frameworks.python import LinuxPython, WindowsPython
from cudacanary.frameworks.recipe import Build, Python
from cudacanary.frameworks.registry import recipe_of
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import FaultKind, Library, Trace
from cudacanary.loaders.windows import WindowsSystem
from cudacanary.system.host import Variables

_TOOLCHAIN = re.compile(r"ld-linux|lib(c|m|dl|rt|util|pthread|z|gomp|gcc_s|stdc\+\+)\.so")


class Replayer:
    """Replays the builds of one environment. It keeps files open between replays, so close it."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._opened = contextlib.ExitStack()

    def close(self) -> None:
        self._opened.close()

    def replay(self, build: Build, variables: Variables) -> Trace:
        return self.run(build, variables).trace

    def run(self, build: Build, variables: Variables) -> Python:
        """Return a process that has loaded the build. Raise OSError or BadBinary for an unreadable interpreter."""
        process = self._run(variables, build, lender=None)
        lacks_cuda = any(f.kind is FaultKind.MISSING and component_of(f.name) for f in process.trace.faults)
        if lacks_cuda and (lender := self._lender(build, process)):
            with_help = self._run(variables, build, lender)
            if not with_help.trace.fails and len(with_help.trace.faults) < len(process.trace.faults):
                with_help.trace.prelude = f"import {lender.name}"
                return with_help
        return process

    def _run(self, variables: Variables, build: Build, lender: Build | None) -> Python:
        inventory = self._inventory
        sites = search_path(inventory.environment, variables, inventory.host, inventory.disk)
        process: Python
        if inventory.host.windows:
            process = WindowsPython(self._windows, inventory, variables, sites)
            for each in filter(None, (lender, build)):
                process.add_vendored_dlls(each.folder)
        else:
            process = LinuxPython(self._glibc, inventory.environment.python, variables, sites)
        if lender:  # what it loads after its import is no help to a framework that is imported next
            lender.recipe.replay_import(lender, process, inventory)
        build.recipe.replay(build, process, inventory)
        if build.cuda:
            process.finish()
        return process

    def _lender(self, build: Build, process: Python) -> Build | None:
        """Return the CUDA build of another framework whose import may provide this build's libraries."""
        if not build.recipe.borrows_from:
            return None
        recipe = recipe_of(build.recipe.borrows_from)
        lender = next(filter(None, (recipe.find(site, self._inventory) for site in process.sites)), None)
        return lender if lender and lender.cuda else None

    def _is_sealed(self, library: Library, linked: list[Library]) -> bool:
        """Return whether a library and the C++ libraries that it links all come, unmodified, from one wheel."""
        is_nvidias = component_of(library.name)
        neighbours = (o for o in linked if not _TOOLCHAIN.match(o.name) and (is_nvidias or not component_of(o.name)))
        claims = [self._inventory.packages.claims(file.path) for file in (library, *neighbours)]
        records = [record for some in claims for record in some]
        one_package = all(claims) and len({record.package for record in records}) == 1
        if not one_package or not isinstance(records[0].package, Wheel):
            return False
        return not any(record.touched or record.differs(thorough=False) for record in records)

    @cached_property
    def _glibc(self) -> GlibcSystem:
        system = GlibcSystem(self._inventory.host, self._inventory.disk, self._is_sealed)
        return self._opened.enter_context(contextlib.closing(system))

    @cached_property
    def _windows(self) -> WindowsSystem:
        return self._opened.enter_context(contextlib.closing(WindowsSystem(self._inventory.disk)))
