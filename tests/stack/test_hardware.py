"""The driver, its kernel module and the GPU, on a machine made of folders."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from cudacanary.frameworks.torch import RECIPE as TORCH
from cudacanary.inventory.nvidia.driver import Driver
from support.toy_linux import KERNEL

NEXT = "6.8.0-101-generic"


@pytest.mark.parametrize("capability", ["7.5", "8.6", "8.9", "9.0"])
def test_a_gpu_that_the_build_serves_is_no_alarm(linux, ml, capability):
    linux.gpus(capability)
    assert linux.alarms(ml) == []


def test_a_gpu_that_the_build_dropped(linux, ml):
    ml.install("torchvision==0.29.1")
    linux.gpus("6.1", driver="535.183.01", cuda="12.2")
    (finding,) = linux.alarms(ml)  # and not the driver, whose upgrade would not help
    assert finding.title == "torch 2.14.1 has no code for GPU 6.1 (sm_61): the GPU is too old for this build"
    assert finding.fix.commands[0][-2:] == ("torch==2.14.1+cu126", "torchvision==0.29.1+cu126")


def test_a_gpu_too_new_for_the_build(linux, ml):
    linux.gpus("12.0")
    assert linux.verdict(ml).endswith("has no code for GPU 12.0 (sm_120): the GPU is too new for this build")
    assert linux.alarms(ml)[0].fix.commands[0][-1] == "torch==2.14.1+cu132"


@pytest.mark.parametrize(
    ("version", "cuda", "driver_cuda", "expected"),
    [
        ("2.7.1", "12.6", "12.8", "2.7.1+cu128"),
        ("2.8.0+cu126", "12.6", "13.0", "2.8.0+cu128"),
        ("2.14.1+cu126", "12.6", "13.0", "2.14.1+cu130"),
        ("2.14.1+cu126", "12.6", "12.8", None),
    ],
)
def test_the_build_of_the_same_release_for_blackwell(version, cuda, driver_cuda, expected):
    release = TORCH.variant_for(SimpleNamespace(version=version, cuda=cuda), [120], driver_cuda)
    assert (release and release.version) == expected


def test_where_no_build_of_the_release_fits_the_newest_that_does_is_named_with_its_add_ons(linux, ml):
    ml.install("torchvision==0.29.1")
    linux.gpus("3.7", driver="470.256.02", cuda="11.4")
    (finding,) = linux.alarms(ml)
    assert finding.fix.summary.startswith(
        "Install the CUDA 11.8 build, torch 2.3.1+cu118. torch 2.3.1 for CUDA 11.8 is"
    )
    assert finding.fix.commands[0][-3:] == ("torch==2.3.1+cu118", "torchvision==0.18.1+cu118", "numpy<2")


def test_where_no_build_fits_at_all_the_fix_says_so(linux, ml):
    linux.gpus("3.5", driver="470.256.02", cuda="11.4")
    (finding,) = linux.alarms(ml)
    assert finding.fix.summary == "No release of torch that cudacanary knows is built for sm_35 on Linux."
    assert finding.fix.commands == ()


def test_a_nightly_comes_from_the_nightly_index():
    assert TORCH.index_for("2.15.0.dev20261201+cu130").endswith("/whl/nightly/cu130")
    assert TORCH.index_for("2.14.1+cu130").endswith("/whl/cu130")


def test_a_jetson_does_not_run_a_desktops_code_before_cuda_13_2(linux, ml):
    linux.gpus("8.7")
    assert linux.verdict(ml).endswith("has no code for GPU 8.7 (sm_87)")


@pytest.mark.parametrize(
    ("device", "is_open", "words"),
    [
        pytest.param(0x2B85, False, "needs NVIDIA's open kernel module", id="Blackwell, proprietary"),
        pytest.param(0x1B80, True, "open kernel module does not support this Maxwell, Pascal", id="Pascal, open"),
        pytest.param(0x2B85, True, "driver-unusable", id="Blackwell, open"),
        pytest.param(0x1B80, False, "driver-unusable", id="Pascal, proprietary"),
        pytest.param(0x2684, False, "driver-unusable", id="Ada, proprietary"),
    ],
)
def test_the_flavour_of_the_kernel_module_must_suit_the_gpu(linux, ml, device, is_open, words):
    linux.cuinit_returns(100)
    linux.pci_device(device)
    linux.loaded_module("580.95.05", is_open=is_open)
    assert words in linux.verdict(ml)


def test_an_open_module_that_did_not_stay_loaded_is_known_by_its_name(linux, ml):
    linux.cuinit_returns(100)
    linux.pci_device(0x1B80)
    linux.kernel(KERNEL, module="nvidia-current-open")
    assert "driver-module-flavour" in linux.verdict(ml)


def test_a_gpu_that_is_off_on_purpose_is_not_met_with_a_reinstall(linux, ml):
    linux.remember(ml)
    linux.cuinit_returns(100)
    linux.write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x8086")
    assert "Eco" in linux.alarms(ml)[0].fix.summary


def test_a_container_without_the_gpu_is_not_told_to_install_a_driver(linux, ml):
    linux.driver = Driver(load_error="libcuda.so.1: cannot open shared object file")
    linux.loaded_module("580.95.05")
    linux.write(".dockerenv")
    assert "--gpus all" in linux.alarms(ml)[0].fix.summary


def test_the_build_that_served_this_gpu_is_the_way_back(linux, ml):
    linux.gpus("7.5")
    linux.remember(ml)
    ml.install("torch==2.2.2")
    assert linux.alarms(ml)[0].fix.commands[0][-1] == "torch==2.14.1"


def test_a_second_gpu_without_code_is_a_warning(linux, ml):
    linux.gpus("8.6", "6.1")
    assert linux.verdict(ml).startswith("warning gpu-unsupported: torch 2.14.1 has no code for GPU 6.1")


def test_ptx_serves_a_new_gpu_only_if_the_driver_can_compile_it(linux, ml):
    ml.install("torch==2.12.0")
    linux.gpus("12.0")
    assert [(f.severity, f.id) for f in linux.examine(ml).findings] == [("note", "gpu-needs-compiling")]
    linux.gpus("12.0", driver="575.57.08", cuda="12.9")
    assert linux.verdict(ml).startswith("error driver-too-old: Driver 575.57.08 cannot compile the PTX 9.0")


def test_cudnn_dropped_the_gpu_that_the_framework_still_serves(linux, ml):
    ml.install("torch==2.12.0")
    linux.gpus("6.1")
    assert "nvidia-cudnn-cu13 9.24.0.1, which torch loads, has dropped GPU 6.1 (sm_61)" in linux.verdict(ml)


def test_a_driver_of_an_older_major_but_not_one_from_the_future(linux, ml):
    linux.gpus("8.6", driver="535.183.01", cuda="12.2")
    assert "needs driver 580 or later, but driver 535.183.01 supports only CUDA 12.2" in linux.verdict(ml)
    linux.gpus("8.6", driver="900.1", cuda="17.0")
    assert linux.alarms(ml) == []


def test_another_kernel_module_is_no_alarm_while_cuda_starts(linux, ml):
    linux.libcuda("driver", "580.95.05")
    linux.loaded_module("570.86.10")
    assert linux.alarms(ml) == []


def test_the_driver_was_upgraded_without_a_reboot(linux, ml):
    linux.libcuda("driver", "580.95.05")
    linux.loaded_module("570.86.10")
    linux.cuinit_returns(803)
    assert linux.verdict(ml).endswith("is now 580.95.05, but kernel module 570.86.10 is still loaded: reboot")

    linux.write("var/lib/dkms/nvidia/570.86.10/source")
    (linux.root / f"var/lib/dkms/nvidia/kernel-{KERNEL}-x86_64").symlink_to(f"570.86.10/{KERNEL}/x86_64")
    assert linux.verdict(ml).endswith("upgrade is unfinished: libraries 580.95.05, kernel module 570.86.10")


def test_no_module_for_the_running_kernel(linux, ml):
    linux.cuinit_returns(100)
    linux.variables["CUDA_VISIBLE_DEVICES"] = "1"
    linux.kernel(KERNEL, module=None)
    assert linux.verdict(ml) == f"error driver-module-missing: The running kernel {KERNEL} has no NVIDIA module"
    assert linux.alarms(ml)[0].fix.summary.startswith("Install the headers")
    linux.kernel(KERNEL, module="nvidia")
    linux.write("sys/kernel/security/lockdown", "none [integrity] confidentiality")
    assert linux.verdict(ml).endswith("loads only signed modules")


@pytest.mark.parametrize("module", ["nvidia", "nvidia-current", "nvidia-current-open"])
def test_a_next_kernel_without_the_module_is_a_warning_before_the_reboot(linux, ml, module):
    linux.kernel(KERNEL, module=module)
    linux.kernel("6.5.0-9-generic", module=None)
    linux.kernel("6.11.0-1-aws", module=None)
    linux.kernel(NEXT, module=module)
    assert linux.alarms(ml) == []
    linux.kernel(NEXT, module=None)
    assert linux.verdict(ml).endswith(f"The next reboot will lose the GPU: kernel {NEXT} has no NVIDIA module")
    linux.write("usr/sbin/akmods")
    assert linux.alarms(ml) == []


@pytest.mark.parametrize(
    ("running", "next"),
    [
        pytest.param("6.1.0-28-amd64", "6.12.43+deb13-amd64", id="Debian"),
        pytest.param("6.11.2-arch1-1", "6.12.1-arch1-1", id="Arch"),
    ],
)
def test_the_next_kernel_on_debian_and_arch(linux, ml, running, next):
    linux.write("proc/sys/kernel/osrelease", running)
    linux.loaded_module("580.95.05")
    linux.kernel(next, module=None)
    assert "driver-next-kernel" in linux.verdict(ml)


@pytest.mark.parametrize(
    ("device", "generation", "driver"),
    [
        pytest.param(0x1B80, "Maxwell, Pascal or Volta", 580, id="Pascal"),
        pytest.param(0x1180, "Kepler", 470, id="Kepler"),
        pytest.param(0x1200, "Fermi", 390, id="Fermi"),
    ],
)
def test_a_driver_that_dropped_the_gpu(linux, ml, device, generation, driver):
    linux.cuinit_returns(100)
    linux.libcuda("driver", "590.44.01")
    linux.pci_device(device)
    assert linux.verdict(ml).endswith(f"driver 590.44.01 no longer supports this {generation} GPU")
    assert linux.alarms(ml)[0].fix.summary == f"Install the {driver} driver, and hold it there."


def test_a_recent_gpu_is_not_said_to_be_dropped_by_the_driver(linux, ml):
    linux.cuinit_returns(100)
    linux.libcuda("driver", "590.44.01")
    assert "driver-unusable" in linux.verdict(ml)


@pytest.mark.parametrize(
    ("folder", "code", "kind"),
    [
        pytest.param("lib/stubs", 34, "stub", id="stub"),
        pytest.param("cuda/compat", 804, "compatibility", id="compatibility library"),
    ],
)
def test_another_libcuda_wins(linux, ml, folder, code, kind):
    linux.libcuda(folder, "560.35.05")
    assert linux.alarms(ml) == []  # a compatibility library is right on some GPUs
    linux.cuinit_returns(code)
    assert linux.verdict(ml).startswith(f"error driver-shadowed: LD_LIBRARY_PATH loads a {kind} libcuda.so.1")


def test_under_wsl_only_a_linux_drivers_libcuda_is_an_alarm(linux, ml):
    linux.write("proc/sys/kernel/osrelease", release := "5.15.167.4-microsoft-standard-WSL2")
    linux.kernel(release, module=None)
    linux.libcuda("usr/lib/wsl/lib", "1.1")
    assert linux.alarms(ml) == []
    linux.libcuda("usr/lib/nvidia", "550.54.14")
    linux.cuinit_returns(100)
    assert "loads a Linux driver's libcuda.so.1" in linux.verdict(ml)


def test_a_suspend_that_cuda_survived_is_no_alarm(linux, ml):
    linux.write("sys/power/suspend_stats/success", "3")
    assert linux.alarms(ml) == []


def test_cuda_dead_after_suspend(linux, ml):
    linux.write("sys/power/suspend_stats/success", "3")
    linux.cuinit_returns(999)
    linux.variables["CUDA_VISIBLE_DEVICES"] = "0"
    assert "driver-stale" in linux.verdict(ml)
    linux.write("sys/power/suspend_stats/success", "0")
    assert "driver-unusable" in linux.verdict(ml)


def test_a_system_that_is_not_ready_points_to_the_fabric_manager(linux, ml):
    linux.cuinit_returns(802)
    assert "Fabric Manager" in linux.verdict(ml)


def test_a_variable_that_hides_nothing_is_not_blamed(linux, ml):
    linux.cuinit_returns(100)
    for value, id in (("0", "driver-unusable"), ("0,1", "driver-unusable"), ("1", "gpu-hidden")):
        linux.variables["CUDA_VISIBLE_DEVICES"] = value
        assert linux.alarms(ml)[0].id == id


def own_libc():
    return Path(re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0]).read_bytes()


def use_glibc_2_41(linux):
    libc = own_libc()
    if b"GLIBC_2.41\0" not in libc:
        libc = libc.replace(b"GLIBC_2.31\0", b"GLIBC_2.41\0")
    (linux.root / "libc.so.6").write_bytes(libc)
    linux.variables["LD_LIBRARY_PATH"] = str(linux.root)


def test_an_executable_stack_is_refused_from_glibc_2_41(linux, ml):
    ml.install("stacky")
    use_glibc_2_41(linux)
    assert linux.verdict(ml).startswith("error executable-stack: stacky 1.0 asks for an executable stack")


def test_an_executable_stack_is_no_alarm_where_glibc_allows_it(linux, ml):
    ml.install("stacky")
    if b"GLIBC_2.41\0" not in own_libc():
        assert linux.alarms(ml) == []
    use_glibc_2_41(linux)
    linux.variables["GLIBC_TUNABLES"] = "glibc.rtld.execstack=2"
    assert linux.alarms(ml) == []
