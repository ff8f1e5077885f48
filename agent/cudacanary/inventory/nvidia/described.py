"""A GPU and a driver that are not here, from the user's words for them."""

import re

from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.compatibility import cuda_of_driver
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.messages import say
from cudacanary.system.files.resources import table

_CAPABILITY = re.compile(r"([2-9]|[1-9]\d)\.(\d)|(?:sm|compute)_?([2-9]|[1-9]\d)(\d)[af]?", re.ASCII | re.IGNORECASE)
_DRIVER = re.compile(r"\d{3}(\.\d{1,3}){0,2}", re.ASCII)
_BRANDS = re.compile(r"\b(NVIDIA|GEFORCE|TESLA|QUADRO)\b")


def gpu_called(name: str) -> Device:
    """Raises CanaryError."""
    if match := _CAPABILITY.fullmatch(name.strip()):
        return Device("GPU " + (capability := ".".join(filter(None, match.groups()))), capability, 0)
    # People write rtx4090, 1080ti and A100-SXM4.
    spaced = re.sub(r"(?<=[RG]TX)(?=\d)|(?<=\d)(?=TI|SUPER|[DS]$)|[-_]", " ", name.upper())
    plain = " ".join(_BRANDS.sub("", spaced).split())
    for row in table("gpus.toml")["names"]:
        if re.fullmatch(row["pattern"], plain):
            return Device(name.strip(), row["capability"], 0)
    raise CanaryError(
        say(
            "cudacanary knows no GPU called {name}. Give its compute capability, such as 8.6, which `nvidia-smi "
            "--query-gpu=compute_cap --format=csv` prints",
            name=repr(name),
        )
    )


def driver_of_version(version: str) -> Driver:
    """Raises CanaryError."""
    if not _DRIVER.fullmatch(version := version.strip()) or not (cuda := cuda_of_driver(version)):
        raise CanaryError(
            say(
                "{version} is no driver's version. Give one as `nvidia-smi` prints it, such as 570.86",
                version=repr(version),
            )
        )
    return Driver(version, cuda)


def combined(driver: Driver, devices: tuple[Device, ...]) -> Driver:
    """A working driver of that version with these GPUs, or with one of which nothing is known."""
    usable = tuple(replace(device, ordinal=number) for number, device in enumerate(devices or (Device("GPU"),)))
    return Driver(driver.version, driver.cuda, 0, devices=usable, is_described=True)
