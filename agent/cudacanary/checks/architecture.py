"""The build, or a library under it, has no code for a GPU. The binaries' own fatbins decide."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.fatbin import Fatbin, common_targets, fatbins
from cudacanary.checks.case import Case
from cudacanary.checks.other_build import other_build
from cudacanary.inventory.nvidia.compatibility import cuda_for_ptx, first_cuda_for, old_generation
from cudacanary.inventory.nvidia.driver import Device
from cudacanary.loaders.trace import Library
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.text import dotted, listing, numbers_in

_FIRST_CUDNN_FROM_TURING = "9.11"
_NVIDIAS_KERNELS = (
    "libcudnn_ops.",
    "libcudnn_ops_infer.",
    "cudnn_ops64",
    "cudnn_ops_infer64",
    "libcublas.",
    "cublas64",
)


def check(case: Case) -> Iterator[Finding]:
    gpus = {device.architecture: device for device in reversed(case.driver.usable) if device.architecture}
    if not case.build.cuda or not gpus:
        return
    kernels = case.build.recipe.kernel_libraries
    own = (targets_of(case, library) for library in case.trace.libraries if library.name.startswith(kernels))
    targets = next(filter(None, own), frozenset())
    for architecture, device in reversed(gpus.items()):
        if finding := _own_code(case, targets, architecture, device) or _nvidias_code(case, architecture, device):
            # Programs use the first GPU unless they are told otherwise, and the probe does too.
            is_spare = device is not case.driver.usable[0] and finding.severity is Severity.ERROR
            case.no_code_for_gpu |= finding.severity is Severity.ERROR and not is_spare
            yield replace(finding, severity=Severity.WARNING, step=None) if is_spare else finding


def targets_of(case: Case, library: Library) -> Fatbin:
    with contextlib.suppress(OSError, BadBinary):
        return common_targets(list(fatbins(case.process.file_of(library))))
    return frozenset()


def described(device: Device) -> str:
    return f"{device.name} (sm_{device.architecture})"


def _own_code(case: Case, targets: Fatbin, architecture: int, device: Device) -> Finding | None:
    build, driver = case.build, case.driver
    fitting = [target for target in targets if target.runs_on(architecture)]
    if not targets or any(not target.ptx for target in fitting):
        return None
    detail = f"It has code for {listing(map(str, sorted(targets, key=lambda t: (bool(t.ptx), t[:2]))), 16)}."
    if not fitting:
        dropped = architecture < min(target.architecture for target in targets)
        too_new = architecture > max(target.architecture for target in targets)
        why = f": the GPU is too {'old' if dropped else 'new'} for this build" if dropped or too_new else ""
        title = f"{build} has no code for {described(device)}{why}"
        fix = other_build(case, _advice(case, architecture, dropped=dropped))
        return _error(case, "gpu-unsupported", title, detail, device, fix)
    version = min(target.ptx for target in fitting if target.ptx)
    needed = cuda_for_ptx(version)
    if needed and driver.cuda and numbers_in(driver.cuda) < numbers_in(needed):
        title = f"Driver {driver.version} cannot compile the PTX {dotted(version)} of {build} for {described(device)}"
        return _error(
            case, "driver-too-old", title, detail, device, other_build(case, f"Install a driver for CUDA {needed}.")
        )
    title = f"{build} has only PTX for {described(device)}, so its first run compiles for minutes"
    fix = Fix(_advice(case, architecture, dropped=False))
    return case.verdict("gpu-needs-compiling", Severity.NOTE, title, detail, [build, device.name], fix)


def _nvidias_code(case: Case, architecture: int, device: Device) -> Finding | None:
    """These have a fatbin for each GPU, and ways of their own to serve a new one. So only a dropped GPU counts."""
    for library in case.trace.libraries if old_generation(architecture) else ():
        targets = targets_of(case, library) if library.name.startswith(_NVIDIAS_KERNELS) else None
        if targets and architecture < (oldest := min(target.architecture for target in targets)):
            owner = case.packages.owner(library.path)
            title = f"{owner or library.name}, which {case.build.name} loads, has dropped {described(device)}"
            fix = other_build(case, _advice(case, architecture, dropped=True))
            if owner and case.advisor.has_moved(owner):
                fix = case.advisor.restore([owner.name], owner)
            elif owner and library.name.startswith(("libcudnn_ops.", "cudnn_ops64")):
                fix = case.advisor.confine(owner, f"<{_FIRST_CUDNN_FROM_TURING}") or fix
            finding = _error(case, "gpu-unsupported", title, f"{library.path} starts at sm_{oldest}.", device, fix)
            return replace(finding, culprits=(str(owner or library.path), device.name), library=library.name)
    return None


def _advice(case: Case, architecture: int, *, dropped: bool) -> str:
    if dropped:
        old = old_generation(architecture)
        last = old.last_cuda if old and numbers_in(old.last_cuda) < numbers_in(case.build.cuda or "") else None
        return f"Install an older build of {case.build.name}" + (f", for CUDA {last} at most." if last else ".")
    first = first_cuda_for(architecture)
    first = first if numbers_in(first or "") > numbers_in(case.build.cuda or "") else None
    return f"Install a newer build of {case.build.name} and its add-ons" + (
        f", for CUDA {first} or later." if first else "."
    )


def _error(case: Case, id: str, title: str, detail: str, device: Device, fix: Fix) -> Finding:
    return Finding(id, Severity.ERROR, title, detail, (str(case.build), device.name), fix, case.build.name, Step.GPU)
