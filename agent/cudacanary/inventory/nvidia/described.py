"""Build a GPU and a driver from the user's description of hardware that this machine does not have."""

import re

from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.compatibility import cuda_of_driver
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.messages import Sentence
from cudacanary.system.files.resources import table

_CAPABILITY = re.compile(r"([2-9]|[1-9]\d)\.(\d)|(?:sm|compute)_?([2-9]|[1-9]\d)(\d)[af]?", re.ASCII | re.IGNORECASE)
_DRIVER = re.compile(r"\d{3}(\.\d{1,3}){0,2}", re.ASCII)
_BRANDS = re.compile(r"\b(NVIDIA|GEFORCE|TESLA|QUADRO)\b")


def gpu_from_name(name: str) -> Device:
    """Return the GPU for a model name or a compute capability, or raise CanaryError."""
    if match := _CAPABILITY.fullmatch(name.strip()):
        return Device("GPU " + (capability := ".".join(filter(None, match.groups()))), capability, 0)
    # People write rtx4090, 1080ti and A100-SXM4.
    spaced = re.sub(r"(?<=[RG]TX)(?=\d)|(?<=\d)(?=TI|SUPER|[DS]$)|[-_]", " ", name.upper())
    plain = " ".join(_BRANDS.sub("", spaced).split())
    for row in table("gpus.toml")["names"]:
        if re.fullmatch(row["pattern"], plain):
            return Device(name.strip(), row["capability"], 0)
    unknown = Sentence(
        "cudacanary knows no GPU called {name}. Give its compute capability, such as 8.6, which `nvidia-smi "
        "--query-gpu=compute_cap --format=csv` prints"
    )
    raise CanaryError(unknown(name=repr(name)))


def driver_from_version(version: str) -> Driver:
    """Return the driver for a version number, or raise CanaryError."""
    if not _DRIVER.fullmatch(version := version.strip()) or not (cuda := cuda_of_driver(version)):
        invalid = Sentence("{version} is no driver's version. Give one as `nvidia-smi` prints it, such as 570.86")
        raise CanaryError(invalid(version=repr(version)))
    return Driver(version, cuda)


def combined(driver: Driver, devices: tuple[Device, ...]) -> Driver:
    """Return a working driver of that version with these GPUs, or with one unknown GPU if none is given."""
    usable = tuple(replace(device, ordinal=number) for number, device in enumerate(devices or (Device("GPU"),)))
    return Driver(driver.version, driver.cuda, 0, devices=usable, is_described=True)
