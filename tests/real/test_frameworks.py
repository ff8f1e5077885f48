"""Real CUDA builds of TensorFlow, JAX, CuPy and ONNX Runtime in one environment. Each is its own judge."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from cudacanary.model.finding import Step
from cudacanary.probes.session import try_framework
from support import downloads
from support.tools import CACHE, run
from support.user import User, alarms

FINDS_ITS_LIBRARIES = {
    "tensorflow": "import tensorflow as tf; assert tf.config.list_physical_devices('GPU')",
    "jax": "import jax, jax_plugins.xla_cuda12 as plugin; plugin.initialize()",
    "cupy": "import cupy, cuda.pathfinder as p; cupy.cuda.nvrtc.getVersion(); p.load_nvidia_dynamic_lib('cublas')",
    "onnxruntime": """import ctypes, onnxruntime; onnxruntime.preload_dlls()
for name in ("cublas.so.12", "cufft.so.11", "curand.so.10", "cudnn.so.9", "nvrtc.so.12"): ctypes.CDLL("lib" + name)""",
}


@pytest.fixture(scope="module")
def installed():
    return downloads.other_frameworks()


@pytest.fixture
def user(installed):
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(User(Path(folder))) as user:
        user.variables["PATH"] += f":{Path(find_uv_bin()).parent}"
        yield user


@pytest.fixture
def ml(user, installed, gpu):
    return user.copy_of(installed, "ml")


def finds_its_libraries(ml, name):
    return (
        run([ml.python, "-c", FINDS_ITS_LIBRARIES[name]], env=ml.variables | {"STANDIN": "lenient"}, cwd="/").returncode
        == 0
    )


def broken(user, ml):
    return {
        finding["framework"]: finding
        for finding in alarms(user.check(ml, "--no-probe"))
        if finding["severity"] == "error"
    }


@pytest.mark.parametrize(
    ("gone", "victims"),
    [
        pytest.param(["nvidia-nccl-cu12", "nvidia-nvshmem-cu12"], set(), id="without optional libraries"),
        pytest.param(["nvidia-cublas-cu12"], set(FINDS_ITS_LIBRARIES), id="without cuBLAS"),
        pytest.param(["nvidia-cusolver-cu12"], {"tensorflow"}, id="without cuSOLVER"),
    ],
)
def test_the_verdicts_are_those_of_the_frameworks_themselves(user, ml, linux, gone, victims):
    ml.uninstall(*gone)
    assert {name for name in FINDS_ITS_LIBRARIES if not finds_its_libraries(ml, name)} == victims
    assert {finding.framework for finding in linux.alarms(ml) if finding.severity == "error"} == victims
    assert len(broken(user, ml)) == len(gone) * bool(victims)  # one cause, however many it hits
    assert victims or linux.alarms(ml) == []


@pytest.mark.parametrize("name", FINDS_ITS_LIBRARIES)
def test_each_probe_gets_the_known_answers_on_the_cpu_and_never_falls_back_to_it(ml, name):
    del ml.variables["LD_LIBRARY_PATH"]
    if name != "cupy":  # which has no CPU device
        trial = try_framework(name, ml.python, ml.variables, "cpu")
        assert (trial.passed, trial.failure) == ((Step.IMPORT, Step.GPU), None), trial
        assert set(trial.computed) == {"matmul", "addition", "convolution"}
    trial = try_framework(name, ml.python, ml.variables | {"CUDA_VISIBLE_DEVICES": "-1"}, "gpu")
    assert (trial.passed, trial.failure.step) == ((Step.IMPORT,), Step.GPU)
    assert re.search("(?i)cuda|gpu", str(trial.failure.error)), trial


def test_jax_without_half_of_its_plugin(user, ml):
    ml.uninstall("jax-cuda12-plugin")
    assert not finds_its_libraries(ml, "jax")
    (finding,) = broken(user, ml).values()
    assert (
        finding["title"]
        == "jaxlib 0.10.2 needs a CUDA plugin of its own version, but jax-cuda12-plugin is not installed"
    )
    user.apply(finding)
    assert finds_its_libraries(ml, "jax")


@pytest.mark.parametrize(
    ("lost", "victim"),
    [
        pytest.param("jax_plugins/*/*.so", "jax", id="JAX plugin"),
        pytest.param("nvidia/*/lib/libnvrtc-builtins*", "cupy", id="NVRTC builtins"),
    ],
)
def test_a_deleted_file_that_is_opened_late_is_an_error(user, ml, lost, victim):
    for file in ml.site.glob(lost):
        file.unlink()
    assert broken(user, ml)[victim]["id"] == "library-deleted"


def test_a_variable_that_keeps_jax_on_the_cpu(linux, ml):
    linux.variables["JAX_PLATFORMS"] = "cpu"
    assert linux.verdict(ml) == "warning gpu-hidden: JAX_PLATFORMS=cpu keeps jax off the GPU"
    linux.variables["JAX_PLATFORMS"] = "cuda,cpu"
    assert linux.alarms(ml) == []


def test_the_cpu_onnxruntime_over_the_gpu_one(user, ml):
    ml.install("--no-deps", "onnxruntime==1.22.0")
    assert broken(user, ml)["onnxruntime"]["title"].startswith(
        "The CPU-only onnxruntime 1.22.0 overwrote onnxruntime-gpu"
    )


def test_libraries_that_are_installed_but_out_of_reach(user, ml):
    folder = shutil.move(ml.site / "nvidia/cufft/lib", user.folder / "lib64")
    for info in ml.site.glob("nvidia_*"):  # as if they all came from a toolkit
        shutil.rmtree(info)
    user.variables["CUDA_HOME"] = str(user.folder)
    finding = broken(user, ml)["tensorflow"]
    assert (finding["id"], str(folder) in finding["fix"]["summary"]) == ("library-unreachable", True)
    user.variables["LD_LIBRARY_PATH"] += f":{folder}"
    assert broken(user, ml) == {}
    assert finds_its_libraries(ml, "tensorflow")


def test_a_tensorflow_without_cuda_is_an_error_only_where_it_is_the_framework(linux, ml):
    ml.uninstall(*(name for name in ml.versions() if name.startswith("nvidia_")))
    assert {f.framework: f.severity for f in linux.alarms(ml)}["tensorflow"] == "warning"
    ml.uninstall("jax", "cupy-cuda12x", "onnxruntime-gpu")
    (finding,) = linux.alarms(ml)
    assert (finding.severity, finding.fix.summary.split(",")[0]) == ("error", "Install tensorflow[and-cuda]")


def test_the_untouched_install_on_a_processor_with_avx_is_no_alarm(linux, ml):
    assert linux.alarms(ml) == []


def test_a_processor_without_avx(linux, ml):
    linux.write("proc/cpuinfo", "flags : fpu sse4_2 hypervisor\n")
    assert [(f.id, f.framework) for f in linux.alarms(ml)] == [
        ("cpu-unsupported", "tensorflow"),
        ("cpu-unsupported", "jax"),
    ]


def test_xla_without_libdevice(linux, ml):
    ml.uninstall("nvidia-cuda-nvcc-cu12")
    assert {finding.id for finding in linux.alarms(ml)} == {"compiler-missing"}


def test_xla_may_take_libdevice_from_a_toolkit(linux, ml):
    ml.uninstall("nvidia-cuda-nvcc-cu12")
    linux.write("usr/local/cuda/nvvm/libdevice/libdevice.10.bc")
    assert linux.alarms(ml) == []


def test_the_real_fatbins_show_who_has_dropped_pascal(linux, ml):
    linux.gpus("6.1")
    titles = {finding.framework: finding.title for finding in linux.alarms(ml)}
    assert "cupy" not in titles
    assert titles["tensorflow"].endswith("which tensorflow loads, has dropped GPU 6.1 (sm_61)")
