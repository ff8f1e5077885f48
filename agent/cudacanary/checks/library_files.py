"""Checks of library files that are unreadable, overwritten, altered or deleted."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from cudacanary.checks.environment import permission_texts
from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.catalog import component_of
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.loaders.trace import Fault, FaultKind, Library
from cudacanary.messages import Sentence, listing, say, say_plural
from cudacanary.model.culprits import Culprit, FileRef
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import ReclaimFiles, Reinstall
from cudacanary.system.files.disk import denied_at
from cudacanary.text import numbers_in


def unreadable_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a library that the user may not read, as after `sudo pip install` with a strict umask."""
    faults_behind = defaultdict(list)
    for fault in remaining.of_kind(FaultKind.MISSING):
        if barrier := _denied_path(facts, fault):
            faults_behind[barrier].append(fault)
    for barrier, faults in faults_behind.items():
        facts.inventory.disk.note(barrier)
        owners = [record.package.name for fault in faults for record in facts.packages.named(fault.name)]
        message, advice = permission_texts(faults[0].name, barrier)
        finding = from_faults(Kind.FILE_UNREADABLE, message, faults, [FileRef(str(barrier))], advice)
        yield Explanation(finding, faults, owners)


def overwritten_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a library that two packages install, where the later install overwrote the earlier."""
    for (winner, loser), libraries in _collisions(facts).items():
        if loser in facts.stack and winner not in facts.stack:
            explanation = _overwritten(facts, winner, loser, libraries, remaining)
        elif winner is facts.build.package and _overwrote_other_cuda_build(facts, loser, remaining):
            yield _explain_other_cuda_build(facts.build, loser, remaining)
            return
        elif winner in facts.stack and loser not in facts.stack and winner.ecosystem is loser.ecosystem:
            explanation = _shared(facts, winner, loser, libraries[0])
        else:
            continue
        remaining = remaining.after(explanation)
        yield explanation


def altered_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report libraries of the stack that were deleted, damaged or replaced by hand since they were installed."""
    deleted, changed = _deleted(facts, remaining), _changed(facts, remaining)
    for package in dict.fromkeys([*deleted, *changed]):
        if package.name not in remaining.dealt_with:
            explanation = _explain_altered(package, deleted[package], changed[package], remaining)
            remaining = remaining.after(explanation)
            yield explanation


