"""Find the code that a project keeps away from some releases, and the names that it patches into libraries."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

# A condition with one of these words may keep its code away from a release, a system or a device that lacks something.
_TESTS_SUPPORT = re.compile(
    r"(?i)hasattr|getattr|\bdir\(|vers|_ver\b|(?<!cuda\.is_)available|signature|argspec|supports?_|has_|legacy|older"
    r"|newer|platform|os\.name|\b(is_|use_)?[a-z]+_?(ge|gt|le|lt|v)?_?\d+(_\d+)+\b|\bis_\w*\d"
)
_NAMED_AS_FLAG = re.compile(r"[A-Z_\d]{3,}|\w*(is|has|use|enable|available|support|new|old)\w*")
# A flag can be made from another, as in `V = parse(__version__); OLD = V < 2`.
_ROUNDS = 3


class Guards:
    """Tells whether a condition tests what a library supports, directly or through a flag such as HAS_NEW_API."""

    def __init__(self, nodes: Mapping[Path, list[ast.AST]]) -> None:
        """`nodes` are all the nodes of each file."""
        self._flags = {file: _flags_in(own) for file, own in nodes.items()}
        exported = {name for names in self._flags.values() for name in names if _NAMED_AS_FLAG.fullmatch(name)}
        for names in self._flags.values():
            names.update(exported)

    def is_guard(self, test: ast.AST, file: Path) -> bool:
        return _is_guard(text_of(test), self._flags[file])


def text_of(node: ast.AST) -> str:
    """Return an expression's code. One that cannot be written out counts as a guard."""
    try:
        return ast.unparse(node)
    except (ValueError, RecursionError):
        return "hasattr"


def patched_names(nodes: list[ast.AST]) -> Iterator[str]:
    """Yield the attributes that a file may give to objects other than `self`."""
    sets_any = False
    for node in nodes:
        match node:
            case ast.Attribute(value, name, ast.Store() | ast.Del()) if getattr(value, "id", None) != "self":
                yield name
            case ast.Call(ast.Name("setattr"), [_, ast.Constant(str(name)), *_]):
                yield name
            case ast.Call(ast.Name("setattr"), [target, *_]):
                sets_any |= getattr(target, "id", None) != "self"
    if sets_any:  # as in a loop over a table of names
        yield from (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))


def _is_guard(text: str, flags: set[str]) -> bool:
    return "TYPE_CHECKING" in text or bool(_TESTS_SUPPORT.search(text) or flags.intersection(re.findall(r"\w+", text)))


def _flags_in(nodes: list[ast.AST]) -> set[str]:
    """Return a file's variables, attributes and functions whose value depends on what a library supports."""
    flags: set[str] = set()
    derived: list[tuple[str, list[str]]] = []
    for node in nodes:
        match node:
            case ast.Assign(targets, ast.Compare() | ast.BoolOp() | ast.UnaryOp() | ast.Subscript() as value):
                derived.append((text_of(value), _names_in(targets)))
            case ast.Assign(targets, ast.Call() | ast.Attribute() as value) if _TESTS_SUPPORT.search(text_of(value)):
                flags.update(_names_in(targets))
            case ast.If(test, body, orelse) if names := _given_constants([*body, *orelse]):
                derived.append((text_of(test), names))
            case ast.Try(body, handlers, orelse):
                flags.update(_given_constants([*body, *orelse, *(each for one in handlers for each in one.body)]))
            case ast.FunctionDef(name, _, body) if (
                isinstance(body[-1], ast.Return | ast.If | ast.Try) and len(body) < 6
            ):
                derived.append((text_of(body[-1]) if _gives_truth(body[-1]) else "", [name]))
    for _ in range(_ROUNDS):
        flags.update([name for text, names in derived if _is_guard(text, flags) for name in names])
    return flags


def _gives_truth(statement: ast.stmt) -> bool:
    values = [node.value for node in ast.walk(statement) if isinstance(node, ast.Return)]
    kinds = (ast.Compare, ast.BoolOp, ast.UnaryOp, ast.Constant)
    return any(isinstance(each, kinds) or (each and text_of(each).startswith("hasattr")) for each in values)


def _given_constants(statements: Iterable[ast.stmt]) -> list[str]:
    constant = (each for each in statements if isinstance(each, ast.Assign) and isinstance(each.value, ast.Constant))
    return _names_in(target for each in constant for target in each.targets)


def _names_in(targets: Iterable[ast.expr]) -> list[str]:
    parts = (part for target in targets for part in getattr(target, "elts", [target]))
    return [name for part in parts if (name := getattr(part, "id", None) or getattr(part, "attr", None))]
