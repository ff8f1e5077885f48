"""Checks of whether a build suits the GPU and the processor."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.binaries.fatbin import Fatbin
from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import Facts, MachineFacts
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.compatibility import (
    cuda_for_ptx,
    cuda_of_driver,
    first_branch_for_gpu,
    first_cuda_for,
    old_generation,
)
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.messages import Message, listing, say
from cudacanary.model.culprits import DriverRef, GpuRef
from cudacanary.model.finding import Evidence, Finding, Kind, Severity, Step
from cudacanary.model.remedies import (
    Advice,
    BuildForThisGpu,
    Confine,
    Either,
    FirstOf,
    Restore,
    RestoreFramework,
    another_build,
)
from cudacanary.text import dotted, numbers_in

_FIRST_CUDNN_FROM_TURING = "9.11"
_CUDNN_9_KERNELS = ("libcudnn_ops.", "cudnn_ops64")
_NVIDIAS_KERNELS = (*_CUDNN_9_KERNELS, "libcudnn_ops_infer.", "cudnn_ops_infer64", "libcublas.", "cublas64")


def processor_lacks_avx(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """The build needs AVX, and the processor lacks it."""
    build = facts.build
    if not build.needs_avx or not (flags := facts.inventory.kernel.cpu_flags) or "avx" in flags:
        return
    advice = (
        say("Let the virtual machine expose AVX.")
        if "hypervisor" in flags
        else say("Use a {framework} built without AVX. cudacanary's tables name none.", framework=build.name)
    )
    message, remedy = (
        say("{build} needs a processor with AVX, which this one lacks", build=build),
        FirstOf((RestoreFramework(), Advice(advice))),
    )
    yield Explanation(
        Finding(Kind.CPU_UNSUPPORTED, Severity.ERROR, message, (build.ref,), remedy, step=Step.IMPORT), is_final=True
    )


def missing_gpu_code(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """The build, or a library under it, has no code for a GPU. The binaries' own fatbins decide."""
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
                finding = replace(finding, predicted=Severity.WARNING, step=None)
            yield Explanation(finding)


def _own_code(facts: Facts, targets: Fatbin, architecture: int, device: Device) -> Finding | None:
    build, driver, gpu = facts.build, facts.driver, device.with_architecture
    cuda = numbers_in(build.cuda or "")
    # A build that names only CUDA's major may be of its latest minor.
    fitting = [target for target in targets if target.runs_on(architecture, (*cuda, 99))]
    if not targets or any(not target.ptx for target in fitting):
        return None
    in_order = sorted(targets, key=lambda target: (bool(target.ptx), target.architecture, target.suffix))
    culprits, details = (
        (build.ref, GpuRef(device.name)),
        (say("It has code for {targets}.", targets=listing(in_order, 16)),),
    )

    def error(kind: Kind, message: Message, advice: Message) -> Finding:
        remedy = another_build(advice) if kind is Kind.GPU_UNSUPPORTED else Either(BuildForThisGpu(), Advice(advice))
        return Finding(kind, Severity.ERROR, message, culprits, remedy, details, step=Step.GPU)

    newer = _newer_build(build, architecture)
    if architecture < min(target.architecture for target in targets):
        return error(
            Kind.GPU_UNSUPPORTED,
            say("{build} has no code for {gpu}: the GPU is too old for this build", build=build, gpu=gpu),
            _older_build(build, architecture),
        )
    if not fitting and architecture > max(target.architecture for target in targets):
        return error(
            Kind.GPU_UNSUPPORTED,
            say("{build} has no code for {gpu}: the GPU is too new for this build", build=build, gpu=gpu),
            newer,
        )
    if not fitting:
        return error(Kind.GPU_UNSUPPORTED, say("{build} has no code for {gpu}", build=build, gpu=gpu), newer)
    ptx = min(target.ptx for target in fitting if target.ptx)
    needed = cuda_for_ptx(ptx)
    if needed and driver.cuda and numbers_in(driver.cuda) < numbers_in(needed):
        message = say(
            "Driver {version} cannot compile the PTX {ptx} of {build} for {gpu}",
            version=driver.version,
            ptx=dotted(ptx),
            build=build,
            gpu=gpu,
        )
        return error(
            Kind.DRIVER_TOO_OLD, message, say("Install {driver}.", driver=say("a driver for CUDA {cuda}", cuda=needed))
        )
    return Finding(
        Kind.GPU_NEEDS_COMPILING,
        Severity.NOTE,
        say("{build} has only PTX for {gpu}, so its first run compiles for minutes", build=build, gpu=gpu),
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
            say(
                "{library}, which {framework} loads, has dropped {gpu}",
                library=owner or library.name,
                framework=facts.build.name,
                gpu=device.with_architecture,
            ),
            (facts.packages.source_of(library.path), GpuRef(device.name)),
            remedy,
            details=(say("{file} starts at sm_{oldest}.", file=library.path, oldest=oldest),),
            evidence=Evidence(library.name),
            step=Step.GPU,
        )
    return None


