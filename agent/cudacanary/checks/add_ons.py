"""Checks of add-ons: compiled packages that link a framework or CUDA."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.explanation import Explanation, Remaining, from_faults
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.add_ons import AddOn, FileLoad, cublas_opened_by
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Either, FirstOf, MatchAddOn, Reinstall, Remedy, Restore, RestoreFramework


def mismatched_add_ons(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """A compiled package does not fit the framework or the CUDA beside it."""
    for add_on, loads in facts.add_on_loads:
        if add_on.package.name in remaining.dealt_with:
            continue
        faults = list({fault.evidence: fault for load in loads for fault in load.faults}.values())
        finding = (
            _damaged(facts, add_on)
            or _unresolved(facts, add_on.package, faults)
            or _newer_system(facts, add_on.package, faults)
            or _second_cuda(facts, add_on, loads)
            or (None if remaining.lacks_code_for_gpu else _other_gpu(facts, add_on, loads))
            or _opens_cublas(facts, add_on, loads)
        )
        if finding:
            # The framework's probe says nothing about it.
            yield Explanation(replace(finding, step=None, victims=(add_on.package.name,)))


def _damaged(facts: Facts, add_on: AddOn) -> Finding | None:
    if not add_on.damaged:
        return None
    package, path = add_on.package, add_on.damaged[0]
    message = (
        say("{file} of {package} is damaged", file=path.name, package=package)
        if facts.inventory.disk.exists(path)
        else say("{file} of {package} is missing", file=path.name, package=package)
    )
    return Finding(
        Kind.ADD_ON_DAMAGED, Severity.ERROR, message, (package.ref,), Reinstall(package.ref), (verbatim(path),)
    )


def _unresolved(facts: Facts, package: Package, faults: list[Fault]) -> Finding | None:
    build = facts.build
    of_framework = [fault for fault in faults if _is_the_frameworks(build.recipe, fault)]
    # A CUDA library that the framework lacks too is one cause, and has its finding.
    shared = {fault.name for fault in facts.trace.faults}
    of_cuda = [f for f in faults if component_of(f.name) and f not in of_framework and f.name not in shared]
    if not of_framework and not of_cuda:
        return None
    need = facts.requirement_on_framework(package)
    if of_framework and not build.cuda and of_framework[0].kind is FaultKind.MISSING:
        message = say(
            "{package} needs a CUDA build of {framework}, but {build} is CPU-only",
            package=package,
            framework=build.name,
            build=build,
        )
    elif need and not need.allows(build.version):
        message = say(
            "{package} was built for {need}, but {version} is installed",
            package=package,
            need=need,
            version=build.version,
        )
    elif cuda := _foreign_cuda(build, [fault.name for fault in of_cuda]):
        message = say(
            "{package} was built for CUDA {cuda}, but {build} is for CUDA {own}",
            package=package,
            cuda=cuda,
            build=build,
            own=build.cuda,
        )
    elif of_framework:
        message = say(
            "{package} was built for another {framework} than {version}",
            package=package,
            framework=build.name,
            version=build.version,
        )
    elif of_cuda[0].kind is FaultKind.MISSING:
        message = say("{user} needs {requirement}, which is not installed", user=package, requirement=of_cuda[0].name)
    else:
        message = say("{package} needs {library}, which does not fit", package=package, library=of_cuda[0].name)
    return _mismatch(facts, package, message, of_framework + of_cuda)


def _is_the_frameworks(recipe: Recipe, fault: Fault) -> bool:
    return recipe.has_library(fault.name) or any(recipe.symbols and recipe.symbols.search(s) for s in fault.symbols)


def _foreign_cuda(build: Build, names: list[str]) -> str | None:
    """The CUDA major that these libraries belong to, unless one of them belongs to the build's."""
    majors = [cuda.partition(".")[0] for cuda in filter(None, map(cuda_of, names))]
    return majors[0] if majors and build.cuda and build.cuda_major not in majors else None


