"""Read what a project does with the names that it imports: attributes, calls and overridden methods.

Each fact becomes a path from a module, such as `.Image.LINEAR` or `.Trainer(tokenizer=)`. probes/scripts/look_up.py
describes the paths and tests them. Whatever the syntax leaves in doubt is left out.
"""

import ast
import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.inventory.project.guards import Guards, patched_names, text_of
from cudacanary.model.imports import Import

Function = ast.FunctionDef | ast.AsyncFunctionDef
# Libraries call methods with such names, so the project need not.
_HOOK = re.compile(r"__.*|forward|call|build|setup|step|reset|.*_(step|hook|dataloader)|(on|compute|configure)_.*")
# Any other decorator with arguments may register what it decorates, as a web framework's routes do.
_ONLY_WRAPS = re.compile(r"no_grad|enable_grad|inference_mode|autocast|cache|dataclass|wraps|jit|compile|deprecat")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_MAY_BIND = (ast.Name, ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.MatchAs, ast.ExceptHandler, *_SCOPES)


class Chain(Struct, frozen=True):
    """An expression that starts at an import and goes on through attributes and calls."""

    root: Import
    path: str

    def then(self, step: str) -> "Chain":
        return Chain(self.root, self.path + step)


class Use(Struct, frozen=True):
    chain: Chain
    file: Path
    line: int
    owner: str | None
    """The function, class or method that must be used for this to run, or None at a file's top level."""


class _Scope(Struct):
    """The names of a file, a class or a function, each with all that is assigned to it there."""

    parent: "_Scope | None"
    values: dict[str, list[Chain | ast.expr | None]]
    owner: str | None = None
    is_class: bool = False
    base: Chain | None = None
    """In a class and its methods, the class's only base, if that is a library's."""
    attributes: Mapping[str, "tuple[ast.expr, _Scope]"] = field(default_factory=dict)
    """In a method, the attributes of `self` that the whole project assigns just once."""


