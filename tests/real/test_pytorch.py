"""A real CUDA build of PyTorch, a real pip and a real desktop."""

import contextlib
import json
import os
import tempfile
import time
from pathlib import Path

import pytest

from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.fatbin import common_targets, fatbins
from cudacanary.frameworks.builds import find_builds
from cudacanary.frameworks.replay import Replayer
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import take_inventory
from cudacanary.model.finding import Step
from cudacanary.probes.session import try_framework
from cudacanary.system.host import this_host
from support import downloads
from support.tools import CACHE, must, wait_for
from support.user import User, alarms


@pytest.fixture(scope="module")
def installed():
    return downloads.pytorch()


@pytest.fixture
def user(installed):
    """On the same file system as the install, which is copied by hard links."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, contextlib.closing(User(Path(folder))) as user:
        yield user


@pytest.fixture
def ml(user, installed):
    user.use_only(installed / "wheels")
    user.variables["UV_LINK_MODE"] = "hardlink"  # a copy of these wheels takes seconds
    return user.copy_of(installed / "ml", "ml")


def test_the_replay_predicts_the_files_that_the_import_maps(ml):
    code = """import json, torch; torch.backends.cudnn.version()
print(json.dumps([line.split(None, 5)[-1].strip() for line in open("/proc/self/maps")]))"""
    mapped = set(json.loads(must([ml.python, "-B", "-c", code], env=ml.variables)))
    inventory = take_inventory(locate(ml.prefix), ml.variables, this_host(), run_scripts=False)
    with contextlib.closing(Replayer(inventory)) as replayer:
        trace = replayer.replay(find_builds(inventory)[0], ml.variables)
    predicted = {
        os.path.realpath(found.path) for found in trace.libraries if found.step in (Step.IMPORT, Step.LIBRARIES)
    }
    assert trace.faults == []
    assert predicted <= mapped
    assert {path for path in mapped if "/nvidia/" in path or "/torch/" in path} <= predicted


def test_the_probe_gets_the_known_answers_on_the_cpu_and_never_falls_back_to_it(ml):
    trial = try_framework("torch", ml.python, ml.variables, "cpu")
    assert (trial.passed, trial.failure) == ((Step.IMPORT, Step.LIBRARIES, Step.GPU), None), trial
    assert trial.computed == ("matmul", "addition", "convolution")
    trial = try_framework("torch", ml.python, ml.variables | {"CUDA_VISIBLE_DEVICES": "-1"}, "gpu")
    assert (trial.failure.step, trial.computed) == (Step.GPU, ())


def test_pip_breaks_it_the_tray_says_why_and_the_fix_works(user, ml, desktop, panel):
    user.start_agent(ml.prefix)
    user.wait_for_status("ok", "unverified", seconds=180)
    assert desktop.alerts() == []

    ml.pip("install", "--upgrade", "nvidia-nccl-cu12==2.21.5")
    broken_at = time.monotonic()
    alert = desktop.wait_for_alert(1)
    alerted_at = time.monotonic()
    user.run("check", "ml", "--no-probe")
    delay, one_check = alerted_at - broken_at, time.monotonic() - alerted_at
    print(f"alerted {delay:.1f} s after pip ended; one check took {one_check:.1f} s")
    # The agent waits for a second of quiet, then does the work of one check. That work grows with the machine's load.
    assert delay < 6 + 3 * one_check
    assert alert.startswith("ml: PyTorch is broken | nvidia-nccl-cu12 2.21.5 overwrote libnccl.so.2")
    wait_for(lambda: desktop.icon_colour() == "red")
    assert not ml.works()

    (finding,) = alarms(user.check("ml"))
    assert "undefined symbol: nccl" in finding["detail"]
    user.apply(finding)
    assert desktop.wait_for_alert(2, seconds=180).startswith("ml: PyTorch is repaired")
    assert ml.works()
    user.wait_until_idle()
    assert len(desktop.alerts()) == 2


def test_pip_upgrades_numpy_under_a_projects_opencv_and_the_alert_says_so(user, installed, desktop):
    user.use_only(downloads.project_wheels())
    venv = user.copy_of(installed / "ml", "home/vision/.venv")
    venv.install("opencv-python-headless==4.9.0.80", "numpy==1.26.4")
    venv.write("train.py", "import cv2\nimport torch\n")
    user.run("add", venv.prefix)
    user.start_agent("--no-tray")
    assert user.wait_for_status("ok", "unverified", seconds=180)["environments"][0]["imports"]["outcome"] == "passed"

    venv.pip("install", "-U", "numpy")
    assert not venv.runs("import cv2")
    title, cause = desktop.wait_for_alert(1, seconds=180).split(" | ")
    assert title == "vision: train.py and opencv-python-headless are broken"
    assert cause.startswith("numpy 2.2.6 broke opencv-python-headless 4.9.0.80: ImportError: numpy.core.multiarray")

    user.apply(user.wait_for_status("broken", seconds=180)["environments"][0]["findings"][0])
    assert desktop.wait_for_alert(2, seconds=180).startswith("vision: train.py and opencv-python-headless are repaired")
    assert (venv.versions()["numpy"], venv.runs("import cv2")) == ("1.26.4", True)


def test_try_foresees_a_breakage_and_rollback_undoes_one(user, ml, toys):
    done = user.run("try", ml.prefix, "--", "nvidia-nccl-cu12==2.21.5")
    assert (done.returncode, "overwrote libnccl.so.2" in done.stdout) == (1, True)
    assert user.run("try", ml.prefix, "--no-probe", "--", "six").returncode == 0
    assert ml.works()

    ml.without_pip()  # uv puts them back in a fraction of the time
    user.check(ml, "--no-probe")
    good = ml.versions()
    ml.install("--no-deps", "nvidia-nccl-cu12==2.21.5", "nvidia-cudnn-cu13==9.13.0.50")
    ml.install("--no-deps", "--no-index", "-f", toys / "wheels", "torch==2.13.0+cpu")
    assert user.run("fix", ml.prefix, "--rollback", "--yes", "--no-probe").returncode == 0
    assert ml.works()
    assert ml.versions() == good


def test_the_fatbins_give_the_architectures_that_torch_reports(ml):
    flags = must([ml.python, "-B", "-c", "import torch; print(torch._C._cuda_getArchFlags())"], env=ml.variables)
    with contextlib.closing(ElfFile(ml.site / "torch/lib/libtorch_cuda.so")) as file:
        assert set(map(str, common_targets(list(fatbins(file))))) == set(flags.split())
