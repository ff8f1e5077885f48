"""A package that the framework requires, directly or through an extra, is absent or of the wrong version."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from packaging.specifiers import SpecifierSet

from cudacanary.checks.advice import wanted
from cudacanary.checks.case import Case
from cudacanary.checks.way_back import moved_parts
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.report import Finding, Severity, Step
from cudacanary.text import listing


def check(case: Case) -> Iterator[Finding]:
    unmet = [d for d in case.dependencies.values() if not d.met and d.installed not in case.blamed]
    unmet = [d for d in unmet if d.requirement.name not in case.awaited]
    faults: list[Fault] = []
    failing, imported, loaded, idle = [], [], [], []
    for dependency in unmet:
        if explained := [fault for fault in case.unexplained if _explains(case, dependency, fault)]:
            faults += [fault for fault in explained if fault not in faults]
            failing.append(_for_major(dependency, explained[0]))
        elif dependency.optional:
            continue
        elif dependency.too_new:
            idle.append(dependency)  # libraries keep working with a later release of the same major
        elif dependency.requirement.name in case.build.recipe.imported_requirements:
            imported.append(dependency)
        elif _is_loaded(case, dependency):
            loaded.append(dependency)
        else:
            idle.append(dependency)
    case.claim(faults.__contains__)

    absent = [dependency for dependency in unmet if dependency.optional and not dependency.installed]
    # A wheel of the extra that is not installed cannot say which others it would bring.
    unnamed = case.claim(lambda fault: _is_nowhere(case, fault)) if absent else []
    if unnamed or (len(faults) > 2 and all(dependency in absent for dependency in failing)):
        faults += unnamed
        title = f"{case.build} lacks CUDA {case.build.cuda} libraries: {listing((fault.name for fault in faults), 2)}"
        culprits = [case.build, *(dependency.requirement.name for dependency in failing)]
        yield case.finding("requirement-missing", title, faults, culprits, case.advisor.install_cuda_extras())
        failing = []
    if failing:
        yield _finding(case, failing + imported + loaded, faults)
    elif imported:
        yield replace(_finding(case, imported + loaded, []), severity=Severity.ERROR, step=Step.IMPORT)
    elif loaded:
        yield _finding(case, loaded, [], "The libraries that load in its place have every symbol that is needed.")
    if idle:
        finding = _finding(case, idle, [], f"Nothing shows that this stops {case.build.name} from using the GPU.")
        yield replace(finding, severity=Severity.NOTE, step=None)


def _for_major(dependency: Dependency, fault: Fault) -> Dependency:
    """NVIDIA's wheels have their library's major, and a requirement with no ceiling could bring the next one."""
    requirement, major = dependency.requirement, re.search(r"\.so\.(\d+)|64_(\d\d?)\.dll", fault.name)
    if (
        major
        and requirement.name.startswith("nvidia-")
        and not requirement.versions
        and would_ship(requirement.name, fault.name)
    ):
        return replace(
            dependency, requirement=replace(requirement, versions=SpecifierSet(f"=={major[1] or major[2]}.*"))
        )
    return dependency


def _explains(case: Case, dependency: Dependency, fault: Fault) -> bool:
    name, installed = dependency.requirement.name, dependency.installed
    if installed and any(case.packages.owner(suspect.path) is installed for suspect in fault.suspects):
        return True
    if fault.kind is FaultKind.DAMAGED:
        return False
    if dependency.optional and not installed and _came_from_elsewhere(case, fault):
        return False
    # A metapackage that is absent cannot say which wheel each of its extras stands for.
    component = component_of(fault.name)
    through_extra = not installed and component is not None and component.key in dependency.requirement.extras
    return through_extra or would_ship(name, fault.name)


def _came_from_elsewhere(case: Case, fault: Fault) -> bool:
    """Without the extra's wheels, the libraries are a toolkit's, and then that is what has to be mended."""
    if any(d.optional and d.installed and d.installed.binaries for d in case.dependencies.values()):
        return False
    return bool(case.inventory.host.windows or fault.suspects or case.folder_with(fault) or moved_parts(case))


def _is_nowhere(case: Case, fault: Fault) -> bool:
    is_cuda = fault.kind is FaultKind.MISSING and component_of(fault.name)
    return bool(is_cuda) and not case.folder_with(fault) and not _came_from_elsewhere(case, fault)


def _is_loaded(case: Case, dependency: Dependency) -> bool:
    if dependency.installed:
        loaded = {library.name.lower() for library in case.trace.libraries}
        return any(record.path.name.lower() in loaded for record in dependency.installed.binaries)
    return any(would_ship(dependency.requirement.name, library.name) for library in case.trace.libraries)


def _finding(case: Case, unmet: Sequence[Dependency], faults: Sequence[Fault], detail: str = "") -> Finding:
    first, *rest = unmet
    more = f" (and {len(rest)} more)" if rest else ""
    lines = [f"{dependency.needed_by} needs {_state(dependency)}." for dependency in unmet if rest]
    return case.finding(
        "requirement-version" if first.installed else "requirement-missing",
        f"{case.build} needs {_state(first)}{more}",
        faults,
        [dependency.installed or dependency.requirement.name for dependency in unmet],
        case.advisor.satisfy(unmet),
        "\n".join(filter(None, [*lines, detail])),
    )


def _state(dependency: Dependency) -> str:
    installed = dependency.installed
    found = f"but {installed.version} is installed" if installed else "which is not installed"
    return f"{wanted(dependency.requirement)}, {found}"
