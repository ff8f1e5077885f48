"""Probes and login shells that hang, fork or flood."""

import pytest

from support.story import BROKEN
from support.tools import wait_for

pytestmark = pytest.mark.full


def test_a_probe_that_hangs_and_forks_holds_no_alert_up(user, story):
    forked = user.folder / "forked"
    user.export(TOY_ON_IMPORT=f"import time; os.fork(); open('{forked}', 'w'); time.sleep(600)")
    story.start()
    wait_for(forked.exists)
    stuck = story.descendants()
    assert len(stuck) >= 3  # the scan, the probe and its fork
    story.break_it()
    story.hears(BROKEN)
    assert [process for process in stuck if process.is_running() and process.status() != "zombie"] == []


def test_a_probe_that_floods_its_output_is_an_alarm(user, story):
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
def test_a_login_shell_that_misbehaves_holds_no_alert_up(user, story, line, words):
    story.start("ok")
    (user.home / ".bashrc").write_text(f"{line}\n")
    if words:
        assert words in user.wait_for_problems()[0]
    story.break_it()
    story.hears(BROKEN)
    wait_for(lambda: story.descendants() == [])
