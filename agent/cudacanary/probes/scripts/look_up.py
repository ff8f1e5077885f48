"""Look a project's use of a library up in the installed release, without calling anything of the library's.

A use is a path from a module: steps such as `.name` and `()`, and then at most one of these.

    (name=)                 a call with that keyword
    (2,a,b)                 a call with two positional arguments and those keywords; `*` and `**` stand for more
    <name(self,a,b=)>       a subclass overrides the method `name`, with these parameters

This file must run on Python 3.5 with no other package.
"""

import ast
import difflib
import functools
import importlib
import importlib.util
import inspect
import os
import re
import types
import warnings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Iterable, Iterator, List, Optional, Set, Tuple

ENDING = re.compile(r"\(([^()]+)\)$|<(\w+)\((.*)\)>$")
NEW_NAME = re.compile(
    r"""(?i)\b(?:use|using|renamed to|replaced (?:by|with)|in favou?r of) (?:the )?[`'"]*([\w.]*\w)"""
)


class Unsure(Exception):
    """The look-up can tell neither way."""


class Lacks(Exception):
    """The release lacks what the use needs. `kind` says what `name` is."""

    def __init__(self, kind: str, name: str, of: "Any", offered: "Iterable[str]" = (), said: str = "") -> None:
        self.kind, self.name, self.offered, self.said = kind, name, list(offered), said
        self.module = of.__name__ if isinstance(of, types.ModuleType) else getattr(of, "__module__", None)

    def event(self, hint: "Optional[str]") -> "Dict[str, Any]":
        """Describe it, with the likely new name: from a message of either release, or the one that is most alike."""
        told = [name for name in NEW_NAME.findall(self.said) + [hint or ""] if name.split(".")[-1] in self.offered]
        alike = difflib.get_close_matches(self.name, [each for each in self.offered if each[0] != "_"], 2, 0.8)
        new_name = told[0] if told else alike[0] if len(alike) == 1 else None
        return {"kind": self.kind, "name": self.name, "new_name": new_name, "said": self.said, "module": self.module}


class Instance:
    """Stands for an object of a class, or of any of its subclasses."""

    def __init__(self, of: type) -> None:
        self.of = of


class Parameters:
    """What a function's own code takes. A wrapper's `__signature__` often claims less than it accepts."""

    def __init__(self, function: "Any", is_bound: bool) -> None:
        if not isinstance(function, types.FunctionType):
            raise Unsure
        code, self.function = function.__code__, function
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self.positional = list(names[is_bound : code.co_argcount])
        self.keywords = names[max(is_bound, getattr(code, "co_posonlyargcount", 0)) :]
        optional = names[code.co_argcount - len(function.__defaults__ or ()) : code.co_argcount]
        self.required = [
            each for each in names[is_bound:] if each not in optional + tuple(function.__kwdefaults__ or ())
        ]
        self.takes_more = bool(code.co_flags & inspect.CO_VARARGS)
        self.takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)

    def check_keyword(self, name: str) -> None:
        if name not in self.keywords and not self.takes_any:
            raise Lacks("keyword", name, self.function, self.keywords)

    def check_call(self, count: str, *keywords: str) -> None:
        if count == "*":
            return
        if int(count) > len(self.positional) and not self.takes_more:
            raise Lacks("count", count, self.function)
        if "**" not in keywords and all(each in self.keywords or self.takes_any for each in keywords):
            for name in set(self.required) - set(self.positional[: int(count)]) - set(keywords):
                raise Lacks("required", name, self.function)


def look_up(module: str, path: str, job: "Dict[str, Any]") -> "Optional[str]":
    """Raise Lacks or Unsure unless the use fits. Return the new name that a deprecation gives, if there is one."""
    ending = ENDING.search(path)
    thing, is_bound = importlib.import_module(module), False  # type: Any, bool
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for step in re.findall(r"\(\)|\w+", path[: ending.start()] if ending else path):
            thing, is_bound = (result_of(thing), False) if step == "()" else attribute_of(thing, step)
    if not ending:
        return next((name for each in said for name in NEW_NAME.findall(str(each.message))), None)
    if ending.group(2):
        overridden = job["overridden"].get(module + ":" + path[: ending.start()], [])
        check_override(thing, ending.group(2), ending.group(3).split(",")[1:], overridden, job["called"])
    elif ending.group(1).endswith("="):
        parameters_of(thing, is_bound).check_keyword(ending.group(1)[:-1])
        return renamed_keyword(thing, ending.group(1)[:-1])
    else:
        parameters_of(thing, is_bound).check_call(*ending.group(1).split(","))
    return None


