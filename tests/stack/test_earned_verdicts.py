"""Green needs the framework's own kernel on the GPU in question, and red needs a failure that comes twice."""

import pytest

from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.nvidia.driver import Device, Driver
from cudacanary.model.baselines import Baselines, Proof
from cudacanary.model.finding import Step
from cudacanary.model.policy import Policy
from cudacanary.probes.gpus import Gpus, unsupported_extra_gpus
from cudacanary.probes.weighing import Weighing
from cudacanary.system.host import this_host
from support.user import alarms

NO_KERNEL = "raise RuntimeError('CUDA error: no kernel image is available for execution on the device')"
KILL = "os.kill(os.getpid(), 9)"


def once(user, code):
    """Python that runs the code only the first time."""
    mark = user.folder / "has-run"
    return f"if not os.path.exists('{mark}'):\n open('{mark}', 'w').close()\n {code}"


def test_a_right_matmul_does_not_make_up_for_a_kernel_that_cannot_run(user, ml, gpu):
    user.variables["TOY_ON_OWN_KERNEL"] = NO_KERNEL
    (finding,) = alarms(user.check(ml))
    assert "no kernel image" in finding["title"]


@pytest.mark.parametrize(
    ("ran_on", "severity"),
    [((), "error"), (("GPU 8.6",), "error"), (("GPU 12.0",), "note")],
    ids=["only a matmul", "on another GPU", "on that GPU"],
)
def test_only_a_kernel_that_ran_on_that_gpu_disproves_a_lack_of_code(linux, ml, ran_on, severity):
    linux.gpus("12.0", "8.6")
    checked = linux.checked(ml)
    proof = Proof(checked.snapshot.digest, {"torch": (Step.IMPORT, Step.LIBRARIES, Step.GPU)}, ran_on={"torch": ran_on})
    weighing = Weighing(checked.findings, checked.snapshot, proof, None)
    weighing.weigh(checked.facts["torch"].build, None, ())
    assert [(finding.kind, finding.severity) for finding in weighing.findings] == [("gpu-unsupported", severity)]


def test_a_pass_is_remembered_with_its_gpu(user, ml, gpu):
    diagnosis = diagnose(locate(ml.prefix), user.variables, this_host(), Baselines(), Policy(True, None))
    assert diagnosis.proof.ran_on == {"torch": ("NVIDIA Stand-in",)}


@pytest.mark.parametrize(("spare", "chosen"), [("6.1", None), ("8.9", "GPU 8.9")])
def test_a_busy_gpu_sends_no_test_to_a_spare_that_the_build_lacks_code_for(linux, ml, spare, chosen):
    devices = (Device("GPU 8.6", "8.6", 0, utilization=99), Device(f"GPU {spare}", spare, 1))
    linux.driver = Driver("580.95.05", "13.0", 0, devices=devices)
    gpus = Gpus(linux.driver, {}, unsupported_extra_gpus(linux.driver, linux.checked(ml).findings), print)
    idle, _ = gpus.first_idle(gpus.fit)
    assert (idle and idle.name) == chosen


@pytest.mark.parametrize("code", [KILL, "raise RuntimeError('CUBLAS_STATUS_NOT_INITIALIZED')"], ids=["kill", "error"])
def test_a_failure_that_does_not_come_again_is_none(user, ml, gpu, code):
    user.variables["TOY_ON_COMPUTE"] = once(user, code)
    assert user.check(ml)["status"] == "ok"
    assert (user.folder / "has-run").exists()


@pytest.mark.parametrize(
    "code",
    [KILL, "raise MemoryError", "raise OSError('[WinError 1455] The paging file is too small')"],
    ids=["kill", "MemoryError", "paging file"],
)
def test_a_kill_or_a_lack_of_memory_is_no_breakage_however_often(user, ml, gpu, code):
    user.variables["TOY_ON_IMPORT"] = code
    report = user.check(ml)
    assert (report["status"], "killed or lacked memory" in report["frameworks"][0]["probe"]["detail"]) == (
        "unverified",
        True,
    )


def test_a_gpu_that_a_job_filled_meanwhile_explains_a_library_that_cannot_start(user, ml, gpu):
    job = user.variables["STANDIN_FULL_IF"] = str(user.folder / "job")
    user.variables["TOY_ON_COMPUTE"] = f"open('{job}', 'w'); raise RuntimeError('DNN library initialization failed')"
    report = user.check(ml)
    assert (report["status"], "nearly full" in report["frameworks"][0]["probe"]["detail"]) == ("unverified", True)


def test_a_retry_imports_nothing_while_the_gpu_is_still_busy(user, ml, gpu):
    user.variables |= {"STANDIN": "busy", "TOY_ON_IMPORT": once(user, "pass")}
    diagnosis = diagnose(locate(ml.prefix), user.variables, this_host(), Baselines(), Policy(True, None, is_retry=True))
    assert (diagnosis.retry_later, (user.folder / "has-run").exists()) == (True, False)


def test_the_users_own_test_counts_only_if_it_fails_twice(user, ml, gpu):
    ml.write("flaky.py", "import os\n" + once(user, "raise SystemExit(1)"))
    user.run("add", ml.prefix, "--project", user.folder, "--test", "python flaky.py")
    assert user.check(ml)["status"] == "ok"
    assert (user.folder / "has-run").exists()
