"""Find a project's imports of third-party packages, and the order in which each of its programs makes them."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct, field

from cudacanary.inventory.project.outline import Line, Step
from cudacanary.inventory.project.preparations import Call, Unknown
from cudacanary.inventory.project.sources import Sources
from cudacanary.model.imports import Import, Origin, Preparation, Setup


class Program(Struct):
    """A project file that no other file imports, together with the project modules that it imports."""

    imports: list[Import] = field(default_factory=list)
    """The imports in order, each with the setup done before it. An import that may not run is `ON_DEMAND`."""
    known_up_to: int | None = None
    """How many imports come before the first `Unknown` setup step, if there is one."""


def imports_in(sources: Sources, outlines: Mapping[Path, list[Step]], programs: Iterable[Program]) -> list[Import]:
    """Return each third-party import once, preferring a top-level occurrence.

    Imports under `try`, `with` or `if` are left out, because the project can do without them.
    """
    found: dict[str, Import] = {}
    anywhere = {name for names in sources.own_modules.values() for name in names}
    setups = _setups_of(programs)
    for path, outline in outlines.items():
        folders = (folder for folder in path.parents if folder.is_relative_to(sources.folder))
        own = sources.top_modules.union(*(sources.own_modules[folder] for folder in folders))
        above: list[str] = []
        for step in outline:
            line = step.what
            if not isinstance(line, Line) or not step.origin or line.level or (top := line.module.split(".")[0]) in own:
                continue
            key = Import(line.module, line.name).key
            setup, is_known = setups.get((str(path), key), ((), True))
            # A file that changes sys.path may mean a module of that name elsewhere in the project.
            is_sure = is_known and not (top in anywhere and "sys.path" in sources.code[path])
            origin = step.origin if is_sure else Origin.ON_DEMAND
            each = Import(line.module, line.name, origin, str(path), tuple(above), setup)
            if key not in found or (each.is_wanted, bool(setup)) > (found[key].is_wanted, bool(found[key].setup)):
                found[key] = each
            if each.is_wanted:
                above.append(key)
    return list(found.values())


def programs_in(sources: Sources, outlines: Mapping[Path, list[Step]]) -> dict[Path, Program]:
    programs: dict[Path, Program] = {}
    imported: set[Path] = set()
    for file in outlines:
        if file in imported:
            continue
        program, seen = programs.setdefault(file, Program()), {file}
        setup: Setup = ()
        preparing: set[str] = set()
        stack = [_steps(file, outlines[file], sources, is_sure=True, is_main=True)]
        while stack:  # no recursion, since a chain of modules can be long
            match step := next(stack[-1], None):
                case None:
                    stack.pop()
                case Import():
                    program.imports.append(Import(step.module, step.name, step.origin, step.file, setup=setup))
                case Preparation() if step not in setup:
                    setup = (*setup, step)
                case Call(name, defines=True):
                    preparing.add(name)
                case Call(name) if name in preparing and program.known_up_to is None:
                    program.known_up_to = len(program.imports)
                case Unknown() if program.known_up_to is None:
                    program.known_up_to = len(program.imports)
                case (module, is_sure) if module not in seen:
                    seen.add(module)
                    stack.append(_steps(module, outlines[module], sources, is_sure=is_sure, is_main=False))
        imported |= seen - {file}
    return {file: program for file, program in programs.items() if file not in imported}


def _setups_of(programs: Iterable[Program]) -> dict[tuple[str | None, str], tuple[Setup, bool]]:
    """Map each file and import key to the setup done before the import, and whether all of that setup is known.

    If several programs reach the import, the longest setup wins.
    """
    setups: dict[tuple[str | None, str], tuple[Setup, bool]] = {}
    for program in programs:
        seen = set()
        for number, each in enumerate(program.imports):
            if (each.file, each.key) in seen:  # only the first import has any effect
                continue
            seen.add((each.file, each.key))
            is_known = program.known_up_to is None or number < program.known_up_to
            setup, was_known = setups.get((each.file, each.key), (each.setup, True))
            setups[each.file, each.key] = max(setup, each.setup, key=len), is_known and was_known
    return setups


def _steps(
    file: Path, outline: list[Step], sources: Sources, *, is_sure: bool, is_main: bool
) -> Iterator[Import | Preparation | Unknown | Call | tuple[Path, bool]]:
    """Yield a file's imports of packages, its setup steps, and the project files that it imports."""
    around = [*(folder for folder in file.parents if folder.is_relative_to(sources.folder)), sources.folder / "src"]
    for step in (step for step in outline if is_main or not step.only_as_program):
        if not isinstance(line := step.what, Line):
            yield line if is_sure or isinstance(line, Call) else Unknown()
            continue
        sure = is_sure and step.origin is Origin.PROJECT
        each = Import(line.module, line.name, Origin.PROJECT if sure else Origin.ON_DEMAND, str(file))
        folders = file.parents[line.level - 1 : line.level] if line.level else around
        if own := next(filter(None, (_files_of(each.dotted, folder, sources) for folder in folders)), None):
            yield from ((path, sure) for path in own)
        elif not line.level:
            yield each


def _files_of(dotted: str, folder: Path, sources: Sources) -> list[Path]:
    """Return the project files that run when a module is imported from a folder."""
    files = []
    for part in dotted.split("."):
        folder = folder / part
        files += [file for file in (folder / "__init__.py", folder.parent / f"{part}.py") if file in sources.code][:1]
    return files