def _older_build(build: Build, architecture: int) -> Message:
    old = old_generation(architecture)
    if old and numbers_in(old.last_cuda) < numbers_in(build.cuda or ""):
        return say(
            "Install an older build of {framework}, for CUDA {cuda} at most.", framework=build.name, cuda=old.last_cuda
        )
    return say("Install an older build of {framework}.", framework=build.name)


def _newer_build(build: Build, architecture: int) -> Message:
    first = first_cuda_for(architecture)
    if first and numbers_in(first) > numbers_in(build.cuda or ""):
        return say(
            "Install a newer build of {framework} and its add-ons, for CUDA {cuda} or later.",
            framework=build.name,
            cuda=first,
        )
    return say("Install a newer build of {framework} and its add-ons.", framework=build.name)


def described_hardware_misfit(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """A GPU and a driver that the user has described do not go together, or one of the two is not known."""
    driver = facts.driver
    if not driver.cuda:
        yield Explanation(
            Finding.note(Kind.NO_GPU, say("No driver was given and this machine has none, so that was not judged"))
        )
    elif not driver.devices[0].architecture:
        yield Explanation(
            Finding.note(Kind.NO_GPU, say("No GPU was given and this machine has none, so that was not judged"))
        )
    elif finding := misfit(driver):
        yield Explanation(finding)


def misfit(driver: Driver) -> Finding | None:
    """The error for a driver that is too new or too old for its first GPU."""
    device = driver.devices[0]
    if not (driver.cuda and device.architecture):
        return None
    offered, culprits = numbers_in(driver.cuda), (DriverRef(driver.version), GpuRef(device.name))
    # By their CUDA, since Windows goes on to count one branch's releases as 471, 472 and so on.
    if (old := old_generation(device.architecture)) and offered > numbers_in(
        cuda_of_driver(str(old.last_driver)) or ""
    ):
        message, advice = (
            say(
                "NVIDIA driver {version} no longer supports this {generation} GPU",
                version=driver.version,
                generation=old.name,
            ),
            say("Install the {branch} driver, and hold it there.", branch=old.last_driver),
        )
        return Finding(Kind.DRIVER_DROPPED_GPU, Severity.ERROR, message, culprits, Advice(advice))
    if (branch := first_branch_for_gpu(device.architecture)) and numbers_in(driver.version or "") < (branch,):
        message = say(
            "NVIDIA driver {version} is older than {gpu}, which needs driver {branch} or later",
            version=driver.version,
            gpu=device.with_architecture,
            branch=branch,
        )
        advice = say("Install {driver}.", driver=say("driver {oldest} or later", oldest=branch))
        return Finding(Kind.DRIVER_TOO_OLD, Severity.ERROR, message, culprits, Advice(advice))
    return None
