"""Summarise an environment: its snapshot for the history, and each framework's libraries and add-ons for the report."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from cudacanary.checks.facts import Facts
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.add_ons import AddOn, FileLoad
from cudacanary.frameworks.libraries import TESTED
from cudacanary.frameworks.local_builds import is_built_here
from cudacanary.frameworks.recipe import Build
from cudacanary.frameworks.standalone import Row, rows
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of, would_ship
from cudacanary.inventory.nvidia.cuda_folders import dlls_in
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.inventory.packages.versions import tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project import source_of
from cudacanary.loaders.trace import MSVC_RUNTIME, Fault, Library, Trace
from cudacanary.model.culprits import PackageRef
from cudacanary.model.report import LibraryReport
from cudacanary.model.snapshot import LibrarySnapshot, Snapshot, Toolchain, digest_of
from cudacanary.probes.session import AddOnImport, LibraryTest
from cudacanary.text import dotted

_RECORDED_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "CUDA_VISIBLE_DEVICES")
_MAJOR = re.compile(r"\.so\.(\d+)|64_(\d+)")


class Summary(Struct, frozen=True):
    """The parts of a framework's stack, for the report, the probes and the snapshot."""

    libraries: tuple[LibraryReport, ...] = ()
    add_ons: tuple[PackageRef, ...] = ()
    imports: tuple[AddOnImport, ...] = ()
    prelude: str | None = None
    stack: frozenset[str] = frozenset()
    library_tests: tuple[LibraryTest, ...] = ()


def take_snapshot(
    inventory: Inventory,
    builds: Sequence[Build],
    traces: Sequence[Trace],
    driver: Driver,
    stack: Iterable[str],
    add_ons: Iterable[AddOn],
    toolchain: Toolchain | None,
) -> Snapshot:
    packages = inventory.packages
    wheels = {name: wheel for name, wheel in packages.wheels.items() if packages.manager_of(wheel) is wheel}
    on_their_own = [build.ref.name for build in builds if build.name not in FRAMEWORKS]
    on_their_own += [add_on.package.name for add_on in add_ons if add_on.files and not add_on.links_framework]
    direct = (*(build.ref.name for build in builds), *(package.name for package in inventory.imported_packages))
    return Snapshot(
        python=dotted(inventory.environment.version),
        wheels={name: wheel.version for name, wheel in wheels.items()},
        conda={name: package.recorded_build for name, package in packages.conda.items()},
        frameworks={build.name: build.cuda for build in builds},
        libraries=_library_snapshots(inventory, traces),
        variables=_recorded_variables(inventory),
        driver=driver.version,
        gpus=tuple(device.name for device in driver.usable),
        stack=tuple(sorted(stack)),
        local=tuple(name for name, wheel in wheels.items() if not wheel.is_from_index),
        toolchain=toolchain,
        cuda_packages=tuple(on_their_own),
        built_here=tuple(name for name, wheel in wheels.items() if is_built_here(wheel)),
        direct=tuple(sorted({*direct})),
    )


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
    refs, tests = tuple(each.ref for each in add_ons), tuple(_library_tests(facts))
    return Summary(_libraries(facts), refs, tuple(imports), facts.trace.prelude, stack, tests)


def _library_tests(facts: Facts) -> Iterator[LibraryTest]:
    """Yield the tests of the GPU libraries beside a framework, including its own run-time compiler."""
    inventory, jit = facts.inventory, facts.build.recipe.jit
    add_ons = {add_on.package: add_on.files for add_on in facts.add_ons}
    for module in TESTED if facts.driver.usable and facts.build.cuda else ():
        package = inventory.modules.provider(module)
        if not package or (isinstance(package, Wheel) and _is_users_own(package, facts)):
            continue
        requires_it = any(facts.build.recipe.is_own(need.name) for need in facts.packages.requirements(package))
        row = rows().get(package.name, Row())
        if package in add_ons or requires_it or row.opens or (jit and jit.packages.fullmatch(package.name)):
            files = digest_of([package.installed_at, *map(inventory.disk.stamp, add_ons.get(package, ()))])
            yield LibraryTest(package.ref, row.module or module, files, facts.has_moved(package))


def _library_snapshots(inventory: Inventory, traces: Sequence[Trace]) -> dict[str, LibrarySnapshot]:
    libraries = {}
    for trace in traces:
        for library in trace.files:
            if library.name not in libraries and (stamp := inventory.disk.stamp(library.path)):
                owner = inventory.packages.owner(library.path)
                libraries[library.name] = LibrarySnapshot(
                    str(library.path), stamp.size, stamp.modified_ns, owner.name if owner else None, library.version
                )
    return libraries


def _recorded_variables(inventory: Inventory) -> dict[str, str]:
    host, variables = inventory.host, inventory.variables
    recorded = {name: variables[name] for name in _RECORDED_VARIABLES if name in variables}
    if host.windows:  # the rest of PATH differs from one terminal to the next, and says nothing
        folders = [folder for folder in host.folders(variables, "PATH") if any(map(component_of, dlls_in(folder)))]
        if folders:
            recorded["PATH"] = ";".join(map(str, folders))
    return recorded


def _is_users_own(wheel: Wheel, facts: Facts) -> bool:
    """Check whether a wheel is the user's own code. Testing `source_of` first avoids reading the project."""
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
    """Return a row for each NVIDIA product, and one for any other library that has a fault."""
    faults = {fault.name: fault for fault in reversed(facts.trace.faults)}
    files: dict[str, Library | None] = dict.fromkeys(reversed(faults))
    files |= {library.name: library for library in reversed(facts.files)}

    def rank(name: str) -> tuple[bool, bool, int]:
        library = files[name]
        return name not in faults, not (library and library.version), len(name)

    chosen: dict[str, str] = {}
    for name in sorted(files, key=rank):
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
