"""Checks of what a framework requires, whether or not its metadata says so."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.frameworks.pairings import Breach, shows_in
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.messages import Message, listing, say
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import Confine, FirstOf, InstallCudaExtras, Remedy, Restore, RestoreFramework, Satisfy


def unmet_requirements(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report packages that the framework requires, directly or by an extra, that are absent or the wrong version."""
    unmet = [d for name, d in facts.dependencies.items() if not d.met and name not in remaining.dealt_with]
    faults: list[Fault] = []
    # Group by known harm: explains a fault, is needed for the import, has its libraries loaded, or none of these.
    failing, imported, loaded, idle = [], [], [], []
    for dependency in unmet:
        if explained := [fault for fault in remaining.faults if _explains(facts, dependency, fault)]:
            faults += [fault for fault in explained if fault not in faults]
            failing.append(_pinned_to_major(dependency, explained[0]))
        elif dependency.optional:
            continue
        elif dependency.too_new:
            idle.append(dependency)  # libraries keep working with a later release of the same major
        elif dependency.requirement.name in facts.build.recipe.imported_requirements:
            imported.append(dependency)
        elif _is_loaded(facts, dependency):
            loaded.append(dependency)
        else:
            idle.append(dependency)
    if lacking_extra := _lacking_extra(facts, remaining, unmet, failing, faults):
        yield lacking_extra
        failing = []
    if failing:
        yield Explanation(_unmet_finding(facts, failing + imported + loaded, faults), faults)
    elif imported:
        yield Explanation(
            replace(_unmet_finding(facts, imported + loaded, []), predicted=Severity.ERROR, step=Step.IMPORT)
        )
    elif loaded:
        detail = say("The libraries that load in its place have every symbol that is needed.")
        yield Explanation(_unmet_finding(facts, loaded, [], detail))
    if idle:
        detail = say("Nothing shows that this stops {framework} from using the GPU.", framework=facts.build.name)
        finding = _unmet_finding(facts, idle, [], detail)
        yield Explanation(replace(finding, predicted=Severity.NOTE, step=None))


