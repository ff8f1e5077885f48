"""What Linux says about its kernels, NVIDIA's module, the GPUs and the processor. Reading this wakes no GPU."""

import os
import re
from pathlib import Path

from msgspec import Struct

from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, in_container
from cudacanary.text import numbers_in

# Debian adds the driver's flavour to the name. nvidia-drm and its like are not the driver.
_MODULE = re.compile(r"(?m)^(?:\S*/)?nvidia(?:-(?:current|open|tesla|legacy|\d)[\w-]*?)?(?<!-drm)(?<!-uvm)\.ko[.:]")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"
# A GPU bound to one of these is set aside for a virtual machine.
_PASSTHROUGH_DRIVERS = ("vfio-pci", "pci-stub")


class Kernel(Struct, frozen=True):
    """Facts about the running system, read on demand. In a container and on Windows, most are None."""

    host: Host
    disk: Disk

    @property
    def running(self) -> str:
        return self._text("proc/sys/kernel/osrelease")

    @property
    def is_wsl(self) -> bool:
        return "microsoft" in self.running.lower()

    @property
    def wsl_driver(self) -> Path | None:
        """The library through which WSL reaches the Windows driver."""
        path = self.host.root / "usr/lib/wsl/lib/libcuda.so.1"
        return path if self.is_wsl and self.disk.exists(path) else None

    @property
    def loaded_driver(self) -> str | None:
        match = re.search(r"\s(\d{3,}\.[\d.]+)\s", self._text("proc/driver/nvidia/version").partition("\n")[0] + " ")
        return match[1] if match else None

    @property
    def has_open_module(self) -> bool | None:
        """Whether NVIDIA's module is the open one. If it fits no GPU it is unloaded, but its path may still tell."""
        if version := self._text("proc/driver/nvidia/version"):
            return "Open Kernel Module" in version
        listed = _MODULE.search(self.disk.text_of(self._modules / self.running / "modules.dep"))
        return True if listed and "-open" in listed[0] else None

    @property
    def is_in_container(self) -> bool:
        return in_container(self.host.root)

    def has_module(self, release: str) -> bool | None:
        listed = self.disk.text_of(self._modules / release / "modules.dep")
        return bool(_MODULE.search(listed)) if listed and not self.is_wsl else None

    def has_headers(self, release: str) -> bool:
        return os.path.isdir(self._modules / release / "build")

    def built_driver(self, release: str) -> str | None:
        """Return the driver version that DKMS has installed for a kernel."""
        dkms = self.host.root / "var/lib/dkms"
        for name in (name for name in UNWATCHED.names_in(dkms) if name.startswith("nvidia")):
            link = dkms / name / f"kernel-{release}-{self.host.machine}"
            if os.path.islink(link) and (match := re.search(r"\d{3,}\.[\d.]+", os.readlink(link))):
                return match[0]
        return None

    @property
    def next_boot(self) -> str | None:
        """The newest installed kernel of the same flavour, if it is newer than the running one."""
        boot = self.disk.names_in(self.host.root / "boot")
        releases = [
            release
            for release in self.disk.names_in(self._modules)
            if _flavour(release) == _flavour(self.running)
            and (f"vmlinuz-{release}" in boot or os.path.exists(self._modules / release / "vmlinuz"))
        ]
        newest = max(releases, key=_order, default=self.running)
        return newest if _order(newest) > _order(self.running) else None

    @property
    def builds_modules_at_boot(self) -> bool:
        return any(os.path.exists(self.host.root / "usr" / folder / "akmods") for folder in ("bin", "sbin"))

    @property
    def refuses_unsigned_modules(self) -> bool:
        locked_down = re.search(r"\[(integrity|confidentiality)]", self._text("sys/kernel/security/lockdown"))
        return bool(locked_down) or self._text("sys/module/module/parameters/sig_enforce") == "Y"

    @property
    def has_slept(self) -> bool:
        return numbers_in(self._text("sys/power/suspend_stats/success")) > (0,)

    @property
    def cpu_flags(self) -> list[str] | None:
        """The processor's features, or None if it is not x86."""
        match = re.search(r"(?m)^flags\s*:(.*)$", UNWATCHED.text_of(self.host.root / "proc/cpuinfo", 16 << 10))
        return match[1].split() if match else None

    @property
    def _modules(self) -> Path:
        return self.host.root / "lib/modules"

    def _text(self, name: str) -> str:
        return UNWATCHED.text_of(self.host.root / name).strip()


def bus_lacks_gpu(host: Host) -> bool:
    """Return whether the PCI bus is visible and has no NVIDIA device."""
    vendors = {UNWATCHED.text_of(device / "vendor").strip() for device in _pci_devices(host)}
    return bool(vendors) and _NVIDIA not in vendors


def nvidia_devices(host: Host) -> list[Path]:
    return [
        device
        for device in _pci_devices(host)
        if UNWATCHED.text_of(device / "vendor").strip() == _NVIDIA
        and UNWATCHED.text_of(device / "class").startswith(_DISPLAY_CLASS)
        and (device / "driver").resolve().name not in _PASSTHROUGH_DRIVERS
    ]


def gpu_is_asleep(host: Host) -> bool:
    states = (UNWATCHED.text_of(device / "power/runtime_status").strip() for device in nvidia_devices(host))
    return "suspended" in states


def device_ids(host: Host) -> list[int]:
    texts = (UNWATCHED.text_of(device / "device").strip() for device in nvidia_devices(host))
    return [int(text, 16) for text in texts if re.fullmatch("0x[0-9a-f]{4}", text)]


def _order(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", release)]


def _flavour(release: str) -> list[str]:
    return re.findall("[a-z]+", re.sub(r"[+.](deb\d+|bpo)", "", release))


def _pci_devices(host: Host) -> list[Path]:
    bus = host.root / "sys/bus/pci/devices"
    return [bus / name for name in UNWATCHED.names_in(bus)]
