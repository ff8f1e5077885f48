"""Checks of whether a build suits the GPU and the processor."""

from collections.abc import Iterator

from msgspec.structs import replace

from cudacanary.binaries.fatbin import Fatbin
from cudacanary.checks.driver import GPU_DROPPED, HOLD_DRIVER
from cudacanary.checks.facts import Explanation, Facts, MachineFacts, Remaining
from cudacanary.frameworks.recipe import Build
from cudacanary.inventory.nvidia.compatibility import (
    cuda_for_ptx,
    cuda_of_driver,
    driver_runs,
    first_branch_for_gpu,
    first_cuda_for,
    is_known_cuda,
    is_known_gpu,
    old_generation,
)
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.messages import Message, Sentence, listing, say, verbatim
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
    compatible_build_remedy,
)
from cudacanary.text import dotted, numbers_in

_FIRST_CUDNN_FROM_TURING = "9.11"
_CUDNN_9_KERNELS = ("libcudnn_ops.", "cudnn_ops64")
_NVIDIAS_KERNELS = (*_CUDNN_9_KERNELS, "libcudnn_ops_infer.", "cudnn_ops_infer64", "libcublas.", "cublas64")


def processor_lacks_avx(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a build that needs AVX on a processor without it."""
    build = facts.build
    if not build.needs_avx or not (flags := facts.inventory.kernel.cpu_flags) or "avx" in flags:
        return
    advice = say("Use a {framework} built without AVX. cudacanary's tables name none.", framework=build.name)
    if "hypervisor" in flags:
        advice = say("Let the virtual machine expose AVX.")
    message = say("{build} needs a processor with AVX, which this one lacks", build=build)
    remedy = FirstOf((RestoreFramework(), Advice(advice)))
    finding = Finding(Kind.CPU_UNSUPPORTED, Severity.ERROR, message, (build.ref,), remedy, step=Step.IMPORT)
    yield Explanation(finding, is_final=True)


def missing_gpu_code(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a build, or a library that it loads, whose fatbins have no code for one of the GPUs."""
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
        if finding := _check_framework_code(facts, targets, architecture, device) or _check_nvidia_code(
            facts, architecture, device
        ):
            # Programs use the first GPU unless they are told otherwise, and the probe does too.
            if finding.is_error and device is not facts.driver.usable[0]:
                finding = replace(finding, predicted=Severity.WARNING, step=None)
            yield Explanation(finding)


def beyond_tables(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Note a CUDA, a GPU or a described driver that is newer than the tables, and what that leaves unknown."""
    build, driver, unknown = facts.build, facts.driver, []
    if not build.cuda:
        return
    if not is_known_cuda(build.cuda):
        detail = say("What it links was checked. Only the GPU test covers the libraries that it opens by name.")
        unknown.append((verbatim(f"CUDA {build.cuda}"), detail))
    for device in driver.usable:
        if device.architecture and not is_known_gpu(device.architecture):
            detail = say("The build's own GPU code was checked, but no other build can be recommended for it.")
            unknown.append((verbatim(device.with_architecture), detail))
    if driver.cuda and not driver.newest_cuda and not driver_runs(driver.cuda, build.cuda):
        detail = say("Whether it supports CUDA {cuda} was not judged.", cuda=build.cuda)
        unknown.append((say("driver {version}", version=driver.version), detail))
    for what, detail in dict.fromkeys(unknown):
        message = say("cudacanary's tables do not know {what}", what=what)
        yield Explanation(Finding(Kind.BEYOND_TABLES, Severity.NOTE, message, details=(detail,)))


def described_hardware_misfit(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report that the GPU and driver that the user specified are incompatible, or that one of them is unknown."""
    driver = facts.driver
    if not driver.cuda:
        message = say("No driver was given and this machine has none, so that was not judged")
        yield Explanation(Finding.note(Kind.NO_GPU, message))
    elif not driver.devices[0].architecture:
        message = say("No GPU was given and this machine has none, so that was not judged")
        yield Explanation(Finding.note(Kind.NO_GPU, message))
    elif finding := find_driver_mismatch(driver):
        yield Explanation(finding)


def find_driver_mismatch(driver: Driver) -> Finding | None:
    """Return an error if the driver is too new or too old for its first GPU."""
    device = driver.devices[0]
    if not (driver.cuda and device.architecture):
        return None
    offered, culprits = numbers_in(driver.cuda), (DriverRef(driver.version), GpuRef(device.name))
    old = old_generation(device.architecture)
    # Compare CUDA versions, because Windows numbers the releases of one driver branch 471, 472 and so on.
    if old and offered > numbers_in(cuda_of_driver(str(old.last_driver)) or ""):
        message = GPU_DROPPED(version=driver.version, generation=old.name)
        advice = HOLD_DRIVER(branch=old.last_driver)
        return Finding(Kind.DRIVER_DROPPED_GPU, Severity.ERROR, message, culprits, Advice(advice))
    if (branch := first_branch_for_gpu(device.architecture)) and numbers_in(driver.version or "") < (branch,):
        template = Sentence("NVIDIA driver {version} is older than {gpu}, which needs driver {branch} or later")
        message = template(version=driver.version, gpu=device.with_architecture, branch=branch)
        advice = say("Install {driver}.", driver=say("driver {oldest} or later", oldest=branch))
        return Finding(Kind.DRIVER_TOO_OLD, Severity.ERROR, message, culprits, Advice(advice))
    return None


def _check_framework_code(facts: Facts, targets: Fatbin, architecture: int, device: Device) -> Finding | None:
    build, driver, gpu = facts.build, facts.driver, device.with_architecture
    cuda = numbers_in(build.cuda or "")
    # A build that names only CUDA's major may be of its latest minor.
    fitting = [target for target in targets if target.runs_on(architecture, (*cuda, 99))]
    if not targets or any(not target.ptx for target in fitting):
        return None
    in_order = sorted(targets, key=lambda target: (bool(target.ptx), target.architecture, target.suffix))
    culprits = (build.ref, GpuRef(device.name))
    details = (say("It has code for {targets}.", targets=listing(in_order, 16)),)

    def error(kind: Kind, message: Message, advice: Message) -> Finding:
        remedy = (
            compatible_build_remedy(advice)
            if kind is Kind.GPU_UNSUPPORTED
            else Either(BuildForThisGpu(), Advice(advice))
        )
        return Finding(kind, Severity.ERROR, message, culprits, remedy, details, step=Step.GPU)

    newer = _newer_build_advice(build, architecture)
    if architecture < min(target.architecture for target in targets):
        message = say("{build} has no code for {gpu}: the GPU is too old for this build", build=build, gpu=gpu)
        return error(Kind.GPU_UNSUPPORTED, message, _older_build_advice(build, architecture))
    if not fitting and architecture > max(target.architecture for target in targets):
        message = say("{build} has no code for {gpu}: the GPU is too new for this build", build=build, gpu=gpu)
        return error(Kind.GPU_UNSUPPORTED, message, newer)
    if not fitting:
        return error(Kind.GPU_UNSUPPORTED, say("{build} has no code for {gpu}", build=build, gpu=gpu), newer)
    ptx = min(target.ptx for target in fitting if target.ptx)
    needed = cuda_for_ptx(ptx)
    if needed and driver.newest_cuda and numbers_in(driver.newest_cuda) < numbers_in(needed):
        template = Sentence("Driver {version} cannot compile the PTX {ptx} of {build} for {gpu}")
        message = template(version=driver.version, ptx=dotted(ptx), build=build, gpu=gpu)
        advice = say("Install {driver}.", driver=say("a driver for CUDA {cuda}", cuda=needed))
        return error(Kind.DRIVER_TOO_OLD, message, advice)
    message = say("{build} has only PTX for {gpu}, so its first run compiles for minutes", build=build, gpu=gpu)
    return Finding(Kind.GPU_NEEDS_COMPILING, Severity.NOTE, message, culprits, compatible_build_remedy(newer), details)


def _check_nvidia_code(facts: Facts, architecture: int, device: Device) -> Finding | None:
    """Report a cuDNN or cuBLAS that has dropped an old GPU. New GPUs are skipped: both have fallbacks for them."""
    if not old_generation(architecture):
        return None
    for library in facts.trace.libraries:
        targets = facts.gpu_targets(library) if library.name.startswith(_NVIDIAS_KERNELS) else None
        if not targets or architecture >= (oldest := min(target.architecture for target in targets)):
            continue
        owner = facts.owner_of(library)
        remedy = compatible_build_remedy(_older_build_advice(facts.build, architecture))
        if owner and facts.has_moved(owner):
            remedy = Restore((owner.ref,))
        elif owner and library.name.startswith(_CUDNN_9_KERNELS):
            remedy = FirstOf((Confine(owner.ref, f"<{_FIRST_CUDNN_FROM_TURING}"), remedy))
        template = Sentence("{library}, which {framework} loads, has dropped {gpu}")
        message = template(library=owner or library.name, framework=facts.build.name, gpu=device.with_architecture)
        culprits = (facts.packages.source_of(library.path), GpuRef(device.name))
        detail = say("{file} starts at sm_{oldest}.", file=library.path, oldest=oldest)
        finding = Finding(Kind.GPU_UNSUPPORTED, Severity.ERROR, message, culprits, remedy, (detail,), step=Step.GPU)
        return replace(finding, evidence=Evidence(library.name))
    return None


def _older_build_advice(build: Build, architecture: int) -> Message:
    old = old_generation(architecture)
    if old and numbers_in(old.last_cuda) < numbers_in(build.cuda or ""):
        template = Sentence("Install an older build of {framework}, for CUDA {cuda} at most.")
        return template(framework=build.name, cuda=old.last_cuda)
    return say("Install an older build of {framework}.", framework=build.name)


def _newer_build_advice(build: Build, architecture: int) -> Message:
    first = first_cuda_for(architecture)
    if first and numbers_in(first) > numbers_in(build.cuda or ""):
        template = Sentence("Install a newer build of {framework} and its add-ons, for CUDA {cuda} or later.")
        return template(framework=build.name, cuda=first)
    return say("Install a newer build of {framework} and its add-ons.", framework=build.name)
