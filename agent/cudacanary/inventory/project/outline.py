"""Read a project file's imports, and the setup that it does before them, with `ast`."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.project.preparations import Call, Reader, Unknown
from cudacanary.model.imports import Origin, Preparation

_UNINDENTED_IMPORT = re.compile(r"(?m)^(?:from [\w.]+ import \([^)]*\)|(?:import|from) .*)")
_IS_MAIN = "__name__ == '__main__'"


class Line(Struct, frozen=True):
    """`import module`, or `from module import name` with `level` dots before the module."""

    module: str
    name: str | None
    level: int


class Step(Struct, frozen=True):
    what: Line | Preparation | Unknown | Call
    origin: Origin | None
    """PROJECT if the step is sure to run, ON_DEMAND in a function, and None under `try`, `with` or `if`."""
    only_as_program: bool


def outline_of(file: Path, code: str, project: Path) -> list[Step]:
    """Return a file's steps in order, with the imports inside functions last."""
    walk = _Walk(Reader(file, project))
    steps = list(walk.steps(_statements_in(code), Origin.PROJECT, only_as_program=False))
    for function, origin, only_as_program in walk.functions:  # the list grows during the loop
        inside = walk.steps(function.body, origin and Origin.ON_DEMAND, only_as_program=only_as_program)
        steps += [step for step in inside if isinstance(step.what, Line)]
    return steps


class _Walk:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.functions: list[tuple[ast.FunctionDef | ast.AsyncFunctionDef, Origin | None, bool]] = []

    def steps(self, nodes: Iterable[ast.AST], origin: Origin | None, *, only_as_program: bool) -> Iterator[Step]:
        for node in nodes:
            match node:
                case ast.Import() | ast.ImportFrom():
                    self._reader.note_import(node)
                    yield from (Step(line, origin, only_as_program) for line in _lines_of(node))
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    self.functions.append((node, origin, only_as_program))
                    if origin is not Origin.ON_DEMAND and (inside := self._setup_in(node)):
                        supplied = tuple(s.supplies for s in inside if isinstance(s, Unknown) and s.supplies)
                        yield Step(Call(node.name, defines=True, supplies=supplied), origin, only_as_program)
                case ast.ClassDef():
                    yield from self.steps(node.body, origin, only_as_program=only_as_program)
                case ast.If(ast.Compare(ast.Name("__name__")) as test) if ast.unparse(test) == _IS_MAIN:
                    yield from self.steps(node.body, origin, only_as_program=True)
                case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")) | ast.expr():
                    pass
                case ast.Assign() | ast.AugAssign() | ast.Expr():
                    if origin is not Origin.ON_DEMAND:
                        yield from (Step(each, origin, only_as_program) for each in self._prepared_by(node, origin))
                case _:
                    yield from self.steps(ast.iter_child_nodes(node), None, only_as_program=only_as_program)

    def _prepared_by(self, statement: ast.AST, origin: Origin | None) -> Iterator[Preparation | Unknown | Call]:
        """Yield a statement's setup steps. A variable that is set under a condition is `Unknown`."""
        for each in self._reader.preparations(statement):
            is_variable = isinstance(each, Preparation) and each.action in ("set", "default")
            yield Unknown() if is_variable and not origin else each
        match statement:
            case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(attr=name))):
                yield Call(name)

    def _setup_in(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[Preparation | Unknown]:
        statements = (node for node in ast.walk(function) if isinstance(node, ast.Expr | ast.Assign))
        plain_names = (ast.Name, ast.Tuple)  # these assign a function's locals, not the module's names
        preparing = (each for each in statements if not isinstance(getattr(each, "targets", [None])[0], plain_names))
        return [each for statement in preparing for each in self._reader.preparations(statement)]


def _lines_of(statement: ast.Import | ast.ImportFrom) -> Iterator[Line]:
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            yield Line(statement.module, None if alias.name == "*" else alias.name, statement.level)
        else:
            yield Line(alias.name, None, getattr(statement, "level", 0))


def _statements_in(code: str) -> list[ast.stmt]:
    """Parse a file. If it is half written or needs a later Python, parse only its unindented import lines."""
    if (whole := _parsed(code)) is not None:
        return whole
    return [statement for line in _UNINDENTED_IMPORT.findall(code) for statement in _parsed(line) or ()]


def _parsed(code: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # invalid escapes are the project's business
            return ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
