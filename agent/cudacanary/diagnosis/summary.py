"""The parts of a framework's stack, for the report, the probes and the snapshot."""

import re

from msgspec import Struct

from cudacanary.checks.facts import Facts
from cudacanary.frameworks.add_ons import AddOn, FileLoad
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages.versions import tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project.own_code import source_of
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, Library
from cudacanary.model.culprits import PackageRef
from cudacanary.model.report import LibraryReport
from cudacanary.probes.session import AddOnImport

_MAJOR = re.compile(r"\.so\.(\d+)|64_(\d+)")


class Summary(Struct, frozen=True):
    libraries: tuple[LibraryReport, ...] = ()
    add_ons: tuple[PackageRef, ...] = ()
    imports: tuple[AddOnImport, ...] = ()
    prelude: str | None = None
    stack: frozenset[str] = frozenset()


def summarise(facts: Facts) -> Summary:
    imports = (
        _import_of(facts, add_on, loads)
        for add_on, loads in facts.add_on_loads
        if add_on.links_framework and not (isinstance(add_on.package, Wheel) and _is_users_own(add_on.package, facts))
    )
    add_ons = [add_on.package for add_on in facts.add_ons]
    owners = (facts.owner_of(library) for library in facts.trace.libraries if component_of(library.name))
    members = (*facts.stack, *filter(None, owners), *add_ons)
    stack = frozenset((facts.packages.manager_of(each) if isinstance(each, Wheel) else each).name for each in members)
    return Summary(_libraries(facts), tuple(each.ref for each in add_ons), tuple(imports), facts.trace.prelude, stack)


def _is_users_own(wheel: Wheel, facts: Facts) -> bool:
    """The first test spares a check of the files from reading the project."""
    return source_of(wheel) is not None and facts.inventory.own_code.includes(wheel)


def _import_of(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> AddOnImport:
    sites = [site.path for site in facts.inventory.sites]
    tops = (load.path.relative_to(site).parts[0] for load in loads for site in sites if load.path.is_relative_to(site))
    modules = dict.fromkeys(top.partition(".")[0] for top in tops if not top.endswith((".libs", ".data")))
    suspects = (str(load.path) for load in loads if load.faults)
    need = facts.requirement_on_framework(add_on.package)
    accepts_framework = not need or need.allows(facts.build.version)
    is_new = facts.last_good.version_of(add_on.package.ref) is None
    importable = tuple(filter(str.isidentifier, modules))
    return AddOnImport(add_on.package.ref, importable, tuple(suspects), accepts_framework, is_new)


def _libraries(facts: Facts) -> tuple[LibraryReport, ...]:
    """A row for each of NVIDIA's products, and one for anything else that is at fault."""
    faults = {fault.name: fault for fault in reversed(facts.trace.faults)}
    files: dict[str, Library | None] = dict.fromkeys(reversed(faults))
    files |= {library.name: library for library in reversed(facts.files)}

    def most_telling_first(name: str) -> tuple[bool, bool, int]:
        library = files[name]
        return name not in faults, not (library and library.version), len(name)

    chosen: dict[str, str] = {}
    for name in sorted(files, key=most_telling_first):
        if (label := _label(name)) or name in faults:
            chosen.setdefault(label or name, name)
    rows = (_row(facts, name, files[name], faults.get(name)) for name in chosen.values())
    return tuple(sorted(rows, key=lambda row: (row.problem is None, row.label.lower())))


def _label(name: str) -> str:
    if component := component_of(name):
        return component.label
    return "Visual C++ runtime" if MSVC_RUNTIME.fullmatch(name) else ""


def _row(facts: Facts, name: str, library: Library | None, fault: Fault | None) -> LibraryReport:
    owner = facts.owner_of(library) if library else None
    found = library.version if library else None
    if owner and not found and would_ship(owner.name, name) and not any(r.touched for r in owner.binaries):
        found = owner.version
    return LibraryReport(
        name=name,
        label=_label(name),
        needed=_needed(facts, name, fault),
        found=found,
        path=str(library.path) if library else None,
        package=str(owner) if owner else None,
        problem=fault.evidence if fault else None,
    )


def _needed(facts: Facts, name: str, fault: Fault | None) -> str | None:
    for requirement in (dependency.requirement for dependency in facts.dependencies.values()):
        if would_ship(requirement.name, name) and requirement.versions:
            return requirement.exact_version or tightest(requirement.versions)
    if fault and fault.versions:
        return f">={fault.versions[0]}"
    if name.endswith(".dll") and component_of(name) and not name.startswith("cudnn"):
        return f"CUDA {facts.build.cuda}"
    major = _MAJOR.search(name)
    return f"{major[1] or major[2]}.x" if major else None
