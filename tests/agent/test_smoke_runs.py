"""When the agent offers and repeats smoke runs, and how quickly it judges a set of packages that it has seen."""

import contextlib
import os

import pytest

from support.tools import wait_for

FAILS = "import lib\nassert lib.ANSWER == 1\n"


@contextlib.contextmanager
def held_at(gate):
    """Waits until a program reads from the gate, which a fence allows, and holds it there until the block ends."""

    def open_if_read():
        with contextlib.suppress(OSError):
            return os.open(gate, os.O_WRONLY | os.O_NONBLOCK)

    with open(wait_for(open_if_read), "wb"):
        yield


def test_one_click_allows_it_and_a_mend_in_the_code_ends_the_alert(user, smoke, gpu, desktop, panel):
    user.configure("")
    smoke.install("1.0", "ANSWER = 1")
    smoke.venv.write("train.py", FAILS)
    user.start_agent(smoke.venv.prefix)
    wait_for(lambda: desktop.tooltip() == "work works on the GPU. Tested: imports and uses, but no program has run", 60)
    desktop.choose_in_alert()
    wait_for(lambda: desktop.tooltip() == "work works on the GPU. Tested: imports, uses and train.py", 60)
    assert desktop.wait_for_alert(1).splitlines()[:2] == [
        "work: run your programs briefly after an upgrade? | It would run train.py.",
        "A fence stops every change to your files, and every connection.",
    ]
    assert "smoke = [['python', 'train.py']]" in (user.state / "config.toml").read_text()
    user.wait_until_idle()

    smoke.install("2.0", "ANSWER = 2")
    assert desktop.wait_for_alert(2, 60).startswith("work: train.py fails | lib 2.0 broke train.py: AssertionError")
    user.wait_until_idle()
    smoke.venv.write("train.py", FAILS.replace("1", "2"))
    assert desktop.wait_for_alert(3, 50).endswith("Smoke runs: train.py ends well.")


def test_only_a_change_that_the_program_can_feel_repeats_it(user, smoke, gpu):
    smoke.install("1.0", "ANSWER = 1")
    smoke.venv.write("train.py", FAILS)
    user.start_agent(smoke.venv.prefix, "--no-tray")
    user.wait_for_status("ok")
    smoke.venv.write("train.py", "import lib\nprint(Ture)")
    with user.rescan():
        smoke.install("1.0", name="unrelated")
    assert user.wait_for_status("ok")["environments"][0]["smoke"]["detail"] == "train.py ends well"
    with user.rescan():
        smoke.install("1.1", "ANSWER = 1")
    assert user.wait_for_status("ok")["environments"][0]["smoke"]["detail"] == "train.py does not run to its end"


@pytest.mark.full
def test_other_results_are_announced_once(user, smoke, gpu, desktop):
    smoke.install("1.0", "ANSWER = 1")
    smoke.venv.write("train.py", "import lib\nprint('score', lib.ANSWER)")
    user.start_agent(smoke.venv.prefix, "--no-tray")
    user.wait_for_status("ok")
    smoke.install("2.0", "ANSWER = 2")
    assert desktop.wait_for_alert(1, 60).splitlines()[2:4] == ["before: score 1", "now: score 2"]
    with user.rescan():
        smoke.install("1.0", name="unrelated")
    assert (user.wait_for_status("warning")["status"], len(desktop.alerts())) == ("warning", 1)


@pytest.mark.full
def test_a_switch_back_to_known_packages_is_judged_before_any_test_ends(user, smoke, gpu):
    gate = user.folder / "gate"
    releases = {n: f"import os\nos.path.exists('{gate}') and open('{gate}').read()\nANSWER = {n}" for n in (1, 2)}
    smoke.install("1.0", releases[1])
    smoke.venv.write("train.py", FAILS)
    user.start_agent(smoke.venv.prefix, "--no-tray")
    user.wait_for_status("ok")
    smoke.install("2.0", releases[2])
    user.wait_for_status("broken")
    for number, status in ((1, "ok"), (2, "broken")):
        os.mkfifo(gate)
        smoke.install(f"{number}.0", releases[number])
        with held_at(gate):
            user.wait_for_report(lambda report, status=status: report["status"] == status, 10)
            gate.unlink()
        user.wait_for_status(status)
