"""`fix ENV -- COMMAND` finds what has broken a command by trials on kept files."""

import pytest

from cudacanary.errors import CanaryError
from cudacanary.probes.smoke import running
from cudacanary.system.fence import NoFence

PARTS = [f"part{number}" for number in range(8)]


@pytest.fixture
def moved(smoke, user):
    """Eight packages have moved since the save. The function takes the script and each package's new code."""

    def move(script, **new):
        user.configure("")
        smoke.venv.write("code/train.py", f"import {', '.join(PARTS)}\n{script}")
        smoke.install_all("1.0", dict.fromkeys(PARTS, "def value(): return 0"))
        smoke.save()
        smoke.install_all("2.0", dict.fromkeys(PARTS, "def value(): return 0") | new)

    return move


def fix(smoke, *command):
    done = smoke.user.run("fix", smoke.venv.prefix, "--yes", "--", *command, cwd=smoke.folder / "code")
    return done.returncode, [name for name in PARTS if smoke.venv.versions()[name] == "1.0"], done.stdout + done.stderr


def test_a_traceback_that_points_at_the_culprit_takes_one_trial_more(smoke, moved):
    moved("part5.value()", part5="def value(): raise TypeError('gone')")
    status, old, said = fix(smoke, "uv", "run", "train.py")
    assert (status, old, said.count("trial ")) == (0, ["part5"], 1)
    assert "part5 2.0 broke train.py: TypeError: gone" in said


def test_a_pair_is_found_without_a_hint(smoke, moved):
    moved("assert not (part2.value() or part6.value())", part2="def value(): return 1", part6="def value(): return 1")
    status, old, said = fix(smoke, "../.venv/bin/python", "train.py")
    assert (status, old, "that still fails" in said) == (0, ["part2", "part6"], True)


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("Ture", 1, "It fails on the earlier packages too"),
        ("pass", 0, "does not fail here"),
        ("open(part1.__file__, 'a')", 2, "cannot be judged"),
    ],
)
def test_where_no_change_is_to_blame_nothing_is_changed(smoke, moved, script, status, words):
    moved(script)
    ended, old, said = fix(smoke, "python", "train.py")
    assert (ended, old, words in " ".join(said.split())) == (status, [], True)


def test_without_a_fence_it_asks_before_it_runs_the_command(smoke, moved, user, monkeypatch):
    def no_fence(_):
        raise NoFence(running.say("it needs libseccomp, which is not installed"))

    monkeypatch.setattr(running, "run_fenced", no_fence)
    moved("open(__file__ + '.ran', 'w')\nassert not part3.value()", part3="def value(): return 1")
    command = ["--", "python", smoke.folder / "code/train.py"]
    with pytest.raises(CanaryError, match="the command was not run"):
        user.call("fix", smoke.venv.prefix, *command)
    assert not list(smoke.folder.glob("code/*.ran"))
    assert user.call("fix", smoke.venv.prefix, "--yes", *command)[0] == 0
    assert [name for name in PARTS if smoke.venv.versions()[name] == "1.0"] == ["part3"]
