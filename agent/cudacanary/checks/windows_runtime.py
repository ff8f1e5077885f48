"""Checks of the Visual C++ runtime, and of other packages' copies of the DLLs that a framework needs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.binaries.binary import pe_version
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import PeFile
from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, FaultKind, Library
from cudacanary.messages import Message, Sentence, listing, paragraph, say, say_plural
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import Advice, Reinstall, Remedy, Upgrade
from cudacanary.system.files.resources import table
from cudacanary.text import dotted, numbers_in

_EDITIONS = {"10": "2010", "11": "2012", "12": "2013"}
_DOWNLOAD = table("downloads.toml")["others"]["visual-cpp"]
# Code from this toolset on crashes in an older msvcp140.dll when it locks a std::mutex.
_NEW_MUTEX = (14, 40)


class Rival(Struct, frozen=True):
    """Another package's copy of a DLL that the framework imports, which would not work in place of its own.

    Windows binds a name to the first DLL loaded under it. The copy does harm only once loaded, so it is no finding.
    """

    package: Package
    path: Path
    version: str | None
    own: Library
    """The copy that the framework loads when it is imported first."""
    own_version: str | None
    why: Message
    cannot_load: bool
    """Whether Windows is sure to refuse the framework with it. Wine loads a DLL that lacks a function."""


def wrong_msvc_runtime(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a Visual C++ runtime that is missing, for another processor, or older than a binary needs."""
    if faults := [
        f for f in remaining.faults if MSVC_RUNTIME.fullmatch(f.name) and not _ships_with_framework(facts, f)
    ]:
        yield Explanation(_failing(facts, faults), faults)
    elif (runtime := facts.trace.loaded("msvcp140.dll")) and (finding := _older_than_toolset(facts, runtime)):
        yield Explanation(finding)


def rivals_of(facts: Facts) -> Iterator[Rival]:
    if facts.trace.fails_at_import:
        return
    for own in (library for library in facts.trace.libraries if library.step is Step.IMPORT):
        for record in facts.packages.named(own.name):
            if record.package not in (facts.build.package, facts.owner_of(own)):
                with contextlib.suppress(OSError, BadBinary):  # such a copy cannot be loaded first either
                    yield from _as_rival(facts, record, own)


def _ships_with_framework(facts: Facts, fault: Fault) -> bool:
    return any(record.package is facts.build.package for record in facts.packages.named(fault.name))


def _failing(facts: Facts, faults: list[Fault]) -> Finding:
    build, fault = facts.build, next((fault for fault in faults if fault.suspects), faults[0])
    if not fault.suspects:
        message = say_plural(
            "{build} needs the Visual C++ runtime: {names} is missing",
            "{build} needs the Visual C++ runtime: {names} are missing",
            len(faults),
            build=build,
            names=listing((each.name for each in faults), 1),
        )
        # A package's runtime can be too old to have that file at all.
        runtime = facts.trace.loaded("msvcp140.dll")
        copy = runtime if runtime and facts.owner_of(runtime) else None
        culprit, remedy = FileRef(fault.name), _remedy(facts, fault.name, copy, outdated=True)
    else:
        copy = fault.suspects[0]
        message = _what_is_wrong(facts, fault, copy)
        culprit = FileRef(str(copy.path))
        remedy = _remedy(facts, fault.name, copy, outdated=fault.kind is FaultKind.INCOMPATIBLE)
    finding = from_faults(Kind.MSVC_RUNTIME, message, faults, [culprit], remedy)
    return replace(finding, outside_environment=isinstance(remedy, Advice))


def _what_is_wrong(facts: Facts, fault: Fault, copy: Library) -> Message:
    build = facts.build
    if fault.kind is FaultKind.MISSING:
        attempts = (attempt for lookup in facts.trace.lookups for attempt in lookup.attempts)
        refusal = next(attempt.refusal for attempt in attempts if attempt.path == copy.path and attempt.refusal)
        reason = refusal(say("the only {name}", name=fault.name))
        return say("{build} needs the Visual C++ runtime, but {refusal}", build=build, refusal=reason)
    if fault.kind is FaultKind.DAMAGED:
        return say("{build} needs the Visual C++ runtime, but {name} is damaged", build=build, name=fault.name)
    found = f"{fault.name} {copy.version}" if copy.version else fault.name
    return say("{build} needs a newer Visual C++ runtime than {found}", build=build, found=found)


