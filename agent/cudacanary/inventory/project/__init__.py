"""The user's own project that runs in an environment. Its code is read but never run."""

import re
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.project.imports import Program, Step, imports_in, outline_of, programs_in
from cudacanary.inventory.project.preparations import Call, Unknown
from cudacanary.inventory.project.sources import Sources, read_sources
from cudacanary.model.imports import Import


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
        return {file: outline_of(file, code, self.sources.folder) for file, code in self.sources.code.items()}

    def file_with(self, pattern: re.Pattern[str]) -> Path | None:
        return next((path for path, code in self.sources.code.items() if pattern.search(code)), None)
