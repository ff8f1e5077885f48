"""Read a project's imports of third-party packages with `ast`, in the order in which each program makes them."""

import ast
import functools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct, field

from cudacanary.inventory.project.preparations import Call, Reader, Unknown
from cudacanary.inventory.project.sources import Sources
from cudacanary.model.imports import Import, Origin, Preparation, Setup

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


def outline_of(file: Path, statements: list[ast.stmt], project: Path) -> list[Step]:
    """Return a file's steps in order, with the imports inside functions last."""
    walk = _Walk(Reader(file, project))
    steps = list(walk.steps(statements, Origin.PROJECT, only_as_program=False))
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


def statements_in(code: str) -> list[ast.stmt]:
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
        own = sources.top_modules.union(*(sources.own_modules[folder] for folder in sources.folders_above(path)))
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

    @functools.cache  # many programs import the same modules
    def steps_of(module: Path, is_sure: bool) -> list[Import | Preparation | Unknown | Call | tuple[Path, bool]]:
        return list(_steps(module, outlines[module], sources, is_sure=is_sure, is_main=False))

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
                    stack.append(iter(steps_of(module, is_sure)))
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
    around = [*sources.folders_above(file), sources.folder / "src"]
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
        if part not in sources.names_on_paths:  # true of nearly every package, and far quicker than making paths
            break
        folder = folder / part
        files += [file for file in (folder / "__init__.py", folder.parent / f"{part}.py") if file in sources.code][:1]
    return files
