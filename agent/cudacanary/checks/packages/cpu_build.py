"""The framework is built without CUDA, or was never given its libraries."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.loaders.trace import FaultKind
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import (
    Advice,
    FirstOf,
    InstallCudaExtras,
    ReclaimFiles,
    Remedy,
    RestoreFramework,
    another_build,
)
from cudacanary.sentences import common
from cudacanary.sentences import packages as say
from cudacanary.sentences.message import Message


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    if facts.build.cuda:
        yield from _never_set_up(facts, remaining)
    elif replaced := _overwrote_gpu_build(facts) or _replaced_gpu_build(facts):
        yield Explanation(replaced, is_final=True)
    else:
        yield Explanation(_never_had_cuda(facts))


def _kind_of(build: Build) -> str | Message:
    return build.accelerator or say.CPU_ONLY()


def _overwrote_gpu_build(facts: Facts) -> Finding | None:
    build = facts.build
    if not build.package or not build.module:
        return None
    others = (record.package for record in facts.packages.claims(build.module) if record.package is not build.package)
    # On Linux a package that has a -cpu twin is itself the GPU build.
    is_cpu_twin = not facts.inventory.host.windows and build.package.name.endswith("-cpu")
    if not (buried := next((package for package in others if is_cpu_twin or package.name.endswith("-gpu")), None)):
        return None
    message = say.OVERWROTE_GPU_BUILD(kind=_kind_of(build), build=build, buried=buried)
    remedy, detail = ReclaimFiles(buried.ref, build.ref), common.BOTH_INSTALL(folder=build.folder)
    return Finding(Kind.GPU_BUILD_REPLACED, Severity.ERROR, message, (build.ref,), remedy, (detail,))


def _replaced_gpu_build(facts: Facts) -> Finding | None:
    build = facts.build
    if not (cuda := facts.last_good.frameworks.get(build.name)):
        return None
    message = say.REPLACED_GPU_BUILD(kind=_kind_of(build), build=build, cuda=cuda)
    if gone := [part for part in facts.moved_parts if "-cuda" in part.name and part.name not in facts.packages.wheels]:
        message = say.LOST_PLUGIN(build=build, plugin=gone[0])
    advice = _cuda_build(facts, say.REINSTALL_CUDA_BUILD(cuda=cuda, framework=build.name))
    message, otherwise = build.recipe.without_cuda(build, facts.inventory) or (message, advice)
    remedy, detail = FirstOf((RestoreFramework(), otherwise)), say.SILENTLY_ON_CPU()
    return Finding(Kind.GPU_BUILD_REPLACED, Severity.ERROR, message, (build.ref,), remedy, (detail,))


def _never_had_cuda(facts: Facts) -> Finding:
    build = facts.build
    by_choice = build.accelerator or build.recipe.cpu_build_is_incidental or any(n.cuda for n in facts.neighbours)
    severity = Severity.WARNING if facts.has_gpu and not by_choice else Severity.NOTE
    if facts.driver.is_described and not any(n.cuda for n in facts.neighbours):  # whoever names a GPU means to use it
        severity = Severity.ERROR
    advice = say.INSTALL_CUDA_BUILD(framework=build.name)
    message, remedy = build.recipe.without_cuda(build, facts.inventory) or (
        say.NO_CUDA_BUILD(build=build, kind=_kind_of(build)),
        Advice(advice) if severity is Severity.NOTE else _cuda_build(facts, advice),
    )
    return Finding(Kind.NO_CUDA_BUILD, severity, message, (build.ref,), remedy)


def _cuda_build(facts: Facts, advice: Message) -> Remedy:
    """Which build to take depends on the GPU, so without a working one there is only the advice."""
    return another_build(advice) if facts.driver.usable else Advice(advice)


def _never_set_up(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Explain a package for CPUs and GPUs alike, where there is no GPU or another framework is the one that uses it."""
    build = facts.build
    absent = (fault for fault in remaining.of_kind(FaultKind.MISSING) if fault.step is Step.GPU)
    cublas = next((fault for fault in absent if fault.name.startswith("libcublas.")), None)
    if not build.recipe.serves_cpu_users or not cublas:
        return
    if cublas.name in facts.last_good.libraries or facts.folder_with(cublas) or facts.has_cuda_wheels:
        return
    if any(other.cuda for other in facts.neighbours) or not facts.has_gpu:
        message = say.NONE_OF_ITS_LIBRARIES(build=build, cuda=build.cuda)
        severity = Severity.WARNING if facts.has_gpu else Severity.NOTE
        faults = [fault for fault in remaining.faults if fault.step is not Step.IMPORT]
        yield Explanation(Finding(Kind.NO_CUDA_BUILD, severity, message, (build.ref,), InstallCudaExtras()), faults)
