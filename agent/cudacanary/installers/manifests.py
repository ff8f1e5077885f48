"""Edit the text of a project's manifest and of the files that hold bounds. Comments and layout stay as they are."""

import contextlib
import functools
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tomlkit
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from cudacanary.errors import CanaryError
from cudacanary.inventory.project.holds import HOLD_LINE, MARK, HoldFile, Style, conda_pin
from cudacanary.inventory.project.lock import GroupKey
from cudacanary.masking import masked
from cudacanary.messages import say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.locks import Hold
from cudacanary.text import numbers_in, printable

Keys = tuple[str, ...]
# Poetry has no constraints. It solves for an optional group, and does not install it.
_POETRYS_GROUP = ("tool", "poetry", "group", "held")
# The keys that a lock file depends on, wherever they stand in a manager's tables.
_DECIDES_THE_LOCK = re.compile(
    r"(.*-)?dependenc(ies|y-groups|y-metadata)|constraints|sources?|index|resolution|pypi-options|exclude-newer|extras"
    r"|optional|(default|include)-groups|conflicts|environments|channels|platforms|system-requirements"
)
_HOLDS_TABLES = re.compile(r"tool|project|workspace|uv|poetry|pdm|pixi|group|feature|target")
_POETRYS_CONDITION = re.compile(r"'(markers|platform|python)':")
_SPECIFIERS = re.compile(r"(?:\s*,?\s*(?:[<>=!~]=|[<>])\s*[\w.*+!]+)+")


def with_holds(
    file: HoldFile, text: str, holds: Iterable[Hold], bounds: Mapping[tuple[str, Ecosystem], str] = {}
) -> str:
    """Return a file's text with exactly these holds. `bounds` are further ones, for a trial. Raises CanaryError."""
    entries = [(h.name, h.ecosystem, f"<={h.version}", f"{MARK}: {printable(masked(h.reason))}") for h in holds]
    entries = [entry for entry in entries if entry[:2] not in bounds]
    entries += [(name, ecosystem, versions, "") for (name, ecosystem), versions in bounds.items()]
    if file.style is not Style.PIXI:
        entries = [entry for entry in entries if (entry[1] is Ecosystem.CONDA) == (file.style is Style.CONDA)]
    rest = HOLD_LINE.sub("", text)
    if file.style in (Style.PIP, Style.CONDA):
        lines = [f"{name}{versions}  # {comment}\n" for name, _, versions, comment in entries]
        return "".join([rest, "\n" if lines and rest[-1:] not in "\n" else "", *lines])

    def change(document: Any) -> None:
        for name, ecosystem, versions, comment in entries:
            _add_bound(document, _place_of_bounds(file, ecosystem), name, versions, comment)
        if file.style is Style.POETRY and entries:
            _table(document, _POETRYS_GROUP).setdefault("optional", True)
        for ecosystem in Ecosystem if rest != text else ():
            _drop_if_empty(document, _place_of_bounds(file, ecosystem))

    return _edited(rest, change) if entries or rest != text else text


def with_conda_pins(text: str, going: Iterable[Hold], coming: Iterable[Hold], more: Iterable[str] = ()) -> str:
    """Return the text of conda's file `pinned`, with one set of holds in place of another, and `more` lines."""
    old, new = ([conda_pin(each) for each in holds if each.ecosystem is Ecosystem.CONDA] for holds in (going, coming))
    lines = [*(line for line in text.splitlines() if line not in old), *new, *more]
    return text if lines == text.splitlines() else "".join(f"{line}\n" for line in lines)


def allowing(text: str, name: str, version: str) -> str:
    """Return a manifest whose own requirement on a package allows a version, such as 2.5.1 or 2.5.*."""
    first = version.removesuffix(".*")

    def change(document: Any) -> None:
        for container, key in _requirements_on(document, name):
            entry = container[key]
            if isinstance(container, list):
                if not Requirement(entry).specifier.contains(first, prereleases=True):
                    bound = f"=={version}" if "==" in str(Requirement(entry).specifier) else f">={first}"
                    container[key] = _SPECIFIERS.sub(bound, str(entry), count=1)
                continue
            owner, field = (entry, "version") if isinstance(entry, dict) else (container, key)
            lowest = re.match(r"\s*(==?|[>~^]=?)?\s*(\d.*)", str(owner.get(field, "")))
            if lowest and numbers_in(lowest[2]) > numbers_in(version):
                owner[field] = f"=={version}" if lowest[1] in (None, "=", "==") else f">={first}"

    return _edited(text, change)


