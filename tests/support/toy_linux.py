"""A Linux machine as folders and values, for the hardware that cannot be had."""

from msgspec.structs import replace

from cudacanary.diagnosis.examination import check_files
from cudacanary.frameworks.builds import find_builds
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import take_inventory
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.baselines import Baselines
from cudacanary.system.host import this_host
from support.examination import examine
from support.native import library

KERNEL = "6.8.0-45-generic"


class Linux:
    def __init__(self, root):
        self.root, self.variables, self.last_good = root, {}, None
        self.gpus("8.6")
        self.write("proc/sys/kernel/osrelease", KERNEL)
        self.write("proc/cpuinfo", "flags : fpu sse4_2 avx\n")
        self.pci_device(0x2684)
        (root / "etc").mkdir()
        (root / "etc/ld.so.cache").symlink_to("/etc/ld.so.cache")

    def write(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def gpus(self, *capabilities, driver="580.95.05", cuda="13.0"):
        devices = tuple(Device(f"GPU {cc}", cc, number) for number, cc in enumerate(capabilities))
        self.driver = Driver(driver, cuda, 0, devices=devices)

    def cuinit_returns(self, code):
        self.driver = Driver(init_code=code, init_name="CUDA_ERROR")

    def pci_device(self, id):
        for name, text in (("vendor", "0x10de"), ("class", "0x030000"), ("device", f"0x{id:04x}")):
            self.write(f"sys/bus/pci/devices/0000:01:00.0/{name}", text)

    def kernel(self, release, *, module):
        listed = ["kernel/drivers/video/nvidiafb.ko.zst:", "kernel/x86/nvidia-wmi-ec-backlight.ko:"]
        listed += [f"updates/dkms/{module}.ko.zst: kernel/drm.ko"] if module else []
        self.write(f"lib/modules/{release}/modules.dep", "\n".join(listed))
        self.write(f"boot/vmlinuz-{release}")

    def loaded_module(self, version, *, is_open=False):
        name = "Open Kernel Module for x86_64" if is_open else "x86_64 Kernel Module"
        self.write("proc/driver/nvidia/version", f"NVRM version: NVIDIA UNIX {name}  {version}  Mon Sep 1")

    def libcuda(self, folder, version):
        real = library(self.root / folder / f"libcuda.so.{version}", soname="libcuda.so.1")
        (real.parent / "libcuda.so.1").symlink_to(real.name)
        self.variables["LD_LIBRARY_PATH"] = str(real.parent)

    def _inventory(self, environment):
        host = replace(this_host(), root=self.root)
        return take_inventory(locate(environment.prefix), self.variables, host, run_scripts=False)

    def examine(self, environment):
        return examine(self._inventory(environment), self.driver, self.last_good)

    def checked(self, environment):
        """The checks' own result, before it is made text."""
        inventory = self._inventory(environment)
        return check_files(inventory, find_builds(inventory), Baselines(), lambda: self.driver, inventory.variables)

    def remember(self, environment):
        assert self.alarms(environment) == []
        self.last_good = self.examine(environment).snapshot

    def alarms(self, environment):
        return [finding for finding in self.examine(environment).findings if finding.severity != "note"]

    def verdict(self, environment):
        """The one alarm, as "severity id: title"."""
        (finding,) = self.alarms(environment)
        return f"{finding.severity} {finding.id}: {finding.title}"
