"""What --gpu and --driver stand for."""

from cudacanary.inventory.nvidia.described import combined, driver_of_version, gpu_called
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.probes.driver_helper import asking_driver
from cudacanary.workflows.context import Context


def hardware(context: Context, gpu: str | None, driver: str | None) -> Driver:
    """Whichever of the two is left out is this machine's own, where it has one. Raises CanaryError."""
    devices = None if gpu is None else (gpu_called(gpu),)
    given = None if driver is None else driver_of_version(driver)
    if devices and given:
        return combined(given, devices)
    with asking_driver(context.variables) as ask:
        own = ask()
    return combined(given or own, devices or tuple(own.usable) or own.devices)
