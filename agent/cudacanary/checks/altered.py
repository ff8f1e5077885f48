"""A library is not as its package installed it: deleted, damaged or swapped by hand."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.model.report import Finding, Severity
from cudacanary.text import listing, numbers_in


def check(case: Case) -> Iterator[Finding]:
    deleted: dict[Package, list[RecordedFile]] = defaultdict(list)
    changed: dict[Package, list[tuple[Library, RecordedFile]]] = defaultdict(list)
    for name in dict.fromkeys([*(fault.name for fault in case.unexplained), *(file.name for file in case.files)]):
        for record in case.packages.named(name):
            if not os.path.exists(record.path) and _is_in_use(case, record.package):
                deleted[record.package].append(record)
    suspects = {suspect.path for fault in case.unexplained for suspect in fault.suspects}
    unreadable = {fault.suspects[0].path for fault in case.unexplained if _is_unreadable(fault)}
    for library in case.files:
        claims = sorted(case.packages.claims(library.path), key=lambda record: record.package not in case.stack)
        # Packagers strip and patch files after recording them, so an untouched file needs a fault too.
        doubted = claims and (library.path in suspects or claims[0].touched)
        if doubted and (library.path in unreadable or all(r.differs(thorough=r.touched) for r in claims)):
            changed[claims[0].package].append((library, claims[0]))

    for package in dict.fromkeys([*deleted, *changed]):
        if package not in case.blamed:
            case.blamed.add(package)
            yield _finding(case, package, deleted[package], changed[package])


def check_undeclared(case: Case) -> Iterator[Finding]:
    """A package that the framework uses without requiring it, as CuPy does NVRTC, has lost a library.

    It comes after the requirements, because removing a required package also takes the files that it shares.
    """
    deleted: dict[Package, list[RecordedFile]] = defaultdict(list)
    for name in (fault.name for fault in case.unexplained if fault.kind is FaultKind.MISSING):
        before = case.last_good.libraries.get(name) if case.last_good else None
        for record in case.packages.named(name):
            if not os.path.exists(record.path) and (not before or before.owner == record.package.name):
                deleted[record.package].append(record)
    for package, records in deleted.items():
        if package not in case.blamed:
            case.blamed.add(package)
            yield _finding(case, package, records, [])


def _is_in_use(case: Case, package: Package) -> bool:
    return package in case.stack or any(case.packages.owner(file.path) is package for file in case.trace.libraries)


def _is_unreadable(fault: Fault) -> bool:
    return fault.kind in (FaultKind.MISSING, FaultKind.DAMAGED) and bool(fault.suspects)


def _finding(
    case: Case, package: Package, deleted: list[RecordedFile], changed: list[tuple[Library, RecordedFile]]
) -> Finding:
    """One for the package, since one reinstall mends all of its files."""
    gone = {record.path.name.lower() for record in deleted}
    faults = case.claim(lambda fault: fault.name.lower() in gone) + case.claim_files(pair[0] for pair in changed)
    damaged = [fault.name for fault in faults if fault.kind is FaultKind.DAMAGED]
    # No other build has exactly the same size.
    damaged += [library.name for library, record in changed if not record.differs(thorough=False)]
    fix = case.advisor.reinstall(package)
    if damaged:
        title = f"{listing(damaged, 1)} of {package} {_is(damaged)} damaged"
        detail = "" if faults else "Its content is not what the package installed."
        return case.finding("library-damaged", title, faults, [package], fix, detail)
    if changed:
        return _replaced(case, package, [library for library, _ in changed], faults)
    names = [record.path.name for record in deleted]
    detail = f"The package lists {deleted[0].path}. Removing another package that had the same file deletes it."
    title = f"{listing(names, 1)} {_is(names)} missing from {package}"
    return case.finding("library-deleted", title, faults, [package], fix, detail)


def _replaced(case: Case, package: Package, libraries: list[Library], faults: list[Fault]) -> Finding:
    library = next((library for library in libraries if library.version), libraries[0])
    component = component_of(library.name)
    other = f"{component.label} {library.version}" if component and library.version else "another build"
    finding = case.finding(
        "library-replaced",
        f"{library.name} of {package} was replaced by hand with {other}",
        faults,
        [package, library.path],
        case.advisor.reinstall(package),
        f"{library.path} is not the file that the package installed.",
    )
    newer = library.version and numbers_in(library.version) >= numbers_in(package.version)[:3]
    return replace(finding, severity=Severity.NOTE) if newer and not faults else finding


def _is(names: list[str]) -> str:
    return "is" if len(set(names)) == 1 else "are"
