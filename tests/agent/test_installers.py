"""An environment that is half-way through a change is no alarm, unless it is left that way."""

import os
import shutil
import subprocess

import pytest

from support.story import BROKEN, REPAIRED
from support.tools import run, wait_for
from support.toy_stack import NCCL


@pytest.fixture
def outwait(user, ml, gpu, desktop):
    """Starts the agent. Returns a function that ends once a change made after all others has been scanned.

    An environment that is held back gets no scan to wait for. So the agent also watches a second one, and by the
    time that it has caught up with that one, it would have scanned the first.
    """
    witness = user.copy_of(ml.prefix, "witness")
    user.start_agent(ml.prefix, witness.prefix, "--no-tray")
    user.wait_for_status("ok")

    def outwait():
        shutil.rmtree(witness.prefix)
        report = user.wait_for_report(lambda report: not report["environments"][1]["frameworks"])
        assert report["environments"][0]["findings"] == []

    return outwait


def test_an_installer_that_has_gone_quiet_is_waited_for(user, ml, desktop, outwait):
    pipe = user.folder / "requirements.txt"
    os.mkfifo(pipe)
    argv = [ml.python, "-m", "pip", "install", "-q", "-r", pipe]
    with subprocess.Popen(argv, env=user.variables), open(pipe, "w") as requirements:
        ml.uninstall("nvidia-nccl-cu13")
        outwait()
        requirements.write("nvidia-nccl-cu13==2.30.7\n")
    user.wait_for_status("ok")
    assert desktop.alerts() == []


@pytest.mark.full
def test_a_slow_deletion_by_rm_is_no_alarm(user, ml, desktop, outwait):
    with subprocess.Popen(["rm", "-rI", ml.prefix], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as deletion:
        (ml.site / NCCL).unlink()
        outwait()
        deletion.communicate(b"y\n")
    user.wait_for_status("unverified")
    assert desktop.alerts() == []


def keep_busy(user, folder):
    """Where no watch sees it, as a file manager does in a large package. Ends when the agent has looked twice."""
    counts = set()

    def has_looked_twice():
        (folder / "file").touch()
        (folder / "file").unlink()
        if report := user.published():
            counts.add(report["agent"]["scans"])
        return counts and max(counts) >= min(counts) + 2

    wait_for(has_looked_twice)


@pytest.mark.full
def test_a_file_manager_that_unpacks_or_deletes_is_no_alarm(user, story):
    deep = story.ml.site / "torch/include/ATen/ops"
    deep.mkdir(parents=True)
    story.break_it()
    story.start()
    keep_busy(user, deep)
    story.mend_it()
    user.wait_for_status("ok")
    story.break_it()
    keep_busy(user, deep)
    shutil.rmtree(story.ml.prefix)
    user.wait_for_status("unverified")
    story.hears()


_DIES_WHILE_WRITING = """import os, sys
def hook(event, about):
    if event == "open" and str(about[0]).endswith("libnccl.so.2"):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)"""


@pytest.mark.full
def test_pip_killed_halfway_is_announced_and_fixed(user, story):
    story.start("ok")
    (user.folder / "sitecustomize.py").write_text(_DIES_WHILE_WRITING)
    argv = [story.ml.python, "-m", "pip", "install", "--force-reinstall", "nvidia-nccl-cu13==2.30.7"]
    assert run(argv, env=user.variables | {"PYTHONPATH": str(user.folder)}).returncode == -9
    story.hears(BROKEN)
    assert user.run("fix", story.ml.prefix, "--yes").returncode == 0
    story.hears(BROKEN, REPAIRED)


@pytest.mark.full
def test_the_agent_notices_nothing_of_a_try(user, ml, desktop, unchanged):
    user.variables["CUDACANARY_HOME"] = str(user.home / "state")
    user.state = user.home / "state"
    user.run("add", ml.prefix)
    unchanged()
    user.start_agent("--no-tray")
    user.wait_for_status("unverified")
    before, history = user.status()["environments"], user.run("history").stdout
    assert user.run("try", ml.prefix, "--", "nvidia-nccl-cu12==2.21.5").returncode == 1
    assert (user.status()["environments"], user.run("history").stdout, desktop.alerts()) == (
        before,
        history,
        [],
    )
