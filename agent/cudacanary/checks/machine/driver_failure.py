"""The driver gives no GPU, for a reason that only its own answer tells."""

from collections.abc import Iterator

from cudacanary.checks.explanation import Explanation, Remaining
from cudacanary.checks.facts import MachineFacts
from cudacanary.inventory.nvidia.driver import NO_DEVICE, NOT_READY, UNKNOWN_ERROR, Driver
from cudacanary.inventory.nvidia.kernel import Kernel
from cudacanary.inventory.nvidia.pci import bus_lacks_gpu
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import Advice
from cudacanary.sentences import machine as say
from cudacanary.sentences.message import Message


def check(facts: MachineFacts, remaining: Remaining) -> Iterator[Explanation]:
    if facts.gpu_is_lost:
        kind, message, advice = _reason(facts.driver, facts.inventory.kernel)
        yield Explanation(facts.lost_gpu(kind, message, Advice(advice)), is_final=True)


def _reason(driver: Driver, kernel: Kernel) -> tuple[Kind, Message, Message]:
    restart = say.RESTART_THEN_REINSTALL()
    if driver.failure:
        return Kind.DRIVER_UNUSABLE, say.FAILED_WHEN_ASKED(ending=driver.failure), restart
    if driver.init_code is None and kernel.is_in_container and kernel.loaded_driver:
        return Kind.DRIVER_MISSING, say.CONTAINER_WITHOUT_GPU(), say.GIVE_CONTAINER_THE_GPU()
    if driver.init_code is None:
        advice = say.INSTALL_DRIVER_FOR_WSL() if kernel.is_wsl else say.INSTALL_DRIVER()
        return Kind.DRIVER_MISSING, say.LIBCUDA_FAILS(), advice
    if driver.init_code == NOT_READY:
        return Kind.DRIVER_NOT_READY, say.WAITS_FOR_FABRIC(), say.INSTALL_FABRIC()
    if driver.init_code == UNKNOWN_ERROR and kernel.has_slept:
        return Kind.DRIVER_STALE, say.DEAD_SINCE_SUSPEND(), say.RELOAD_UVM()
    if driver.init_code == NO_DEVICE and not kernel.is_wsl and bus_lacks_gpu(kernel.host):
        return Kind.DRIVER_UNUSABLE, say.NOT_ON_THE_BUS(), say.SWITCH_IT_ON()
    if driver.init_name:
        return Kind.DRIVER_UNUSABLE, say.CANNOT_USE_GPU(error=driver.init_name), restart
    return Kind.DRIVER_UNUSABLE, say.LISTS_NO_GPU(), restart
