"""The running agent on a real desktop, watching the toy stack."""

import os
import shutil
import subprocess
import sys
import time

import psutil
import pytest

from support.tools import replace_file, wait_for
from support.toy_stack import NCCL

# Long enough for the agent to settle, scan and speak, if it is going to.
SILENCE_S = 4


@pytest.fixture
def agent(user, ml, gpu, desktop):
    process = user.start_agent(ml.prefix)
    user.wait_for_status("ok")
    return process


def test_break_alert_restart_and_recover(user, ml, desktop, agent):
    wait_for(lambda: desktop.icon_colour() == "green")
    assert desktop.tooltip() == "ml works on the GPU"
    ml.pip("install", "--force-reinstall", "--no-deps", "six", "nvidia-nccl-cu13==2.30.7")
    time.sleep(SILENCE_S)
    user.wait_for_status("ok")
    assert desktop.alerts() == []

    ml.pip("install", "nvidia-nccl-cu12==2.21.5")
    assert desktop.wait_for_alert(1).splitlines() == [
        "ml: PyTorch is broken | "
        "nvidia-nccl-cu12 2.21.5 overwrote libnccl.so.2, which torch needs from nvidia-nccl-cu13",
        "Changed: nvidia-nccl-cu12 2.21.5 added",
        "Click for the fix, or run: cudacanary fix ml",
    ]
    wait_for(lambda: desktop.icon_colour() == "red")
    assert "overwrote" in " ".join(desktop.menu()["✗ ml: broken"])
    assert user.run("status").returncode == 1

    assert user.run("stop").returncode == agent.wait(10) == 0
    user.start_agent(ml.prefix)
    user.wait_for_status("broken")
    user.apply(user.check("ml")["findings"][0])
    assert desktop.wait_for_alert(2) == "ml: PyTorch is repaired | The GPU test gives the right answer again."
    assert len(desktop.alerts()) == 2


def write_in_place(path, content):
    original = path.read_bytes()
    replace_file(path, original)  # its own inode first
    time.sleep(SILENCE_S)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda user, ml, toys: write_in_place(ml.site / NCCL, b""), "is damaged"),
        (lambda user, ml, toys: (ml.site / "nvidia/cudnn").rename(ml.site / "nvidia/aside"), "is missing from"),
        (lambda user, ml, toys: user.export(LD_PRELOAD=toys / "nccl-2.21.5/libnccl.so.2"), "LD_PRELOAD makes torch"),
        (lambda user, ml, toys: ml.python.unlink(), "is gone"),
    ],
    ids=["written in place", "folder renamed", "profile edited", "interpreter removed"],
)
def test_what_is_watched(user, ml, toys, desktop, agent, change, words):
    change(user, ml, toys)
    assert words in desktop.wait_for_alert(1, seconds=15)


def test_a_retargeted_toolkit_link_and_a_library_dropped_on_the_path(user, ml, toys, gpu, desktop):
    shutil.copytree(toys / "nvjitlink-13.0", user.folder / "cuda-old/lib64")
    (user.folder / "cuda-new/lib64").mkdir(parents=True)
    link = user.folder / "cuda"
    link.symlink_to("cuda-new")
    user.export(LD_LIBRARY_PATH=f"{link}/lib64:{gpu}")
    user.start_agent(ml.prefix)
    user.wait_for_status("ok")
    for number, target in enumerate(["cuda-old", "cuda-new"], 1):
        subprocess.run(["ln", "-sfn", target, link], check=True)
        assert ["broken", "repaired"][number - 1] in desktop.wait_for_alert(number, seconds=15)
    shutil.copy(toys / "nvjitlink-13.0/libnvJitLink.so.13", link / "lib64")
    assert "LD_LIBRARY_PATH" in desktop.wait_for_alert(3, seconds=15)


def test_it_waits_for_an_installer_that_has_gone_quiet(user, ml, desktop, agent):
    os.mkfifo(user.folder / "requirements.txt")
    argv = [ml.python, "-m", "pip", "install", "-q", "-r", user.folder / "requirements.txt"]
    with subprocess.Popen(argv, env=user.variables), open(user.folder / "requirements.txt", "w") as requirements:
        ml.uninstall("nvidia-nccl-cu13")
        time.sleep(SILENCE_S)
        requirements.write("nvidia-nccl-cu13==2.30.7\n")
    time.sleep(SILENCE_S)
    user.wait_for_status("ok")
    assert desktop.alerts() == []


def test_a_terminals_variables_are_its_own(user, ml, toys, desktop, agent):
    user.variables["LD_PRELOAD"] = f"{toys}/nccl-2.21.5/libnccl.so.2"
    assert user.check(ml)["status"] == "broken"
    time.sleep(SILENCE_S)
    assert (user.status()["status"], desktop.alerts()) == ("ok", [])


def test_a_deleted_environment_is_no_alarm_and_is_watched_again_when_it_returns(user, ml, toys, desktop, agent):
    shutil.rmtree(ml.prefix)
    user.wait_for_status("unverified")
    assert desktop.alerts() == []
    user.copy_of(toys / "ml", "ml")
    user.wait_for_status("ok")
    (ml.site / NCCL).unlink()
    assert "is missing from" in desktop.wait_for_alert(1, seconds=15)


