"""The import statements of a project's files, read with `ast`."""

import ast
import re
import warnings
from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.inventory.project.sources import Sources
from cudacanary.model.imports import Import, Origin

_UNINDENTED_IMPORT = re.compile(r"(?m)^(?:from [\w.]+ import \([^)]*\)|(?:import|from) .*)")
IS_MAIN = "__name__ == '__main__'"


def imports_in(sources: Sources) -> list[Import]:
    """Each once. One that some file makes at its top counts as made there."""
    found: dict[str, Import] = {}
    anywhere = {name for names in sources.own_modules.values() for name in names}
    for path, code in sources.code.items():
        folders = (folder for folder in path.parents if folder.is_relative_to(sources.folder))
        own = sources.top_modules.union(*(sources.own_modules[folder] for folder in folders))
        above: list[str] = []
        for line in _unguarded(statements_in(code), Origin.PROJECT):
            if (top := line.module.partition(".")[0]) in own:
                continue
            # A file that changes sys.path may mean a module of that name elsewhere in the project.
            each = replace(line, origin=Origin.ON_DEMAND) if top in anywhere and "sys.path" in code else line
            if each.key not in found or (each.is_wanted and not found[each.key].is_wanted):
                found[each.key] = replace(each, file=str(path), after=tuple(above))
            if each.is_wanted:
                above.append(each.key)
    return list(found.values())


def statements_in(code: str) -> list[ast.stmt]:
    """A file's statements. Where it is half written, or for a later Python, its plain import lines still count."""
    if (whole := _parsed(code)) is not None:
        return whole
    return [statement for line in _UNINDENTED_IMPORT.findall(code) for statement in _parsed(line) or ()]


def _parsed(code: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # of invalid escapes, which are the project's business
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _unguarded(statements: list[ast.stmt], origin: Origin) -> Iterator[Import]:
    """The imports that nothing guards. Under `try`, `with` or `if`, the project is ready to do without one."""
    for statement in statements:
        match statement:
            case ast.Import(names):
                yield from (Import(alias.name, origin=origin) for alias in names)
            case ast.ImportFrom(str(module), names, 0):
                yield from (Import(module, None if alias.name == "*" else alias.name, origin) for alias in names)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from _unguarded(statement.body, Origin.ON_DEMAND)
            case ast.ClassDef():
                yield from _unguarded(statement.body, origin)
            case ast.If(ast.Compare(ast.Name("__name__")) as test) if ast.unparse(test) == IS_MAIN:
                yield from _unguarded(statement.body, origin)
