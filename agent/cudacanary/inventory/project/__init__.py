"""The user's own code that an environment serves. It is read, and never run."""

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from cudacanary.model.imports import Import

if TYPE_CHECKING:
    from cudacanary.inventory.project.sources import Sources


class Project(Struct, frozen=True, dict=True):
    """It is read on first use, and not watched: a scan after each save of a file would be in the way."""

    folder: Path | None

    @cached_property
    def sources(self) -> "Sources":
        from cudacanary.inventory.project.sources import Sources, read_sources

        return read_sources(self.folder) if self.folder else Sources()

    @cached_property
    def imports(self) -> list[Import]:
        """Its imports of anything but its own modules, in the order of its files."""
        from cudacanary.inventory.project.import_lines import imports_in

        return imports_in(self.sources)

    def file_with(self, pattern: re.Pattern[str]) -> Path | None:
        return next((path for path, code in self.sources.code.items() if pattern.search(code)), None)
