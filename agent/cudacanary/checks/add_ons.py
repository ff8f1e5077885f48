"""Checks of add-ons: compiled packages that link a framework or CUDA."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.checks.facts import Explanation, Facts, Remaining, from_faults
from cudacanary.frameworks.add_ons import AddOn, FileLoad, cublas_opened_by
from cudacanary.frameworks.recipe import Build, Recipe
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.inventory.packages import Package
from cudacanary.loaders.trace import Fault, FaultKind
from cudacanary.messages import Message, Sentence, say, verbatim
from cudacanary.model.finding import Finding, Kind, Severity
from cudacanary.model.remedies import Advice, Either, FirstOf, MatchAddOn, Reinstall, Remedy, Restore, RestoreFramework

_FOR_OTHER_CUDA = Sentence("{package} was built for CUDA {cuda}, but {build} is for CUDA {own}")


def mismatched_add_ons(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report add-ons that do not match the installed framework or its CUDA."""
    for add_on, loads in facts.add_on_loads:
        if add_on.package.name in remaining.dealt_with:
            continue
        faults = list({fault.evidence: fault for load in loads for fault in load.faults}.values())
        finding = (
            _damaged(facts, add_on)
            or _unresolved(facts, add_on.package, faults)
            or _needs_newer_system(facts, add_on.package, faults)
            or _second_cuda(facts, add_on, loads)
            or (None if remaining.lacks_code_for_gpu else _lacks_gpu_code(facts, add_on, loads))
            or _opens_cublas(facts, add_on, loads)
        )
        if finding:
            # The framework's probe does not test add-ons, so it cannot disprove this.
            yield Explanation(replace(finding, step=None, victims=(add_on.package.name,)))


def _damaged(facts: Facts, add_on: AddOn) -> Finding | None:
    if not add_on.damaged:
        return None
    package, path = add_on.package, add_on.damaged[0]
    if facts.inventory.disk.exists(path):
        message = say("{file} of {package} is damaged", file=path.name, package=package)
    else:
        message = say("{file} of {package} is missing", file=path.name, package=package)
    remedy = Reinstall(package.ref)
    return Finding(Kind.ADD_ON_DAMAGED, Severity.ERROR, message, (package.ref,), remedy, (verbatim(path),))


def _unresolved(facts: Facts, package: Package, faults: list[Fault]) -> Finding | None:
    build = facts.build
    of_framework = [fault for fault in faults if _involves_framework(build.recipe, fault)]
    # A CUDA library that the framework also lacks is already reported for the framework.
    shared = {fault.name for fault in facts.trace.faults}
    of_cuda = [f for f in faults if component_of(f.name) and f not in of_framework and f.name not in shared]
    if not of_framework and not of_cuda:
        return None
    need = facts.requirement_on_framework(package)
    if of_framework and not build.cuda and of_framework[0].kind is FaultKind.MISSING:
        template = Sentence("{package} needs a CUDA build of {framework}, but {build} is CPU-only")
        message = template(package=package, framework=build.name, build=build)
    elif need and not need.allows(build.version):
        template = Sentence("{package} was built for {need}, but {version} is installed")
        message = template(package=package, need=need, version=build.version)
    elif cuda := _foreign_cuda(build, [fault.name for fault in of_cuda]):
        message = _FOR_OTHER_CUDA(package=package, cuda=cuda, build=build, own=build.cuda)
    elif of_framework:
        template = Sentence("{package} was built for another {framework} than {version}")
        message = template(package=package, framework=build.name, version=build.version)
    elif of_cuda[0].kind is FaultKind.MISSING:
        message = say("{user} needs {requirement}, which is not installed", user=package, requirement=of_cuda[0].name)
    else:
        message = say("{package} needs {library}, which does not fit", package=package, library=of_cuda[0].name)
    return _mismatch(facts, package, message, of_framework + of_cuda)


def _involves_framework(recipe: Recipe, fault: Fault) -> bool:
    return recipe.has_library(fault.name) or any(recipe.symbols and recipe.symbols.search(s) for s in fault.symbols)


def _foreign_cuda(build: Build, names: list[str]) -> str | None:
    """Return the CUDA major version of these libraries, or None if any of them matches the build's."""
    majors = [cuda.partition(".")[0] for cuda in filter(None, map(cuda_of, names))]
    return majors[0] if majors and build.cuda and build.cuda_major not in majors else None


