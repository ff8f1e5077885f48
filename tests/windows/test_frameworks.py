"""ONNX Runtime, CuPy and add-ons on a Windows machine made of folders."""

import pytest

from support.mingw import dll
from support.toy_pc import Pc, cuda12, cupy, install, onnxruntime, torch


@pytest.fixture
def pc(tmp_path):
    return Pc(tmp_path)


@pytest.fixture
def python(pc):
    return pc.python("Python311", "3.11")


def test_onnxruntime_takes_cuda_from_path_and_needs_no_tensorrt(pc, python):
    onnxruntime(python, preloads=False)
    folder = cuda12(pc.root / "Program Files/NVIDIA GPU Computing Toolkit/CUDA/v12.4/bin")
    (finding,) = pc.alarms(python)
    assert finding.title == "onnxruntime-gpu 1.22.0 needs CUDA 12 and cuDNN 9, which are installed but not on PATH"
    pc.path(folder)
    assert pc.alarms(python) == []


@pytest.mark.parametrize(
    ("preloads", "prelude"),
    [
        pytest.param(True, "preload_dlls()", id="by preload_dlls"),
        pytest.param(False, "import torch", id="by importing torch"),
    ],
)
def test_onnxruntime_takes_cuda_from_torch(pc, python, preloads, prelude):
    onnxruntime(python, preloads)
    cuda12(torch(python, "2.5.1+cu121", "12.1") / "lib")
    assert pc.alarms(python) == []
    assert any(prelude in finding.title for finding in pc.examine(python).findings)


def test_cupy_takes_cuda_from_cuda_path(pc, python):
    cupy(python)
    assert pc.alarms(python)[0].title.startswith("cupy-cuda12x 13.3.0 needs CUDA 12")
    pc.variables["CUDA_PATH"] = str(cuda12(pc.root / "cuda/bin").parent)
    assert pc.alarms(python) == []


def test_an_add_on_for_another_torch(pc, python):
    torch(python, "2.5.1+cu121", "12.1")
    module = python / "Lib/site-packages/torchvision/_C.pyd"
    install(python, "torchvision", "0.20.1+cu121", [dll(module, imports={"torch_cpu.dll": ["run"]})])
    assert pc.alarms(python) == []
    module.unlink()
    install(python, "torchvision", "0.21.0", [dll(module, imports={"torch_cpu.dll": ["run_faster"]})])
    (finding,) = pc.alarms(python)
    assert finding.title == "torchvision 0.21.0 was built for another torch than 2.5.1+cu121"
    assert finding.fix.commands[0][-3:] == (
        "https://download.pytorch.org/whl/cu121",
        "torchvision==0.20.*",
        "torch==2.5.1+cu121",
    )
