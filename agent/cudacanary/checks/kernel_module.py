"""Why the driver's kernel module is not the right one, now or after the next boot."""

from collections.abc import Iterator
from dataclasses import replace

from cudacanary.checks.case import Case
from cudacanary.inventory.nvidia.compatibility import old_generation_on_pci
from cudacanary.inventory.nvidia.pci import device_ids
from cudacanary.model.report import Finding, Fix, Severity
from cudacanary.text import numbers_in


def error(id: str, title: str, advice: str) -> Finding:
    return Finding(id, Severity.ERROR, title, "", ("NVIDIA driver",), Fix(advice), machine_wide=True)


def mismatch(case: Case) -> Finding:
    kernel, libraries = case.inventory.kernel, _libraries_version(case)
    loaded, built = kernel.loaded_driver, kernel.built_driver(kernel.running)
    if libraries and built and built != libraries and not kernel.next_boot:
        title = f"The NVIDIA driver's upgrade is unfinished: libraries {libraries}, kernel module {built}"
        return error("driver-mismatch", title, f"Install the kernel module {libraries} too, then reboot.")
    if libraries and loaded and loaded != libraries:
        title = f"The NVIDIA driver is now {libraries}, but kernel module {loaded} is still loaded: reboot"
    else:
        title = "The NVIDIA driver's libraries and kernel module do not match: reboot"
    return error("driver-mismatch", title, "Restart the computer. Jobs that are running keep working until then.")


def not_loaded(case: Case) -> Finding | None:
    kernel, version = case.inventory.kernel, _libraries_version(case)
    generations = [old_generation_on_pci(id) for id in device_ids(case.inventory.host)]
    if version and generations and all(old and numbers_in(version)[:1] > (old.last_driver,) for old in generations):
        old = next(filter(None, generations))
        title = f"NVIDIA driver {version} no longer supports this {old.name} GPU"
        return error("driver-dropped-gpu", title, f"Install the {old.last_driver} driver, and hold it there.")
    has_module = kernel.has_module(kernel.running)
    if kernel.loaded_driver or has_module is None:
        return None
    if not has_module:
        title = f"The running kernel {kernel.running} has no NVIDIA module"
        return error("driver-module-missing", title, _build_advice(case, kernel.running))
    if kernel.refuses_unsigned_modules:
        title = "The NVIDIA module is not loaded, and this kernel loads only signed modules"
        return error("driver-module-missing", title, "Enrol the key that signed it (`mokutil --import`), then reboot.")
    return None


def trouble_at_next_boot(case: Case) -> Iterator[Finding]:
    kernel = case.inventory.kernel
    # Arch deletes the running kernel's modules when it installs the next.
    uses_module = kernel.has_module(kernel.running) or kernel.loaded_driver
    release = kernel.next_boot if uses_module and not kernel.builds_modules_at_boot else None
    if release and kernel.has_module(release) is False:
        title = f"The next reboot will lose the GPU: kernel {release} has no NVIDIA module"
        finding = error("driver-next-kernel", title, _build_advice(case, release))
        yield replace(finding, severity=Severity.WARNING, culprits=(f"kernel {release}",))


def _build_advice(case: Case, release: str) -> str:
    build = f"`sudo dkms autoinstall -k {release}`, or install your distribution's NVIDIA module for it"
    if case.inventory.kernel.has_headers(release):
        return f"Run {build}. If the build fails, this driver does not support that kernel."
    return f"Install the headers of kernel {release}, then run {build}."


def _libraries_version(case: Case) -> str | None:
    library = case.trace.loaded("libcuda.so.1")
    return library.version if library else None
