"""The Visual C++ runtime is missing, for another processor, or older than a binary needs."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, FaultKind, Library
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.text import dotted, listing, numbers_in

_EDITIONS = {"10": "2010", "11": "2012", "12": "2013"}
_DOWNLOAD = "https://aka.ms/vs/17/release/vc_redist.x64.exe"
# Code from this toolset on crashes in an older msvcp140.dll when it locks a std::mutex.
_NEW_MUTEX = (14, 40)


def check(case: Case) -> Iterator[Finding]:
    if faults := case.claim(lambda fault: MSVC_RUNTIME.fullmatch(fault.name) and not _is_the_frameworks(case, fault)):
        yield _failing(case, faults)
    elif (runtime := case.trace.loaded("msvcp140.dll")) and runtime.version:
        yield from _older(case, runtime)


def _is_the_frameworks(case: Case, fault: Fault) -> bool:
    return any(record.package is case.build.package for record in case.packages.named(fault.name))


def _failing(case: Case, faults: list[Fault]) -> Finding:
    fault = next((fault for fault in faults if fault.suspects), faults[0])
    copy = fault.suspects[0] if fault.suspects else None
    needs = f"{case.build} needs the Visual C++ runtime"
    if not copy:
        title = f"{needs}: {listing((fault.name for fault in faults), 1)} {'are' if faults[1:] else 'is'} missing"
        # A runtime that is too old to have that file at all.
        runtime = case.trace.loaded("msvcp140.dll")
        copy = runtime if runtime and case.packages.owner(runtime.path) else None
    elif fault.kind is FaultKind.MISSING:
        refusal = next(a.refusal for k in case.trace.lookups for a in k.attempts if a.path == copy.path and a.refusal)
        title = f"{needs}, but the only {fault.name} {refusal}"
    elif fault.kind is FaultKind.DAMAGED:
        title = f"{needs}, but {fault.name} is damaged"
    else:
        title = f"{case.build} needs a newer Visual C++ runtime than {fault.name} {copy.version or ''}".rstrip()
    fix = _fix(case, fault.name, copy, outdated=fault.kind is FaultKind.INCOMPATIBLE or not fault.suspects)
    finding = case.finding("msvc-runtime", title, faults, [copy.path if fault.suspects and copy else fault.name], fix)
    return replace(finding, machine_wide=not fix.commands)


def _older(case: Case, runtime: Library) -> Iterator[Finding]:
    """Microsoft supports a runtime only from the toolset's version on. Each Visual Studio takes ten minors."""
    users = [lookup.needed_by for lookup in case.trace.lookups if lookup.name == runtime.name and lookup.needed_by]
    user = max((user for user in users if user.linker[:1] == (14,)), key=lambda user: user.linker, default=None)
    found = numbers_in(runtime.version or "")[:2]
    if not user or found[0] != 14 or found[1] // 10 >= user.linker[1] // 10:
        return
    needed = dotted((14, user.linker[1] // 10 * 10))
    crashes = found < _NEW_MUTEX <= user.linker
    yield Finding(
        "msvc-runtime",
        Severity.WARNING if crashes else Severity.NOTE,
        f"{case.build} needs the Visual C++ runtime {needed} or later, but loads msvcp140.dll {runtime.version}",
        f"{user.name} was linked by toolset {dotted(user.linker)}, and {runtime.path} is the copy that wins."
        + (" That pairing is known to crash, often as error 1114." if crashes else ""),
        (str(runtime.path),),
        _fix(case, runtime.name, runtime, outdated=True, at_least=needed),
        case.build.name,
        Step.IMPORT,
    )


def _fix(case: Case, name: str, copy: Library | None, *, outdated: bool, at_least: str | None = None) -> Fix:
    if listed := [record.package for record in case.packages.named(name) if not record.path.exists()]:
        return case.advisor.reinstall(listed[0])
    if copy and (owner := case.packages.owner(copy.path)):
        return case.advisor.upgrade(owner, at_least) if outdated else case.advisor.reinstall(owner)
    match = MSVC_RUNTIME.fullmatch(name)
    year = _EDITIONS.get(match[2]) if match else None
    install = f"the x64 Visual C++ {year} Redistributable from Microsoft" if year else f"Microsoft's {_DOWNLOAD}"
    windows = case.inventory.host.windows_folder(case.inventory.variables)
    if copy and copy in case.trace.libraries and not copy.path.is_relative_to(windows):
        return Fix(f"Delete {copy.path}, which hides the system's copy, and install {install}")
    return Fix(f"Install or repair {install}")