def lost_library(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a library deleted from a package that the framework uses but does not require, such as CuPy's NVRTC."""
    lost = defaultdict(list)
    for fault in remaining.of_kind(FaultKind.MISSING):
        before = facts.last_good.libraries.get(fault.name)
        for record in facts.packages.named(fault.name):
            if not record.exists and (not before or before.owner == record.package.name):
                lost[record.package].append((record, fault))
    for package, pairs in lost.items():
        if package.name not in remaining.dealt_with:
            records, faults = [record for record, _ in pairs], [fault for _, fault in pairs]
            yield Explanation(_deleted_finding(package, records, faults), faults, [package.name])


def _denied_path(facts: Facts, fault: Fault) -> Path | None:
    """Return the unreadable path that hides a library. Only places known to hold the library count."""
    places = [record.path for record in facts.packages.named(fault.name)]
    places += [suspect.path for suspect in fault.suspects if facts.inventory.disk.exists(suspect.path)]
    if before := facts.last_good.libraries.get(fault.name):
        places.append(Path(before.path))
    return next(filter(None, map(denied_at, places)), None)


def _collisions(facts: Facts) -> dict[tuple[Package, Package], list[Library]]:
    """Return the libraries that two packages ship different copies of, keyed by (package on disk, overwritten one)."""
    collisions = defaultdict(list)
    for library in facts.files:
        claims = facts.packages.claims(library.path)
        winner = facts.owner_of(library) if len(claims) > 1 else None
        won = next((record for record in claims if record.package is winner), None)
        if won and not won.differs(thorough=False):
            for lost in claims:
                if lost is not won and (lost.sha256 != won.sha256 or not lost.sha256):
                    collisions[won.package, lost.package].append(library)
    return collisions


def _overwritten(
    facts: Facts, winner: Package, loser: Package, libraries: list[Library], remaining: Remaining
) -> Explanation:
    faults, library = remaining.faults_involving(libraries), libraries[0]
    template = Sentence("{winner} overwrote {library}, which {framework} needs from {loser}")
    message = template(winner=winner, library=library.name, framework=facts.build.name, loser=loser.name)
    remedy = ReclaimFiles(loser.ref, winner.ref)
    detail = say("Both packages install it in {folder}.", folder=library.path.parent)
    finding = from_faults(Kind.LIBRARY_OVERWRITTEN, message, faults, [winner.ref], remedy, detail)
    # The probe does not call every library, so a passing probe does not disprove this.
    return Explanation(finding if faults else replace(finding, step=None), faults, [winner.name, loser.name])


def _overwrote_other_cuda_build(facts: Facts, loser: Package, remaining: Remaining) -> bool:
    """Return whether the framework's build for one CUDA overwrote its build for another, and fails to load."""
    lacks_cuda = any(fault.kind in (FaultKind.MISSING, FaultKind.OTHER_CUDA) for fault in remaining.faults)
    return lacks_cuda and "cuda" in loser.name and bool(facts.build.recipe.distributions.fullmatch(loser.name))


def _explain_other_cuda_build(build: Build, loser: Package, remaining: Remaining) -> Explanation:
    template = Sentence("{build} overwrote {loser}, and lacks the CUDA {cuda} libraries that it needs")
    message = template(build=build, loser=loser, cuda=build.cuda)
    remedy = ReclaimFiles(loser.ref, build.ref)
    detail = say("Both packages install {folder}.", folder=build.folder)
    finding = from_faults(Kind.LIBRARY_OVERWRITTEN, message, remaining.faults, [build.ref], remedy, detail)
    return Explanation(finding, remaining.faults, is_final=True)


def _shared(facts: Facts, winner: Package, loser: Package, library: Library) -> Explanation:
    has_to_stay = winner is facts.build.package and facts.packages.dependents(loser.name, loser.ecosystem)
    template = Sentence("{loser} also claims {library}: upgrading or removing it will break {framework}")
    message = template(loser=loser, library=library.name, framework=facts.build.name)
    remedy = ReclaimFiles(winner.ref, loser.ref)
    detail = say("The copy in {folder} is the right one, from {winner}.", folder=library.path.parent, winner=winner)
    severity = Severity.NOTE if has_to_stay else Severity.WARNING
    return Explanation(Finding(Kind.LIBRARY_SHARED, severity, message, (loser.ref,), remedy, (detail,)))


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


def _explain_altered(
    package: Package, deleted: list[RecordedFile], changed: dict[Library, RecordedFile], remaining: Remaining
) -> Explanation:
    """Explain all of a package's altered files at once, since one reinstall fixes them all."""
    gone = {record.path.name.lower() for record in deleted}
    faults = [fault for fault in remaining.faults if fault.name.lower() in gone]
    faults += [fault for fault in remaining.faults_involving(changed) if fault not in faults]
    damaged = [fault.name for fault in faults if fault.kind is FaultKind.DAMAGED]
    # A changed file of the recorded size is damaged: another build would differ in size.
    damaged += [library.name for library, record in changed.items() if not record.differs(thorough=False)]
    if damaged:
        message = say_plural(
            "{names} of {package} is damaged",
            "{names} of {package} are damaged",
            len(set(damaged)),
            names=listing(damaged, 1),
            package=package,
        )
        details = [] if faults else [say("Its content is not what the package installed.")]
        finding = from_faults(Kind.LIBRARY_DAMAGED, message, faults, [package.ref], Reinstall(package.ref), *details)
    elif changed:
        finding = _replaced(package, list(changed), faults)
    else:
        finding = _deleted_finding(package, deleted, faults)
    return Explanation(finding, faults, [package.name])


def _replaced(package: Package, libraries: list[Library], faults: list[Fault]) -> Finding:
    library = next((library for library in libraries if library.version), libraries[0])
    if library.version and (component := component_of(library.name)):
        template = Sentence("{library} of {package} was replaced by hand with {product} {version}")
        message = template(library=library.name, package=package, product=component.label, version=library.version)
    else:
        template = Sentence("{library} of {package} was replaced by hand with another build")
        message = template(library=library.name, package=package)
    culprits: list[Culprit] = [package.ref, FileRef(str(library.path))]
    detail = say("{file} is not the file that the package installed.", file=library.path)
    finding = from_faults(Kind.LIBRARY_REPLACED, message, faults, culprits, Reinstall(package.ref), detail)
    is_newer = library.version and numbers_in(library.version) >= numbers_in(package.version)[:3]
    return replace(finding, predicted=Severity.NOTE) if is_newer and not faults else finding


def _deleted_finding(package: Package, records: list[RecordedFile], faults: list[Fault]) -> Finding:
    names = dict.fromkeys(record.path.name for record in records)
    count, listed, file = len(names), listing(names, 1), records[0].path
    message = say_plural(
        "{names} is missing from {package}", "{names} are missing from {package}", count, names=listed, package=package
    )
    detail = say("The package lists {file}. Removing another package that had the same file deletes it.", file=file)
    return from_faults(Kind.LIBRARY_DELETED, message, faults, [package.ref], Reinstall(package.ref), detail)
