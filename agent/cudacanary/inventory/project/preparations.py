"""Work out how a statement affects later imports: it may set a variable, change sys.path or patch a module.

Only constants and the usual ways to build a path are evaluated. None of the project's code is run.
"""

import ast
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cudacanary.inventory.variables.activation import dotenv_values
from cudacanary.model.imports import Preparation
from cudacanary.system.files.disk import UNWATCHED

# Probes choose the GPU and stay offline themselves. The rest do not affect imports, and would cost an interpreter.
_IGNORED_VARIABLES = re.compile(
    r"CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)|\w+_(OFFLINE|LOG_LEVEL|NUM_THREADS)|TOKENIZERS_PARALLELISM|WANDB_\w+"
    r"|MASTER_(ADDR|PORT)|PYTHONHASHSEED|HOME"
)
_MAY_PREPARE = re.compile(
    r"(environ\.(setdefault|update|pop)|putenv|load_dotenv|sys\.(path|modules)\.(insert|append|extend|update|setdefault)"
    r"|addsitedir|setattr|chdir)$"
)
_PATH_OR_ENVIRON = re.compile(r"sys\.path|os\.environ")
_PATH_FUNCTIONS: dict[str, Callable[..., object]] = {
    "join": os.path.join,
    "joinpath": os.path.join,
    "dirname": os.path.dirname,
    "expanduser": os.path.expanduser,
    **dict.fromkeys(("Path", "str", "fspath", "as_posix"), lambda *parts: os.path.join(*parts or ".")),
    **dict.fromkeys(("abspath", "realpath", "normpath", "resolve", "absolute"), os.path.normpath),
    **dict.fromkeys(("getcwd", "cwd"), lambda: "."),
}


class Unknown(Struct, frozen=True):
    """A setup step whose effect cannot be worked out."""

    supplies: str | None = None
    """The module or attribute that the step patches in, if known."""


class Call(Struct, frozen=True):
    """A call of the named function or, with `defines`, the definition of a function that does some setup."""

    name: str
    defines: bool = False
    supplies: tuple[str, ...] = ()


class Reader:
    """Reads one file's statements in order, and remembers the strings assigned to its variables."""

    def __init__(self, file: Path, project: Path) -> None:
        self._file, self._project = file, project
        self._names = {"__file__": str(file)}
        self._modules: set[str] = set()
        self._names_for_environ = {"environ"}

    def note_import(self, statement: ast.Import | ast.ImportFrom) -> None:
        self._modules.update(alias.asname or alias.name.partition(".")[0] for alias in statement.names)
        aliases = (alias.asname for alias in statement.names if alias.name == "environ")
        self._names_for_environ.update(filter(None, aliases))

    def preparations(self, statement: ast.AST) -> Iterator[Preparation | Unknown]:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                if (text := self._text(value)) is not None:
                    self._names[name] = text
            case ast.Assign([ast.Subscript(table, key)], value) if self._dotted(table).endswith("environ"):
                yield from self._variable("set", key, value)
            case ast.Assign([ast.Subscript(table, key)]) if ast.unparse(table) == "sys.modules":
                yield Unknown(self._text(key))
            case ast.Assign([target]) | ast.AugAssign(target) if _PATH_OR_ENVIRON.match(ast.unparse(target)):
                yield Unknown()
            case ast.Assign([ast.Attribute(holder, attribute)]) if self._patches(holder):
                yield Unknown(attribute)
            case ast.Expr(ast.Call() as call) if _MAY_PREPARE.search(name := self._dotted(call.func)):
                yield from self._call(name, call)

    def _dotted(self, node: ast.expr) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        return ("environ" if first in self._names_for_environ else first) + dot + rest

    def _patches(self, holder: ast.expr) -> bool:
        """Return whether setting an attribute of `holder` patches a module. Switches like torch.backends do not."""
        dotted = ast.unparse(holder)
        return dotted.partition(".")[0] in self._modules and not re.search(r"backends|config|cudnn|^sys$", dotted)

    def _call(self, name: str, call: ast.Call) -> Iterator[Preparation | Unknown]:
        match name.split(".")[-2:], call.args:
            case ["environ", "setdefault"], [key, value]:
                yield from self._variable("default", key, value)
            case ["environ", "update"], [] | [ast.Dict()]:
                tables = [table for table in call.args if isinstance(table, ast.Dict)]
                pairs = [pair for table in tables for pair in zip(table.keys, table.values, strict=True)]
                for name_of, text_of in [*pairs, *((ast.Constant(word.arg), word.value) for word in call.keywords)]:
                    yield from self._variable("set", name_of, text_of)
            case ["path", "insert"], [_, folder]:
                yield from self._folder("prepend", folder)
            case ["path", "append"], [folder]:
                yield from self._folder("append", folder)
            case [*_, "load_dotenv"], [] if not call.keywords:
                for variable, text in dotenv_values(self._project / ".env", UNWATCHED).items():
                    known = ast.Constant(text if text and "$" not in text else None)
                    yield from self._variable("default", ast.Constant(variable), known) if text else ()
            case (["setattr"], [_, key, _]) | (["modules", "setdefault"], [key, _]):
                yield Unknown(self._text(key))
            case _:
                yield Unknown()

    def _variable(
        self, action: Literal["set", "default"], key: ast.expr | None, value: ast.expr
    ) -> Iterator[Preparation | Unknown]:
        name, text = self._text(key), self._text(value)
        if not (name and _IGNORED_VARIABLES.fullmatch(name)):
            yield Preparation(action, name, text) if name and "=" not in name and text is not None else Unknown()

    def _folder(self, action: Literal["prepend", "append"], value: ast.expr) -> Iterator[Preparation | Unknown]:
        """Yield a sys.path change. A relative folder is tried against the file's folder, then the project's."""
        if (text := self._text(value)) is None:
            yield Unknown()
            return
        candidates = (Path(os.path.normpath(start / text)) for start in (self._file.parent, self._project))
        folder = next(filter(os.path.isdir, candidates), None)
        # The project's own modules are known anyway, so their folder matters only if they shadow installed ones.
        if folder and folder != self._project and (action == "prepend" or not folder.is_relative_to(self._project)):
            yield Preparation(action, str(folder))

    def _text(self, node: ast.expr | None) -> str | None:
        try:
            text = self._evaluated(node)
        except (LookupError, TypeError, ValueError, RecursionError):
            return None
        return None if "\0" in text else text

    def _evaluated(self, node: ast.expr | None) -> str:
        """Evaluate an expression to a string. Raise LookupError if its value is unknown."""
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._names[name]
            case ast.BinOp(left, ast.Add(), right):
                return self._evaluated(left) + self._evaluated(right)
            case ast.BinOp(left, ast.Div(), right):
                return os.path.join(self._evaluated(left), self._evaluated(right))
            case ast.Attribute(path, "parent"):
                return os.path.normpath(os.path.join(self._evaluated(path), os.pardir))
            case ast.Subscript(ast.Attribute(path, "parents"), ast.Constant(int(number))) if number < 20:
                return os.path.normpath(os.path.join(self._evaluated(path), *[os.pardir] * (number + 1)))
            case ast.Call(ast.Name(name), arguments):
                return str(_PATH_FUNCTIONS[name](*map(self._evaluated, arguments)))
            case ast.Call(ast.Attribute(holder, name), arguments):
                is_method = ast.unparse(holder) not in ("os", "os.path", "osp", "path", "pathlib", "Path")
                operands = [holder, *arguments] if is_method else arguments
                return str(_PATH_FUNCTIONS[name](*map(self._evaluated, operands)))
        raise LookupError
