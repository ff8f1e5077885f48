"""Checks of the installed build of a framework: that it is the right copy, is complete and has CUDA."""

from collections.abc import Iterator

from cudacanary.checks.environment import no_permission
from cudacanary.checks.facts import Explanation, Facts, Remaining
from cudacanary.frameworks.builds import copies_of
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.versions import Requirement
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.trace import FaultKind, Trace
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.culprits import Culprit, FileRef, PackageRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import (
    Advice,
    FirstOf,
    InstallCudaExtras,
    ReclaimFiles,
    Reinstall,
    Remedy,
    RemoveFromVariable,
    RestoreFramework,
    Uninstall,
    compatible_build_remedy,
)
from cudacanary.system.files.disk import denied_at

_ORIGINS_OUTSIDE_ENVIRONMENT = ("PYTHONPATH", "user")


def hidden_copy(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report an unusable copy of a package that comes before a working copy on sys.path."""
    build = facts.build
    if build.site.origin in _ORIGINS_OUTSIDE_ENVIRONMENT and not _works(build, facts.trace):
        behind = next((copy for copy in copies_of(build.recipe, facts.inventory) if copy.site != build.site), None)
        if behind and _works(behind, facts.replay(behind, facts.inventory.variables)):
            bad = say("a broken {build}", build=build) if build.cuda else say("a CPU-only {build}", build=build)
            yield Explanation(_shadowed_finding(build.site, build.ref, bad, behind, behind.site), is_final=True)
            return
    for package, requirement in _unusable_requirements(facts).items():
        if not isinstance(package, Wheel) or package.site.origin not in _ORIGINS_OUTSIDE_ENVIRONMENT:
            continue
        copies = facts.packages.copies(package.name)
        if len(copies) > 1 and requirement.allows(copies[1].version):
            bad = say("{package}, which {framework} cannot use,", package=package, framework=build.name)
            finding = _shadowed_finding(package.site, package.ref, bad, copies[1].version, copies[1].site)
            yield Explanation(finding, packages=[package.name])


def incomplete_build(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework package that lacks files, or was built for another Python."""
    build, wrong = facts.build, facts.build.wrong_python
    advice = say("Reinstall {framework}.", framework=build.name)
    remedy: Remedy = Reinstall(build.ref) if build.package else Advice(advice)
    needed = (build.folder, *(build.site.path / name for name in build.lost_files))
    if barrier := next(filter(None, map(denied_at, needed)), None):
        facts.inventory.disk.note(barrier)
        yield no_permission(barrier)
        return
    if build.lost_files:
        kind = Kind.PACKAGE_INCOMPLETE
        message = say("{build} is incomplete: it lacks {files}", build=build, files=listing(build.lost_files))
        detail = say("An install into {folder} was interrupted, or files were deleted.", folder=build.site.path)
    elif wrong:
        kind = Kind.PYTHON_MISMATCH
        template = Sentence("{build} was built for {built_for}, but this is {found}")
        message = template(build=build, built_for=wrong.built_for, found=wrong.found)
        detail = say("{python} cannot load {file}.", python=facts.inventory.environment.python, file=wrong.path)
        offered = [release.version for release in build.recipe.releases(build, facts.inventory)]
        if wrong.other_processor or (offered and build.version not in offered):
            template = Sentence("Install {python}, make a new environment with it, and install {framework} there.")
            remedy = Advice(template(python=wrong.built_for, framework=build.name))
    else:
        return
    finding = Finding(kind, Severity.ERROR, message, (build.ref,), remedy, (detail,), step=Step.IMPORT)
    yield Explanation(finding, is_final=True)


def build_without_cuda(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a framework that was built without CUDA, or whose CUDA libraries were never installed."""
    if facts.build.cuda:
        yield from _never_set_up(facts, remaining)
    elif replaced := _overwrote_gpu_build(facts) or _replaced_gpu_build(facts):
        yield Explanation(replaced, is_final=True)
    else:
        yield Explanation(_never_had_cuda(facts))


def unreadable_metadata(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Note packages of the stack that could not be fully checked because their metadata is unreadable."""
    for package in facts.packages.all:
        if package in facts.stack and package.problems:
            problem, remedy = package.problems[0], Reinstall(package.ref)
            message = say("{package} could not be fully checked: {problem}", package=package, problem=problem)
            detail = say("Its records are in {folder}.", folder=package.record.parent)
            finding = Finding(Kind.METADATA_UNREADABLE, Severity.NOTE, message, (package.ref,), remedy, (detail,))
            yield Explanation(finding)


def _unusable_requirements(facts: Facts) -> dict[Package, Requirement]:
    """Map each installed package whose version breaks the framework to the requirement that it fails."""
    unusable = {breach.installed: breach.requirement for breach in facts.breaches if breach.installed}
    for name in sorted(facts.build.recipe.imported_requirements):
        dependency = facts.dependencies.get(name)
        if dependency and dependency.installed and dependency.falls_short:
            unusable.setdefault(dependency.installed, dependency.requirement)
    return unusable


def _shadowed_finding(site: SiteFolder, package: PackageRef, bad: Message, good: object, behind: SiteFolder) -> Finding:
    place: Culprit
    remedy: Remedy
    if site.origin == "PYTHONPATH":
        message = say("PYTHONPATH puts {bad} in front of this environment's {good}", bad=bad, good=good)
        place, remedy = VariableRef("PYTHONPATH"), RemoveFromVariable("PYTHONPATH", (str(site.path),))
    else:
        message = say("The user site puts {bad} in front of this environment's {good}", bad=bad, good=good)
        template = Sentence("Remove {package} from the user site, or set PYTHONNOUSERSITE=1 for this environment.")
        advice = template(package=package)
        place, remedy = FileRef(str(site.path)), Uninstall(package, advice) if package.site else Advice(advice)
    detail = say("Python imports it from {first} and never reaches {second}.", first=site.path, second=behind.path)
    return Finding(Kind.PACKAGE_SHADOWED, Severity.ERROR, message, (place, package), remedy, (detail,))


def _works(build: Build, trace: Trace) -> bool:
    return bool(build.cuda and build.module) and not build.lost_files and not trace.fails


def _accelerator_label(build: Build) -> str | Message:
    return build.accelerator or say("CPU-only")


def _overwrote_gpu_build(facts: Facts) -> Finding | None:
    build = facts.build
    if not build.package or not build.module:
        return None
    others = (record.package for record in facts.packages.claims(build.module) if record.package is not build.package)
    # On Linux a package that has a -cpu twin is itself the GPU build.
    is_cpu_twin = not facts.inventory.host.windows and build.package.name.endswith("-cpu")
    if not (buried := next((package for package in others if is_cpu_twin or package.name.endswith("-gpu")), None)):
        return None
    template = Sentence("The {kind} {build} overwrote {buried}, so the GPU is no longer used")
    message = template(kind=_accelerator_label(build), build=build, buried=buried)
    remedy = ReclaimFiles(buried.ref, build.ref)
    detail = say("Both packages install {folder}.", folder=build.folder)
    return Finding(Kind.GPU_BUILD_REPLACED, Severity.ERROR, message, (build.ref,), remedy, (detail,))


def _replaced_gpu_build(facts: Facts) -> Finding | None:
    build = facts.build
    if not (cuda := facts.last_good.frameworks.get(build.name)):
        return None
    template = Sentence("The {kind} build {build} replaced a CUDA {cuda} build, so the GPU is no longer used")
    message = template(kind=_accelerator_label(build), build=build, cuda=cuda)
    if gone := [
        part for part in facts.changed_parts if "-cuda" in part.name and part.name not in facts.packages.wheels
    ]:
        message = say("{build} has lost {plugin}, so it now runs on the CPU", build=build, plugin=gone[0])
    advice = _cuda_build_remedy(
        facts, say("Reinstall the CUDA {cuda} build of {framework}.", cuda=cuda, framework=build.name)
    )
    message, otherwise = build.recipe.without_cuda(build, facts.inventory) or (message, advice)
    remedy = FirstOf((RestoreFramework(), otherwise))
    detail = say("Programs that ask whether a GPU is available will run on the CPU without saying so.")
    return Finding(Kind.GPU_BUILD_REPLACED, Severity.ERROR, message, (build.ref,), remedy, (detail,))


def _never_had_cuda(facts: Facts) -> Finding:
    build = facts.build
    by_choice = build.accelerator or build.recipe.cpu_build_is_incidental or any(n.cuda for n in facts.neighbours)
    severity = Severity.WARNING if facts.has_gpu and not by_choice else Severity.NOTE
    if facts.driver.is_described and not any(n.cuda for n in facts.neighbours):  # naming a GPU implies wanting it
        severity = Severity.ERROR
    template = Sentence("If this environment is meant to use the GPU, install a CUDA build of {framework}.")
    advice = template(framework=build.name)
    message, remedy = build.recipe.without_cuda(build, facts.inventory) or (
        say("{build} is a {kind} build and cannot use an NVIDIA GPU", build=build, kind=_accelerator_label(build)),
        Advice(advice) if severity is Severity.NOTE else _cuda_build_remedy(facts, advice),
    )
    return Finding(Kind.NO_CUDA_BUILD, severity, message, (build.ref,), remedy)


def _cuda_build_remedy(facts: Facts, advice: Message) -> Remedy:
    """Propose a CUDA build. The choice depends on the GPU, so without a working GPU return only the advice."""
    return compatible_build_remedy(advice) if facts.driver.usable else Advice(advice)


def _never_set_up(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a CPU-and-GPU package without CUDA libraries, if there is no GPU or another framework uses the GPU."""
    build = facts.build
    absent = (fault for fault in remaining.of_kind(FaultKind.MISSING) if fault.step is Step.GPU)
    cublas = next((fault for fault in absent if fault.name.startswith("libcublas.")), None)
    if not build.recipe.serves_cpu_users or not cublas:
        return
    if cublas.name in facts.last_good.libraries or facts.folder_with(cublas) or facts.has_cuda_wheels:
        return
    if any(other.cuda for other in facts.neighbours) or not facts.has_gpu:
        template = Sentence("{build} has none of its CUDA {cuda} libraries, so it runs on the CPU")
        message = template(build=build, cuda=build.cuda)
        severity = Severity.WARNING if facts.has_gpu else Severity.NOTE
        faults = [fault for fault in remaining.faults if fault.step is not Step.IMPORT]
        yield Explanation(Finding(Kind.NO_CUDA_BUILD, severity, message, (build.ref,), InstallCudaExtras()), faults)