def test_an_alert_waits_for_a_notification_service_and_keeps_its_text(user, ml, desktop, agent):
    desktop.stop("dunst")
    ml.install("--no-deps", "nvidia-nvjitlink==13.0.0")
    wait_for(lambda: user.status()["agent"]["problems"])
    desktop.start("dunst")
    assert "nvidia-nvjitlink &gt;=13.2,&lt;14" in desktop.wait_for_alert(1)
    wait_for(lambda: not user.status()["agent"]["problems"])


def test_one_instance_that_loads_no_driver_and_needs_no_display(user, ml, gpu):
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


def test_an_environment_that_never_had_cuda_does_not_colour_the_icon(user, ml, gpu):
    ml.install("torch==2.13.0+cpu")
    user.start_agent(ml.prefix, "--no-tray")
    assert user.wait_for_status("unverified", "warning", "broken")["status"] == "unverified"


def test_without_names_it_follows_path_in_the_profile(user, ml, gpu):
    user.start_agent()
    assert user.wait_for_status("unverified")["environments"] == []
    user.export(PATH=f"{ml.prefix}/bin:/usr/bin:/bin")
    assert [environment["name"] for environment in user.wait_for_status("ok")["environments"]] == ["ml"]


def test_test_alert(user, desktop):
    assert user.run("test-alert").returncode == 0
    assert desktop.wait_for_alert(1).startswith("cudacanary: test alert")


def names_in(user):
    return sorted(environment["name"] for environment in user.status()["environments"])


def test_environments_come_and_go_while_it_runs(user, ml, toys, gpu, desktop):
    old = user.new_venv("home/.virtualenvs/old", "--without-pip")
    (user.home / "projects").mkdir()
    user.start_agent()
    assert user.wait_for_status("unverified")["environments"] == []

    old.install("torch==2.14.1")
    user.wait_for_status("ok", seconds=20)
    new = user.copy_of(toys / "ml", "home/projects/new/.venv")
    wait_for(lambda: names_in(user) == ["new", "old"], 20)
    shutil.rmtree(old.prefix)
    wait_for(lambda: names_in(user) == ["new"], 20)
    assert desktop.alerts() == []

    (new.site / NCCL).unlink()
    assert desktop.wait_for_alert(1).startswith("new: PyTorch is broken")


def test_with_one_watch_for_each_environment_an_install_is_still_seen_at_once(user, ml, gpu):
    user.start_agent(ml.prefix, "--no-tray", constants={"watching.watcher.WATCH_LIMIT": 3})
    user.wait_for_status("ok")
    time.sleep(SILENCE_S)
    ml.uninstall("nvidia-nccl-cu13")
    user.wait_for_status("broken", seconds=20)


def test_a_slow_deletion_is_no_alarm(user, ml, desktop, agent):
    with subprocess.Popen(["rm", "-rI", ml.prefix], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as deletion:
        (ml.site / NCCL).unlink()
        time.sleep(SILENCE_S)
        deletion.communicate(b"y\n")
    user.wait_for_status("unverified")
    assert desktop.alerts() == []


def test_a_pause_holds_alerts_back_across_a_restart_and_ends_by_itself(user, ml, desktop, agent):
    user.run("pause")
    wait_for(lambda: desktop.tooltip() == "Paused")
    (ml.site / NCCL).unlink()
    user.run("stop")
    user.start_agent(ml.prefix)
    time.sleep(SILENCE_S)
    assert (user.status()["agent"]["paused"], desktop.alerts()) == (True, [])
    user.run("pause", "2s")
    assert "is missing from" in desktop.wait_for_alert(1)


def test_settings_are_reloaded_and_a_mistake_keeps_the_last_good_ones(user, ml, toys, desktop, agent):
    user.configure(f"[environment.ml]\nvariables = {{ LD_PRELOAD = '{toys}/nccl-2.21.5/libnccl.so.2' }}")
    assert "LD_PRELOAD makes torch" in desktop.wait_for_alert(1)
    user.configure("\nmutes = []")
    assert "line 2: there is no setting `mutes`. Did you mean `mute`?" in desktop.wait_for_alert(2)
    time.sleep(SILENCE_S)
    report = user.status()
    assert (report["status"], len(report["agent"]["problems"])) == ("broken", 1)
    user.configure("")
    assert user.wait_for_status("ok")["agent"]["problems"] == []


FAULTY_AGENT = """
import itertools, sys
from cudacanary.cli import main
from cudacanary.monitor.scanner import Scanner
from cudacanary.monitor.watching.watcher import Watcher

def fail_once(owner, name, at):
    real, calls = getattr(owner, name), itertools.count(1)
    setattr(owner, name, lambda *arguments: 1 / 0 if next(calls) == at else real(*arguments))

fail_once(Scanner, "_collect", 1)
fail_once(Watcher, "on_any_event", 1)
main()
"""


def test_parts_that_fail_start_again(user, ml, gpu):
    argv = [sys.executable, "-c", FAULTY_AGENT, "run", ml.prefix]
    with subprocess.Popen(argv, env=user.variables, stderr=subprocess.PIPE, text=True) as agent:
        try:
            assert "ZeroDivisionError" in user.wait_for_status("ok")["agent"]["problems"][0]
            (ml.site / NCCL).unlink()
            user.wait_for_status("broken", seconds=20)
        finally:
            agent.terminate()
        assert agent.stderr.read().count("ZeroDivisionError: division by zero") == 2
