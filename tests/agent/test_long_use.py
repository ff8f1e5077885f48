"""What months of use bring: restless shells, busy folders, reinstalls, and changes to the agent's own files."""

import os
import shlex
import shutil
import signal
import site
import subprocess
from pathlib import Path

import psutil
import pytest

import cudacanary
from support.story import BROKEN, REPAIRED
from support.tools import CUDACANARY, must, run, wait_for
from support.toy_stack import NCCL

pytestmark = pytest.mark.full


def test_a_mistyped_variable_that_breaks_the_import_is_announced(user, story):
    story.start("ok")
    user.export(TOY_ON_IMPORT="raise ValueError('Invalid log settings')")
    story.hears(BROKEN)
    user.export()
    story.hears(BROKEN, REPAIRED)


def test_a_bad_build_of_the_same_version_is_announced(user, ml, story):
    story.start("ok")
    (ml.site / "typing_extensions.py").unlink()
    (ml.site / "typing_extensions.py").write_text("raise RuntimeError('a bad build')")
    info = next(ml.site.glob("typing_extensions-*"))
    shutil.copytree(info, user.folder / "info", copy_function=shutil.copy)
    must(["sh", "-c", 'rm -r "$0" && mv "$1" "$0"', info, user.folder / "info"])
    assert "a bad build" in story.desktop.wait_for_alert(1)


def test_a_restless_shell_and_a_job_that_writes_on_pythonpath_bring_no_scan(user, ml, story):
    (work := user.home / "work").mkdir()
    profile = f"echo : > ~/.completions\n. ~/.completions\nexport KEY=$RANDOM$RANDOM PYTHONPATH={work}\n"
    (user.home / ".bashrc").write_text(profile)
    scans = story.start("ok")["agent"]["scans"]
    (work / "step-1.log").touch()
    (user.home / ".bashrc").write_text(f"{profile}touch ~/read-again\n")
    wait_for((user.home / "read-again").exists)
    with user.rescan():
        (work / "helpers.py").touch()
    assert user.wait_until_idle()["agent"]["scans"] == scans + 1


def test_a_change_beyond_the_last_watch_is_seen_long_before_the_timer(story):
    story.start("ok", constants={"watch_limit": 1})
    story.break_it()
    assert "is missing from" in story.desktop.wait_for_alert(1, seconds=20)


def test_a_check_that_finds_the_error_gone_makes_the_agent_look_again(user, ml, story):
    (flag := user.folder / "fails").touch()
    user.export(TOY_ON_COMPUTE=f"assert not os.path.exists('{flag}')")
    story.start("broken")
    flag.unlink()
    user.check(ml)
    assert story.desktop.wait_for_alert(2, seconds=20).startswith(REPAIRED)


def test_a_cancelled_test_leaves_no_temporary_files(user, ml, story):
    (temporary := user.folder / "tmp").mkdir()
    user.variables["TMPDIR"] = str(temporary)
    user.export(TOY_ON_IMPORT="import tempfile, time; tempfile.mkdtemp('-theirs'); time.sleep(600)")
    story.start()
    wait_for(lambda: list(temporary.rglob("*-theirs")))
    user.run("stop")
    assert list(temporary.iterdir()) == []


def test_the_command_in_an_alert_works_beside_a_folder_of_that_name_and_off_path(user, ml, story):
    user.copy_of(ml.prefix, "home/ml")
    story.start("ok")
    story.break_it()
    command = story.desktop.wait_for_alert(1).partition("run: ")[2].splitlines()[0]
    done = run(["bash", "-c", command], env=user.variables, cwd=user.home)
    assert "libnccl.so.2 is missing" in done.stdout


def test_a_killed_agents_green_is_not_shown_as_current(user, story):
    story.start("ok")
    story.agent.kill()
    story.agent.wait()
    report = user.status()
    assert (report["status"], report["environments"][0]["status"]) == ("unverified", "unverified")


