"""The commands that have a smoke run: those in the settings, or the project's own scripts and notebooks."""

import re
import time
from collections.abc import Sequence
from pathlib import Path, PurePath

from msgspec import Struct

from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project import Project
from cudacanary.masking import without_arguments
from cudacanary.model.snapshot import digest_of
from cudacanary.system.files.disk import UNWATCHED

_MOST_CHOSEN = 5
# Files that nothing imports, and that are not the user's programs either.
_NOT_A_PROGRAM = re.compile(r"(setup|conftest|conf|__init__|noxfile|hubconf|test_.*|.*_test)\.py|.*\.pyw")
_RECENT_S = 14 * 24 * 3600


class Program(Struct, frozen=True):
    command: tuple[str, ...]
    folder: str = "."
    """Where in the project it starts."""

    @property
    def key(self) -> str:
        return digest_of(self.command)

    @property
    def name(self) -> str:
        """Its script, notebook, module or program. The arguments may be secret."""
        shown = without_arguments(self.command).removesuffix(" ...")
        return PurePath(re.sub(r"^python3? (-m )?", "", shown)).name


def chosen_programs(inventory: Inventory) -> list[Program]:
    """Choose among the files that no other imports and that use an installed package, the latest changed first."""
    project, provider = inventory.project, inventory.modules.provider
    files = [
        file
        for file, program in project.programs.items()
        if not _NOT_A_PROGRAM.fullmatch(file.name)
        and project.does_something(file)
        and any(provider(each.dotted) for each in program.imports)
    ]
    return [Program(_command_for(file, project)) for file in sorted(files, key=_changed_at)[::-1][:_MOST_CHOSEN]]


def is_being_worked_on(project: Project) -> bool:
    return any(time.time() - _changed_at(file) < _RECENT_S for file in project.sources.code)


def _changed_at(file: Path) -> float:
    return stamp.modified_ns / 1e9 if (stamp := UNWATCHED.stamp(file)) else 0


def _command_for(file: Path, project: Project) -> tuple[str, ...]:
    sources = project.sources
    parts: Sequence[str] = file.relative_to(sources.folder).parts
    path = "./" * parts[0].startswith("-") + "/".join(parts)
    if file.suffix == ".ipynb":
        return (path,)
    parts = parts[1:] if parts[0] == "src" else parts
    module = [*parts[:-1], file.stem]
    if len(module) > 1 and file.with_name("__init__.py") in sources.code and all(map(str.isidentifier, module)):
        return "python", "-m", ".".join(module)
    return "python", path
