"""The driver matmul: its kernel under the real assembler and an interpreter, its calls against a stand-in."""

import ctypes
import time
from pathlib import Path

import pytest

from cudacanary.inventory.nvidia.driver import Device
from cudacanary.model.report import Outcome
from cudacanary.probes.driver_helper import asking_driver, driver_matmul
from cudacanary.probes.scripts import call_driver as script
from support.native import nvidia_file
from support.ptx import run_thread
from support.tools import must
from support.user import alarms

PTX = Path(script.__file__).with_name("matmul.ptx")


def ask_driver(*arguments, **options):
    with asking_driver(*arguments, **options) as answer:
        return answer()


@pytest.mark.parametrize("architecture", [50, 61, 70, 75, 80, 86, 89, 90, 100, 120])
def test_ptxas_assembles_the_kernel(tmp_path, architecture):
    ptxas = nvidia_file("nvidia-cuda-nvcc-cu12", "ptxas")
    must([ptxas, f"-arch=sm_{architecture}", "-o", tmp_path / "matmul.cubin", PTX])
    assert b".text.matmul" in (tmp_path / "matmul.cubin").read_bytes()


def test_the_kernel_computes_the_product():
    a, b, size = [[1, 2, 3], [4, 5, 6], [7, 8, 10]], [[1, 0, 2], [0, 3, 0], [4, 0, 5]], 3
    parameters = {"a": 0x1000, "b": 0x2000, "c": 0x3000, "n": size}
    cells = [(row, column) for row in range(size) for column in range(size)]
    memory = {
        parameters[name] + 4 * (row * size + column): matrix[row][column]
        for name, matrix in (("a", a), ("b", b), ("c", a))
        for row, column in cells
    }
    for row, column in cells:
        run_thread(PTX.read_text(), parameters, memory, block=row, thread=column)
    assert [memory[0x3000 + 4 * index] for index in range(9)] == [13, 6, 17, 28, 15, 38, 47, 24, 64]


def test_the_standin_exports_every_call_under_the_name_that_cuda_h_gives_it(standin_driver):
    library = ctypes.CDLL(standin_driver / "libcuda.so.1")
    assert [name for name in script._SIGNATURES if not hasattr(library, name)] == []


def variables(standin_driver, fault):
    return {"LD_LIBRARY_PATH": str(standin_driver), "STANDIN": fault}


def test_the_query_joins_what_cuda_and_nvml_say(standin_driver):
    driver = ask_driver(variables(standin_driver, ""))
    assert (driver.version, driver.cuda, driver.init_code) == ("580.95.05", "13.0", 0)
    assert driver.devices == (Device("NVIDIA Stand-in", "8.6", 0, "ab" * 16, 23 << 30, 24 << 30, 0, False),)


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        ("", Outcome.PASSED, "Stand-in"),
        ("wrong", Outcome.FAILED, "1 of the product's 4096 values are wrong"),
        ("idle", Outcome.FAILED, "4096 of the product's 4096 values are wrong"),
        ("illegal-address", Outcome.FAILED, "cuCtxSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("crash", Outcome.FAILED, "crashed with SIGSEGV"),
        ("hang", Outcome.FAILED, "hung"),
        ("out-of-memory", Outcome.SKIPPED, "CUDA_ERROR_OUT_OF_MEMORY"),
        ("busy", Outcome.SKIPPED, "is busy (97%)"),
        ("full", Outcome.SKIPPED, "nearly full (300 MiB free)"),
        ("exclusive", Outcome.SKIPPED, "exclusive mode"),
    ],
)
def test_matmul(standin_driver, fault, outcome, words):
    (device,) = ask_driver(variables(standin_driver, fault)).usable
    start = time.monotonic()
    probe = driver_matmul(device, variables(standin_driver, fault), seconds=3)
    assert (probe.outcome, words in probe.detail) == (outcome, True), probe
    assert time.monotonic() - start < 10


def test_a_driver_that_hangs_when_asked(standin_driver):
    assert ask_driver(variables(standin_driver, "init-hang"), seconds=3).failure == "hung"


@pytest.mark.parametrize(
    ("variable", "value", "severity", "id"),
    [
        ("STANDIN", "wrong", "error", "gpu-test-failed"),
        ("STANDIN", "init-crash", "error", "driver-unusable"),
        ("STANDIN", "unknown", "error", "driver-unusable"),
        ("STANDIN", "mismatch", "error", "driver-mismatch"),
        ("STANDIN", "stub", "error", "driver-shadowed"),
        ("CUDA_VISIBLE_DEVICES", "1", "error", "gpu-hidden"),
        ("CUDA_VISIBLE_DEVICES", "", "warning", "gpu-hidden"),
    ],
)
def test_the_drivers_answer_becomes_one_finding(user, ml, gpu, variable, value, severity, id):
    user.variables[variable] = value
    assert [(finding["severity"], finding["id"]) for finding in alarms(user.check(ml))] == [(severity, id)]


def test_a_driver_of_an_older_major(user, ml, gpu):
    user.variables["STANDIN"] = "old"
    (finding,) = alarms(user.check(ml, "--no-probe"))
    assert (
        finding["title"]
        == "torch 2.14.1 (CUDA 13.0) needs driver 580 or later, but driver 535.183.01 supports only CUDA 12.2"
    )


def test_a_gpu_that_was_there_is_missed(user, ml, gpu):
    if ask_driver({}).devices:
        pytest.skip("this machine has a real GPU")
    assert user.check(ml)["status"] == "ok"
    del user.variables["LD_LIBRARY_PATH"]
    report = user.check(ml)
    assert [finding["id"] for finding in alarms(report)] == ["driver-missing"]
    assert {"what": "NVIDIA driver", "before": "580.95.05", "after": None} in report["changes"]
