"""The build, or a library under it, has no code for a GPU. The binaries' own fatbins decide."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.binaries.fatbin import Fatbin
from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.compatibility import cuda_for_ptx, first_cuda_for, old_generation
from cudacanary.inventory.nvidia.driver import Device
from cudacanary.model.culprits import GpuRef
from cudacanary.model.finding import Evidence, Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import (
    Advice,
    BuildForThisGpu,
    Confine,
    Either,
    FirstOf,
    Restore,
    another_build,
)
from cudacanary.sentences import machine as say
from cudacanary.sentences.lists import listing
from cudacanary.sentences.message import Message
from cudacanary.text import dotted, numbers_in

_FIRST_CUDNN_FROM_TURING = "9.11"
_CUDNN_9_KERNELS = ("libcudnn_ops.", "cudnn_ops64")
_NVIDIAS_KERNELS = (*_CUDNN_9_KERNELS, "libcudnn_ops_infer.", "cudnn_ops_infer64", "libcublas.", "cublas64")


def check(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    gpus: dict[int, Device] = {}
    for device in facts.driver.usable:
        if device.architecture:
            gpus.setdefault(device.architecture, device)
    if not facts.build.cuda or not gpus:
        return
    kernels = facts.build.recipe.kernel_libraries
    own = (facts.gpu_targets(library) for library in facts.trace.libraries if library.name.startswith(kernels))
    targets = next(filter(None, own), frozenset())
    for architecture, device in gpus.items():
        if finding := _own_code(facts, targets, architecture, device) or _nvidias_code(facts, architecture, device):
            # Programs use the first GPU unless they are told otherwise, and the probe does too.
            if finding.is_error and device is not facts.driver.usable[0]:
                finding = replace(finding, severity=Severity.WARNING, step=None)
            yield Explanation(finding)


def _own_code(facts: Facts, targets: Fatbin, architecture: int, device: Device) -> Finding | None:
    build, driver, gpu = facts.build, facts.driver, device.with_architecture
    cuda = numbers_in(build.cuda or "")
    # A build that names only CUDA's major may be of its latest minor.
    fitting = [target for target in targets if target.runs_on(architecture, (*cuda, 99))]
    if not targets or any(not target.ptx for target in fitting):
        return None
    in_order = sorted(targets, key=lambda target: (bool(target.ptx), target.architecture, target.suffix))
    culprits, details = (build.ref, GpuRef(device.name)), (say.HAS_CODE_FOR(targets=listing(in_order, 16)),)

    def error(kind: Kind, message: Message, advice: Message) -> Finding:
        remedy = another_build(advice) if kind is Kind.GPU_UNSUPPORTED else Either(BuildForThisGpu(), Advice(advice))
        return Finding(kind, Severity.ERROR, message, culprits, remedy, details, step=Step.GPU)

    newer = _newer_build(build, architecture)
    if architecture < min(target.architecture for target in targets):
        return error(Kind.GPU_UNSUPPORTED, say.GPU_TOO_OLD(build=build, gpu=gpu), _older_build(build, architecture))
    if not fitting and architecture > max(target.architecture for target in targets):
        return error(Kind.GPU_UNSUPPORTED, say.GPU_TOO_NEW(build=build, gpu=gpu), newer)
    if not fitting:
        return error(Kind.GPU_UNSUPPORTED, say.NO_CODE(build=build, gpu=gpu), newer)
    ptx = min(target.ptx for target in fitting if target.ptx)
    needed = cuda_for_ptx(ptx)
    if needed and driver.cuda and numbers_in(driver.cuda) < numbers_in(needed):
        message = say.CANNOT_COMPILE(version=driver.version, ptx=dotted(ptx), build=build, gpu=gpu)
        return error(Kind.DRIVER_TOO_OLD, message, say.INSTALL(driver=say.DRIVER_FOR(cuda=needed)))
    return Finding(
        Kind.GPU_NEEDS_COMPILING,
        Severity.NOTE,
        say.ONLY_PTX(build=build, gpu=gpu),
        culprits,
        another_build(newer),
        details,
    )


def _nvidias_code(facts: Facts, architecture: int, device: Device) -> Finding | None:
    """The finding for a cuDNN or cuBLAS that has dropped an old GPU. They have ways of their own to serve a new one."""
    if not old_generation(architecture):
        return None
    for library in facts.trace.libraries:
        targets = facts.gpu_targets(library) if library.name.startswith(_NVIDIAS_KERNELS) else None
        if not targets or architecture >= (oldest := min(target.architecture for target in targets)):
            continue
        owner = facts.owner_of(library)
        remedy = another_build(_older_build(facts.build, architecture))
        if owner and facts.has_moved(owner):
            remedy = Restore((owner.ref,))
        elif owner and library.name.startswith(_CUDNN_9_KERNELS):
            remedy = FirstOf((Confine(owner.ref, f"<{_FIRST_CUDNN_FROM_TURING}"), remedy))
        return Finding(
            Kind.GPU_UNSUPPORTED,
            Severity.ERROR,
            say.LIBRARY_DROPPED_GPU(
                library=owner or library.name, framework=facts.build.name, gpu=device.with_architecture
            ),
            (facts.packages.source_of(library.path), GpuRef(device.name)),
            remedy,
            details=(say.STARTS_AT(file=library.path, oldest=oldest),),
            evidence=Evidence(library.name),
            step=Step.GPU,
        )
    return None


def _older_build(build: Build, architecture: int) -> Message:
    old = old_generation(architecture)
    if old and numbers_in(old.last_cuda) < numbers_in(build.cuda or ""):
        return say.OLDER_BUILD_FOR(framework=build.name, cuda=old.last_cuda)
    return say.OLDER_BUILD(framework=build.name)


def _newer_build(build: Build, architecture: int) -> Message:
    first = first_cuda_for(architecture)
    if first and numbers_in(first) > numbers_in(build.cuda or ""):
        return say.NEWER_BUILD_FOR(framework=build.name, cuda=first)
    return say.NEWER_BUILD(framework=build.name)
