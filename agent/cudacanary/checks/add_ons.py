"""A compiled package does not fit the framework or the CUDA beside it."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace

from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.search import constants
from cudacanary.checks.advice import exact_version, wanted
from cudacanary.checks.architecture import described, targets_of
from cudacanary.checks.case import Case
from cudacanary.checks.machine import executable_stack
from cudacanary.checks.way_back import way_back
from cudacanary.frameworks.add_ons import AddOn, Loaded
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.inventory.packages import Package, Requirement
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.model.report import Finding, Fix, Severity
from cudacanary.text import numbers_in

_CUBLAS_BY_NAME = re.compile(rb"(libcublas\.so\.\d+|cublas64_\d+\.dll)\0")


def check(case: Case) -> Iterator[Finding]:
    for add_on, results in case.loaded_add_ons:
        for judge in (_damaged, _unresolved, _refused, _other_cuda, _other_gpu, _opens_cublas):
            if finding := judge(case, add_on, results):
                yield replace(finding, step=None)  # the framework's probe says nothing about it
                break


def _faults(results: list[Loaded]) -> list[Fault]:
    return list({fault.evidence: fault for result in results for fault in result.faults}.values())


def _damaged(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    if not add_on.damaged:
        return None
    package, path = add_on.package, add_on.damaged[0]
    title = f"{path.name} of {package} is {'damaged' if path.exists() else 'missing'}"
    return case.verdict("add-on-damaged", Severity.ERROR, title, f"{path}", [package], case.advisor.reinstall(package))


def _unresolved(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    build, package = case.build, add_on.package
    of_framework = [fault for fault in _faults(results) if _is_the_frameworks(case, fault)]
    of_cuda = [fault for fault in _faults(results) if component_of(fault.name) and fault not in of_framework]
    # A CUDA library that the framework lacks too is one cause, and has its finding.
    of_cuda = [fault for fault in of_cuda if fault.name not in {own.name for own in case.trace.faults}]
    need = _requirement(case, package)
    if of_framework and not build.cuda and of_framework[0].kind is FaultKind.MISSING:
        title = f"{package} needs a CUDA build of {build.name}, but {build} is CPU-only"
    elif (of_framework or of_cuda) and need and not need.allows(build.version):
        title = f"{package} was built for {wanted(need)}, but {build.version} is installed"
    elif cuda := _foreign_cuda(case, [fault.name for fault in of_cuda]):
        title = f"{package} was built for CUDA {cuda}, but {build} is for CUDA {build.cuda}"
    elif of_framework:
        title = f"{package} was built for another {build.name} than {build.version}"
    elif of_cuda:
        lack = "is not installed" if of_cuda[0].kind is FaultKind.MISSING else "does not fit"
        title = f"{package} needs {of_cuda[0].name}, which {lack}"
    else:
        return None
    culprits, fix = _blame(case, package)
    return case.finding("add-on-mismatch", title, of_framework + of_cuda, culprits, fix)


def _is_the_frameworks(case: Case, fault: Fault) -> bool:
    recipe = case.build.recipe
    if recipe.libraries and recipe.libraries.fullmatch(fault.name):
        return True
    return any(recipe.symbols and recipe.symbols.search(symbol) for symbol in fault.symbols)


def _foreign_cuda(case: Case, names: list[str]) -> str | None:
    majors = [cuda.partition(".")[0] for cuda in filter(None, map(cuda_of, names))]
    own = (case.build.cuda or "").partition(".")[0]
    return majors[0] if majors and own and own not in majors else None


def _refused(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    if faults := [fault for fault in _faults(results) if fault.kind is FaultKind.EXECUTABLE_STACK]:
        return executable_stack(case, faults)
    faults = [fault for fault in _faults(results) if any(name.startswith("version ") for name in fault.symbols)]
    if not faults:
        return None
    package, fault = add_on.package, faults[0]
    title = f"{package} needs {fault.symbols[0].removeprefix('version ')}, which this system's {fault.name} lacks"
    fix = Fix(f"Use a build of {package.name} for an older system, or compile it here.")
    fix = case.advisor.restore([package.name], package) if case.advisor.has_moved(package) else fix
    return replace(case.finding("add-on-mismatch", title, faults, [package], fix), severity=Severity.WARNING)


def _other_cuda(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    """It loads, with a second CUDA runtime. Some add-ons check for that and refuse, and others work."""
    names = [name for result in results for name in add_on.files[result.path]]
    if not add_on.links_framework or not (cuda := _foreign_cuda(case, names)):
        return None
    title = f"{add_on.package} was built for CUDA {cuda}, but {case.build} is for CUDA {case.build.cuda}"
    return case.finding("add-on-mismatch", title, [], *_blame(case, add_on.package))


def _other_gpu(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    devices = case.driver.usable[:1] if add_on.links_framework and not case.no_code_for_gpu else []
    for device in devices:
        # Its variants may be one for each GPU.
        libraries = (
            replace(result.library, path=path) for result in results[:1] if result.library for path in add_on.files
        )
        targets = {target for library in libraries for target in targets_of(case, library)}
        if targets and device.architecture and not any(target.runs_on(device.architecture) for target in targets):
            title = f"{add_on.package} has no code for {described(device)}"
            fix = Fix(f"Install a build of {add_on.package.name} for this GPU, or do without its GPU operations.")
            return case.verdict("add-on-gpu", Severity.WARNING, title, "", [add_on.package], fix)
    return None


def _opens_cublas(case: Case, add_on: AddOn, results: list[Loaded]) -> Finding | None:
    """One that carries its own CUDA runtime opens cuBLAS by name, which shows only as a string."""
    unlinked = (r for r in results if not add_on.links_framework and not any(map(component_of, add_on.files[r.path])))
    for library in filter(None, (result.library for result in unlinked)):
        with contextlib.suppress(OSError, BadBinary):
            names = list(dict.fromkeys(constants(case.process.file_of(library), _CUBLAS_BY_NAME)))
            if names and not any(case.process.finds(name, None) for name in names):
                package, before = add_on.package, case.last_good
                lost = before and names[0] in before.libraries and case.advisor.good_version(package.name, package)
                title = f"{package} opens {names[0]} for GPU work, and {case.build} does not provide it"
                fix = Fix(f"To use {package.name} on the GPU, put {names[0]} on {case.inventory.host.library_path}.")
                severity = Severity.WARNING if lost and case.has_gpu else Severity.NOTE
                return case.verdict("add-on-mismatch", severity, title, "", [package], fix)
    return None


def _requirement(case: Case, package: Package) -> Requirement | None:
    needs = (need for need in case.packages.requirements(package) if case.build.recipe.is_own(need.name))
    return next((need for need in needs if need.versions), None)


def _blame(case: Case, package: Package) -> tuple[list[object], Fix]:
    """The package that moved, where history knows. Otherwise the add-on has to follow the framework."""
    build, advisor = case.build, case.advisor
    was_there = advisor.good_version(package.name, package)
    if was_there and (back := way_back(case)):
        return [build, package], back
    if advisor.has_moved(package):
        return [package], advisor.restore([package.name], package)
    need, series = _requirement(case, package), build.recipe.add_on_series(build, package.name)
    pinned = exact_version(need) if need and not need.allows(build.version) else None
    if series and not f"{package.version}.".startswith(f"{series}."):
        return [package], advisor.rebuild_for_framework(package, f"=={series}.*")
    if pinned:
        newer = numbers_in(pinned) < numbers_in(build.version)
        return [package], advisor.rebuild_for_framework(
            package, f"{'>' if newer else '<'}{package.version.partition('+')[0]}"
        )
    variant = f"for CUDA {build.cuda}" if build.cuda else "without CUDA"
    return [package], Fix(f"Install a {package.name} that was built for {build} {variant}, or compile it against that.")
