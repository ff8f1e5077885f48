"""Other packages' copies of the DLLs that a framework imports with, where they would not do in place of its own.

Windows binds a name to the first DLL of that name in the process. A rival is no finding: it does harm only once loaded.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import PeFile
from cudacanary.binaries.versions import pe_version
from cudacanary.checks.facts import Facts
from cudacanary.checks.windows.msvc_runtime import NEW_MUTEX
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import MSVC_RUNTIME, Library
from cudacanary.model.finding import Step
from cudacanary.sentences import windows as say
from cudacanary.sentences.lists import listing, paragraph
from cudacanary.sentences.message import Message
from cudacanary.text import dotted, numbers_in


class Rival(Struct, frozen=True):
    package: Package
    path: Path
    version: str | None
    own: Library
    """The copy that the framework loads when it is imported first."""
    own_version: str | None
    why: Message
    cannot_load: bool
    """Whether Windows is sure to refuse the framework with it. Wine loads a DLL that lacks a function."""


def rivals_of(facts: Facts) -> Iterator[Rival]:
    if facts.trace.fails_at_import:
        return
    for own in (library for library in facts.trace.libraries if library.step is Step.IMPORT):
        for record in facts.packages.named(own.name):
            if record.package not in (facts.build.package, facts.owner_of(own)):
                with contextlib.suppress(OSError, BadBinary):  # such a copy cannot be loaded first either
                    yield from _judged(facts, record, own)


def _judged(facts: Facts, record: RecordedFile, own: Library) -> Iterator[Rival]:
    asking = (lookup.needed_by for lookup in facts.trace.lookups if lookup.name == own.name)
    # The runtime's other files come from the same folder as the copy that wins.
    users = [user for user in dict.fromkeys(asking) if user and user.linker and not MSVC_RUNTIME.fullmatch(user.name)]
    facts.inventory.disk.note(record.path)
    with contextlib.closing(PeFile(record.path)) as copy, contextlib.closing(PeFile(own.path)) as usual:
        if copy.machine != usual.machine:
            return
        version, own_version = (pe_version(each) or dotted(each.file_version[:3]) or None for each in (copy, usual))
        lack = next(filter(None, (_lacks(copy, user) for user in users)), None)
    if why := lack or _other_release(facts, record, numbers_in(version or ""), own, users):
        yield Rival(record.package, record.path, version, own, own_version, why, cannot_load=bool(lack))


def _lacks(copy: PeFile, user: Library) -> Message | None:
    with contextlib.closing(PeFile(user.path)) as file:
        tables = file.imports.get(copy.path.name.lower(), [])
        lacking = [symbol for symbol in file.symbols(tables) if not copy.address_of(symbol)]
    names = (f"#{each}" if isinstance(each, int) else each[:80].decode("latin-1") for each in lacking)
    return say.RIVAL_LACKS(user=user.name, symbols=listing(names, 2)) if lacking else None


def _other_release(
    facts: Facts, record: RecordedFile, version: tuple[int, ...], own: Library, users: list[Library]
) -> Message | None:
    found, usual = version[:2], numbers_in(own.version or "")[:2]
    if not found or not usual or found == usual:
        return None
    if own.name == "msvcp140.dll" and found < NEW_MUTEX <= usual:
        if user := next((user for user in users if user.linker >= NEW_MUTEX), None):
            linked = say.LINKED_BY(user=user.name, toolset=dotted(user.linker), file=record.path)
            return paragraph([linked, say.KNOWN_TO_CRASH()])
    elif own.name.startswith("cudnn"):
        parts = (library.name for library in facts.trace.libraries if library.name.startswith("cudnn"))
        if not all(facts.packages.claims(record.path.with_name(part)) for part in parts):
            return say.CUDNN_MIXED()
        if found < usual:
            return say.CUDNN_OLDER(build=facts.build)
    return None