def _older_than_toolset(facts: Facts, runtime: Library) -> Finding | None:
    """Report a runtime that is older than a binary's toolset, which Microsoft does not support."""
    users = [lookup.needed_by for lookup in facts.trace.lookups if lookup.name == runtime.name and lookup.needed_by]
    user = max((user for user in users if user.linker[:1] == (14,)), key=lambda user: user.linker, default=None)
    found = numbers_in(runtime.version or "")[:2]
    # Each Visual Studio release spans ten minor versions.
    if not user or found[:1] != (14,) or found[1] // 10 >= user.linker[1] // 10:
        return None
    needed, crashes = dotted((14, user.linker[1] // 10 * 10)), found < _NEW_MUTEX <= user.linker
    template = Sentence("{build} needs the Visual C++ runtime {needed} or later, but loads msvcp140.dll {version}")
    message = template(build=facts.build, needed=needed, version=runtime.version)
    severity, culprits = Severity.WARNING if crashes else Severity.NOTE, (FileRef(str(runtime.path)),)
    remedy = _remedy(facts, runtime.name, runtime, outdated=True, at_least=needed)
    detail = _toolset_detail(user, runtime.path, crashes=crashes)
    return Finding(Kind.MSVC_RUNTIME, severity, message, culprits, remedy, (detail,), step=Step.IMPORT)


def _toolset_detail(user: Library, runtime: Path, *, crashes: bool) -> Message:
    template = Sentence("{user} was linked by toolset {toolset}, and {file} is the copy that wins.")
    detail = template(user=user.name, toolset=dotted(user.linker), file=runtime)
    return paragraph([detail, say("That pairing is known to crash, often as error 1114.")]) if crashes else detail


def _remedy(facts: Facts, name: str, copy: Library | None, *, outdated: bool, at_least: str | None = None) -> Remedy:
    if lost_by := [record.package for record in facts.packages.named(name) if not record.exists]:
        return Reinstall(lost_by[0].ref)
    if copy and (owner := facts.owner_of(copy)):
        return Upgrade(owner.ref, at_least) if outdated else Reinstall(owner.ref)
    match = MSVC_RUNTIME.fullmatch(name)
    download = say("Microsoft's {address}", address=_DOWNLOAD)
    if match and (year := _EDITIONS.get(match[2])):
        download = say("the x64 Visual C++ {year} Redistributable from Microsoft", year=year)
    windows = facts.inventory.host.windows_folder(facts.inventory.variables)
    if copy and copy in facts.trace.libraries and not copy.path.is_relative_to(windows):
        advice = Sentence("Delete {file}, which hides the system's copy, and install {download}")
        return Advice(advice(file=copy.path, download=download))
    return Advice(say("Install or repair {download}", download=download))


def _as_rival(facts: Facts, record: RecordedFile, own: Library) -> Iterator[Rival]:
    asking = (lookup.needed_by for lookup in facts.trace.lookups if lookup.name == own.name)
    # The runtime's other files come from the same folder as the copy that wins.
    users = [user for user in dict.fromkeys(asking) if user and user.linker and not MSVC_RUNTIME.fullmatch(user.name)]
    facts.inventory.disk.note(record.path)
    with contextlib.closing(PeFile(record.path)) as copy, contextlib.closing(PeFile(own.path)) as usual:
        if copy.machine != usual.machine:
            return
        version, own_version = (pe_version(each) or dotted(each.file_version[:3]) or None for each in (copy, usual))
        lack = next(filter(None, (_missing_symbols(copy, user) for user in users)), None)
    if why := lack or _other_release(facts, record, numbers_in(version or ""), own, users):
        yield Rival(record.package, record.path, version, own, own_version, why, cannot_load=bool(lack))


def _missing_symbols(copy: PeFile, user: Library) -> Message | None:
    with contextlib.closing(PeFile(user.path)) as file:
        tables = file.imports.get(copy.path.name.lower(), [])
        lacking = [symbol for symbol in file.symbols(tables) if not copy.address_of(symbol)]
    names = (f"#{each}" if isinstance(each, int) else each[:80].decode("latin-1") for each in lacking)
    if not lacking:
        return None
    return say("That copy lacks {symbols}, which {user} needs (error 127).", user=user.name, symbols=listing(names, 2))


def _other_release(
    facts: Facts, record: RecordedFile, version: tuple[int, ...], own: Library, users: list[Library]
) -> Message | None:
    found, usual = version[:2], numbers_in(own.version or "")[:2]
    if not found or not usual or found == usual:
        return None
    if own.name == "msvcp140.dll" and found < _NEW_MUTEX <= usual:
        if user := next((user for user in users if user.linker >= _NEW_MUTEX), None):
            return _toolset_detail(user, record.path, crashes=True)
    elif own.name.startswith("cudnn"):
        parts = (library.name for library in facts.trace.libraries if library.name.startswith("cudnn"))
        if not all(facts.packages.claims(record.path.with_name(part)) for part in parts):
            return say("The rest of cuDNN then comes from another release, which can end in a missing symbol.")
        if found < usual:
            return say("That cuDNN is older than the one that {build} comes with.", build=facts.build)
    return None