def _newer_system(facts: Facts, package: Package, faults: list[Fault]) -> Finding | None:
    if not (faults := [fault for fault in faults if fault.symbol_versions]):
        return None
    message = say(
        "{package} needs {version}, which this system's {library} lacks",
        package=package,
        version=faults[0].symbol_versions[0],
        library=faults[0].name,
    )
    advice = Advice(
        say(
            "Use a build of {name} for an older system, or compile it here. cudacanary's tables name none.",
            name=package.name,
        )
    )
    remedy = Restore((package.ref,)) if facts.has_moved(package) else advice
    return replace(
        from_faults(Kind.ADD_ON_MISMATCH, message, faults, [package.ref], remedy), predicted=Severity.WARNING
    )


def _second_cuda(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    """The finding for one that loads, but with a second CUDA runtime. Some refuse that, and others work."""
    build, names = facts.build, [name for load in loads for name in add_on.files[load.path]]
    if not add_on.links_framework or not (cuda := _foreign_cuda(build, names)):
        return None
    message = say(
        "{package} was built for CUDA {cuda}, but {build} is for CUDA {own}",
        package=add_on.package,
        cuda=cuda,
        build=build,
        own=build.cuda,
    )
    return _mismatch(facts, add_on.package, message, [])


def _other_gpu(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    if not add_on.links_framework or not facts.driver.usable or not loads or not loads[0].library:
        return None
    device, package = facts.driver.usable[0], add_on.package
    # Its variants may be one for each GPU, so all of its files count.
    targets = {target for path in add_on.files for target in facts.gpu_targets(replace(loads[0].library, path=path))}
    if not targets or not device.architecture or any(target.runs_on(device.architecture) for target in targets):
        return None
    message = say("{package} has no code for {gpu}", package=package, gpu=device.with_architecture)
    remedy = Advice(
        say(
            "Install a build of {name} for this GPU, or do without its GPU operations. cudacanary's tables name none.",
            name=package.name,
        )
    )
    return Finding(Kind.ADD_ON_GPU, Severity.WARNING, message, (package.ref,), remedy)


def _opens_cublas(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    """The finding for one that carries its own CUDA runtime and opens cuBLAS by name, which shows only as a string."""
    if add_on.links_framework:
        return None
    package, before = add_on.package, facts.last_good
    for load in loads:
        names = cublas_opened_by(load.path, add_on.files[load.path]) if load.library else []
        if names and not any(facts.process.finds(name, None) for name in names):
            message = say(
                "{package} opens {library} for GPU work, and {build} does not provide it",
                package=package,
                library=names[0],
                build=facts.build,
            )
            advice = Advice(
                say(
                    "To use {name} on the GPU, put {library} on {variable}.",
                    name=package.name,
                    library=names[0],
                    variable=facts.inventory.host.library_path,
                )
            )
            if names[0] in before.libraries and before.version_of(package.ref) and facts.has_gpu:
                remedy = Either(RestoreFramework(), advice)
                return Finding(Kind.ADD_ON_MISMATCH, Severity.ERROR, message, (package.ref,), remedy)
            return Finding(Kind.ADD_ON_MISMATCH, Severity.NOTE, message, (package.ref,), advice)
    return None


def _mismatch(facts: Facts, package: Package, message: Message, faults: list[Fault]) -> Finding:
    """A finding that blames the package that moved, where history knows. Otherwise the add-on has to follow."""
    build, culprits = facts.build, [package.ref]
    remedy: Remedy
    if facts.last_good.version_of(package.ref) and facts.moved_parts:
        culprits, remedy = [build.ref, package.ref], RestoreFramework()
    elif facts.has_moved(package):
        remedy = Restore((package.ref,))
    else:
        advice = (
            say(
                "Install a {name} that was built for {build} for CUDA {cuda}, or compile it against that. cudacanary's "
                "tables name none.",
                name=package.name,
                build=build,
                cuda=build.cuda,
            )
            if build.cuda
            else say(
                "Install a {name} that was built for {build} without CUDA, or compile it against that. cudacanary's "
                "tables name none.",
                name=package.name,
                build=build,
            )
        )
        remedy = FirstOf((MatchAddOn(package.ref), Advice(advice)))
    return from_faults(Kind.ADD_ON_MISMATCH, message, faults, culprits, remedy)
