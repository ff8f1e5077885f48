"""The agent keeps files, offers to undo an upgrade, and lets go of them."""

import shutil

from support.namespace import in_a_namespace
from support.story import BROKEN, REPAIRED
from support.tools import contents, replace_file, wait_for
from support.upgrade import states, undo


def test_it_keeps_the_last_good_state_and_the_one_before_the_latest_change(user, ml, story):
    good = contents(ml.prefix)
    report = story.start("ok")
    assert (report["agent"]["scans"], report["environments"][0]["kept"]["states"]) == (2, [1])
    for pin in ("nvidia-nccl-cu12==2.21.5", "six", "hub==1.0"):
        with user.rescan():
            ml.install(pin)
    assert [state["kept"] for state in states(user, ml)] == [True, False, True, True]
    assert story.desktop.alerts()[0].endswith(f"cudacanary undo {ml.prefix} --to 1")
    assert "You can undo to states 4, 3 and 1. Their files take 0 MB" in user.run("status").stdout
    assert undo(user, ml, "--to", "1").returncode == 0
    assert contents(ml.prefix) == good
    story.hears(BROKEN, REPAIRED)


def test_kept_files_go_with_their_environment_or_when_they_are_turned_off(user, ml, story):
    replace_file(ml.prefix / "pyvenv.cfg", (ml.prefix / "pyvenv.cfg").read_bytes())  # no longer shared with the model
    story.start("ok")
    user.configure("keep_gb = 0")
    wait_for(lambda: not list(user.state.glob(".kept/*")))
    assert "`keep_gb` is 0" in user.run("save", ml.prefix, "--no-probe").stderr
    user.configure("")
    wait_for(lambda: list(user.state.glob(".kept/*/files/*-*-*")))
    user.wait_until_idle()
    shutil.rmtree(ml.prefix)
    wait_for(lambda: not list(user.state.glob(".kept/*")))


def test_where_links_cannot_be_made_it_says_so_once(user, ml, story):
    for _ in range(2):
        report = story.start("ok", under=in_a_namespace(f"mount --bind {ml.prefix} {ml.prefix}"))
        story.hears("ml: an upgrade cannot be undone offline")
        assert "hard links to its files cannot be made" in report["environments"][0]["kept"]["problem"]
        user.run("stop")
