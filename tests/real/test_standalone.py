"""Real GPU libraries: their files, and their tests on the CPU."""

import re

import pytest

from cudacanary.frameworks.libraries import TESTED
from cudacanary.model.finding import Step
from cudacanary.probes.session import try_framework
from support import downloads

_ON_THE_CPU = {"NUMBA_ENABLE_CUDASIM": "1", "TRITON_INTERPRET": "1"}


def assert_right_on_the_cpu_and_never_falls_back(module, python, variables):
    trial = try_framework(module, python, variables | _ON_THE_CPU, "cpu")
    assert (trial.passed, trial.failure, bool(trial.computed)) == ((Step.IMPORT, Step.GPU), None, True), trial
    trial = try_framework(module, python, variables | {"CUDA_VISIBLE_DEVICES": "-1"}, "gpu")
    assert (trial.outdated, trial.failure and trial.failure.step) == (None, Step.GPU), trial
    assert re.search("(?i)cuda|gpu", str(trial.failure.error)), trial


@pytest.mark.parametrize("module", ["ctranslate2", "xgboost", "faiss", "paddle", "cv2", "warp", "numba.cuda"])
def test_a_library_without_a_framework(user, module):
    assert_right_on_the_cpu_and_never_falls_back(module, downloads.gpu_libraries() / "bin/python", user.variables)


def test_llama_cpp_python(user):
    assert_right_on_the_cpu_and_never_falls_back("llama_cpp", downloads.llama_cpp() / "bin/python", user.variables)


def test_the_kernels_of_pytorchs_add_ons(user):
    ml = user.copy_of(downloads.pytorch() / "ml", "ml")
    ml.install("--no-deps", "torchvision==0.29.1", "bitsandbytes==0.51.0", "numpy", "pillow", "packaging")
    for module in ("torchvision", "bitsandbytes", "triton"):
        assert_right_on_the_cpu_and_never_falls_back(module, ml.python, ml.variables)


def test_each_library_with_cuda_is_found_with_its_test_and_xgboosts_fall_back_is_seen(user, gpu):
    """XGBoost cannot use the stand-in driver, so it really trains on the CPU."""
    report = user.check(downloads.gpu_libraries())
    probes = {each["name"]: each["probe"] for each in report["frameworks"]}
    assert set(probes) >= {"ctranslate2", "xgboost", "warp", "numba_cuda"}
    assert {probe["outcome"] for name, probe in probes.items() if name in TESTED} == {"failed"}
    assert probes["xgboost"]["detail"] == "RuntimeError: it computed on cpu when it was asked for cuda"
    assert report["status"] == "warning"


def test_ctranslate2_needs_cublas_and_the_parts_of_its_cudnn(user, gpu):
    user.use_only(downloads.project_wheels())
    venv = user.new_venv("whisper", "--without-pip")
    venv.install("--no-deps", "ctranslate2==4.6.0")
    report = user.check(venv, "--no-probe")
    (framework,) = report["frameworks"]
    assert (framework["label"], framework["cuda"]) == ("CTranslate2", "12.2")
    assert {"libcublas.so.12", "libcudnn_graph.so.9"} <= {library["name"] for library in framework["libraries"]}
    assert report["status"] != "broken"