class UseReader:
    """Collects the uses of all of a project's files, and works out which of them anything can reach."""

    def __init__(self, trees: Mapping[Path, list[ast.stmt]]) -> None:
        self._uses: list[Use] = []
        self._references: dict[str | None, set[str]] = defaultdict(set)
        self.overridden: dict[Chain, set[str]] = defaultdict(set)
        """The names of the methods that the project overrides in each of the libraries' classes."""
        nodes = {file: [node for each in body for node in ast.walk(each)] for file, body in trees.items()}
        self._guards, self._patched = Guards(nodes), {name for own in nodes.values() for name in patched_names(own)}
        everywhere = [node for own in nodes.values() for node in own]
        attributes = (node for node in everywhere if isinstance(node, ast.Attribute))
        self._assignments = Counter(node.attr for node in attributes if not isinstance(node.ctx, ast.Load))
        # A function can assign these from afar.
        self._shared = {
            name for node in everywhere if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
        }
        for self._file, body in trees.items():
            with contextlib.suppress(RecursionError):  # generated code can nest without end
                self._block(body, _Scope(None, _values_in(body)))

    @cached_property
    def reached_names(self) -> set[str]:
        """The names that the files' top levels refer to, directly or through functions and classes of those names."""
        names = set(self._references[None])
        for name in (waiting := list(names)):  # the list grows during the loop
            waiting += (new := self._references[name] - names)
            names |= new
        return names

    def uses(self) -> Iterator[tuple[Use, bool]]:
        """Yield each use, and whether the project refers to the code that holds it."""
        for use in self._uses:
            if self._patched.isdisjoint(re.findall(r"\.(\w+)", use.chain.path)):
                yield use, self.reached_names.issuperset(use.owner.split(".") if use.owner else ())

    def _is_guard(self, test: ast.AST) -> bool:
        return self._guards.is_guard(test, self._file)

    def _block(self, statements: Iterable[ast.stmt], scope: _Scope) -> None:
        for statement in statements:
            self._visit(statement, scope)
            # After a return under a guard, the rest is for the other releases. Raising leaves no other way.
            if isinstance(statement, ast.If | ast.Try) and self._leaves_early(statement):
                return

    def _leaves_early(self, statement: ast.If | ast.Try) -> bool:
        is_guarded = bool(statement.handlers) if isinstance(statement, ast.Try) else self._is_guard(statement.test)
        branches = [*statement.body, *statement.orelse]
        return is_guarded and any(isinstance(node, ast.Return | ast.Continue) for node in _own_nodes(branches))

    def _visit(self, node: ast.AST, scope: _Scope) -> None:
        match node:
            case ast.Name() | ast.Constant():  # the commonest, and they hold no other node of interest
                self._note(node, scope)
            case ast.Attribute(value):
                self._note(node, scope)
                self._visit(value, scope)
            case ast.Try(handlers=[_, *_]) | ast.TryStar():
                self._try(node, scope)
            case ast.If(test) | ast.IfExp(test) | ast.While(test) if self._is_guard(test):
                pass
            case ast.BoolOp() | ast.Assert() if self._is_guard(node):
                pass
            case ast.With(items) if any(re.search("suppress|raises", text_of(item)) for item in items):
                pass
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._function(node, scope)
            case ast.ClassDef():
                self._class(node, scope)
            case ast.Lambda(arguments, body):
                self._visit(body, replace(scope, parent=scope, values=_parameters(arguments), is_class=False))
            case ast.AnnAssign(value=value):  # an annotation may never be evaluated
                if value:
                    self._visit(value, scope)
            case _:
                self._note(node, scope)
                for _, value in ast.iter_fields(node):
                    children = value if isinstance(value, list) else [value]
                    if children and isinstance(children[0], ast.stmt):
                        self._block(children, scope)
                        continue
                    for child in (child for child in children if isinstance(child, ast.AST)):
                        self._visit(child, scope)

    def _try(self, node: ast.AST, scope: _Scope) -> None:
        """Count a `try` that handles no missing name or argument as ordinary code, and leave out any other."""
        handled = " ".join(text_of(each.type) if each.type else "Exception" for each in getattr(node, "handlers", ()))
        if not re.search(r"\b(Base)?Exception\b|Attribute|Type|Import|Module|Runtime", handled):
            self._block(getattr(node, "body", ()), scope)

    def _note(self, node: ast.AST, scope: _Scope) -> None:
        match node:
            case ast.Name(name, ast.Load()) | ast.Constant(str(name)) if name.isidentifier():
                self._references[_last(scope.owner)].add(name)
            case ast.alias(name, str()):  # the project then uses it under another name
                self._references[_last(scope.owner)].add(name)
            case ast.Attribute(_, name, ast.Load()):
                self._references[_last(scope.owner)].add(name)
                # An instance may get its data at any time, so only its methods are judged, where they are called.
                if (chain := self._chain(node, scope)) and "()" not in chain.path:
                    self._add(chain, node.end_lineno or node.lineno, scope)
            case ast.Call(function, arguments, keywords) if chain := self._chain(function, scope):
                names = sorted(each.arg or "**" for each in keywords)
                count = "*" if any(isinstance(each, ast.Starred) for each in arguments) else str(len(arguments))
                for keyword in (each for each in keywords if each.arg):
                    self._add(chain.then(f"({keyword.arg}=)"), keyword.lineno, scope)
                self._add(chain.then(f"({','.join([count, *names])})"), function.end_lineno or node.lineno, scope)

    def _add(self, chain: Chain, line: int, scope: _Scope) -> None:
        self._uses.append(Use(chain, self._file, line, scope.owner))

    def _function(self, node: Function, scope: _Scope) -> None:
        for expression in (*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)):
            self._visit(expression, scope)
        # A decorator may register the function, and a library or Python itself may call a method.
        is_called_for_us = scope.is_class and _HOOK.fullmatch(node.name)
        if is_called_for_us or _is_registered(node):
            owner = scope.owner
        else:
            owner = f"{scope.owner}.{node.name}" if scope.owner else node.name
        self._block(node.body, _scope_of(node, scope, owner))

    def _class(self, node: ast.ClassDef, scope: _Scope) -> None:
        for expression in (*node.decorator_list, *node.bases):
            self._visit(expression, scope)
        base = self._chain(node.bases[0], scope) if len(node.bases) == 1 else None
        owner = scope.owner if _is_registered(node) else f"{scope.owner}.{node.name}" if scope.owner else node.name
        attributes: dict[str, tuple[ast.expr, _Scope]] = {}
        inside = _Scope(scope, _values_in(node.body), owner, True, base, attributes)
        methods = [each for each in node.body if isinstance(each, Function)]
        for method in methods:
            once = [each for each in _assignments_to_self(method.body) if self._assignments[each[0]] == 1]
            own = _scope_of(method, inside, owner) if once else inside
            attributes |= {name: (value, own) for name, value in once}
            if base and (parameters := _overriding(method)):
                self._add(base.then(f"<{method.name}({parameters})>"), method.lineno, inside)
        if base:
            self.overridden[base].update(method.name for method in methods)
        self._block(node.body, inside)

    def _chain(self, node: ast.AST | Chain | None, scope: _Scope, depth: int = 0) -> Chain | None:
        """Return the library's object that an expression stands for, if it can only be that."""
        match node:
            case _ if depth > 20:  # as in `x = x.next`
                return None
            case Chain():
                return node
            case ast.Name(name):
                holder: _Scope | None = scope
                while holder and (name not in holder.values or (holder.is_class and holder is not scope)):
                    holder = holder.parent
                values = holder.values[name] if holder else []
                if name in self._shared and not (values and isinstance(values[0], Chain)):
                    return None
                return self._chain(values[0], holder, depth + 1) if holder and len(set(values)) == 1 else None
            case ast.Attribute(ast.Name("self"), name):
                return self._chain(*scope.attributes[name], depth + 1) if name in scope.attributes else None
            case ast.Attribute(ast.Call(ast.Name("super")), name):
                return scope.base and (scope.base if name == "__init__" else scope.base.then(f"().{name}"))
            case ast.Attribute(value, name) if not name.startswith("__"):
                return (chain := self._chain(value, scope, depth + 1)) and chain.then(f".{name}")
            case ast.Call(function):
                return (chain := self._chain(function, scope, depth + 1)) and chain.then("()")
        return None


