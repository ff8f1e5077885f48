"""When a build without CUDA is worth an alarm."""

import shutil
import zipfile

from support.toy_stack import wheel
from support.user import alarms, assert_fix_works, only_alarm


def test_a_cpu_build_is_an_error_only_after_a_cuda_build(user, ml):
    user.check(ml, "--no-probe")
    ml.uninstall("torch")
    assert user.check(ml)["findings"][0]["id"] == "framework-gone"
    ml.install("torch==2.13.0+cpu")
    for _ in range(2):
        finding = only_alarm(user, ml)
        assert finding["id"] == "gpu-build-replaced"
    shutil.move(user.state, user.folder / "aside")
    assert alarms(user.check(ml, "--no-probe")) == []
    assert_fix_works(user, ml, finding)


def test_a_cpu_build_beside_a_gpu_is_a_warning(user, ml, gpu):
    ml.install("torch==2.13.0+cpu")
    assert only_alarm(user, ml, "warning")["id"] == "no-cuda-build"


def test_fix_gives_a_cpu_build_beside_a_gpu_its_cuda(user, ml, gpu, toys):
    with zipfile.ZipFile(toys / "wheels/torch-2.14.1-py3-none-any.whl") as cuda_build:
        files = {name: cuda_build.read(name) for name in cuda_build.namelist() if name.startswith("torch/")}
    wheel(user.folder, "torch", "2.13.0+cu126", files)
    user.variables["PIP_FIND_LINKS"] += f" {user.folder}"
    ml.install("torch==2.13.0+cpu")
    assert user.run("fix", ml.prefix, "--yes").returncode == 0
    assert (ml.works(), user.check(ml)["status"]) == (True, "ok")


def test_accept_says_that_the_cpu_is_meant_and_keeps_the_other_settings(user, ml, gpu):
    user.configure("[environment.ml]\nmute = ['library-shared']\n")
    ml.install("torch==2.13.0+cpu")
    assert "Accepted: torch 2.13.0+cpu is a CPU-only build" in user.run("accept", ml.prefix).stdout
    assert "mute = ['library-shared', 'no-cuda-build']" in (user.state / "config.toml").read_text()
    assert "is unchanged" in user.run("fix", ml.prefix, "--yes").stdout


def test_only_a_cuda_build_opens_a_context_on_the_gpu(user, ml, gpu):
    marker = user.folder / "context"
    user.variables["STANDIN_MARKER"] = str(marker)
    user.check(ml)
    marker.unlink()
    ml.install("torch==2.13.0+cpu")
    user.check(ml)
    assert not marker.exists()
