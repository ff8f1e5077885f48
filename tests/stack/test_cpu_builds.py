"""When a build without CUDA is worth an alarm."""

import shutil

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


def test_only_a_cuda_build_opens_a_context_on_the_gpu(user, ml, gpu):
    marker = user.folder / "context"
    user.variables["STANDIN_MARKER"] = str(marker)
    user.check(ml)
    marker.unlink()
    ml.install("torch==2.13.0+cpu")
    user.check(ml)
    assert not marker.exists()
