"""The driver probe's calls against a stand-in, and the findings that its answers become."""

import ctypes
import time

import pytest

from cudacanary.inventory.nvidia.driver import Device
from cudacanary.model.report import Outcome
from cudacanary.probes.gpus import asking_driver, driver_matmul
from cudacanary.probes.scripts import call_driver as script
from support.user import alarms


def ask_driver(*arguments, **options):
    with asking_driver(*arguments, **options) as answer:
        return answer()


def test_the_standin_exports_every_call_under_the_name_that_cuda_h_gives_it(standin_driver):
    library = ctypes.CDLL(standin_driver / "libcuda.so.1")
    assert [name for name in script._SIGNATURES if not hasattr(library, name)] == []


def variables(standin_driver, fault):
    return {"LD_LIBRARY_PATH": str(standin_driver), "STANDIN": fault}


def test_the_query_joins_what_cuda_and_nvml_say(standin_driver):
    driver = ask_driver(variables(standin_driver, ""))
    assert (driver.version, driver.cuda, driver.init_code) == ("580.95.05", "13.0", 0)
    assert driver.devices == (Device("NVIDIA Stand-in", "8.6", 0, "ab" * 16, 23 << 30, 24 << 30, 0, False, 0),)


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        pytest.param("", Outcome.PASSED, "Stand-in", id="healthy"),
        pytest.param("wrong", Outcome.FAILED, "1 of the product's 4096 values are wrong", id="wrong value"),
        pytest.param("idle", Outcome.FAILED, "4096 of the product's 4096 values are wrong", id="nothing computed"),
        pytest.param(
            "illegal-address",
            Outcome.FAILED,
            "cuCtxSynchronize failed with CUDA_ERROR_ILLEGAL_ADDRESS",
            id="illegal address",
        ),
        pytest.param("crash", Outcome.FAILED, "crashed with SIGSEGV", id="crash"),
        pytest.param("hang", Outcome.FAILED, "hung", id="hang"),
        pytest.param("out-of-memory", Outcome.SKIPPED, "CUDA_ERROR_OUT_OF_MEMORY", id="out of memory"),
        pytest.param("busy", Outcome.SKIPPED, "is busy (97%)", id="busy"),
        pytest.param("full", Outcome.SKIPPED, "nearly full (300 MiB free)", id="full"),
        pytest.param("exclusive", Outcome.SKIPPED, "exclusive mode", id="exclusive"),
        pytest.param("exclusive-idle", Outcome.PASSED, "Stand-in", id="exclusive and idle"),
        pytest.param("slice", Outcome.PASSED, "Stand-in", id="an idle MIG slice"),
        pytest.param("slice-busy", Outcome.SKIPPED, "is in use", id="a MIG slice with a process"),
        pytest.param("slice-hidden-job", Outcome.SKIPPED, "is in use", id="a MIG slice used by another container"),
        pytest.param("scrubbing", Outcome.PASSED, "Stand-in", id="busy only while the driver starts"),
    ],
)
def test_the_driver_matmul_passes_fails_or_is_skipped(standin_driver, fault, outcome, words):
    (device,) = ask_driver(variables(standin_driver, fault)).usable
    start = time.monotonic()
    probe = driver_matmul(device, variables(standin_driver, fault), seconds=3)
    assert (probe.outcome, words in str(probe.detail)) == (outcome, True), probe
    assert time.monotonic() - start < 10


def test_a_driver_that_hangs_when_asked(standin_driver):
    assert str(ask_driver(variables(standin_driver, "init-hang"), seconds=3).failure) == "The NVIDIA driver hung"


@pytest.mark.parametrize(
    ("variable", "value", "severity", "id"),
    [
        pytest.param("STANDIN", "wrong", "error", "gpu-test-failed", id="wrong value"),
        pytest.param("STANDIN", "init-crash", "error", "driver-unusable", id="crash in cuInit"),
        pytest.param("STANDIN", "unknown", "error", "driver-unusable", id="unknown error"),
        pytest.param("STANDIN", "mismatch", "error", "driver-mismatch", id="mismatch"),
        pytest.param("STANDIN", "stub", "error", "driver-shadowed", id="stub"),
        pytest.param("CUDA_VISIBLE_DEVICES", "1", "error", "gpu-hidden", id="absent GPU chosen"),
        pytest.param("CUDA_VISIBLE_DEVICES", "", "warning", "gpu-hidden", id="all GPUs hidden"),
    ],
)
def test_the_drivers_answer_becomes_one_finding(user, ml, gpu, variable, value, severity, id):
    user.variables[variable] = value
    assert [(finding["severity"], finding["id"]) for finding in alarms(user.check(ml))] == [(severity, id)]


def test_a_driver_of_an_older_major_names_the_one_that_is_needed(user, ml, gpu):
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
