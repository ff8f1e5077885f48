"""The user's own project that runs in an environment, and which code is the user's. It is read but never run."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project.imports import Program, Step, imports_in, outline_of, programs_in, statements_in
from cudacanary.inventory.project.preparations import Call, Unknown
from cudacanary.inventory.project.sources import Sources, read_sources
from cudacanary.inventory.project.uses import UseReader
from cudacanary.model.imports import Import, Origin
from cudacanary.model.snapshot import digest_of
from cudacanary.system.files.disk import UNWATCHED, real_path

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ACTIONS = (ast.Call, ast.Assert, ast.Raise, ast.For, ast.While)
_VENDORS = re.compile(
    r"(?i)_?(third.?party|3rd.?party|vendor(ed|s)?|extern(als?)?|deps|submodules|repositories|forks?)"
)


class Project(Struct, frozen=True, dict=True):
    """A project is read on first use and not watched, because a scan after every saved file would be a nuisance."""

    folder: Path | None

    @cached_property
    def sources(self) -> Sources:
        return read_sources(self.folder) if self.folder else Sources()

    @cached_property
    def imports(self) -> list[Import]:
        """The project's imports of anything but its own modules, in file order."""
        return imports_in(self.sources, self._outlines, self.programs.values())

    @cached_property
    def uses(self) -> list[Import]:
        """What the project does with those imports, each once. One in code that nothing refers to is `ON_DEMAND`."""
        roots = {each.key: each for each in self.imports}
        roots = {each.module.partition(".")[0]: each for each in reversed(self.imports) if not each.name} | roots
        found: dict[str, Import] = {}
        for use, is_reached in sorted(self._use_reader.uses(), key=lambda pair: not pair[1]):
            if (root := roots.get(use.chain.root.key)) and use.chain.path.startswith("."):
                origin, place = (
                    Origin.PROJECT if is_reached else Origin.ON_DEMAND,
                    self.sources.place(use.file, use.line),
                )
                each = Import(use.chain.root.module, use.chain.path, origin, str(use.file), (), root.setup, place)
                found.setdefault(each.key, each)
        return list(found.values())

    @property
    def reached_names(self) -> set[str]:
        """The names of the functions and methods that the project may call, among others."""
        return self._use_reader.reached_names

    @property
    def overridden(self) -> dict[str, set[str]]:
        """The methods that the project overrides, by the key of their library's class."""
        return {f"{base.root.module}:{base.path}": names for base, names in self._use_reader.overridden.items()}

    @cached_property
    def _use_reader(self) -> UseReader:
        return UseReader(self._trees)

    @cached_property
    def programs(self) -> dict[Path, Program]:
        return programs_in(self.sources, self._outlines)

    @cached_property
    def supplied_names(self) -> set[str]:
        """The modules and attributes that the project patches in, as people do for names that an upgrade removed."""
        steps = [step.what for outline in self._outlines.values() for step in outline]
        calls = [step for step in steps if isinstance(step, Call)]
        called = {call.name for call in calls if not call.defines}
        by_functions = (name for call in calls if call.name in called for name in call.supplies)
        return {*by_functions, *(step.supplies for step in steps if isinstance(step, Unknown) and step.supplies)}

    @cached_property
    def _outlines(self) -> dict[Path, list[Step]]:
        return {file: outline_of(file, tree, self.sources.folder) for file, tree in self._trees.items()}

    @cached_property
    def _trees(self) -> dict[Path, list[ast.stmt]]:
        return {file: statements_in(code) for file, code in self.sources.code.items()}

    def does_something(self, file: Path) -> bool:
        """Return whether running a file does more than import and define things."""
        statements = (each for each in self._trees[file] if not isinstance(each, _DEFINITIONS))
        return any(isinstance(node, _ACTIONS) for statement in statements for node in ast.walk(statement))

    @property
    def digest(self) -> str:
        """A digest of the project's code."""
        return digest_of([(str(file), code) for file, code in self.sources.code.items()])

    def file_with(self, pattern: re.Pattern[str]) -> Path | None:
        return next((path for path, code in self.sources.code.items() if pattern.search(code)), None)


class OwnCode(Struct, frozen=True):
    """The user's own code. If the project is unknown, anything installed from a local folder may belong to it."""

    project: Project
    sites: list[SiteFolder]

    def includes(self, wheel: Wheel) -> bool:
        """Return whether a wheel is the user's code. A compiled or vendored one is not, unless it is the project."""
        source, folder = source_of(wheel), self.project.folder and real_path(self.project.folder)
        if not folder:
            return source is not None and not wheel.binaries
        if source:
            if source == folder or not source.is_relative_to(folder):
                return source == folder
            is_vendored = any(map(_VENDORS.fullmatch, source.relative_to(folder).parts)) or (source / ".git").exists()
            return not (wheel.binaries or is_vendored)
        return not wheel.is_from_index and not self.project.sources.top_modules.isdisjoint(wheel.modules)

    def paths(self, wheels: list[Wheel]) -> Iterator[Path]:
        """Yield the folders and files that hold the user's code. The environment may lie inside one of them."""
        if self.project.folder:
            yield real_path(self.project.folder)
        else:
            added = (site for site in self.sites if site.origin in ("pth", "PYTHONPATH"))
            yield from (site.path for site in added if is_source_folder(site))
        for wheel in filter(self.includes, wheels):
            modules = (wheel.site.path.joinpath(*module.split(".")) for module in wheel.modules)
            yield from (path for module in modules for path in (module, module.with_suffix(".py")))
            if wheel.direct_url.is_editable and (source := source_of(wheel)):
                yield source


def is_source_folder(site: SiteFolder) -> bool:
    """Return whether a folder on sys.path is a checkout rather than one that an installer has filled."""
    if site.path.name.endswith(("-packages", ".egg")):
        return False
    return not any(name.endswith(".dist-info") for name in UNWATCHED.unsorted_names_in(site.path))


def source_of(wheel: Wheel) -> Path | None:
    """Return the local folder that a wheel was built from or runs from."""
    if wheel.direct_url.dir_info is not None:
        path = unquote(urlsplit(wheel.direct_url.url).path)
        return real_path(path.removeprefix("/") if os.name == "nt" else path)
    return wheel.site.path if wheel.info.suffix == ".egg-info" and is_source_folder(wheel.site) else None
