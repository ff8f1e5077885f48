"""The order in which each of a project's programs imports packages, with its own modules followed."""

import ast
from collections.abc import Iterator
from pathlib import Path

from cudacanary.inventory.project.import_lines import IS_MAIN, statements_in
from cudacanary.inventory.project.sources import Sources
from cudacanary.model.imports import Import, Origin

_Line = tuple[ast.Import | ast.ImportFrom, bool]
"""A statement, and whether it is sure to run."""


def import_orders(sources: Sources) -> dict[Path, list[Import]]:
    """For each file that no other imports. An import that may not be made is `ON_DEMAND`."""
    code = {path: statements_in(text) for path, text in sources.code.items()}
    orders: dict[Path, list[Import]] = {}
    imported: set[Path] = set()
    for program in code:
        if program in imported:
            continue
        order, seen = orders.setdefault(program, []), {program}
        stack = [_imports(program, code[program], sources, is_sure=True, is_main=True)]
        while stack:  # no recursion, since a chain of modules can be long
            if (step := next(stack[-1], None)) is None:
                stack.pop()
            elif isinstance(step, Import):
                order.append(step)
            elif (module := step[0]) not in seen:
                seen.add(module)
                stack.append(_imports(module, code[module], sources, is_sure=step[1], is_main=False))
        imported |= seen - {program}
    return {program: order for program, order in orders.items() if program not in imported}


def _imports(
    file: Path, statements: list[ast.stmt], sources: Sources, *, is_sure: bool, is_main: bool
) -> Iterator[Import | tuple[Path, bool]]:
    """Its imports of packages, and the project's files that it imports. Those in functions come last."""
    functions: list[ast.AST] = []
    lines = list(_lines(list(statements), functions, is_sure=is_sure, is_main=is_main))
    for function in functions:  # it grows
        lines += _lines(list(ast.iter_child_nodes(function)), functions, is_sure=False, is_main=is_main)
    around = [*(folder for folder in file.parents if folder.is_relative_to(sources.folder)), sources.folder / "src"]
    for line, sure in lines:
        origin, level = Origin.PROJECT if sure else Origin.ON_DEMAND, getattr(line, "level", 0)
        for alias in line.names:
            each = Import(alias.name, None, origin, str(file))
            if isinstance(line, ast.ImportFrom) and line.module:
                each = Import(line.module, None if alias.name == "*" else alias.name, origin, str(file))
            folders = file.parents[level - 1 : level] if level else around
            if own := next(filter(None, (_files_of(each.dotted, folder, sources) for folder in folders)), None):
                yield from ((path, sure) for path in own)
            elif not level:
                yield each


def _lines(nodes: list[ast.AST], functions: list[ast.AST], *, is_sure: bool, is_main: bool) -> Iterator[_Line]:
    for node in nodes:
        match node:
            case ast.Import() | ast.ImportFrom():
                yield node, is_sure
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                functions.append(node)
            case ast.If(ast.Compare(ast.Name("__name__")) as test) if ast.unparse(test) == IS_MAIN:
                yield from _lines([*node.body] if is_main else [], functions, is_sure=is_sure, is_main=is_main)
            case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")) | ast.expr():
                pass
            case _:
                yield from _lines(list(ast.iter_child_nodes(node)), functions, is_sure=False, is_main=is_main)


def _files_of(dotted: str, folder: Path, sources: Sources) -> list[Path]:
    """The project's files that run for a module's import from a folder."""
    files = []
    for part in dotted.split("."):
        folder = folder / part
        files += [file for file in (folder / "__init__.py", folder.parent / f"{part}.py") if file in sources.code][:1]
    return files
