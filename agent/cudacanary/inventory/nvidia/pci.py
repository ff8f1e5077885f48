"""NVIDIA GPUs as the kernel sees them. Reading these files wakes no GPU."""

import re
from pathlib import Path

from cudacanary.system.disk import UNWATCHED
from cudacanary.system.host import Host

_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
# A GPU bound to one of these is set aside for a virtual machine.
_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub")


def _devices(host: Host) -> list[Path]:
    bus = host.root / "sys/bus/pci/devices"
    return [bus / name for name in UNWATCHED.names_in(bus)]


def bus_lacks_gpu(host: Host) -> bool:
    """Whether the bus can be seen, and nothing of NVIDIA's is on it."""
    vendors = {UNWATCHED.text_of(device / "vendor").strip() for device in _devices(host)}
    return bool(vendors) and _NVIDIA not in vendors


def nvidia_devices(host: Host) -> list[Path]:
    return [
        device
        for device in _devices(host)
        if UNWATCHED.text_of(device / "vendor").strip() == _NVIDIA
        and UNWATCHED.text_of(device / "class").startswith(_DISPLAY_CLASS)
        and (device / "driver").resolve().name not in _PASSTHROUGH_DRIVERS
    ]


def gpu_is_asleep(host: Host) -> bool:
    return any(
        UNWATCHED.text_of(device / "power/runtime_status").strip() == "suspended" for device in nvidia_devices(host)
    )


def device_ids(host: Host) -> list[int]:
    texts = (UNWATCHED.text_of(device / "device").strip() for device in nvidia_devices(host))
    return [int(text, 16) for text in texts if re.fullmatch("0x[0-9a-f]{4}", text)]
