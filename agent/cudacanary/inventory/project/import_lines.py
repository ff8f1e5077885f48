"""The imports that a project makes of other people's packages."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from cudacanary.inventory.project.import_order import Program
from cudacanary.inventory.project.outline import Line, Step
from cudacanary.inventory.project.sources import Sources
from cudacanary.model.imports import Import, Origin, Setup


def imports_in(sources: Sources, outlines: Mapping[Path, list[Step]], programs: Iterable[Program]) -> list[Import]:
    """Each once. One that some file makes at its top counts as made there.

    Under `try`, `with` or `if`, the project is ready to do without one.
    """
    found: dict[str, Import] = {}
    anywhere = {name for names in sources.own_modules.values() for name in names}
    settings = _settings_of(programs)
    for path, outline in outlines.items():
        folders = (folder for folder in path.parents if folder.is_relative_to(sources.folder))
        own = sources.top_modules.union(*(sources.own_modules[folder] for folder in folders))
        above: list[str] = []
        for step in outline:
            line = step.what
            if not isinstance(line, Line) or not step.origin or line.level or (top := line.module.split(".")[0]) in own:
                continue
            key = Import(line.module, line.name).key
            setup, is_known = settings.get((str(path), key), ((), True))
            # A file that changes sys.path may mean a module of that name elsewhere in the project.
            is_sure = is_known and not (top in anywhere and "sys.path" in sources.code[path])
            origin = step.origin if is_sure else Origin.ON_DEMAND
            each = Import(line.module, line.name, origin, str(path), tuple(above), setup)
            if key not in found or (each.is_wanted, bool(setup)) > (found[key].is_wanted, bool(found[key].setup)):
                found[key] = each
            if each.is_wanted:
                above.append(key)
    return list(found.values())


def _settings_of(programs: Iterable[Program]) -> dict[tuple[str | None, str], tuple[Setup, bool]]:
    """By file and key, what is prepared for an import, and whether that is all known.

    Of several programs that reach it, the one that prepares the most counts.
    """
    settings: dict[tuple[str | None, str], tuple[Setup, bool]] = {}
    for program in programs:
        seen = set()
        for number, each in enumerate(program.imports):
            if (each.file, each.key) in seen:  # only its first import does anything
                continue
            seen.add((each.file, each.key))
            is_known = program.known_up_to is None or number < program.known_up_to
            setup, was_known = settings.get((each.file, each.key), (each.setup, True))
            settings[each.file, each.key] = max(setup, each.setup, key=len), is_known and was_known
    return settings
