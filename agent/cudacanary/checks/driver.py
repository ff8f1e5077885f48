"""The driver cannot give this framework a GPU. Its own answer to cuInit rules."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks import kernel_module
from cudacanary.checks.case import Case
from cudacanary.checks.other_build import other_build
from cudacanary.checks.shadowed import removal_advice
from cudacanary.inventory.nvidia.compatibility import driver_runs, oldest_driver
from cudacanary.loaders.trace import FaultKind
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.text import numbers_in

_STUB, _NO_DEVICE, _INVALID_DEVICE, _UNKNOWN = 34, 100, 101, 999
_NOT_READY, _MISMATCH, _COMPAT_UNSUPPORTED = 802, 803, 804
_RESTART = "Restart the computer. If that does not help, reinstall the NVIDIA driver."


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
        yield from _kept_off(case)
        yield from kernel_module.trouble_at_next_boot(case)
    elif case.has_gpu or driver.failure or driver.init_code in (_MISMATCH, _COMPAT_UNSUPPORTED):
        finding = _hidden(case) or _wrong_library(case) or _unusable(case)
        answer = f"cuInit returned {driver.init_code} ({driver.init_name})." if driver.init_code else driver.load_error
        yield replace(finding, detail="\n".join(filter(None, [answer, finding.detail])), machine_wide=True)
    else:
        yield Finding("no-gpu", Severity.NOTE, "This machine has no NVIDIA GPU, so only the files were checked")


def _too_old(case: Case) -> Iterator[Finding]:
    driver, build = case.driver, case.build
    if not driver.cuda or not build.cuda or driver_runs(driver.cuda, build.cuda) or case.no_code_for_gpu:
        return
    oldest = oldest_driver(build.cuda, "windows" if case.inventory.kernel.is_wsl else case.inventory.host.system)
    needed = f"driver {oldest} or later" if oldest else f"a driver for CUDA {numbers_in(build.cuda)[0]}"
    title = f"{build} (CUDA {build.cuda}) needs {needed}, but driver {driver.version} supports only CUDA {driver.cuda}"
    fix = other_build(case, f"Install {needed}{' on Windows' if case.inventory.kernel.is_wsl else ''}.")
    culprits = (f"driver {driver.version}", str(build))
    yield Finding("driver-too-old", Severity.ERROR, title, "", culprits, fix, build.name, Step.GPU)


def _kept_off(case: Case) -> Iterator[Finding]:
    name = case.build.recipe.platform_variable
    if (
        name
        and (value := case.inventory.variables.get(name))
        and not {"cuda", "gpu"} & set(value.replace(" ", "").split(","))
    ):
        title = f"{name}={value} keeps {case.build.name} off the GPU"
        yield case.verdict("gpu-hidden", Severity.WARNING, title, "", [name], removal_advice(case, name, [value]))


def _hidden(case: Case) -> Finding | None:
    name, driver = "CUDA_VISIBLE_DEVICES", case.driver
    visible = case.inventory.variables.get(name)
    if visible is None or driver.init_code not in (0, _NO_DEVICE, _INVALID_DEVICE):
        return None
    if visible.partition(",")[0].strip() == "0" or kernel_module.not_loaded(case):  # the fault is elsewhere
        return None
    on_purpose = visible in ("", "-1")
    fix = removal_advice(case, name, [visible or "the empty value"])
    severity = Severity.WARNING if on_purpose else Severity.ERROR
    return Finding("gpu-hidden", severity, f"{name}={visible} hides every GPU", "", (name,), fix)


def _wrong_library(case: Case) -> Finding | None:
    library, code, kernel = case.trace.loaded("libcuda.so.1"), case.driver.init_code, case.inventory.kernel
    if not library:
        return None
    if code == _STUB or "stubs" in library.path.parts:
        kind = "a stub"
    elif "compat" in library.path.parts:
        kind = "a compatibility"
    elif kernel.wsl_driver and not library.path.is_relative_to(kernel.wsl_driver.parents[1]):
        kind = "a Linux driver's"
    else:
        return None
    owner, variable = case.packages.owner(library.path), library.place.variable
    title = f"{variable or library.place.rule} loads {kind} libcuda.so.1 in place of the real one"
    if variable:
        fix = removal_advice(case, variable, [library.place.entry or ""])
    elif library.place.rule == "ld.so.cache" and not kind.startswith("a Linux"):
        fix = Fix(f"Remove {library.path.parent} from /etc/ld.so.conf.d, then run `sudo ldconfig`.")
    else:
        fix = Fix(f"Uninstall {owner or f'the package that provides {library.path}'}.")
    culprit = variable or str(owner or library.path)
    return Finding("driver-shadowed", Severity.ERROR, title, f"It came from {library.path}.", (culprit,), fix)


def _unusable(case: Case) -> Finding:
    driver, kernel = case.driver, case.inventory.kernel
    if driver.failure:
        return kernel_module.error(
            "driver-unusable", f"The NVIDIA driver {driver.failure} when asked for its GPUs", _RESTART
        )
    if driver.init_code is None:
        advice = "Install the NVIDIA driver, or finish its upgrade, then restart."
        if kernel.is_wsl:
            advice = "Install the NVIDIA driver on Windows, never inside WSL, then run `wsl --shutdown`."
        return kernel_module.error("driver-missing", "The NVIDIA driver's CUDA library does not load", advice)
    if driver.init_code in (_MISMATCH, _COMPAT_UNSUPPORTED):
        return kernel_module.mismatch(case)
    if driver.init_code == _NOT_READY:
        advice = "Install the nvidia-fabricmanager of exactly the driver's version, and start its service."
        return kernel_module.error("driver-not-ready", "The GPUs are waiting for NVIDIA's Fabric Manager", advice)
    if cause := kernel_module.not_loaded(case):
        return cause
    if driver.init_code == _UNKNOWN and kernel.has_slept:
        advice = (
            "End the programs that use the GPU and run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm`, "
            "or reboot. Enabling the nvidia-suspend and nvidia-resume services prevents it."
        )
        return kernel_module.error("driver-stale", "CUDA has been dead since the machine was suspended", advice)
    title = f"The NVIDIA driver cannot use the GPU ({driver.init_name or 'it lists none'})"
    return kernel_module.error("driver-unusable", title, _RESTART)
