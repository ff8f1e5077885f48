"""The parts of a framework's stack, for the report and the probes."""

import re
from dataclasses import dataclass

from cudacanary.checks.advice import exact_version
from cudacanary.checks.case import Case
from cudacanary.frameworks.add_ons import AddOn, Loaded
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.packages import tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, Library
from cudacanary.model.report import LibraryReport

_MAJOR = re.compile(r"\.so\.(\d+)|64_(\d+)")


@dataclass(frozen=True)
class AddOnImport:
    package: str
    modules: tuple[str, ...]
    suspects: tuple[str, ...]
    """The files that the replay could not load."""


@dataclass(frozen=True)
class Summary:
    libraries: tuple[LibraryReport, ...] = ()
    add_ons: tuple[str, ...] = ()
    imports: tuple[AddOnImport, ...] = ()
    prelude: str = ""
    stack: tuple[str, ...] = ()


def summarise(case: Case) -> Summary:
    imports = (_import_of(case, *pair) for pair in case.loaded_add_ons if pair[0].links_framework)
    add_ons = tuple(str(add_on.package) for add_on in case.add_ons)
    owners = (case.packages.owner(library.path) for library in case.trace.libraries if component_of(library.name))
    members = (*case.stack, *filter(None, owners), *(add_on.package for add_on in case.add_ons))
    stack = {(case.packages.manager_of(member) if isinstance(member, Wheel) else member).name for member in members}
    return Summary(_libraries(case), add_ons, tuple(imports), case.trace.prelude or "", tuple(stack))


def _import_of(case: Case, add_on: AddOn, results: list[Loaded]) -> AddOnImport:
    paths = (result.path for result in results)
    tops = (
        path.relative_to(s.path).parts[0] for path in paths for s in case.inventory.sites if path.is_relative_to(s.path)
    )
    modules = dict.fromkeys(top.partition(".")[0] for top in tops if not top.endswith((".libs", ".data")))
    suspects = (str(result.path) for result in results if result.faults)
    return AddOnImport(str(add_on.package), tuple(filter(str.isidentifier, modules)), tuple(suspects))


def _libraries(case: Case) -> tuple[LibraryReport, ...]:
    """One for each of NVIDIA's products, and one for anything else that is at fault."""
    faults = {fault.name: fault for fault in reversed(case.trace.faults)}
    files: dict[str, Library | None] = dict.fromkeys(reversed(faults))
    files |= {library.name: library for library in reversed(case.files)}
    chosen: dict[str, str] = {}
    for name in sorted(
        files, key=lambda name: (name not in faults, not getattr(files[name], "version", None), len(name))
    ):
        if (label := _label(name)) or name in faults:
            chosen.setdefault(label or name, name)
    rows = (_row(case, name, files[name], faults.get(name)) for name in chosen.values())
    return tuple(sorted(rows, key=lambda row: (row.problem is None, row.label.lower())))


def _label(name: str) -> str:
    if component := component_of(name):
        return component.label
    return "Visual C++ runtime" if MSVC_RUNTIME.fullmatch(name) else ""


def _row(case: Case, name: str, library: Library | None, fault: Fault | None) -> LibraryReport:
    owner = case.packages.owner(library.path) if library else None
    found = library.version if library else None
    if owner and not found and would_ship(owner.name, name) and not any(r.touched for r in owner.binaries):
        found = owner.version
    path, package = str(library.path) if library else None, str(owner) if owner else None
    return LibraryReport(
        name, _label(name), _needed(case, name, fault), found, path, package, fault.evidence if fault else None
    )


def _needed(case: Case, name: str, fault: Fault | None) -> str | None:
    for dependency in case.dependencies.values():
        if would_ship(dependency.requirement.name, name) and dependency.requirement.versions:
            return exact_version(dependency.requirement) or tightest(dependency.requirement.versions)
    if fault and fault.versions:
        return f">={fault.versions[0]}"
    if name.endswith(".dll") and component_of(name) and not name.startswith("cudnn"):
        return f"CUDA {case.build.cuda}"
    major = _MAJOR.search(name)
    return f"{major[1] or major[2]}.x" if major else None
