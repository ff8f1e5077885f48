"""The GPU tests of libraries, alone and beside a framework, on a toy with PaddlePaddle's interface."""

import pytest

from support.tools import replace_file
from support.user import alarms

FALLS_BACK = "paddle 2.0 fails on the GPU: RuntimeError: it computed on cpu when it was asked for cuda"


@pytest.fixture(params=["bare", "project"], ids=["alone", "beside a framework"])
def venv(request, gpu):
    return request.getfixturevalue(request.param)


def verdicts(report):
    return [(each["severity"], each["title"]) for each in report["findings"] if each["id"] == "gpu-work-failed"]


def test_a_silent_fall_back_to_the_cpu_is_an_error_and_its_fix_works(user, venv):
    venv.install("paddle==1.0")
    report = user.check(venv)
    assert report["status"] == "ok"
    (framework,) = report["frameworks"]
    assert framework["name"] == "paddle" or framework["probe"]["detail"].endswith("the work of paddle and triton")
    venv.install("paddle==2.0")
    for _ in range(2):
        report = user.check(venv)
        assert verdicts(report) == [("error", FALLS_BACK)]
    user.apply(*alarms(report))
    assert (venv.versions()["paddle"], user.check(venv)["status"]) == ("1.0", "ok")


def test_the_loss_can_be_accepted(user, venv):
    venv.write("train.py", "import paddle")
    for version in ("1.0", "2.0"):
        venv.install(f"paddle=={version}")
        user.check(venv)
    assert f"Accepted: {FALLS_BACK}" in user.run("accept", venv.prefix).stdout
    assert [verdicts(user.check(venv)) for _ in range(2)] == [[("note", FALLS_BACK)]] * 2


def test_one_that_never_used_the_gpu_is_no_error(user, bare, project, gpu):
    for venv in (bare, project):
        venv.install("paddle==2.0")
    for _ in range(2):
        assert verdicts(user.check(bare)) == [("warning", FALLS_BACK)]
        assert verdicts(user.check(project)) == [("note", FALLS_BACK)]
    project.write("train.py", "import paddle")
    assert verdicts(user.check(project)) == [("warning", FALLS_BACK)]


@pytest.mark.parametrize("version", ["3.0", "4.0"], ids=["on every device", "only for the GPU"])
def test_a_changed_interface_is_no_alarm(user, venv, version):
    venv.install("paddle==1.0")
    user.check(venv)
    venv.install(f"paddle=={version}")
    report = user.check(venv)
    assert alarms(report) == []
    assert "does not fit this release" in f"{verdicts(report)} {report['frameworks'][0]['probe']}"
    assert (report["status"] == "ok") == ("torch" in venv.versions())


def test_an_error_from_the_gpu_is_not_taken_for_a_changed_interface(user, bare, gpu):
    bare.install("paddle==1.0")
    user.check(bare)
    user.variables["TOY_NO_KERNELS"] = "1"
    ((severity, title),) = verdicts(user.check(bare))
    assert (severity, title.endswith("no kernel image is available")) == ("error", True)


@pytest.mark.parametrize(
    ("version", "code"),
    [
        pytest.param("1.0", "os.gone", id="the same release fails on the CPU too"),
        pytest.param("2.0", "a.place == 'cpu' or (lambda: os.gone)()", id="a new one fails deep inside"),
    ],
)
def test_a_name_that_another_package_has_lost_is_not_taken_for_one(user, bare, gpu, version, code):
    bare.install("paddle==1.0")
    user.check(bare)
    bare.install(f"paddle=={version}")
    if version == "2.0":
        replace_file(file := bare.site / "paddle/__init__.py", file.read_bytes().replace(b"name: 'cpu'", b"name: name"))
    user.variables["TOY_ON_MATMUL"] = code
    ((severity, title),) = verdicts(user.check(bare))
    assert (severity, title.endswith("has no attribute 'gone'")) == ("error", True)


def test_an_add_on_is_tested_again_only_after_a_change(user, project, gpu):
    project.install("paddle==1.0")
    user.check(project)
    user.variables["TOY_NO_KERNELS"] = "1"
    project.install("six")
    assert user.check(project)["status"] == "ok"
    project.install("--reinstall", "paddle==1.0")
    assert user.check(project)["status"] == "broken"
