"""What is newer than the tables. Their newest rows are removed, so that today's releases are unknown."""

import copy
from pathlib import Path

import pytest

from cudacanary.frameworks import torch
from cudacanary.system.files import resources
from cudacanary.text import numbers_in
from support.toy_stack import NCCL
from support.user import alarms


@pytest.fixture
def old_tables():
    """The tables from before PyTorch 2.7, CUDA 12.8 and Blackwell."""
    releases = resources.read_table(Path(torch.__file__).with_name("releases.toml"))
    cuda, gpus = resources.table("cuda.toml"), resources.table("gpus.toml")
    tables = (releases, cuda, gpus)
    whole = copy.deepcopy(tables)
    for name in ("releases", "xformers"):
        releases[name] = [row for row in releases[name] if numbers_in(row["torch"]) < (2, 7)]
    releases["variants"] = [row | {"torch": row["torch"] + ",<2.7"} for row in releases["variants"]]
    for name in ("drivers", "branches", "first_cuda", "later_minors", "ptx"):
        cuda[name] = [row for row in cuda[name] if numbers_in(row["cuda"]) < (12, 8)]
    gpus["architectures"] = [number for number in gpus["architectures"] if number < 100]
    yield
    for table, rows in zip(tables, whole, strict=True):
        table.update(rows)


def unknown(findings):
    return [
        each["title"].removeprefix("cudacanary's tables do not know ")
        for each in findings
        if each["id"] == "beyond-tables"
    ]


def test_a_healthy_stack_is_green_and_says_what_is_unknown(user, ml, gpu, old_tables):
    ml.install("torchvision==0.29.1")
    report = user.check(ml)
    assert (report["status"], unknown(report["findings"])) == ("ok", ["CUDA 13.0"])


def test_a_breakage_is_still_read_from_the_binaries(user, ml, old_tables):
    (ml.site / NCCL).unlink()
    (finding,) = alarms(user.check(ml, "--no-probe"))
    user.apply(finding)
    assert (finding["id"], ml.works(), ml.versions()["torch"]) == ("library-deleted", True, "2.14.1")


@pytest.mark.parametrize(
    ("version", "capability", "driver", "id"),
    [
        pytest.param("2.13.0+cpu", "8.6", "13.0", "no-cuda-build", id="a CPU build"),
        pytest.param("2.14.1", "6.1", "13.0", "gpu-unsupported", id="an old GPU"),
        pytest.param("2.14.1", "12.0", "13.0", "gpu-unsupported", id="a new GPU"),
        pytest.param("2.14.1", "8.6", "12.4", "driver-too-old", id="an old driver"),
    ],
)
def test_no_fix_goes_back_to_a_release_that_the_tables_know(linux, ml, old_tables, version, capability, driver, id):
    ml.install(f"torch=={version}")
    linux.gpus(capability, cuda=driver)
    (finding,) = linux.alarms(ml)
    assert (finding.id, finding.fix.commands, "2.6" in finding.fix.summary) == (id, (), False)
    assert id == "driver-too-old" or "is newer than cudacanary's tables" in finding.fix.summary


def test_a_new_gpu_is_judged_by_the_builds_own_code(user, ml, old_tables):
    ml.install("torch==2.12.0")  # it has PTX
    report = user.check(ml, "--gpu", "12.0", "--driver", "580.95")
    assert alarms(report) == []
    assert unknown(report["findings"]) == ["CUDA 13.0", "GPU 12.0 (sm_120)", "driver 580.95"]


def test_advise_does_not_guess_for_a_new_gpu(user, old_tables):
    status, output = user.call("advise", "torch", "--gpu", "12.0", "--driver", "580.95", "--python", "3.11")
    assert (status, "sm_120 is beyond cudacanary's tables" in output, "pip" in output) == (1, True, False)


@pytest.mark.parametrize("version", ["2.15.0", "2.16.0", "2.16.3"])
def test_the_newest_known_releases_have_a_cuda_build_for_windows(version):
    assert torch.releases.variant_for(version, None, [89], "13.0").version == f"{version}+cu132"
    assert any(offer.version == "2.16.0+cu132" and "windows" in offer.systems for offer in torch.RECIPE.offers())
