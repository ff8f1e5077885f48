"""A package that the framework requires, directly or through an extra, is absent or of the wrong version."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.culprits import PackageRef
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import InstallCudaExtras, Satisfy
from cudacanary.sentences import common
from cudacanary.sentences import packages as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    unmet = [d for name, d in facts.dependencies.items() if not d.met and name not in remaining.dealt_with]
    faults: list[Fault] = []
    # By how much is known of the harm: it explains a fault, the import needs it, something loads in its place, nothing.
    failing, imported, loaded, idle = [], [], [], []
    for dependency in unmet:
        if explained := [fault for fault in remaining.faults if _explains(facts, dependency, fault)]:
            faults += [fault for fault in explained if fault not in faults]
            failing.append(_for_major(dependency, explained[0]))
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
        yield Explanation(_finding(facts, failing + imported + loaded, faults), faults)
    elif imported:
        yield Explanation(replace(_finding(facts, imported + loaded, []), severity=Severity.ERROR, step=Step.IMPORT))
    elif loaded:
        yield Explanation(_finding(facts, loaded, [], say.SUBSTITUTES_FIT()))
    if idle:
        finding = _finding(facts, idle, [], say.NO_HARM_SEEN(framework=facts.build.name))
        yield Explanation(replace(finding, severity=Severity.NOTE, step=None))


def _lacking_extra(
    facts: Facts, remaining: Remaining, unmet: list[Dependency], failing: list[Dependency], faults: list[Fault]
) -> Explanation | None:
    """One explanation in place of many, where the framework was installed without the extra for its CUDA."""
    absent = [dependency for dependency in unmet if dependency.optional and not dependency.installed]
    if not absent:
        return None
    # A wheel of the extra that is not installed cannot say which others it would bring.
    unnamed = [fault for fault in remaining.faults if fault not in faults and _is_nowhere(facts, fault)]
    if not unnamed and not (len(faults) > 2 and all(dependency in absent for dependency in failing)):
        return None
    build, faults = facts.build, faults + unnamed
    message = say.LACKS_CUDA_LIBRARIES(build=build, cuda=build.cuda, names=listing((fault.name for fault in faults), 2))
    culprits = [build.ref, *(PackageRef(dependency.requirement.name) for dependency in failing)]
    return Explanation(from_faults(Kind.REQUIREMENT_MISSING, message, faults, culprits, InstallCudaExtras()), faults)


def _for_major(dependency: Dependency, fault: Fault) -> Dependency:
    """The dependency held to its library's major, which NVIDIA's wheels share.

    Without a ceiling it could take the next.
    """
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
    if dependency.optional and not installed and _came_from_elsewhere(facts, fault):
        return False
    # A metapackage that is absent cannot say which wheel each of its extras stands for.
    component = component_of(fault.name)
    through_extra = not installed and component is not None and component.key in dependency.requirement.extras
    return through_extra or would_ship(name, fault.name)


def _came_from_elsewhere(facts: Facts, fault: Fault) -> bool:
    """Whether the library is a toolkit's to provide, and not the extra's. Then the toolkit is what has to be mended."""
    if facts.has_cuda_wheels:
        return False
    return bool(facts.inventory.host.windows or fault.suspects or facts.folder_with(fault) or facts.moved_parts)


def _is_nowhere(facts: Facts, fault: Fault) -> bool:
    is_cuda = fault.kind is FaultKind.MISSING and component_of(fault.name)
    return bool(is_cuda) and not facts.folder_with(fault) and not _came_from_elsewhere(facts, fault)


def _is_loaded(facts: Facts, dependency: Dependency) -> bool:
    if dependency.installed:
        loaded = {library.name.lower() for library in facts.trace.libraries}
        return any(record.path.name.lower() in loaded for record in dependency.installed.binaries)
    return any(would_ship(dependency.requirement.name, library.name) for library in facts.trace.libraries)


def _finding(facts: Facts, unmet: Sequence[Dependency], faults: Sequence[Fault], *details: Message) -> Finding:
    first, *rest = unmet
    message = first.complaint(facts.build)
    if rest:
        message = common.AND_MORE(first=message, count=len(rest))
        details = (*(common.STATEMENT(clause=each.complaint(each.needed_by)) for each in unmet), *details)
    kind = Kind.REQUIREMENT_VERSION if first.installed else Kind.REQUIREMENT_MISSING
    culprits = [each.installed.ref if each.installed else PackageRef(each.requirement.name) for each in unmet]
    return from_faults(kind, message, faults, culprits, Satisfy(tuple(each.wanted for each in unmet)), *details)
