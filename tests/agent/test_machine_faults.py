"""Disks, drives and watches that fail. The agent must miss no breakage, and raise no false or repeated alert."""

import os
import signal
from pathlib import Path

import pytest

from support.namespace import beside, in_a_namespace
from support.story import BROKEN, REPAIRED, Story
from support.tools import CUDACANARY, must, replace_file, run, wait_for
from support.toy_stack import NCCL

pytestmark = pytest.mark.full


def test_a_full_disk_neither_loses_nor_repeats_an_alert(user, story):
    user.state.mkdir()
    user.variables["TMPDIR"] = str(user.state)
    story.start(under=in_a_namespace(f"mount -t tmpfs -o size=16m tmpfs '{user.state}'"), constants={"timer_s": 2})
    inside = Path(f"/proc/{story.agent.pid}/root{user.state}")
    user.state = inside
    user.wait_for_status("ok")
    with pytest.raises(OSError, match="No space"):
        (inside / "ballast").write_bytes(bytes(32 << 20))
    for number, change in enumerate((story.break_it, story.mend_it), 1):
        change()
        story.desktop.wait_for_alert(number)  # it may have no room to publish that it is idle
    (inside / "ballast").unlink()
    # If not one block was free, Python took another folder for temporary files. Otherwise the GPU test was put off.
    user.wait_for_status("ok", "unverified")
    with user.rescan():
        story.ml.install("six")
    user.wait_for_report(lambda report: report["status"] == "ok" and not report["agent"]["problems"])
    story.hears(BROKEN, REPAIRED)
    assert "six 1.17.0 added" in must([*beside(story.agent), *CUDACANARY, "history"], env=user.variables)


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


def test_a_breakage_whose_event_is_lost_in_an_overflow_is_found(user, ml, story):
    flooded = user.copy_of(ml.prefix, "flooded")
    agent = user.start_agent(ml.prefix, flooded.prefix, "--no-tray", constants={"timer_s": 3600})
    user.wait_for_status("ok")
    agent.send_signal(signal.SIGSTOP)
    # All the watches share one queue. Once it is full, only the notice of the overflow can lead to `ml`.
    one, other = flooded.site / "one", flooded.site / "other"
    one.touch()
    for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 4 + 500):
        one.rename(other)  # two events each
        other.rename(one)
    story.break_it()
    agent.send_signal(signal.SIGCONT)
    story.hears(BROKEN)


def test_with_no_watches_left_the_agent_polls(story):
    report = story.start("ok", under=in_a_namespace("echo 0 > /proc/sys/user/max_inotify_watches"))
    assert "so it polls them" in report["agent"]["problems"][0]
    story.break_it()
    story.hears(BROKEN)


def test_a_drive_that_goes_away_and_comes_back_repeats_no_alert(user, ml, gpu, desktop):
    disk, drive = user.copy_of(ml.prefix, "disk/ml"), user.folder / "drive"
    (disk.site / NCCL).unlink()
    drive.mkdir()
    mount = ["mount", "--bind", str(disk.prefix.parent), str(drive)]
    under = in_a_namespace(" ".join(mount))
    agent = user.start_agent(drive / "ml", "--no-tray", under=under, constants={"timer_s": 2})
    story = Story(user, disk, desktop)
    story.hears(BROKEN)
    must([*beside(agent), "umount", "--lazy", drive])
    user.wait_for_status("unverified")
    must([*beside(agent), *mount])
    user.wait_for_status("broken")
    story.hears(BROKEN)


def test_a_file_truncated_in_mid_scan_is_reported_as_damaged(story):
    library = story.ml.site / "torch/lib/libtorch_cuda.so"
    replace_file(library, library.read_bytes())  # its own inode

    def is_being_read():
        return any(str(library) in run(["ls", "-l", f"/proc/{child.pid}/fd"]).stdout for child in story.descendants())

    story.install_gate()
    with story.scan_held(story.start):
        wait_for(is_being_read)
        os.truncate(library, 2000)
    story.hears(BROKEN)
    assert "libtorch_cuda.so of torch 2.14.1 is damaged" in story.desktop.alerts()[0]