def refusal_of(thing: "Any", name: str, error: ImportError) -> Exception:
    """Judge a `getattr`'s error. Only a placeholder's counts, since a lazy import may only lack a GPU here."""
    if error.__cause__ or error.__context__ or error.name or getattr(error, "guarded", None):
        return Unsure()
    return Lacks("refusal", getattr(thing, "__name__", name), thing, said=str(error))


def attribute_of(thing: "Any", name: str) -> "Tuple[Any, bool]":
    """Return an attribute, and whether it is a function that will get the instance as its first argument."""
    if isinstance(thing, Instance):
        return method_of(thing.of, name)
    if not isinstance(thing, (type, types.ModuleType)):  # its state is not the one that a running program would see
        raise Unsure
    try:
        return getattr(thing, name), False
    except AttributeError as error:
        if isinstance(thing, types.ModuleType) and is_submodule(thing, name):
            return importlib.import_module(thing.__name__ + "." + name), False
        raise Lacks("attribute", name, thing, dir(thing), str(error)) from None
    except ImportError as error:
        raise refusal_of(thing, name, error) from None


def is_submodule(module: "Any", name: str) -> bool:
    return hasattr(module, "__path__") and importlib.util.find_spec(module.__name__ + "." + name) is not None


def method_of(cls: type, name: str) -> "Tuple[Any, bool]":
    for holder in cls.__mro__:
        if name in vars(holder):
            found = vars(holder)[name]
            if isinstance(found, (staticmethod, classmethod)):
                return found.__func__, isinstance(found, classmethod)
            return found, True
    codes = [function.__code__ for function in functions_in(cls)]
    may_be_set = any(name in code.co_names + code.co_consts for code in codes)
    may_be_forwarded = any(code.co_name.startswith("__getattr") and "getattr" in code.co_names for code in codes)
    is_a_field = any(name in vars(holder).get("__annotations__", ()) for holder in cls.__mro__)
    if may_be_set or may_be_forwarded or is_a_field or any(name in vars(each) for each in subclasses_of(cls)):
        raise Unsure
    raise Lacks("attribute", name, cls, dir(cls))


def functions_in(cls: type) -> "List[Any]":
    members = (member for holder in cls.__mro__ for member in vars(holder).values())
    return [inspect.unwrap(member) for member in members if isinstance(member, types.FunctionType)]


def subclasses_of(cls: type) -> "Iterator[type]":
    direct = type.__subclasses__(cls)  # type: List[type]
    for each in direct:
        yield each
        yield from subclasses_of(each)


def is_plain_class(thing: "Any") -> bool:
    """Return whether calling it gives one of its own instances, through its `__init__`."""
    if isinstance(thing, type):
        try:
            hasattr(thing, "cudacanary")  # a placeholder for a class that cannot work refuses every attribute
        except ImportError as error:
            raise refusal_of(thing, "", error) from None
    makers = (type(thing).__call__, thing.__new__) if isinstance(thing, type) else None
    return makers is not None and not any(isinstance(each, types.FunctionType) for each in makers)


def result_of(thing: "Any") -> Instance:
    """Return what a call gives, going by the class or by the function's annotation."""
    if is_plain_class(thing):
        return Instance(thing)
    function = inspect.unwrap(getattr(thing, "__func__", thing))
    result = function.__annotations__.get("return") if isinstance(function, types.FunctionType) else None
    if isinstance(result, str):
        result = function.__globals__.get(result)
    if not isinstance(result, type) or result.__module__ in ("builtins", "typing") or inspect.isabstract(result):
        raise Unsure
    return Instance(result)


def parameters_of(thing: "Any", is_bound: bool) -> Parameters:
    if isinstance(thing, type):
        if not is_plain_class(thing):
            raise Unsure
        return Parameters(*method_of(thing, "__init__"))
    if isinstance(thing, types.MethodType):
        return Parameters(thing.__func__, True)
    return Parameters(thing, is_bound)


