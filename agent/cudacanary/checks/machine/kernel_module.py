"""The driver's kernel module is of another version or flavour, does not support the GPU, or is not loaded."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.inventory.nvidia.compatibility import needs_open_module, old_generation_on_pci
from cudacanary.inventory.nvidia.driver import NOT_READY
from cudacanary.inventory.nvidia.pci import device_ids
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice, BuildKernelModule
from cudacanary.sentences import machine as say
from cudacanary.text import numbers_in


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    driver = facts.driver
    if not facts.gpu_is_lost or driver.init_code in (None, NOT_READY):
        return
    version = facts.libcuda.version if facts.libcuda else None
    if driver.is_mismatched:
        yield Explanation(_mismatch(facts, version), is_final=True)
    elif finding := _dropped(facts, version) or _other_flavour(facts) or _not_loaded(facts):
        yield Explanation(finding, is_final=True)


def _mismatch(facts: MachineFacts, libraries: str | None) -> Finding:
    kernel = facts.inventory.kernel
    loaded, built = kernel.loaded_driver, kernel.built_driver(kernel.running)
    advice = say.RESTART_FOR_MODULE()
    if libraries and built and built != libraries and not kernel.next_boot:
        message = say.UPGRADE_UNFINISHED(libraries=libraries, built=built)
        advice = say.INSTALL_MODULE(version=libraries)
    elif libraries and loaded and loaded != libraries:
        message = say.OLD_MODULE_LOADED(libraries=libraries, loaded=loaded)
    else:
        message = say.MODULE_DIFFERS()
    return facts.lost_gpu(Kind.DRIVER_MISMATCH, message, Advice(advice))


def _dropped(facts: MachineFacts, version: str | None) -> Finding | None:
    generations = [old_generation_on_pci(id) for id in device_ids(facts.inventory.host)]
    dropped = [old for old in generations if old and numbers_in(version or "")[:1] > (old.last_driver,)]
    if not dropped or len(dropped) < len(generations):
        return None
    message = say.GPU_DROPPED(version=version, generation=dropped[0].name)
    return facts.lost_gpu(Kind.DRIVER_DROPPED_GPU, message, Advice(say.HOLD_DRIVER(branch=dropped[0].last_driver)))


def _other_flavour(facts: MachineFacts) -> Finding | None:
    """A reinstall would bring the same module again."""
    ids, is_open = device_ids(facts.inventory.host), facts.inventory.kernel.has_open_module
    if ids and is_open is False and all(map(needs_open_module, ids)):
        return facts.lost_gpu(Kind.DRIVER_MODULE_FLAVOUR, say.NEEDS_OPEN_MODULE(), Advice(say.INSTALL_OPEN_MODULE()))
    old = old_generation_on_pci(ids[0]) if ids else None
    if old and is_open and all(map(old_generation_on_pci, ids)):
        advice = Advice(say.INSTALL_PROPRIETARY_MODULE(branch=old.last_driver))
        return facts.lost_gpu(Kind.DRIVER_MODULE_FLAVOUR, say.NEEDS_PROPRIETARY_MODULE(generation=old.name), advice)
    return None


def _not_loaded(facts: MachineFacts) -> Finding | None:
    kernel = facts.inventory.kernel
    has_module = kernel.has_module(kernel.running)
    if kernel.loaded_driver or has_module is None:
        return None
    if not has_module:
        message = say.NO_MODULE(release=kernel.running)
        return facts.lost_gpu(Kind.DRIVER_MODULE_MISSING, message, BuildKernelModule(kernel.running))
    if kernel.refuses_unsigned_modules:
        message = say.UNSIGNED_MODULE()
        return facts.lost_gpu(Kind.DRIVER_MODULE_MISSING, message, Advice(say.ENROL_KEY()))
    return None
