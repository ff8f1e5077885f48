"""cudacanary on a real GPU, with the frameworks that the machine has. docs/testing.md says how to run this."""

import json
import os
import sys
from pathlib import Path

import psutil
import pynvml
import pytest

from cudacanary.inventory.environment.locate import locate
from cudacanary.repair.trials.clone import Clone
from support.tools import SCRIPTS, must, replace_file
from support.user import alarms

TESTS_LIMIT_S = 240
ON_THE_GPU = """import ctypes
try:
    import torch.utils.data
except ImportError:
    cuda, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    assert cuda.cuInit(0) == cuda.cuDeviceGet(ctypes.byref(device), 0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), device) == 0
else:
    for batch in torch.utils.data.DataLoader(torch.ones(8, 4), 4, num_workers=2, pin_memory=True):
        assert (batch.cuda() @ batch.cuda()).sum() == 64
"""


def ask(variables, *words):
    return json.loads(must([sys.executable, SCRIPTS / "call_driver.py", *words], env=variables).splitlines()[-1])


def answers_under(variables):
    folder = Path(pynvml.__file__).parent
    return {
        "idle": ask(variables, "query", folder),
        "matmul": ask(variables, "matmul", "0"),
        "hidden": ask(variables | {"CUDA_VISIBLE_DEVICES": ""}, "query", folder),
        "absent": ask(variables | {"CUDA_VISIBLE_DEVICES": "99"}, "query", folder),
    }


def outline(answer):
    """The parts of an answer that do not depend on the model: its error, and the kind of each value."""
    first = [{name: type(value) for name, value in device.items()} for device in answer.get("devices", [])[:1]]
    return {name: value for name, value in answer.items() if name.startswith(("init", "code"))}, sorted(answer), first


def test_the_stand_in_answers_as_the_real_driver_does(user, running_job, request):
    real = answers_under(user.variables)
    with running_job():
        busy = ask(user.variables, "query", Path(pynvml.__file__).parent)
    for device in (device for answer in (*real.values(), busy) for device in answer.get("devices", [])):
        device["uuid"] = "x" * len(device["uuid"])  # it would identify the card
    saved = Path(os.environ.get("CUDACANARY_TEST_ANSWERS", "gpu-answers.json"))
    saved.write_text(json.dumps(real | {"busy": busy}, indent=2) + "\n")
    assert real["matmul"] == {}
    standin = answers_under({"LD_LIBRARY_PATH": str(request.getfixturevalue("standin_driver"))})
    assert {name: outline(each) for name, each in standin.items()} == {n: outline(each) for n, each in real.items()}


def test_every_cuda_build_computes_on_the_idle_gpu(user, environments):
    for environment in environments:
        report = user.check(environment)
        probes = {build["name"]: build["probe"] for build in report["frameworks"] if build["cuda"]}
        print(environment, *probes.items(), *(finding["title"] for finding in report["findings"]), sep="\n  ")
        tested = [probe for probe in probes.values() if "has no GPU test" not in probe["detail"]]
        assert (alarms(report), report["status"], {probe["outcome"] for probe in tested}) == ([], "ok", {"passed"})
        assert [finding["detail"] for finding in report["findings"] if finding["id"] == "gpu-work-failed"] == []


def test_the_agent_waits_for_a_job_turns_green_after_it_and_holds_nothing_on_the_gpu(user, environments, running_job):
    with running_job() as job:
        agent = psutil.Process(user.start_agent("--no-tray", environments[0], constants={"busy_retry_s": 5}).pid)
        (report,) = user.wait_for_status("unverified", "ok", "warning", "broken", seconds=TESTS_LIMIT_S)["environments"]
        details = [build["probe"]["detail"] for build in report["frameworks"] if build["cuda"]]
        assert (report["status"], job.poll()) == ("unverified", None)
        assert any("is busy" in detail or "is in use" in detail for detail in details), details
    user.wait_for_status("ok", seconds=TESTS_LIMIT_S)
    held = [each.path for each in agent.memory_maps()]
    held += [os.readlink(link) for link in Path(f"/proc/{agent.pid}/fd").iterdir()]
    assert [path for path in held if "/dev/nvidia" in path or "libcuda" in path or "libnvidia" in path] == []
    assert agent.children() == []


def test_a_hidden_gpu_is_named(user, environments):
    for value, severity in (("", "warning"), ("99", "error")):
        user.variables["CUDA_VISIBLE_DEVICES"] = value
        report = user.check(environments[0], "--no-probe")
        assert [(finding["id"], finding["severity"]) for finding in alarms(report)] == [("gpu-hidden", severity)]


def test_a_library_that_is_cut_short_in_a_copy_is_named_and_fails_a_real_run(user, environments):
    original = locate(Path(environments[0])).prefix
    Clone(original, copy := user.folder / "copy", links_small_files=True).make()
    builds = user.check(copy, "--no-probe")["frameworks"]
    rows = [row for build in builds for row in build["libraries"] if (row["path"] or "").startswith(f"{copy}/")]
    if not (row := next((row for row in rows if row["label"] in ("cuBLAS", "CUDA runtime")), None)):
        pytest.skip(f"{original} has no CUDA library of its own")
    library = Path(row["path"]).resolve()
    assert library.is_relative_to(copy)
    with library.open("rb") as file:
        replace_file(library, file.read(library.stat().st_size // 2))
    report = user.check(copy)
    first = alarms(report)[0]
    assert (first["id"], first["severity"], row["name"] in first["title"]) == ("library-damaged", "error", True)
    assert "failed" in [build["probe"]["outcome"] for build in report["frameworks"]]
    assert alarms(user.check(original, "--no-probe")) == []


def test_a_smoke_run_can_use_the_gpu_inside_the_fence(user, environments):
    (project := user.home / "project").mkdir()
    (project / "train.py").write_text(ON_THE_GPU)
    user.call("add", environments[0], "--project", project, "--smoke", "python train.py")
    report = user.check(environments[0])
    if notes := [finding["detail"] for finding in report["findings"] if finding["id"] == "no-fence"]:
        pytest.skip(notes[0])
    assert report["smoke"]["detail"] == "train.py ends well on the GPU", report["findings"]
