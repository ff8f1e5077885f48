"""The agent shows no old verdict as current, and is silent about nothing that matters."""

import shutil

from support.story import BROKEN
from support.tools import wait_for


def test_while_a_change_is_checked_the_status_says_so(user, ml, story):
    gate = user.folder / "gate"
    gate.touch()
    user.export(TOY_ON_IMPORT=f"import time\nwhile not os.path.exists('{gate}'): time.sleep(0.05)")
    story.start("ok")
    gate.unlink()
    ml.install("six")
    user.wait_for_report(lambda report: report["status"] == report["environments"][0]["status"] == "checking")
    said = user.run("status").stdout
    assert ("ml: checking" in said, "passed" in said) == (True, False), said
    gate.touch()
    user.wait_for_status("ok")


def test_a_project_that_is_made_anew_and_broken_in_the_same_way_gets_its_alert(user, toys, gpu, desktop):
    def make_it_broken():
        venv = user.copy_of(toys / "ml", "draft/.venv")
        (venv.prefix / "pyvenv.cfg").unlink()
        shutil.copyfile(toys / "ml/pyvenv.cfg", venv.prefix / "pyvenv.cfg")
        venv.install("nvidia-nccl-cu12==2.21.5")
        venv.prefix.parent.rename(user.folder / "ml")

    user.use_only(toys / "wheels")
    make_it_broken()
    user.start_agent("--no-tray", user.folder / "ml/.venv")
    desktop.wait_for_alert(1)
    shutil.rmtree(user.folder / "ml")
    user.wait_for_status("unverified")
    make_it_broken()
    wait_for(lambda: [alert.startswith(BROKEN) for alert in desktop.alerts()] == [True, True], 90)


def test_a_cpu_build_beside_a_gpu_gets_one_notice_and_can_be_accepted(user, ml, story):
    ml.install("torch==2.13.0+cpu")
    for _ in range(2):
        user.run("stop")
        story.start("warning")
        story.hears("ml: your GPU is not being used")
    assert f"fix {ml.prefix}" in story.desktop.alerts()[0]
    user.run("accept", ml.prefix)
    user.wait_for_status("unverified")
