"""A library of the stack is not as its package installed it: deleted, damaged or swapped by hand."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.model.culprits import Culprit, FileRef
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Reinstall
from cudacanary.sentences import libraries as say
from cudacanary.sentences.lists import listing
from cudacanary.text import numbers_in


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    deleted, changed = _deleted(facts, remaining), _changed(facts, remaining)
    for package in dict.fromkeys([*deleted, *changed]):
        if package.name not in remaining.dealt_with:
            explanation = _explain(package, deleted[package], changed[package], remaining)
            remaining = remaining.after(explanation)
            yield explanation


def _deleted(facts: Facts, remaining: Remaining) -> defaultdict[Package, list[RecordedFile]]:
    deleted = defaultdict(list)
    for name in dict.fromkeys([*(fault.name for fault in remaining.faults), *(file.name for file in facts.files)]):
        for record in facts.packages.named(name):
            if not record.exists and _is_in_use(facts, record.package):
                deleted[record.package].append(record)
    return deleted


def _changed(facts: Facts, remaining: Remaining) -> defaultdict[Package, dict[Library, RecordedFile]]:
    changed: defaultdict[Package, dict[Library, RecordedFile]] = defaultdict(dict)
    suspects = {suspect.path for fault in remaining.faults for suspect in fault.suspects}
    unreadable = {fault.suspects[0].path for fault in remaining.faults if _is_unreadable(fault)}
    for library in facts.files:
        claims = sorted(facts.packages.claims(library.path), key=lambda record: record.package not in facts.stack)
        # Packagers strip and patch files after recording them, so an untouched file needs a fault too.
        is_doubted = claims and (library.path in suspects or claims[0].touched)
        if is_doubted and (library.path in unreadable or all(r.differs(thorough=r.touched) for r in claims)):
            changed[claims[0].package][library] = claims[0]
    return changed


def _is_in_use(facts: Facts, package: Package) -> bool:
    return package in facts.stack or any(facts.owner_of(library) is package for library in facts.trace.libraries)


def _is_unreadable(fault: Fault) -> bool:
    return fault.kind in (FaultKind.MISSING, FaultKind.DAMAGED) and bool(fault.suspects)


def _explain(
    package: Package, deleted: list[RecordedFile], changed: dict[Library, RecordedFile], remaining: Remaining
) -> Explanation:
    """One explanation for the package, since one reinstall mends all of its files."""
    gone = {record.path.name.lower() for record in deleted}
    faults = [fault for fault in remaining.faults if fault.name.lower() in gone]
    faults += [fault for fault in remaining.suspecting(changed) if fault not in faults]
    damaged = [fault.name for fault in faults if fault.kind is FaultKind.DAMAGED]
    # No other build has exactly the same size.
    damaged += [library.name for library, record in changed.items() if not record.differs(thorough=False)]
    if damaged:
        message = say.DAMAGED(len(set(damaged)), names=listing(damaged, 1), package=package)
        details = [] if faults else [say.CONTENT_DIFFERS()]
        finding = from_faults(Kind.LIBRARY_DAMAGED, message, faults, [package.ref], Reinstall(package.ref), *details)
    elif changed:
        finding = _replaced(package, list(changed), faults)
    else:
        finding = deleted_from(package, deleted, faults)
    return Explanation(finding, faults, [package.name])


def _replaced(package: Package, libraries: list[Library], faults: list[Fault]) -> Finding:
    library = next((library for library in libraries if library.version), libraries[0])
    message = say.REPLACED(library=library.name, package=package)
    if library.version and (component := component_of(library.name)):
        message = say.REPLACED_WITH(
            library=library.name, package=package, product=component.label, version=library.version
        )
    culprits: list[Culprit] = [package.ref, FileRef(str(library.path))]
    detail = say.NOT_THE_FILE(file=library.path)
    finding = from_faults(Kind.LIBRARY_REPLACED, message, faults, culprits, Reinstall(package.ref), detail)
    is_newer = library.version and numbers_in(library.version) >= numbers_in(package.version)[:3]
    return replace(finding, severity=Severity.NOTE) if is_newer and not faults else finding


def deleted_from(package: Package, records: list[RecordedFile], faults: list[Fault]) -> Finding:
    """The finding for a package that has lost these files."""
    names = {record.path.name: None for record in records}
    message = say.DELETED(len(names), names=listing(names, 1), package=package)
    detail = say.PACKAGE_LISTS(file=records[0].path)
    return from_faults(Kind.LIBRARY_DELETED, message, faults, [package.ref], Reinstall(package.ref), detail)