def test_deleting_the_state_folder_allows_no_second_agent_and_the_first_goes_on(user, ml, story):
    story.start("ok")
    story.agent.send_signal(signal.SIGSTOP)
    shutil.rmtree(user.state)
    second = user.run("run", ml.prefix)
    story.agent.send_signal(signal.SIGCONT)
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    assert user.wait_for_status("ok")["agent"]["pid"] == story.agent.pid
    story.break_it()
    story.hears(BROKEN)


def test_with_restart_it_comes_back_after_a_kill_but_not_after_a_stop(user, ml, gpu):
    parent = user.start_agent("--restart", "--no-tray", ml.prefix)
    first = user.wait_for_status("ok")["agent"]["pid"]
    assert first in [child.pid for child in psutil.Process(parent.pid).children()]
    os.kill(first, signal.SIGKILL)
    user.wait_for_report(lambda report: report["agent"]["pid"] != first and report["status"] == "ok")
    user.run("stop")
    assert parent.wait(20) == 0


def test_with_restart_it_outlasts_a_fault_at_login_but_not_another_agent(user, ml, gpu):
    away = ml.prefix.rename(user.folder / "away")
    user.start_agent("--restart", "--no-tray", ml.prefix)
    wait_for(lambda: "cudacanary: " in (user.folder / "agent.out").read_text())
    away.rename(ml.prefix)
    user.wait_for_status("ok")
    second = user.run("run", "--restart", "--no-tray")
    assert (second.returncode, second.stderr.count("already running")) == (2, 1)


@pytest.mark.parametrize("way", ["signal", "stop after a kill"])
def test_an_agent_that_would_be_restarted_can_be_ended(user, ml, gpu, way):
    parent = user.start_agent("--restart", "--no-tray", ml.prefix)
    agent = psutil.Process(user.wait_for_status("ok")["agent"]["pid"])
    if way == "signal":
        parent.terminate()
    else:
        agent.kill()
        wait_for(lambda: not agent.is_running())
        user.run("stop")
    assert (parent.wait(30), user.status()["agent"]["running"]) == (0, False)


@pytest.fixture
def own_copy(user, ml, gpu, desktop):
    """The package of an install of its own, from which an agent runs."""
    venv, source = user.new_venv("install", "--without-pip"), Path(cudacanary.__file__).parent
    package = shutil.copytree(source, venv.site / "cudacanary")
    for folder in ("icons", "config", "service"):
        shutil.copytree(source.parents[1] / folder, package / "_data" / folder)
    (venv.site / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    argv = [venv.python, *CUDACANARY[1:], "run", "--no-tray", ml.prefix]
    with subprocess.Popen(argv, env=user.variables, stderr=subprocess.DEVNULL) as agent:
        user.wait_for_status("ok")
        yield package
        agent.terminate()


def test_after_its_own_upgrade_it_runs_the_new_code_and_repeats_no_alert(user, ml, desktop, own_copy):
    (ml.site / NCCL).unlink()
    user.wait_for_status("broken")
    marker = user.folder / "new-agent"
    with open(own_copy / "monitor/agent.py", "a") as file:
        file.write(f"open({shlex.quote(str(marker))!r}, 'w').close()\n")
    shutil.copy(own_copy / "__init__.py", user.folder / "new.py").replace(own_copy / "__init__.py")
    wait_for(marker.exists)
    user.wait_for_status("broken")
    assert len(desktop.alerts()) == 1


def test_with_its_install_gone_it_turns_amber_and_says_why(user, desktop, own_copy):
    shutil.rmtree(own_copy.parents[3] / "bin")
    (own_copy / "__init__.py").unlink()
    assert "was moved, removed or broken" in desktop.wait_for_alert(1)
    report = user.wait_for_status("warning")
    assert "was moved, removed or broken" in report["agent"]["problems"][0]


def test_without_a_desktop_the_alert_waits_at_the_prompt(user, ml, gpu):
    user.run("shell-hook", "bash")
    user.start_agent(ml.prefix, "--no-tray")
    user.wait_for_status("ok")
    (ml.site / NCCL).unlink()
    assert user.wait_for_status("broken")["agent"]["problems"] == []
    shown = [user.run("news", "--folder", user.state / "news").stdout for _ in range(2)]
    assert (BROKEN in shown[0], shown[1]) == (True, "")