def _is_registered(node: Function | ast.ClassDef) -> bool:
    return any(
        isinstance(each, ast.Call) and not _ONLY_WRAPS.search(text_of(each.func)) for each in node.decorator_list
    )


def _last(owner: str | None) -> str | None:
    return owner and owner.rpartition(".")[2]


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield these nodes and all below them, except the insides of functions and classes."""
    waiting = list(nodes)
    for node in waiting:  # the list grows during the loop
        yield node
        waiting += () if isinstance(node, _SCOPES) else ast.iter_child_nodes(node)


def _assignments_to_self(statements: Iterable[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for statement in statements:
        match statement:
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value):
                yield name, value
            case ast.If() | ast.With() | ast.For():
                yield from _assignments_to_self([*statement.body, *getattr(statement, "orelse", ())])


def _scope_of(function: Function, around: _Scope, owner: str | None) -> _Scope:
    values = _values_in(function.body) | _parameters(function.args)
    is_method = around.is_class
    base, attributes = (around.base, around.attributes) if is_method else (None, {})
    return _Scope(around, values, owner, False, base, attributes)


def _parameters(arguments: ast.arguments) -> dict[str, list[Chain | ast.expr | None]]:
    return {each.arg: [None] for each in ast.walk(arguments) if isinstance(each, ast.arg)}


def _values_in(body: list[ast.stmt]) -> dict[str, list[Chain | ast.expr | None]]:
    """Return all that each name is bound to in one scope. None stands for a value that is not followed."""
    values: dict[str, list[Chain | ast.expr | None]] = defaultdict(list)
    assigned: dict[ast.AST, ast.expr] = {}
    for node in (node for node in _own_nodes(body) if isinstance(node, _MAY_BIND)):
        match node:
            case ast.Name(name, context):
                if not isinstance(context, ast.Load):
                    values[name].append(assigned.get(node))
            case ast.Import(aliases):
                for each in aliases:
                    top = each.name.partition(".")[0]
                    chain = Chain(Import(each.name), "") if each.asname else Chain(Import(top), "")
                    values[each.asname or top].append(chain)
            case ast.ImportFrom(module, aliases, level):
                for each in aliases:
                    is_absolute = module and not level
                    chain = Chain(Import(module or "", each.name), f".{each.name}")
                    values[each.asname or each.name].append(chain if is_absolute else None)
            case ast.Assign([ast.Name() as target], value) | ast.AnnAssign(
                ast.Name() as target, _, ast.expr() as value
            ):
                assigned[target] = value
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name) | ast.MatchAs(_, str(name)):
                values[name].append(None)
            case ast.ExceptHandler(_, str(name)):
                values[name].append(None)
    return dict(values)


def _overriding(method: Function) -> str | None:
    """Return a plain method's parameters after `self`, each optional one with `=`, or None if it is of no interest."""
    given = method.args
    positional = [each.arg for each in (*given.posonlyargs, *given.args)][1:]
    if method.decorator_list or method.name.startswith("__") or (given.vararg and given.kwarg):
        return None
    required = len(positional) - len(given.defaults)
    names = [name + "=" * (number >= required) for number, name in enumerate(positional)]
    names += ["*"] * bool(given.vararg) + [f"/{each.arg}" for each in given.kwonlyargs] + ["**"] * bool(given.kwarg)
    return ",".join(["self", *names])