def renamed_keyword(thing: "Any", keyword: str) -> "Optional[str]":
    """Return the name that replaces a deprecated keyword, from a decorator's arguments or from a warning's text."""
    if isinstance(thing, type):
        functions = [method_of(thing, "__init__")[0]] + [
            each for each in functions_in(thing) if "init" in each.__name__
        ]
    else:
        functions = [getattr(thing, "__func__", thing)]
    for function in functions:
        enclosed = inspect.getclosurevars(function).nonlocals if function.__closure__ else {}
        texts = {name: value for name, value in enclosed.items() if isinstance(value, str)}
        if keyword in texts.values():
            return next((value for name, value in texts.items() if name.startswith("new")), None)
        for text in inspect.unwrap(function).__code__.co_consts[1:]:  # the first may be the docstring
            if isinstance(text, str) and "deprecat" in text.lower() and re.search(r"\b{}\b".format(keyword), text):
                return next(iter(NEW_NAME.findall(text)), None)
    return None


def check_override(
    cls: "Any", name: str, parameters: "List[str]", also_overridden: "List[str]", called: "Iterable[str]"
) -> None:
    """Check that an override takes what the class passes to it, in the methods that the project's calls lead to."""
    if not isinstance(cls, type):
        raise Unsure
    positional = [each.rstrip("=") for each in parameters if each[0] not in "*/"]
    keywords = positional + [each[1:] for each in parameters if each[0] == "/"]

    def surplus(call: "Any") -> "Optional[str]":
        if len(call.args) > len(positional) and "*" not in parameters:
            extra = call.args[len(positional)]
            return None if isinstance(extra, ast.Starred) else getattr(extra, "id", str(len(positional) + 1))
        unknown = (each.arg for each in call.keywords if each.arg and each.arg not in keywords)
        return None if "**" in parameters else next(unknown, None)

    functions = [each for each in functions_in(cls) if each.__name__ not in also_overridden]
    for caller in (each for each in functions if name in each.__code__.co_names):
        # A caller that looks at the method's signature, or handles a refusal, allows for old overrides.
        is_careful = {"signature", "TypeError", "getfullargspec"} & set(caller.__code__.co_names)
        is_replaced = inspect.unwrap(method_of(cls, caller.__name__)[0]) is not caller
        calls = (node for node in ast.walk(definition_of(caller)) if isinstance(node, ast.Call))
        lacking = [surplus(call) for call in calls if name_on_self(call.func) == name]
        if not lacking or not all(lacking) or is_careful or is_replaced:
            continue
        is_certain = len(lacking) > 1 or name in names_always_used(definition_of(caller))
        if is_certain and caller.__name__ in names_reached(functions, set(called) | {"__init__", "__call__"}):
            raise Lacks("parameter", lacking[0] or "", caller, said=name)


def names_reached(functions: "List[Any]", names: "Set[str]") -> "Set[str]":
    """Return these names, and those that the methods of these names always use on `self` in turn."""
    reached = (definition_of(each) for each in functions if each.__name__ in names)
    further = names.union(*map(names_always_used, reached))
    return names if further == names else names_reached(functions, further)


def names_always_used(node: "Any") -> "Iterator[str]":
    """Yield the attributes of `self` that are used below a node, other than under an `if` or a handler."""
    if name_on_self(node):
        yield node.attr
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, (ast.If, ast.IfExp, ast.ExceptHandler)):
            yield from names_always_used(child)


def name_on_self(node: "Any") -> "Optional[str]":
    return node.attr if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "self" else None


def definition_of(function: "Any") -> "Any":
    """Return a function's syntax tree, or an empty one if it has no source."""
    code = function.__code__
    named = definitions_in(code.co_filename).get(code.co_name, ()) if os.path.isfile(code.co_filename) else ()
    own = (node for node in named if code.co_firstlineno in [each.lineno for each in [node] + node.decorator_list])
    return next(own, ast.Pass())


@functools.lru_cache(None)
def definitions_in(file: str) -> "Dict[str, List[Any]]":
    found = {}  # type: Dict[str, List[Any]]
    with open(file, "rb") as source:
        for node in ast.walk(ast.parse(source.read())):
            if isinstance(node, ast.FunctionDef):
                found.setdefault(node.name, []).append(node)
    return found


def event_for(key: str, job: "Dict[str, Any]") -> "Dict[str, Any]":
    """Test a use, and return the event to log. `job` is as for try_imports.py."""
    module, _, path = key.partition(":")
    try:
        return {"worked": key, "hint": look_up(module, path, job)}
    except Lacks as lack:
        return {"lacks": key, "lack": lack.event(job["hints"].get(key))}
    except BaseException:  # this includes a failing import, which its own test reports
        return {"unsure": key}