def without_requirement(text: str, name: str) -> str:
    def change(document: Any) -> None:
        for container, key in reversed(list(_requirements_on(document, name))):
            del container[key]

    return _edited(text, change)


def with_requirement(file: HoldFile, text: str, name: str, ecosystem: Ecosystem) -> str:
    """Return a manifest in which the project requires one more package."""

    def change(document: Any) -> None:
        if file.style is Style.PIXI:
            key = "dependencies" if ecosystem is Ecosystem.CONDA else "pypi-dependencies"
            _table(document, (*_pixis_tables(file), key))[name] = "*"
        elif file.style is Style.POETRY and "dependencies" not in document.get("project", {}):
            _table(document, ("tool", "poetry", "dependencies"))[name] = "*"
        else:
            _table(document, ("project",)).setdefault("dependencies", []).append(name)

    return _edited(text, change)


def with_needs_of(file: HoldFile, text: str, earlier: str) -> str:
    """Return a manifest with the requirements, sources and holds of an earlier one. All else in it stays."""
    holds, old = file.holds_in(earlier), _parsed(with_holds(file, earlier, ()))
    merged = _edited(with_holds(file, text, ()), lambda document: _take_needs(document, (), old))
    return with_holds(file, merged, holds)


def declared_groups(text: str) -> dict[GroupKey, dict[str, bool]]:
    """Return the packages that each extra and each group names, and whether each is needed on every system."""
    data = _parsed(text).unwrap()
    poetry, pdm = (data.get("tool", {}).get(tool, {}) for tool in ("poetry", "pdm"))
    extras = data.get("project", {}).get("optional-dependencies", {}) | poetry.get("extras", {})
    groups = data.get("dependency-groups", {}) | pdm.get("dev-dependencies", {})
    groups |= {name: each.get("dependencies", {}) for name, each in poetry.get("group", {}).items()}
    lists = {(True, name): each for name, each in extras.items()} | {(False, n): each for n, each in groups.items()}
    return {key: dict(_needs_in(each)) for key, each in lists.items() if key[1] != _POETRYS_GROUP[-1]}


def _needs_in(group: Any) -> Iterator[tuple[str, bool]]:
    for each in group:
        if name := _name_in(each):
            has_condition = ";" in each or (isinstance(group, dict) and _POETRYS_CONDITION.search(str(group[each])))
            yield name, not has_condition


def _take_needs(document: Any, keys: Keys, old: Any, *, is_named: bool = False) -> None:
    """Copy what decides the lock into one table. `is_named` says that the user chose its keys, as for features."""

    def table() -> Any:  # a table that is spread over the file has to be looked up again after each change
        return functools.reduce(lambda parent, key: parent.get(key, {}), keys, document)

    for key in dict.fromkeys([*table(), *old]):
        if _DECIDES_THE_LOCK.fullmatch(key) and not is_named:
            _take(table() or _table(document, keys), old, key)
        elif (is_named or _HOLDS_TABLES.fullmatch(key)) and isinstance(table().get(key, old.get(key)), dict):
            was_there, names = key in table(), key in ("group", "feature", "target") and not is_named
            _take_needs(document, (*keys, key), old.get(key, {}), is_named=names)
            if key in table() and not table()[key] and not (was_there and key in old):
                del table()[key]


def _take(table: Any, old: Any, key: str) -> None:
    """Make one key as it was. In a list or a table, the entries that are the same keep their places and comments."""
    now, then = table.get(key), old.get(key)
    if now == then:
        return
    if then is None:
        del table[key]
    elif isinstance(now, dict) and isinstance(then, dict):
        for each in dict.fromkeys([*now, *then]):
            _take(now, then, each)
    elif isinstance(now, list) and all(isinstance(each, str) for each in (*now, *then)):
        missing = [each for each in then if each not in now]
        for position in reversed([position for position, each in enumerate(now) if each not in then]):
            if same := next((each for each in missing if _name_in(each) == _name_in(now[position])), None):
                now[position] = missing.pop(missing.index(same))
            else:
                del now[position]
        for each in missing:
            now.insert(min(then.index(each), len(now)), each)
    else:
        table[key] = then


