"""The Visual C++ runtime is missing, for another processor, or older than a binary needs."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, FaultKind, Library
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, Reinstall, Remedy, Upgrade
from cudacanary.sentences import windows as say
from cudacanary.sentences.lists import listing, paragraph
from cudacanary.sentences.message import Message
from cudacanary.text import dotted, numbers_in

_EDITIONS = {"10": "2010", "11": "2012", "12": "2013"}
_DOWNLOAD = "https://aka.ms/vs/17/release/vc_redist.x64.exe"
# Code from this toolset on crashes in an older msvcp140.dll when it locks a std::mutex.
NEW_MUTEX = (14, 40)


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    if faults := [f for f in remaining.faults if MSVC_RUNTIME.fullmatch(f.name) and not _is_the_frameworks(facts, f)]:
        yield Explanation(_failing(facts, faults), faults)
    elif (runtime := facts.trace.loaded("msvcp140.dll")) and (finding := _older(facts, runtime)):
        yield Explanation(finding)


def _is_the_frameworks(facts: Facts, fault: Fault) -> bool:
    return any(record.package is facts.build.package for record in facts.packages.named(fault.name))


def _failing(facts: Facts, faults: list[Fault]) -> Finding:
    build, fault = facts.build, next((fault for fault in faults if fault.suspects), faults[0])
    if not fault.suspects:
        message = say.RUNTIME_MISSING(len(faults), build=build, names=listing((each.name for each in faults), 1))
        # A package's runtime can be too old to have that file at all.
        runtime = facts.trace.loaded("msvcp140.dll")
        copy = runtime if runtime and facts.owner_of(runtime) else None
        culprit, remedy = FileRef(fault.name), _remedy(facts, fault.name, copy, outdated=True)
    else:
        copy = fault.suspects[0]
        message = _what_is_wrong(facts, fault, copy)
        culprit, remedy = (
            FileRef(str(copy.path)),
            _remedy(facts, fault.name, copy, outdated=fault.kind is FaultKind.INCOMPATIBLE),
        )
    finding = from_faults(Kind.MSVC_RUNTIME, message, faults, [culprit], remedy)
    return replace(finding, outside_environment=isinstance(remedy, Advice))


def _what_is_wrong(facts: Facts, fault: Fault, copy: Library) -> Message:
    build = facts.build
    if fault.kind is FaultKind.MISSING:
        attempts = (attempt for lookup in facts.trace.lookups for attempt in lookup.attempts)
        refusal = next(attempt.refusal for attempt in attempts if attempt.path == copy.path and attempt.refusal)
        return say.RUNTIME_REFUSED(build=build, refusal=refusal(say.THE_ONLY(name=fault.name)))
    if fault.kind is FaultKind.DAMAGED:
        return say.RUNTIME_DAMAGED(build=build, name=fault.name)
    found = f"{fault.name} {copy.version}" if copy.version else fault.name
    return say.RUNTIME_TOO_OLD(build=build, found=found)


def _older(facts: Facts, runtime: Library) -> Finding | None:
    """The finding for a runtime older than a binary's toolset, which Microsoft does not support."""
    users = [lookup.needed_by for lookup in facts.trace.lookups if lookup.name == runtime.name and lookup.needed_by]
    user = max((user for user in users if user.linker[:1] == (14,)), key=lambda user: user.linker, default=None)
    found = numbers_in(runtime.version or "")[:2]
    # Each Visual Studio takes ten minors.
    if not user or found[:1] != (14,) or found[1] // 10 >= user.linker[1] // 10:
        return None
    needed, crashes = dotted((14, user.linker[1] // 10 * 10)), found < NEW_MUTEX <= user.linker
    detail = say.LINKED_BY(user=user.name, toolset=dotted(user.linker), file=runtime.path)
    if crashes:
        detail = paragraph([detail, say.KNOWN_TO_CRASH()])
    return Finding(
        Kind.MSVC_RUNTIME,
        Severity.WARNING if crashes else Severity.NOTE,
        say.LOADS_OLDER_RUNTIME(build=facts.build, needed=needed, version=runtime.version),
        (FileRef(str(runtime.path)),),
        _remedy(facts, runtime.name, runtime, outdated=True, at_least=needed),
        (detail,),
        step=Step.IMPORT,
    )


def _remedy(facts: Facts, name: str, copy: Library | None, *, outdated: bool, at_least: str | None = None) -> Remedy:
    if lost_by := [record.package for record in facts.packages.named(name) if not record.exists]:
        return Reinstall(lost_by[0].ref)
    if copy and (owner := facts.owner_of(copy)):
        return Upgrade(owner.ref, at_least) if outdated else Reinstall(owner.ref)
    match = MSVC_RUNTIME.fullmatch(name)
    year = _EDITIONS.get(match[2]) if match else None
    download = say.OLD_REDISTRIBUTABLE(year=year) if year else say.REDISTRIBUTABLE(address=_DOWNLOAD)
    windows = facts.inventory.host.windows_folder(facts.inventory.variables)
    if copy and copy in facts.trace.libraries and not copy.path.is_relative_to(windows):
        return Advice(say.DELETE_AND_INSTALL(file=copy.path, download=download))
    return Advice(say.INSTALL_OR_REPAIR(download=download))
