"""Starting, stopping, pausing and killing the agent."""

import os
import signal
import subprocess
import time

import psutil
import pytest

from support.story import BROKEN, REPAIRED
from support.tools import CUDACANARY, wait_for


def kill_before_it_notices(story, change):
    story.agent.send_signal(signal.SIGSTOP)
    change()
    story.agent.kill()


def kill_while_it_waits_to_scan(story, change):
    argv = [story.ml.python, "-m", "pip", "install", "-q", "-r", "/dev/stdin"]
    with subprocess.Popen(argv, env=story.user.variables, stdin=subprocess.PIPE):
        change()
        story.user.wait_for_report(lambda report: not report["agent"]["idle"])
        story.agent.kill()


def kill_in_mid_scan(story, change):
    with story.scan_held(change):
        story.agent.kill()


def kill_once_it_is_idle(story, change):
    with story.user.rescan():
        change()
    story.agent.kill()


# Not between an alert and its record: the agent delivers first, so there it repeats an alert and never loses one.
@pytest.mark.parametrize(
    "kill", [kill_before_it_notices, kill_while_it_waits_to_scan, kill_in_mid_scan, kill_once_it_is_idle]
)
@pytest.mark.full
def test_a_killed_agent_neither_loses_nor_repeats_an_alert(user, story, kill):
    story.install_gate()
    story.start("ok")
    for change, status, titles in ((story.break_it, "broken", [BROKEN]), (story.mend_it, "ok", [BROKEN, REPAIRED])):
        kill(story, change)
        story.agent.wait()
        assert user.status()["agent"]["problems"] == ["it was killed, or the machine went down"]
        story.start(status)
        story.hears(*titles)
    assert user.run("history").stdout.count("broken") == 1


def test_a_breakage_while_the_agent_was_stopped_is_announced(user, story):
    story.start("ok")
    user.run("stop")
    assert user.status()["agent"]["problems"] == []
    story.break_it()
    story.start()
    story.hears(BROKEN)


@pytest.mark.full
def test_a_frozen_agent_is_not_taken_for_a_working_one(user, story):
    story.start("ok")
    for file in ("status.json", "agent.lock"):
        os.utime(user.state / file, (time.time() - 1200,) * 2)
    assert "problem: it has published nothing for 20 minutes" in user.run("status").stdout


@pytest.mark.full
def test_two_agents_and_three_checks_at_once_give_one_alert(user, story):
    story.break_it()
    agents = [user.start_agent(story.ml.prefix, "--no-tray") for _ in range(2)]
    argv = [*CUDACANARY, "check", story.ml.prefix]
    checks = [
        subprocess.Popen(argv, env=user.variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(3)
    ]
    assert [(check.communicate()[1], check.returncode) for check in checks] == [(b"", 1)] * 3
    story.hears(BROKEN)
    wait_for(lambda: {agent.poll() for agent in agents} == {None, 2})


@pytest.mark.full
def test_the_log_rotates_and_stays_private(user, story):
    user.state.mkdir()
    (user.state / "agent.log").write_bytes(b"x" * (1 << 20))
    story.start("ok")
    assert (user.state / "agent.log.1").stat().st_size == 1 << 20
    assert (user.state / "agent.log").stat().st_mode & 0o077 == 0


def test_the_agent_is_one_instance_that_loads_no_driver_and_needs_no_display(user, ml, gpu):
    agent = user.start_agent(ml.prefix)
    assert user.wait_for_status("ok")["agent"]["pid"] == agent.pid
    second = user.run("run", ml.prefix)
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    process = psutil.Process(agent.pid)
    files = [entry.path for entry in (*process.memory_maps(), *process.open_files())]
    assert [path for path in files if path.startswith((str(ml.prefix), str(gpu)))] == []
    assert process.children() == []
    assert {path.stat().st_mode & 0o077 for path in (user.state, *user.state.iterdir())} == {0}
    agent.kill()
    agent.wait()
    assert user.status()["agent"]["running"] is False


@pytest.mark.full
def test_an_agent_whose_state_folder_is_in_the_searched_home_comes_to_rest(user, ml, gpu):
    user.state = user.home / "canary"
    user.variables["CUDACANARY_HOME"] = str(user.state)
    user.configure(f"environments = ['{ml.prefix}']\n")
    user.start_agent("--no-tray")
    user.wait_for_status("ok")
    with user.rescan():
        ml.install("six")


@pytest.mark.full
def test_a_pause_for_a_time_ends_by_itself(user, story):
    story.start("ok")
    user.run("pause", "3s")
    user.wait_for_report(lambda report: report["agent"]["paused"])
    story.break_it()
    story.hears(BROKEN)


def test_a_pause_holds_scans_and_alerts_back_across_a_restart(user, story):
    story.start("ok")
    user.run("pause")
    user.wait_for_report(lambda report: report["agent"]["paused"])
    story.break_it()
    user.run("stop")
    story.start()
    user.wait_for_report(lambda report: report["agent"]["paused"])
    wait_for(lambda: story.descendants() == [])  # a scan that it should not have started would be over
    agent = user.status()["agent"]
    assert (agent["paused"], agent["scans"], story.titles()) == (True, 0, [])
    user.run("resume")
    assert "is missing from" in story.desktop.wait_for_alert(1)