def incompatible_versions(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report two packages of the stack that do not work together, even if their metadata allows it."""
    for breach in facts.breaches:
        if not remaining.dealt_with & {breach.pairing.needs, breach.pairing.package.name}:
            explanation = _explain_breach(facts, breach, remaining)
            remaining = remaining.after(explanation)
            yield explanation


def _lacking_extra(
    facts: Facts, remaining: Remaining, unmet: list[Dependency], failing: list[Dependency], faults: list[Fault]
) -> Explanation | None:
    """Return one explanation for all missing libraries, if the framework was installed without its CUDA extra."""
    absent = [dependency for dependency in unmet if dependency.optional and not dependency.installed]
    if not absent:
        return None
    # A wheel of the extra that is not installed cannot say which others it would bring.
    unnamed = [fault for fault in remaining.faults if fault not in faults and _is_uninstalled_cuda(facts, fault)]
    if not unnamed and not (len(faults) > 2 and all(dependency in absent for dependency in failing)):
        return None
    build, faults = facts.build, faults + unnamed
    names = listing((fault.name for fault in faults), 2)
    message = say("{build} lacks CUDA {cuda} libraries: {names}", build=build, cuda=build.cuda, names=names)
    culprits = [build.ref, *(PackageRef(dependency.requirement.name) for dependency in failing)]
    return Explanation(from_faults(Kind.REQUIREMENT_MISSING, message, faults, culprits, InstallCudaExtras()), faults)


def _pinned_to_major(dependency: Dependency, fault: Fault) -> Dependency:
    """Pin an unversioned NVIDIA wheel to the missing library's major version, so that the fix takes no later one."""
    requirement, major = dependency.requirement, re.search(r"\.so\.(\d+)|64_(\d\d?)\.dll", fault.name)
    is_nvidias = requirement.name.startswith("nvidia-") and would_ship(requirement.name, fault.name)
    if not major or not is_nvidias or requirement.versions:
        return dependency
    return replace(dependency, requirement=replace(requirement, versions=SpecifierSet(f"=={major[1] or major[2]}.*")))


def _explains(facts: Facts, dependency: Dependency, fault: Fault) -> bool:
    name, installed = dependency.requirement.name, dependency.installed
    if installed and any(facts.owner_of(suspect) is installed for suspect in fault.suspects):
        return True
    if fault.kind is FaultKind.DAMAGED:
        return False
    if dependency.optional and not installed and _comes_from_toolkit(facts, fault):
        return False
    # A metapackage that is absent cannot say which wheel each of its extras stands for.
    component = component_of(fault.name)
    through_extra = not installed and component is not None and component.key in dependency.requirement.extras
    return through_extra or would_ship(name, fault.name)


def _comes_from_toolkit(facts: Facts, fault: Fault) -> bool:
    """Return whether the library should come from a CUDA Toolkit, not the extra. Then the toolkit needs the fix."""
    if facts.has_cuda_wheels:
        return False
    return bool(facts.inventory.host.windows or fault.suspects or facts.folder_with(fault) or facts.changed_parts)


def _is_uninstalled_cuda(facts: Facts, fault: Fault) -> bool:
    is_cuda = fault.kind is FaultKind.MISSING and component_of(fault.name)
    return bool(is_cuda) and not facts.folder_with(fault) and not _comes_from_toolkit(facts, fault)


def _is_loaded(facts: Facts, dependency: Dependency) -> bool:
    if dependency.installed:
        loaded = {library.name.lower() for library in facts.trace.libraries}
        return any(record.path.name.lower() in loaded for record in dependency.installed.binaries)
    return any(would_ship(dependency.requirement.name, library.name) for library in facts.trace.libraries)


def _unmet_finding(facts: Facts, unmet: Sequence[Dependency], faults: Sequence[Fault], *details: Message) -> Finding:
    first, *rest = unmet
    message = first.complaint(facts.build)
    if rest:
        message = say("{first} (and {count} more)", first=message, count=len(rest))
        details = (*(say("{clause:clause}.", clause=each.complaint(each.needed_by)) for each in unmet), *details)
    kind = Kind.REQUIREMENT_VERSION if first.installed else Kind.REQUIREMENT_MISSING
    culprits = [each.installed.ref if each.installed else PackageRef(each.requirement.name) for each in unmet]
    return from_faults(kind, message, faults, culprits, Satisfy(tuple(each.wanted for each in unmet)), *details)


def _explain_breach(facts: Facts, breach: Breach, remaining: Remaining) -> Explanation:
    pairing, installed = breach.pairing, breach.installed
    package, why = pairing.package, pairing.why(package=pairing.package)
    if installed:
        message = say("{why}, but {installed} is installed", why=why, installed=installed)
    else:
        message = say("{why}, but {name} is not installed", why=why, name=pairing.needs)
    culprits = [installed.ref if installed else PackageRef(pairing.needs), package.ref]
    remedy: Remedy = Satisfy((Dependency(breach.requirement, installed or package, installed).wanted,))
    if facts.has_moved(package) and not (installed and facts.has_moved(installed)):
        culprits.reverse()
        remedy = Restore((package.ref,))
        if package in facts.build.packages:
            remedy = FirstOf((RestoreFramework(), remedy))
    elif installed and not pairing.required:
        remedy = FirstOf((Confine(installed.ref, pairing.allowed), remedy))
    faults = [fault for fault in remaining.faults if pairing.required or shows_in(pairing, fault)]
    detail = say("It needs {name}{versions}.", name=pairing.needs, versions=pairing.allowed)
    finding = from_faults(Kind.DEPENDENCY_DRIFT, message, faults, culprits, remedy, detail)
    parts = [part.name for part in facts.build.parts] if pairing.required else []
    # The import can still succeed, so a passing probe does not disprove this.
    return Explanation(replace(finding, predicted=Severity.ERROR, step=None), faults, [pairing.needs, *parts])
