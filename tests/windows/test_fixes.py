"""What is offered to someone who is no expert: a variable to set, a file to unpack, or one command."""

import shutil
import zipfile

import pytest

from cudacanary.inventory.nvidia.driver import Device, Driver
from support.mingw import dll
from support.toy_pc import WITH_GPU, Pc, cuda12, cupy, onnxruntime, tensorflow1, torch


@pytest.fixture
def pc(tmp_path):
    return Pc(tmp_path)


@pytest.fixture
def python(pc):
    return pc.python("Python311", "3.11")


@pytest.fixture
def tf(pc):
    """tensorflow-gpu 1.3.0, which needs cuDNN 6, beside cuDNN 5."""
    prefix = pc.python("Python36")
    tensorflow1(prefix, "1.3.0")
    pc.path(pc.toolkit("8.0"), pc.cudnn(5110, 8000, "libs/five"))
    return prefix


def test_a_zip_of_the_right_cudnn_in_downloads_is_unpacked_and_put_on_path(pc, tf):
    home, unpacked = pc.root / "Users/小明", pc.cudnn(6021, 8000, "elsewhere")
    (home / "Downloads").mkdir(parents=True)
    with zipfile.ZipFile(home / "Downloads/cudnn-8.0-windows10-x64-v6.0.zip", "w") as archive:
        archive.write(unpacked / "cudnn64_6.dll", "cuda/bin/cudnn64_6.dll")
    shutil.rmtree(unpacked)
    (finding,) = pc.alarms(tf)
    ((*_, zip_file, folder),) = finding.fix.commands
    assert (zip_file, folder) == (archive.filename, str(home / "cudnn-8.0-windows10-x64-v6.0"))
    assert [(change.name, change.add) for change in finding.fix.variables] == [("PATH", f"{folder}/cuda/bin")]


@pytest.mark.parametrize(("capability", "is_offered"), [("3.0", False), ("3.5", False), ("3.7", True)])
def test_a_release_without_code_for_the_gpu_is_not_offered(pc, tf, capability, is_offered):
    shutil.rmtree(pc.toolkit("8.0"))
    pc.path(pc.toolkit("9.0"), pc.cudnn(7605, 9000, "libs/seven"))
    pc.driver = Driver("411.31", "10.0", 0, devices=(Device("GPU", capability, 0),))
    assert ("tensorflow-gpu 1.12" in pc.alarms(tf)[0].fix.summary) == is_offered


def test_a_cpu_torch_beside_a_gpu_gets_its_command_with_no_history(pc, python):
    torch(python, "2.9.0", None)
    pc.driver = WITH_GPU
    (finding,) = pc.alarms(python)
    assert any("/whl/cu12" in word for word in finding.fix.commands[-1])


def test_cupy_is_mended_through_cuda_path_and_not_path(pc, python):
    cupy(python)
    folder = cuda12(pc.root / "cuda/bin")
    pc.path(folder)
    (finding,) = pc.alarms(python)
    assert [(change.name, change.add) for change in finding.fix.variables] == [("CUDA_PATH", str(folder.parent))]


@pytest.mark.parametrize(("major", "alarms"), [(12, 0), (13, 1)])
def test_cudnn_9_for_another_cuda(pc, python, major, alarms):
    onnxruntime(python, preloads=False)
    folder = cuda12(pc.root / "cuda/bin")
    (folder / "cudnn_adv64_9.dll").unlink()
    dll(folder / "cudnn_adv64_9.dll", ["create"], text=f"cublasLt64_{major}.dll")
    pc.path(folder)
    assert [finding.id for finding in pc.alarms(python)] == ["cuda-version"] * alarms


@pytest.mark.parametrize(("flags", "alarms"), [("-s ", 0), ("", 1)])
def test_a_portable_app_is_judged_as_its_launcher_starts_it(pc, flags, alarms):
    prefix = pc.python("app/python_embeded", "3.11")
    torch(prefix, "2.5.1+cu121", "12.1")
    (pc.root / "app/run_nvidia_gpu.bat").write_text(rf".\python_embeded\python.exe {flags}main.py")
    pc.variables["APPDATA"], pc.driver = str(pc.root / "Roaming"), WITH_GPU
    torch(pc.root / "staged", "2.5.1", None)
    (pc.root / "Roaming/Python").mkdir(parents=True)
    (pc.root / "staged/Lib").rename(pc.root / "Roaming/Python/Python311")
    assert len(pc.alarms(prefix)) == alarms
