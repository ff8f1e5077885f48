"""The driver cannot give this framework a GPU. Its own answer to cuInit rules."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.checks.cpu_build import way_back
from cudacanary.checks.shadowed import removal_advice
from cudacanary.loaders.trace import FaultKind
from cudacanary.report import Finding, Fix, Severity, Step
from cudacanary.text import numbers_in

_STUB, _NO_DEVICE, _INVALID_DEVICE, _MISMATCH, _COMPAT_UNSUPPORTED = 34, 100, 101, 803, 804
_RESTART = Fix("Restart the computer. If that does not help, reinstall the NVIDIA driver.")


def check(case: Case) -> Iterator[Finding]:
    driver = case.driver
    if not case.build.cuda:
        return
    if faults := case.claim(lambda fault: fault.kind is FaultKind.MISSING and fault.name == "nvcuda.dll"):
        title = f"{case.build} needs the NVIDIA driver (nvcuda.dll), which is not installed"
        fix = Fix(f"Install the NVIDIA driver. Without an NVIDIA GPU, use a CPU build of {case.build.name}.")
        yield replace(case.finding("driver-missing", title, faults, ["NVIDIA driver"], fix), machine_wide=True)
    elif driver.not_asked:
        yield Finding("check-failed", Severity.NOTE, "Could not ask the NVIDIA driver", driver.not_asked)
    elif driver.usable:
        yield from _too_old(case)
    elif case.has_gpu or driver.failure or driver.init_code in (_MISMATCH, _COMPAT_UNSUPPORTED):
        yield _unusable(case)
    else:
        yield Finding("no-gpu", Severity.NOTE, "This machine has no NVIDIA GPU, so only the files were checked")


def _too_old(case: Case) -> Iterator[Finding]:
    driver, build = case.driver, case.build
    needed, offered = numbers_in(build.cuda or "")[:2], numbers_in(driver.cuda or "")[:2]
    # From CUDA 11 a driver runs every minor release of its major.
    if not offered or (offered >= needed[:1] if needed >= (11,) else offered >= needed):
        return
    fix = Fix(f"Install a driver for CUDA {needed[0]}, if one supports this GPU, or a CUDA {offered[0]} build.")
    before = case.last_good.frameworks.get(build.name) if case.last_good else None
    if before and numbers_in(before)[:1] <= offered[:1] and (back := way_back(case)):
        fix = replace(back, summary=f"{back.summary} Or install a driver for CUDA {needed[0]}.")
    title = f"{build} needs a driver for CUDA {build.cuda}, but driver {driver.version} supports only {driver.cuda}"
    culprits = (f"driver {driver.version}", str(build))
    yield Finding("driver-too-old", Severity.ERROR, title, "", culprits, fix, build.name, Step.GPU)


def _unusable(case: Case) -> Finding:
    driver = case.driver
    detail = f"cuInit returned {driver.init_code} ({driver.init_name})." if driver.init_code else ""
    library = case.trace.loaded("libcuda.so.1")
    visible = case.inventory.variables.get("CUDA_VISIBLE_DEVICES")
    id, severity, culprit, fix = "driver-unusable", Severity.ERROR, "NVIDIA driver", _RESTART
    if driver.failure:
        title = f"The NVIDIA driver {driver.failure} when asked for its GPUs"
    elif driver.init_code is None:
        title, detail = "The NVIDIA driver's CUDA library does not load", driver.load_error or ""
        id, fix = "driver-missing", Fix("Install the NVIDIA driver, or finish its upgrade, then restart.")
    elif visible is not None and driver.init_code in (0, _NO_DEVICE, _INVALID_DEVICE):
        id, culprit, title = "gpu-hidden", "CUDA_VISIBLE_DEVICES", f"CUDA_VISIBLE_DEVICES={visible} hides every GPU"
        fix = removal_advice(case, culprit, [visible or "the empty value"])
        if visible in ("", "-1"):  # the usual ways of doing that on purpose
            severity = Severity.WARNING
    elif (
        library
        and library.place.variable
        and driver.init_code in (_STUB, _MISMATCH, _COMPAT_UNSUPPORTED)
        and ({"stubs", "compat"} & set(library.path.parts) or driver.init_code == _STUB)
    ):
        id, culprit = "driver-shadowed", library.place.variable
        title = f"{culprit} loads a libcuda.so.1 that is not the driver's"
        detail, fix = (
            f"{detail} It came from {library.path}.",
            removal_advice(case, culprit, [library.place.entry or ""]),
        )
    elif driver.init_code in (_MISMATCH, _COMPAT_UNSUPPORTED):
        id, title = "driver-mismatch", "The NVIDIA driver's libraries and kernel module do not match: reboot"
    else:
        title = f"The NVIDIA driver cannot use the GPU ({driver.init_name or 'it lists none'})"
    return Finding(id, severity, title, detail, (culprit,), fix, machine_wide=True)
