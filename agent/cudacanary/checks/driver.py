"""Checks of the NVIDIA driver and its kernel module."""

from collections.abc import Iterator

from cudacanary.checks.facts import Explanation, Facts, MachineFacts, Remaining
from cudacanary.inventory.nvidia.compatibility import (
    driver_runs,
    needs_open_module,
    old_generation_on_pci,
    oldest_driver,
)
from cudacanary.inventory.nvidia.driver import NO_DEVICE, NOT_READY, STUB_LIBRARY, UNKNOWN_ERROR, Driver
from cudacanary.inventory.nvidia.kernel import Kernel, bus_lacks_gpu, device_ids
from cudacanary.messages import Message, Sentence, say
from cudacanary.model.culprits import DriverRef, KernelRef, PackageRef, VariableRef
from cudacanary.model.finding import Finding, Kind, Severity, Step
from cudacanary.model.remedies import Advice, BuildForThisGpu, BuildKernelModule, Either, Remedy, RemoveFromVariable
from cudacanary.text import numbers_in

GPU_DROPPED = Sentence("NVIDIA driver {version} no longer supports this {generation} GPU")
HOLD_DRIVER = Sentence("Install the {branch} driver, and hold it there.")


def no_gpu(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Note that there is no GPU to check, or that the driver could not be queried."""
    driver, not_asked = facts.driver, say("Could not ask the NVIDIA driver")
    if driver.not_asked:
        yield Explanation(Finding.note(Kind.CHECK_FAILED, not_asked, driver.not_asked))
    elif driver.usable or facts.gpu_is_lost:
        return
    elif facts.libcuda and not facts.asked_that_copy:
        why = say("This environment chooses {file}, and loading that would run its code.", file=facts.libcuda.path)
        yield Explanation(Finding.note(Kind.CHECK_FAILED, not_asked, why))
    elif facts.inventory.is_job_without_gpu:
        message = say("This Slurm job was given no GPU, so no GPU test can run")
        yield Explanation(Finding.note(Kind.NO_GPU, message))
    else:
        message = say("This machine has no NVIDIA GPU, so only the files were checked")
        yield Explanation(Finding.note(Kind.NO_GPU, message))


def shadowed_driver_library(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a libcuda.so.1 that loads in place of the driver's own."""
    library, wsl_driver = facts.libcuda, facts.inventory.kernel.wsl_driver
    if not library:
        return
    is_stub = "stubs" in library.path.parts or (facts.asked_that_copy and facts.driver.init_code == STUB_LIBRARY)
    # A stub is always wrong. Other copies are right on some machines, so blame them only if the GPU is lost.
    if not facts.gpu_is_lost and not (is_stub and facts.has_gpu and not facts.asked_that_copy):
        return
    place, source = library.place, facts.inventory.packages.source_of(library.path)
    if isinstance(source, PackageRef):
        remedy: Remedy = Advice(say("Uninstall {package}.", package=source))
    else:
        remedy = Advice(say("Uninstall the package that provides {file}.", file=source))
    if is_stub or "compat" in library.path.parts:
        if is_stub:
            message = say("{rule} loads a stub libcuda.so.1 in place of the real one", rule=place.rule)
        else:
            message = say("{rule} loads a compatibility libcuda.so.1 in place of the real one", rule=place.rule)
        if place.is_ld_cache:
            folder = library.path.parent
            remedy = Advice(say("Remove {folder} from /etc/ld.so.conf.d, then run `sudo ldconfig`.", folder=folder))
    elif wsl_driver and not library.path.is_relative_to(wsl_driver.parents[1]):
        message = say("{rule} loads a Linux driver's libcuda.so.1 in place of the real one", rule=place.rule)
    else:
        return
    if place.variable:
        source, remedy = VariableRef(place.variable), RemoveFromVariable(place.variable, (place.entry or "",))
    detail = say("It came from {file}.", file=library.path)
    yield Explanation(facts.lost_gpu(Kind.DRIVER_SHADOWED, message, remedy, source, detail), is_final=True)


def wrong_kernel_module(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a kernel module that has the wrong version or flavour, does not support the GPU, or is not loaded."""
    driver = facts.driver
    if not facts.gpu_is_lost or driver.init_code in (None, NOT_READY):
        return
    version = facts.libcuda.version if facts.libcuda else None
    if driver.is_mismatched:
        yield Explanation(_version_mismatch(facts, version), is_final=True)
    elif finding := _dropped_gpu(facts, version) or _other_flavour(facts) or _not_loaded(facts):
        yield Explanation(finding, is_final=True)


def other_driver_failure(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a lost GPU that no earlier check explained, going by the driver's error code."""
    if facts.gpu_is_lost:
        kind, message, advice = _driver_failure(facts.driver, facts.inventory.kernel)
        yield Explanation(facts.lost_gpu(kind, message, Advice(advice)), is_final=True)


def next_kernel_lacks_module(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    """Warn that the kernel for the next boot has no NVIDIA module, while the GPU still works."""
    kernel = facts.inventory.kernel
    if not facts.driver.usable or kernel.builds_modules_at_boot:
        return
    # Arch deletes the running kernel's modules when it installs the next.
    uses_module = kernel.has_module(kernel.running) or kernel.loaded_driver
    if uses_module and (release := kernel.next_boot) and kernel.has_module(release) is False:
        message = say("The next reboot will lose the GPU: kernel {release} has no NVIDIA module", release=release)
        remedy = BuildKernelModule(release)
        yield Explanation(Finding(Kind.DRIVER_NEXT_KERNEL, Severity.WARNING, message, (KernelRef(release),), remedy))


def driver_too_old(facts: Facts, remaining: Remaining) -> Iterator[Explanation]:
    """Report a driver that is too old for the build's CUDA."""
    driver, build, is_wsl = facts.driver, facts.build, facts.inventory.kernel.is_wsl
    if not driver.usable or not driver.newest_cuda or not build.cuda:
        return
    if driver_runs(driver.newest_cuda, build.cuda) or remaining.lacks_code_for_gpu:
        return
    if oldest := oldest_driver(build.cuda, "windows" if is_wsl else facts.inventory.host.system):
        needed = say("driver {oldest} or later", oldest=oldest)
    else:
        needed = say("a driver for CUDA {cuda}", cuda=build.cuda_major)
    template = Sentence("{build} (CUDA {cuda}) needs {needed}, but driver {version} supports only CUDA {offered}")
    message = template(build=build, cuda=build.cuda, needed=needed, version=driver.version, offered=driver.cuda)
    advice = say("Install {driver} on Windows.", driver=needed) if is_wsl else say("Install {driver}.", driver=needed)
    culprits, remedy = (DriverRef(driver.version), build.ref), Either(BuildForThisGpu(), Advice(advice))
    yield Explanation(Finding(Kind.DRIVER_TOO_OLD, Severity.ERROR, message, culprits, remedy, step=Step.GPU))


def _version_mismatch(facts: MachineFacts, libraries: str | None) -> Finding:
    kernel = facts.inventory.kernel
    loaded, built = kernel.loaded_driver, kernel.built_driver(kernel.running)
    advice = say("Restart the computer. Jobs that are running keep working until then.")
    if libraries and built and built != libraries and not kernel.next_boot:
        template = Sentence("The NVIDIA driver's upgrade is unfinished: libraries {libraries}, kernel module {built}")
        message = template(libraries=libraries, built=built)
        advice = say("Install the kernel module {version} too, then reboot.", version=libraries)
    elif libraries and loaded and loaded != libraries:
        template = Sentence("The NVIDIA driver is now {libraries}, but kernel module {loaded} is still loaded: reboot")
        message = template(libraries=libraries, loaded=loaded)
    else:
        message = say("The NVIDIA driver's libraries and kernel module do not match: reboot")
    return facts.lost_gpu(Kind.DRIVER_MISMATCH, message, Advice(advice))


def _dropped_gpu(facts: MachineFacts, version: str | None) -> Finding | None:
    generations = [old_generation_on_pci(id) for id in device_ids(facts.inventory.host)]
    dropped = [old for old in generations if old and numbers_in(version or "")[:1] > (old.last_driver,)]
    if not dropped or len(dropped) < len(generations):
        return None
    message = GPU_DROPPED(version=version, generation=dropped[0].name)
    return facts.lost_gpu(Kind.DRIVER_DROPPED_GPU, message, Advice(HOLD_DRIVER(branch=dropped[0].last_driver)))


def _other_flavour(facts: MachineFacts) -> Finding | None:
    """Report an open module on a GPU that needs the proprietary one, or the reverse. A reinstall would not help."""
    ids, is_open = device_ids(facts.inventory.host), facts.inventory.kernel.has_open_module
    if ids and is_open is False and all(map(needs_open_module, ids)):
        message = say("This GPU needs NVIDIA's open kernel module, but the proprietary one is loaded")
        advice = say("Install the driver's open flavour, such as the package nvidia-open, then reboot.")
    elif ids and (old := old_generation_on_pci(ids[0])) and is_open and all(map(old_generation_on_pci, ids)):
        message = say("NVIDIA's open kernel module does not support this {generation} GPU", generation=old.name)
        branch = old.last_driver
        advice = say("Install the proprietary flavour of driver {branch} or earlier, then reboot.", branch=branch)
    else:
        return None
    return facts.lost_gpu(Kind.DRIVER_MODULE_FLAVOUR, message, Advice(advice))


def _not_loaded(facts: MachineFacts) -> Finding | None:
    kernel = facts.inventory.kernel
    has_module = kernel.has_module(kernel.running)
    if kernel.loaded_driver or has_module is None:
        return None
    if not has_module:
        message = say("The running kernel {release} has no NVIDIA module", release=kernel.running)
        return facts.lost_gpu(Kind.DRIVER_MODULE_MISSING, message, BuildKernelModule(kernel.running))
    if kernel.refuses_unsigned_modules:
        message = say("The NVIDIA module is not loaded, and this kernel loads only signed modules")
        advice = say("Enrol the key that signed it (`mokutil --import`), then reboot.")
        return facts.lost_gpu(Kind.DRIVER_MODULE_MISSING, message, Advice(advice))
    return None


def _driver_failure(driver: Driver, kernel: Kernel) -> tuple[Kind, Message, Message]:
    restart = say("Restart the computer. If that does not help, reinstall the NVIDIA driver.")
    if driver.failure:
        return Kind.DRIVER_UNUSABLE, say("{ending} when asked for its GPUs", ending=driver.failure), restart
    if driver.init_code is None and kernel.is_in_container and kernel.loaded_driver:
        message = say("The NVIDIA driver runs, but this container was started without the GPU")
        advice = say("Start it with the GPU, as `docker run --gpus all` does. Install no driver in it.")
        return Kind.DRIVER_MISSING, message, advice
    if driver.init_code is None:
        advice = say("Install the NVIDIA driver, or finish its upgrade, then restart.")
        if kernel.is_wsl:
            advice = say("Install the NVIDIA driver on Windows, never inside WSL, then run `wsl --shutdown`.")
        return Kind.DRIVER_MISSING, say("The NVIDIA driver's CUDA library does not load"), advice
    if driver.init_code == NOT_READY:
        advice = say("Install the nvidia-fabricmanager of exactly the driver's version, and start its service.")
        return Kind.DRIVER_NOT_READY, say("The GPUs are waiting for NVIDIA's Fabric Manager"), advice
    if driver.init_code == UNKNOWN_ERROR and kernel.has_slept:
        advice = say(
            "End the programs that use the GPU and run `sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm`, "
            "or reboot. Enabling the nvidia-suspend and nvidia-resume services prevents it."
        )
        return Kind.DRIVER_STALE, say("CUDA has been dead since the machine was suspended"), advice
    if driver.init_code == NO_DEVICE and not kernel.is_wsl and bus_lacks_gpu(kernel.host):
        advice = say("Turn off the laptop's Eco or integrated-only mode, or connect the GPU again.")
        return Kind.DRIVER_UNUSABLE, say("The NVIDIA driver finds no GPU: it is switched off or unplugged"), advice
    if error := driver.init_name:
        return Kind.DRIVER_UNUSABLE, say("The NVIDIA driver cannot use the GPU ({error})", error=error), restart
    return Kind.DRIVER_UNUSABLE, say("The NVIDIA driver cannot use the GPU (it lists none)"), restart