def _requirements_on(table: Any, name: str, *, is_inside: bool = False) -> Iterator[tuple[Any, Any]]:
    """Yield the list or table, and the index or key, of each of the project's own requirements on a package."""
    for key, value in table.items():
        lists_needs = is_inside or re.fullmatch(r"((optional|dev|pypi)-)?dependencies|dependency-groups", key)
        if is_inside and canonicalize_name(key) == name and not isinstance(value, list):
            yield table, key
        elif lists_needs and isinstance(value, list):
            yield from ((value, position) for position, each in enumerate(value) if _name_in(each) == name)
        elif isinstance(value, dict) and not is_inside:
            yield from _requirements_on(value, name, is_inside=bool(lists_needs))


def _name_in(requirement: object) -> str | None:
    with contextlib.suppress(InvalidRequirement):
        return canonicalize_name(Requirement(requirement).name) if isinstance(requirement, str) else None
    return None


def _pixis_tables(file: HoldFile) -> Keys:
    return () if file.path.name == "pixi.toml" else ("tool", "pixi")


def _place_of_bounds(file: HoldFile, ecosystem: Ecosystem) -> Keys:
    if file.style is Style.PIXI:
        keys = ("constraints",) if ecosystem is Ecosystem.CONDA else ("pypi-options", "dependency-overrides")
        return *_pixis_tables(file), *keys
    if file.style is Style.UV:
        return *(() if file.path.name == "uv.toml" else ("tool", "uv")), "constraint-dependencies"
    return (
        (*_POETRYS_GROUP, "dependencies") if file.style is Style.POETRY else ("tool", "pdm", "resolution", "overrides")
    )


def _add_bound(document: Any, keys: Keys, name: str, versions: str, comment: str) -> None:
    if keys[-1] == "constraint-dependencies":
        array = _table(document, keys[:-1]).setdefault(keys[-1], tomlkit.array()).multiline(True)
        array.add_line(name + versions, comment=comment or None)
        return
    table = _table(document, keys)
    if name not in table:
        table[name] = tomlkit.string(versions).comment(comment) if comment else versions
    elif not comment:  # the user's own entry has no room for a hold, which would later be lifted with it
        table[name] = f"{table[name]},{versions}".removeprefix("*,")


def _table(document: Any, keys: Sequence[str]) -> Any:
    """Return a table under a heading of its own. An inline or dotted one can take neither a comment nor a table."""
    for key in keys:
        if key not in document or _lacks_a_heading(document, key):
            entries = document[key].unwrap() if key in document else {}
            document.pop(key, None)
            document[key] = tomlkit.table()
            document[key].update(entries)
        document = document[key]
    return document


def _lacks_a_heading(parent: Any, key: str) -> bool:
    body = getattr(parent.value if isinstance(parent, Table) else parent, "body", ())
    return isinstance(parent[key], InlineTable) or any(
        each and each.key == key and each.is_dotted() for each, _ in body
    )


def _drop_if_empty(table: Any, keys: Keys) -> None:
    if keys[0] not in table:
        return
    if keys[1:]:
        _drop_if_empty(table[keys[0]], keys[1:])
    value = table[keys[0]]
    if not value or (keys[0] == _POETRYS_GROUP[-1] and list(value) == ["optional"]):
        del table[keys[0]]


def _parsed(text: str) -> Any:
    try:
        return tomlkit.parse(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    except TOMLKitError as error:
        raise CanaryError(say("the project's manifest is not valid TOML: {error}", error=error)) from error


def _edited(text: str, change: Callable[[Any], None]) -> str:
    """Return the text after a change to its TOML, with the same line endings and byte order mark."""
    before = tomlkit.dumps(document := _parsed(text))
    try:
        change(document)
        # For some layouts, tomlkit writes something else than it holds.
        is_faithful = _filled(tomllib.loads(after := tomlkit.dumps(document))) == _filled(document.unwrap())
    except (TOMLKitError, LookupError, ValueError):
        is_faithful = False
    if not is_faithful:
        raise CanaryError(say("the project's manifest is laid out in a way that cannot be edited safely"))
    if after == before:
        return text
    after = after.strip("\n") + "\n" if after.strip() else ""
    return "\ufeff" * text.startswith("\ufeff") + (after.replace("\n", "\r\n") if "\r\n" in text else after)


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    """Return a table without its empty tables, which need not be written."""
    entries = {key: _filled(value) if isinstance(value, dict) else value for key, value in table.items()}
    return {key: value for key, value in entries.items() if value != {}}
