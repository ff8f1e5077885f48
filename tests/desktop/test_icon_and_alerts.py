"""What the icon and the alerts show of a running agent."""

import os
import sysconfig

from support.story import BROKEN
from support.tools import wait_for
from support.toy_stack import NCCL


def test_a_breakage_turns_the_icon_red_and_alerts_once_across_a_restart(user, ml, gpu, desktop, panel):
    user.export(PATH=f"{sysconfig.get_path('scripts')}:/usr/bin:/bin")  # in a terminal, and not for the agent
    agent = user.start_agent(ml.prefix)
    user.wait_for_status("ok")
    wait_for(lambda: desktop.icon_colour() == "green")
    assert desktop.tooltip() == "ml works on the GPU. Tested: imports"
    with user.rescan():
        ml.pip("install", "--force-reinstall", "--no-deps", "six", "nvidia-nccl-cu13==2.30.7")
    user.wait_for_status("ok")
    assert desktop.alerts() == []

    ml.pip("install", "nvidia-nccl-cu12==2.21.5")
    assert desktop.wait_for_alert(1).splitlines() == [
        "ml: PyTorch is broken | "
        "nvidia-nccl-cu12 2.21.5 overwrote libnccl.so.2, which torch needs from nvidia-nccl-cu13",
        "Changed: nvidia-nccl-cu12 2.21.5 added",
        f"Click for the fix, or run: cudacanary fix {ml.prefix}",
        f"Undo this upgrade: cudacanary undo {ml.prefix} --to 2",
    ]
    wait_for(lambda: desktop.icon_colour() == "red")
    assert "overwrote" in " ".join(desktop.menu()["✗ ml: broken"])
    assert user.run("status").returncode == 1

    assert user.run("stop").returncode == agent.wait(10) == 0
    user.start_agent(ml.prefix)
    user.wait_for_status("broken")
    user.apply(user.check("ml")["findings"][0])
    assert desktop.wait_for_alert(2) == "ml: PyTorch is repaired | The GPU test gives the right answer again."
    user.wait_until_idle()
    assert len(desktop.alerts()) == 2


def test_a_stuck_agent_says_so_and_misses_nothing(user, desktop, panel, story):
    user.start_agent(story.ml.prefix, constants={"stall_limit_s": 6})
    user.wait_for_status("ok")
    wait_for(lambda: desktop.icon_colour() == "green")
    os.mkfifo(user.state / "config.toml")  # reading it blocks, as on a network drive that does not answer
    desktop.wait_for_alert(1)
    assert (story.titles(), user.status()["agent"]["stuck"]) == (["cudacanary is stuck"], True)
    wait_for(lambda: desktop.icon_colour() == "amber")
    assert desktop.tooltip().startswith("Stuck, so nothing is being checked")
    story.break_it()
    with open(user.state / "config.toml", "w"):
        (user.state / "config.toml").unlink()
    story.hears("cudacanary is stuck", BROKEN)
    assert user.status()["agent"]["problems"] == []
    wait_for(lambda: desktop.icon_colour() == "red")


def test_no_secret_and_no_control_character_gets_out(user, ml, gpu, desktop, panel):
    user.export(API_TOKEN="hunter2", PIP_INDEX_URL="https://me:hunter2@index.example")
    hostile = user.copy_of(ml.prefix, "ml\x1b]0;x\x07\u202e")
    next(hostile.site.glob("nvidia_nccl*")).rename(hostile.site / "nvidia_nccl_cu13-2.30.7\x1b[2J.dist-info")
    (hostile.site / NCCL).unlink()
    user.start_agent(hostile.prefix)
    user.wait_for_status("broken")
    shown = [desktop.wait_for_alert(1), wait_for(desktop.tooltip), str(list(desktop.menu()))]
    for words in (["status"], ["history"], ["list"], ["fix", hostile.prefix], ["why", hostile.prefix, "nccl"]):
        done = user.run(*words)
        shown.append(done.stdout + done.stderr)
    shown += [(user.state / "agent.log").read_text(), (user.folder / "agent.out").read_text()]
    assert [text for text in shown if set(text) & set("\x1b\x07\u202e")] == []
    assert [path for path in user.state.iterdir() if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_the_repair_takes_the_red_alert_off_the_screen(user, story, desktop):
    story.start("ok")
    for change, status in ((story.break_it, "broken"), (story.mend_it, "ok")):
        change()
        user.wait_for_status(status)
    wait_for(lambda: BROKEN in desktop.ask("dunstctl", "history"))
    assert desktop.ask("dunstctl", "count", "displayed").strip() == "1"
