"""The running agent under faults. It must miss no breakage, and raise no false or repeated alert."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from support.namespace import beside, in_a_namespace
from support.tools import CUDACANARY, must, replace_file, run, wait_for
from support.toy_stack import NCCL

BROKEN, REPAIRED = "ml: PyTorch is broken", "ml: PyTorch is repaired"
SILENCE_S = 3


class Story:
    def __init__(self, user, ml, desktop):
        self.user, self.ml, self.desktop = user, ml, desktop
        self._aside = user.folder / "libnccl.so.2"

    def start(self, *statuses, **options):
        self.agent = self.user.start_agent(self.ml.prefix, "--no-tray", **options)
        return self.user.wait_for_status(*statuses) if statuses else None

    def break_it(self):
        (self.ml.site / NCCL).rename(self._aside)

    def mend_it(self):
        self._aside.rename(self.ml.site / NCCL)

    def hears(self, *titles):
        """These, in all, and no more."""
        if titles:
            self.desktop.wait_for_alert(len(titles), seconds=40)
        time.sleep(SILENCE_S)
        assert [alert.partition(" | ")[0] for alert in self.desktop.alerts()] == list(titles)


@pytest.fixture
def story(user, ml, gpu, desktop):
    return Story(user, ml, desktop)


def test_killed_at_random_moments(user, story):
    story.start("ok")
    moments, expected = random.Random(7), []
    for change, title, status in [(story.break_it, BROKEN, "broken"), (story.mend_it, REPAIRED, "ok")] * 3:
        change()
        time.sleep(moments.uniform(0, 2.5))
        story.agent.kill()
        story.agent.wait()
        assert user.status()["agent"]["problems"] == ["it was killed, or the machine went down"]
        story.start(status)
        expected.append(title)
        story.desktop.wait_for_alert(len(expected))
    story.hears(*expected)
    assert user.run("history").stdout.count("broken") == 3


def test_broken_while_it_was_down(user, story):
    story.start("ok")
    user.run("stop")
    assert user.status()["agent"]["problems"] == []
    story.break_it()
    story.start()
    story.hears(BROKEN)


def test_a_stuck_agent_says_so_and_misses_nothing(user, story):
    user.start_agent(story.ml.prefix, constants={"stall.LIMIT_S": 6})
    wait_for(lambda: story.desktop.icon_colour() == "green")
    os.mkfifo(user.state / "config.toml")  # reading it blocks, as on a network drive that does not answer
    story.hears("cudacanary is stuck")
    assert (story.desktop.icon_colour(), user.status()["agent"]["stuck"]) == ("amber", True)
    assert story.desktop.tooltip().startswith("Stuck, so nothing is being checked")
    story.break_it()
    with open(user.state / "config.toml", "w"):
        (user.state / "config.toml").unlink()
    story.hears("cudacanary is stuck", BROKEN)
    assert (story.desktop.icon_colour(), user.status()["agent"]["problems"]) == ("red", [])


def test_a_frozen_agent_is_not_taken_for_a_working_one(user, story):
    story.start("ok")
    for file in ("status.json", "agent.lock"):
        os.utime(user.state / file, (time.time() - 1200,) * 2)
    assert "problem: it has published nothing for 20 minutes" in user.run("status").stdout


def test_a_full_disk(user, story):
    user.state.mkdir()
    user.variables["TMPDIR"] = str(user.state)
    story.start(
        under=in_a_namespace(f"mount -t tmpfs -o size=16m tmpfs '{user.state}'"), constants={"agent._TIMER_S": 2}
    )
    inside = Path(f"/proc/{story.agent.pid}/root{user.state}")
    outside = dict(user.variables)
    user.variables["CUDACANARY_HOME"] = str(inside)
    wait_for((inside / "agent.lock").exists)
    user.wait_for_status("ok")
    with pytest.raises(OSError, match="No space"):
        (inside / "ballast").write_bytes(bytes(32 << 20))
    story.break_it()
    story.hears(BROKEN)
    story.mend_it()
    story.hears(BROKEN, REPAIRED)
    (inside / "ballast").unlink()
    story.ml.install("six")
    wait_for(lambda: (report := user.status())["status"] == "ok" and not report["agent"]["problems"])
    assert "six 1.17.0 added" in must([*beside(story.agent), *CUDACANARY, "history"], env=outside)


def test_a_corrupt_database_is_set_aside(user, story):
    story.break_it()
    story.start("broken")
    story.hears(BROKEN)
    (user.state / "history.sqlite3").write_bytes(b"garbage" * 999)
    story.ml.install("six")
    (aside,) = wait_for(lambda: list(user.state.glob("history.sqlite3.corrupt-*")))
    assert aside.read_bytes() == b"garbage" * 999
    user.run("stop")
    story.start("broken")
    story.hears(BROKEN)


def test_two_agents_and_checks_at_once(user, story):
    story.break_it()
    agents = [user.start_agent(story.ml.prefix, "--no-tray") for _ in range(2)]
    argv = [*CUDACANARY, "check", story.ml.prefix]
    checks = [
        subprocess.Popen(argv, env=user.variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(3)
    ]
    assert [(check.communicate()[1], check.returncode) for check in checks] == [(b"", 1)] * 3
    story.hears(BROKEN)
    assert {agent.poll() for agent in agents} == {None, 2}


def test_an_overflowing_event_queue(story):
    story.start("ok")
    story.agent.send_signal(signal.SIGSTOP)
    for number in range(20_000):
        (story.ml.site / f"{number}.tmp").touch()
    story.break_it()
    story.agent.send_signal(signal.SIGCONT)
    story.hears(BROKEN)


def test_no_watches_left(story):
    report = story.start("ok", under=in_a_namespace("echo 0 > /proc/sys/user/max_inotify_watches"))
    assert "so it polls them" in report["agent"]["problems"][0]
    story.break_it()
    story.hears(BROKEN)


def test_a_watched_folder_is_replaced_and_then_changes(story):
    story.start("ok")
    folder = story.ml.site / "nvidia/nccl"
    must(["cp", "-a", folder, f"{folder}.new"])
    must(["sh", "-c", 'rm -r "$0" && mv "$0.new" "$0"', folder])
    story.hears()
    story.break_it()
    story.hears(BROKEN)


def keep_busy(folder, seconds):
    """Where no watch sees it, as a file manager does that works through a large package."""
    for _ in range(seconds * 20):
        (folder / "file").touch()
        (folder / "file").unlink()
        time.sleep(0.05)


def test_a_slow_unpacking_and_a_slow_deletion(user, story):
    deep = story.ml.site / "torch/include/ATen/ops"
    deep.mkdir(parents=True)
    story.break_it()
    story.start()
    keep_busy(deep, 5)
    story.mend_it()
    user.wait_for_status("ok")
    story.break_it()
    keep_busy(deep, 4)
    shutil.rmtree(story.ml.prefix)
    user.wait_for_status("unverified")
    story.hears()


def test_an_environment_that_is_never_left_alone(story):
    deep = story.ml.site / "torch/logs/today"
    deep.mkdir(parents=True)
    story.break_it()
    story.start(constants={"schedule.DEEP_NOISE_LIMIT_S": 2})
    wait_for(lambda: keep_busy(deep, 1) or story.desktop.alerts())


def test_a_drive_that_goes_away_and_comes_back(user, ml, gpu, desktop):
    disk, drive = user.copy_of(ml.prefix, "disk/ml"), user.folder / "drive"
    (disk.site / NCCL).unlink()
    drive.mkdir()
    mount = ["mount", "--bind", str(disk.prefix.parent), str(drive)]
    under = in_a_namespace(" ".join(mount))
    agent = user.start_agent(drive / "ml", "--no-tray", under=under, constants={"agent._TIMER_S": 2})
    story = Story(user, disk, desktop)
    story.hears(BROKEN)
    must([*beside(agent), "umount", "--lazy", drive])
    user.wait_for_status("unverified")
    must([*beside(agent), *mount])
    user.wait_for_status("broken")
    story.hears(BROKEN)


_DIES_WHILE_WRITING = """import os, sys
def hook(event, about):
    if event == "open" and str(about[0]).endswith("libnccl.so.2"):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)"""


def test_pip_killed_halfway(user, story):
    story.start("ok")
    (user.folder / "sitecustomize.py").write_text(_DIES_WHILE_WRITING)
    argv = [story.ml.python, "-m", "pip", "install", "--force-reinstall", "nvidia-nccl-cu13==2.30.7"]
    assert run(argv, env=user.variables | {"PYTHONPATH": str(user.folder)}).returncode == -9
    story.hears(BROKEN)
    assert user.run("fix", story.ml.prefix, "--yes").returncode == 0
    story.hears(BROKEN, REPAIRED)


def test_an_installer_that_never_ends(user, story):
    story.start("ok", constants={"schedule.INSTALLER_LIMIT_S": 3})
    argv = [story.ml.python, "-m", "pip", "install", "-q", "-r", "/dev/stdin"]
    with subprocess.Popen(argv, env=user.variables, stdin=subprocess.PIPE):
        story.break_it()
        story.hears(BROKEN)


def test_a_file_truncated_in_mid_scan(user, story, gpu):
    user.export(STANDIN="slow")
    library = story.ml.site / "torch/lib/libtorch_cuda.so"
    replace_file(library, library.read_bytes())  # its own inode
    story.start()

    def is_being_read():
        children = psutil.Process(story.agent.pid).children()
        return any(str(library) in run(["ls", "-l", f"/proc/{child.pid}/fd"]).stdout for child in children)

    wait_for(is_being_read)
    os.truncate(library, 2000)
    story.hears(BROKEN)
    assert "libtorch_cuda.so of torch 2.14.1 is damaged" in story.desktop.alerts()[0]


def descendants(process):
    return psutil.Process(process.pid).children(recursive=True)


def test_a_probe_that_hangs_and_forks_holds_no_alert_up(user, story):
    user.export(TOY_ON_IMPORT="import time; os.fork(); time.sleep(600)")
    story.start()
    stuck = wait_for(lambda: len(found := descendants(story.agent)) >= 3 and found[-1].status() == "sleeping" and found)
    story.break_it()
    story.hears(BROKEN)
    assert [process for process in stuck if process.is_running() and process.status() != "zombie"] == []


def test_a_probe_that_floods_its_output(user, story):
    user.export(TOY_ON_IMPORT="while True: print('x' * 100_000)")
    story.start()
    assert "Python printed without end" in story.desktop.wait_for_alert(1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        pytest.param("sleep 600", "hung", id="hangs"),
        pytest.param("yes", "printed without end", id="floods"),
        pytest.param("sleep 600 &", None, id="leaves a child"),
    ],
)
def test_a_login_shell_that_misbehaves(user, story, line, words):
    story.start("ok")
    (user.home / ".bashrc").write_text(f"{line}\n")
    if words:
        assert words in wait_for(lambda: user.status()["agent"]["problems"])[0]
    story.break_it()
    story.hears(BROKEN)
    wait_for(lambda: descendants(story.agent) == [])


def test_the_session_bus_restarts_with_an_alert_due(story):
    story.start("ok")
    for part in ("panel", "xfconfd", "dunst", "bus"):
        story.desktop.stop(part)
    story.break_it()
    wait_for(lambda: story.user.status()["agent"]["problems"])
    story.desktop.start("bus", "dunst")
    story.hears(BROKEN)


_BREAKS_A_CHECK = """import sys
if "cudacanary.monitor.scan" in sys.orig_argv:
    from cudacanary.checks import drift
    drift.breaches = None"""


def test_a_check_that_raises(user, story):
    (user.folder / "sitecustomize.py").write_text(_BREAKS_A_CHECK)
    user.variables["PYTHONPATH"] = str(user.folder)
    (environment,) = story.start("unverified")["environments"]
    assert [finding["title"] for finding in environment["findings"]] == ["Could not check torch for drift"]
    story.break_it()
    story.hears(BROKEN)


def test_no_secret_and_no_control_character_gets_out(user, ml, gpu, desktop):
    user.export(API_TOKEN="hunter2", PIP_INDEX_URL="https://me:hunter2@index.example")
    hostile = user.copy_of(ml.prefix, "ml\x1b]0;x\x07\u202e")
    next(hostile.site.glob("nvidia_nccl*")).rename(hostile.site / "nvidia_nccl_cu13-2.30.7\x1b[2J.dist-info")
    (hostile.site / NCCL).unlink()
    user.start_agent(hostile.prefix)
    shown = [desktop.wait_for_alert(1), desktop.tooltip(), str(list(desktop.menu()))]
    for words in (["status"], ["history"], ["list"], ["fix", hostile.prefix], ["why", hostile.prefix, "nccl"]):
        done = user.run(*words)
        shown.append(done.stdout + done.stderr)
    shown += [(user.state / "agent.log").read_text(), (user.folder / "agent.out").read_text()]
    assert [text for text in shown if set(text) & set("\x1b\x07\u202e")] == []
    assert [path for path in user.state.iterdir() if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_the_log_rotates_and_stays_private(user, story):
    user.state.mkdir()
    (user.state / "agent.log").write_bytes(b"x" * (1 << 20))
    story.start("ok")
    assert (user.state / "agent.log.1").stat().st_size == 1 << 20
    assert (user.state / "agent.log").stat().st_mode & 0o077 == 0