def _needs_newer_system(facts: Facts, package: Package, faults: list[Fault]) -> Finding | None:
    if not (faults := [fault for fault in faults if fault.symbol_versions]):
        return None
    template = Sentence("{package} needs {version}, which this system's {library} lacks")
    message = template(package=package, version=faults[0].symbol_versions[0], library=faults[0].name)
    advice = Sentence("Use a build of {name} for an older system, or compile it here. cudacanary's tables name none.")
    remedy = Restore((package.ref,)) if facts.has_moved(package) else Advice(advice(name=package.name))
    finding = from_faults(Kind.ADD_ON_MISMATCH, message, faults, [package.ref], remedy)
    return replace(finding, predicted=Severity.WARNING)


def _second_cuda(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    """Report an add-on that loads a second CUDA runtime. Some add-ons refuse to run that way, and others work."""
    build, names = facts.build, [name for load in loads for name in add_on.files[load.path]]
    if not add_on.links_framework or not (cuda := _foreign_cuda(build, names)):
        return None
    message = _FOR_OTHER_CUDA(package=add_on.package, cuda=cuda, build=build, own=build.cuda)
    return _mismatch(facts, add_on.package, message, [])


def _lacks_gpu_code(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    if not add_on.links_framework or not facts.driver.usable or not loads or not loads[0].library:
        return None
    device, package = facts.driver.usable[0], add_on.package
    # An add-on may ship one file for each GPU, so count all of its files.
    targets = {target for path in add_on.files for target in facts.gpu_targets(replace(loads[0].library, path=path))}
    if not targets or not device.architecture or any(target.runs_on(device.architecture) for target in targets):
        return None
    message = say("{package} has no code for {gpu}", package=package, gpu=device.with_architecture)
    advice = say(
        "Install a build of {name} for this GPU, or do without its GPU operations. cudacanary's tables name none.",
        name=package.name,
    )
    return Finding(Kind.ADD_ON_GPU, Severity.WARNING, message, (package.ref,), Advice(advice))


def _opens_cublas(facts: Facts, add_on: AddOn, loads: list[FileLoad]) -> Finding | None:
    """Report an add-on that bundles its CUDA runtime and opens cuBLAS by name, when no such cuBLAS can be found."""
    if add_on.links_framework:
        return None
    package, before, variable = add_on.package, facts.last_good, facts.inventory.host.library_path
    for load in loads:
        names = cublas_opened_by(load.path, add_on.files[load.path]) if load.library else []
        if names and not any(facts.process.finds(name, None) for name in names):
            template = Sentence("{package} opens {library} for GPU work, and {build} does not provide it")
            message = template(package=package, library=names[0], build=facts.build)
            template = Sentence("To use {name} on the GPU, put {library} on {variable}.")
            advice = Advice(template(name=package.name, library=names[0], variable=variable))
            if names[0] in before.libraries and before.version_of(package.ref) and facts.has_gpu:
                remedy = Either(RestoreFramework(), advice)
                return Finding(Kind.ADD_ON_MISMATCH, Severity.ERROR, message, (package.ref,), remedy)
            return Finding(Kind.ADD_ON_MISMATCH, Severity.NOTE, message, (package.ref,), advice)
    return None


def _mismatch(facts: Facts, package: Package, message: Message, faults: list[Fault]) -> Finding:
    """Blame the package that changed, if the baseline shows which. Otherwise propose a matching add-on build."""
    build, culprits = facts.build, [package.ref]
    remedy: Remedy
    if facts.last_good.version_of(package.ref) and facts.changed_parts:
        culprits, remedy = [build.ref, package.ref], RestoreFramework()
    elif facts.has_moved(package):
        remedy = Restore((package.ref,))
    else:
        remedy = FirstOf((MatchAddOn(package.ref), Advice(_matching_build_advice(package, build))))
    return from_faults(Kind.ADD_ON_MISMATCH, message, faults, culprits, remedy)


def _matching_build_advice(package: Package, build: Build) -> Message:
    if build.cuda:
        template = Sentence(
            "Install a {name} that was built for {build} for CUDA {cuda}, or compile it against that. cudacanary's "
            "tables name none."
        )
        return template(name=package.name, build=build, cuda=build.cuda)
    template = Sentence(
        "Install a {name} that was built for {build} without CUDA, or compile it against that. cudacanary's "
        "tables name none."
    )
    return template(name=package.name, build=build)
