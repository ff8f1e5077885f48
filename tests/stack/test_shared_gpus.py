"""A GPU that other people's jobs use too, and drivers that are set up in unusual ways."""

import pytest

from support.user import alarms


def test_a_job_that_starts_during_the_imports_gets_no_context_beside_it(user, project, gpu):
    job, context = user.folder / "job", user.folder / "context"
    project.write("train.py", "import torch")
    user.variables |= {"STANDIN_FULL_IF": str(job), "STANDIN_MARKER": str(context)}
    user.variables["TOY_ON_IMPORT"] = f"open('{job}', 'w')"
    report = user.check(project)
    assert (report["status"], context.exists()) == ("unverified", False)
    assert "nearly full" in report["frameworks"][0]["probe"]["detail"]


def test_a_job_that_starts_after_the_drivers_test_is_left_alone_by_the_rest(user, project, gpu):
    job, ran = user.folder / "job", user.folder / "ran"
    user.run("add", project.prefix, "--test", f"touch {ran}")
    user.variables |= {"STANDIN_FULL_IF": str(job), "STANDIN_MARKER": str(job), "TOY_ON_COMPUTE": f"open('{ran}', 'w')"}
    _, output = user.call("check", project.prefix)
    assert (job.exists(), ran.exists(), "nearly full" in output) == (True, False, True)


def test_a_failed_test_is_not_repeated_beside_a_job(user, project, gpu):
    job = user.folder / "job"
    user.run("add", project.prefix, "--test", f"sh -c 'echo ran >> {job}; exit 1'")
    user.variables["STANDIN_FULL_IF"] = str(job)
    status, _ = user.call("check", project.prefix)
    assert (status, job.read_text()) == (0, "ran\n")


@pytest.mark.parametrize("fault", ["no-compiler", "compiler-off"])
def test_without_the_drivers_ptx_compiler_the_frameworks_are_still_tested(user, ml, gpu, fault):
    user.variables["STANDIN"] = fault
    assert user.check(ml)["status"] == "ok"


@pytest.mark.parametrize(
    "variables",
    [{"STANDIN": "closed"}, {"CUDA_VISIBLE_DEVICES": "NoDevFiles"}],
    ids=["closed devices", "NoDevFiles"],
)
def test_a_slurm_job_without_a_gpu_is_told_so(user, ml, gpu, variables):
    assert user.check(ml)["status"] == "ok"
    user.variables |= variables | {"SLURM_JOB_ID": "7"}
    report = user.check(ml)
    assert report["status"] == "unverified"
    assert [each["title"] for each in report["findings"]] == ["This Slurm job was given no GPU, so no GPU test can run"]


def test_a_slurm_job_that_was_given_a_gpu_misses_it(user, ml, gpu):
    assert user.check(ml)["status"] == "ok"
    user.variables |= {"STANDIN": "closed", "SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "0", "CUDA_VISIBLE_DEVICES": "0"}
    assert [finding["id"] for finding in alarms(user.check(ml))] == ["driver-unusable"]


def test_a_cudnn_that_refuses_an_old_gpu_is_no_second_error(user, ml, gpu):
    refusal = "raise RuntimeError('cuDNN version 92400 is not compatible with devices with SM < 7.5')"
    user.variables |= {"STANDIN": "pascal", "TOY_ON_CUDNN": refusal}
    (finding,) = alarms(user.check(ml))
    assert (finding["id"], "SM < 7.5" in finding["detail"]) == ("gpu-unsupported", True)
