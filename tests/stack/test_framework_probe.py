"""The framework probe and its verdict, on the toy stack. The tests in real/ run it on real ones."""

import psutil
import pytest

from cudacanary.model.finding import Step
from cudacanary.probes.session import try_framework
from support.native import library
from support.tools import replace_file, wait_for
from support.user import alarms


def test_green_needs_the_right_answer_on_the_gpu(user, ml, gpu):
    assert user.check(ml)["status"] == "ok"
    assert user.run("check", ml.prefix, "--require-gpu").returncode == 0
    assert user.check(ml, "--no-probe")["status"] == "unverified"
    assert user.run("check", ml.prefix, "--require-gpu", "--no-probe").returncode == 1


@pytest.mark.parametrize(
    ("variable", "value", "title"),
    [
        pytest.param(
            "TOY_ERROR",
            "1",
            "fails on the GPU: ArithmeticError: 1 of the matmul's 1024 values are wrong",
            id="wrong value",
        ),
        pytest.param(
            "TOY_ON_IMPORT",
            "import absent",
            "fails to import: ModuleNotFoundError: No module named 'absent'",
            id="import raises",
        ),
        pytest.param(
            "TOY_ON_IMPORT",
            "os.kill(os.getpid(), 7)",
            "fails to import: Python crashed with SIGBUS",
            id="import crashes",
        ),
        pytest.param("TOY_ON_IMPORT", "os._exit(0)", "fails to import: Python exited with status 0", id="import exits"),
        pytest.param(
            "TOY_ON_COMPUTE", "os.abort()", "fails on the GPU: Python crashed with SIGABRT", id="computing crashes"
        ),
    ],
)
def test_a_failure_that_no_check_predicted(user, ml, gpu, variable, value, title):
    user.variables[variable] = value
    report = user.check(ml)
    assert [finding["title"] for finding in alarms(report)] == [f"torch {title}"]
    assert report["frameworks"][0]["probe"]["outcome"] == "failed"


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        pytest.param("STANDIN", "busy", id="busy"),
        pytest.param("TOY_ON_COMPUTE", "raise RuntimeError('CUDA error: out of memory')", id="out of memory"),
    ],
)
def test_a_gpu_that_is_taken_is_skipped(user, ml, gpu, variable, value):
    user.variables[variable] = value
    report = user.check(ml)
    assert (report["status"], report["frameworks"][0]["probe"]["outcome"]) == ("unverified", "skipped")


def test_a_failure_joins_the_finding_that_predicted_it(user, ml):
    ml.install("nvidia-nccl-cu12==2.21.5")
    (finding,) = alarms(user.check(ml))
    assert finding["id"] == "library-overwritten"
    assert "In a real run, torch fails to import: ImportError" in finding["detail"]


def test_a_pass_outranks_a_prediction_until_the_stack_changes(user, ml, toys):
    nccl = toys / "nccl-2.30.7/libnccl.so.2"
    (ml.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    (ml.site / "preload.pth").write_text(f"import ctypes; ctypes.CDLL('{nccl}')\n")
    statuses = [user.check(ml, *flags)["status"] for flags in (["--no-probe"], [], ["--no-probe"])]
    assert statuses == ["broken", "unverified", "unverified"]
    ml.install("six")
    assert user.check(ml, "--no-probe")["status"] == "unverified"
    ml.install("--no-deps", "nvidia-nvjitlink==13.1.0")
    assert user.check(ml, "--no-probe")["status"] == "broken"


def test_a_skipped_step_disproves_nothing(user, ml, gpu):
    ml.install("--no-deps", "nvidia-nvjitlink==13.1.0")
    user.variables["STANDIN"] = "busy"
    assert user.check(ml)["status"] == "warning"
    del user.variables["STANDIN"]
    assert user.check(ml)["status"] == "ok"


def test_a_hang_is_ended_with_all_that_it_started(ml, tmp_path):
    code = f"import subprocess as s; open('{tmp_path}/pid', 'w').write(str(s.Popen(['sleep', '99']).pid)); os.wait()"
    trial = try_framework("torch", ml.python, {"TOY_ON_IMPORT": code}, "none", seconds=2)
    assert (trial.failure.step, str(trial.failure.error)) == (Step.IMPORT, "Python hung for 2 s")
    pid = int((tmp_path / "pid").read_text())
    wait_for(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def test_a_library_that_activation_preloads_runs_only_with_the_probe(user, ml, gpu):
    marker = user.folder / "ran"
    source = f'__attribute__((constructor)) void mark(void) {{ creat("{marker}", 0600); }}'
    preloaded, activate = library(user.folder / "libmark.so", source, needs=["-lc"]), ml.prefix / "bin/activate"
    replace_file(activate, activate.read_bytes() + f"export LD_PRELOAD={preloaded}\n".encode())
    user.check(ml, "--no-probe")
    user.configure(f"environments = ['{ml.prefix}']\nprobe = 'never'\n")
    assert "PyTorch" in user.run("check").stdout
    assert not marker.exists()
    user.check(ml)
    assert marker.exists()


def test_a_check_leaves_no_trace_and_runs_nothing_without_the_probe(user, ml, gpu):
    for cache in list(ml.site.glob("torch/__pycache__/*")):
        cache.unlink()
    (ml.site / "mark.pth").write_text(f"import os; open('{user.folder}/ran', 'w')\n")
    before = {path: path.lstat().st_mtime_ns for path in ml.prefix.rglob("*")}
    user.check(ml, "--no-probe")
    assert not (user.folder / "ran").exists()
    assert user.check(ml)["status"] == "ok"
    assert (user.folder / "ran").exists()
    assert {path: path.lstat().st_mtime_ns for path in ml.prefix.rglob("*")} == before
