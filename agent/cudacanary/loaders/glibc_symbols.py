"""Replay the checks that glibc makes once the files are chosen: symbol versions, then the symbols themselves."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.binaries.elf import ElfFile, Import
from cudacanary.binaries.errors import BadBinary
from cudacanary.loaders.trace import DRIVER_LIBRARIES, Fault, FaultKind, Library, damaged
from cudacanary.messages import listing, say
from cudacanary.model.finding import Step
from cudacanary.text import shorten

# "nccl" is enough to tie two C names to one library; "_ZN" and "cu" are not.
_FAMILY_PREFIX = 4
# A library from another release can lack thousands of symbols, and each is compared with all that were found.
_ATTRIBUTED_LIMIT = 50
_DRIVER_SYMBOL = re.compile(rb"cu[A-Z]|nvml")

Sealed = Callable[[Library, list[Library]], bool]
"""Tells whether a library's C++ symbols are sure to be in the libraries that it links, so need no lookup.

They are most of a framework's imports.
"""


class Linked(Struct, eq=False):
    library: Library
    file: ElfFile
    dependencies: "dict[str, Linked | None]"
    """What each DT_NEEDED name resolved to."""


class _Corrupt(Exception):
    def __init__(self, culprit: Linked, error: BadBinary) -> None:
        self.library, self.error = culprit.library, error


def link_faults(
    objects: Iterable[Linked], scope: Sequence[Linked] | None, step: Step, is_sealed: Sealed | None = None
) -> list[Fault]:
    """Return the objects' missing versions and symbols. Without a `scope` to search, check only the versions."""
    faults = []
    found: list[tuple[bytes, Linked]] = []
    undefined = {}
    for user in objects:
        try:
            if version_faults := list(_version_faults(user, step)):
                faults += version_faults
            elif scope:
                undefined[user] = _resolve(user, _imports(user, is_sealed), scope, found)
        except BadBinary as error:
            faults.append(damaged(user.library, error, step))
        except _Corrupt as corrupt:
            faults.append(damaged(corrupt.library, corrupt.error, step))
    # Deepest first, the order in which the loader meets them.
    return faults + [f for user in reversed(undefined) for f in _symbol_faults(user, undefined[user], found, step)]


def _version_faults(user: Linked, step: Step) -> Iterator[Fault]:
    lacking = defaultdict(list)
    for need in user.file.version_needs.values():
        if not need.weak and (provider := user.dependencies.get(need.library)):
            try:
                versions = provider.file.versions
            except BadBinary as error:
                raise _Corrupt(provider, error) from error
            # A library with no versions at all causes only a warning.
            if versions and need.version not in versions.values():
                lacking[provider].append(need.version)
    for provider, wanted in lacking.items():
        named = [say("version {version}", version=version) for version in wanted]
        yield replace(_incompatible(user, provider, named, step), symbol_versions=tuple(wanted))


def _imports(user: Linked, is_sealed: Sealed | None) -> list[Import]:
    others = [other.library for other in user.dependencies.values() if other]
    return user.file.c_imports if is_sealed and is_sealed(user.library, others) else user.file.imports


def _resolve(
    user: Linked, imports: list[Import], scope: Sequence[Linked], found: list[tuple[bytes, Linked]]
) -> list[Import]:
    """Add resolved imports to `found` and return the rest. Any provider will do, so the latest is asked first."""
    order, undefined, provider = list(scope), [], user
    try:
        for symbol in imports:
            expected = user.dependencies.get(symbol.library) if symbol.library else None
            for provider in (expected, *order) if expected else order:
                if provider.file.provides(symbol):
                    found.append((symbol.name, provider))
                    if provider is not order[0] and provider is not expected:
                        order.remove(provider)
                        order.insert(0, provider)
                    break
            else:
                if not _DRIVER_SYMBOL.match(symbol.name) or not user.dependencies.keys() & DRIVER_LIBRARIES:
                    undefined.append(symbol)
    except BadBinary as error:
        raise _Corrupt(provider, error) from error
    return undefined


def _symbol_faults(
    user: Linked, undefined: list[Import], found: list[tuple[bytes, Linked]], step: Step
) -> Iterator[Fault]:
    complete = bool(undefined) and _is_complete(user, set())
    lacking = defaultdict(list)
    for symbol in undefined[:_ATTRIBUTED_LIMIT]:
        expected = user.dependencies.get(symbol.library) if symbol.library else None
        if expected or complete:  # otherwise it may belong to a library that is missing
            lacking[expected or _likely_provider(symbol, user, found)].append(symbol.name.decode(errors="replace"))
    if len(lacking) > 1:  # the library that lacks the others most likely lacks these too
        lacking.pop(None, None)
    for expected, wanted in lacking.items():
        named = [shorten(name, 80) for name in wanted]
        yield replace(_incompatible(user, expected, named, step), symbols=tuple(wanted))


def _is_complete(user: Linked, seen: set[Linked]) -> bool:
    seen.add(user)
    others = (other for name, other in user.dependencies.items() if name not in DRIVER_LIBRARIES)
    return all(other and (other in seen or _is_complete(other, seen)) for other in others)


def _likely_provider(symbol: Import, user: Linked, found: list[tuple[bytes, Linked]]) -> Linked | None:
    """Guess an unversioned symbol's library, which ELF does not record, from its name or the most similar symbol."""
    word = symbol.name.decode(errors="replace").lstrip("_").lower()
    stems = {name.removeprefix("lib").partition(".")[0].lower(): other for name, other in user.dependencies.items()}
    if namesakes := [stem for stem in stems if len(stem) >= _FAMILY_PREFIX and word.startswith(stem)]:
        return stems[max(namesakes, key=len)]
    similar = [pair for pair in found if pair[0][:_FAMILY_PREFIX] == symbol.name[:_FAMILY_PREFIX]]
    nearest = max(similar, key=lambda pair: _shared_length(pair[0], symbol.name), default=None)
    return nearest[1] if nearest else None


def _shared_length(first: bytes, second: bytes) -> int:
    return sum(takewhile(bool, map(int.__eq__, first, second)))


def _incompatible(user: Linked, provider: Linked | None, wanted: Sequence[object], step: Step) -> Fault:
    name, symbols = user.library.name, listing(wanted, 2)
    if not provider:
        evidence = say("{user} needs {symbols}, which no loaded library has", user=name, symbols=symbols)
        return Fault(FaultKind.INCOMPATIBLE, name, evidence, step, (user.library,), user.library)
    library = provider.library
    evidence = say("{user} needs {symbols}, which {file} lacks", user=name, symbols=symbols, file=library.path)
    return Fault(FaultKind.INCOMPATIBLE, library.name, evidence, step, (library, user.library), user.library)
