"""`project`, `imports` and `test` in an environment's settings."""

import pytest

from support.user import alarms


def test_a_test_catches_what_breaks_only_after_the_import(user, ml):
    ml.install("hub==1.0")
    script = ml.write("code/smoke test.py", "import hub; hub.cached_download()")
    user.run("add", ml.prefix, "--project", script.parent, "--test", "python 'smoke test.py'")
    assert user.check(ml)["imports"]["detail"] == "2 tested, all work, as do 2 uses in your code, and your test passes"
    ml.install("hub==5.0", "six")
    (finding,) = alarms(user.check(ml))
    assert (finding["id"], finding["title"]) == (
        "test-failed",
        "hub 5.0 broke smoke test.py: ValueError: no longer supported",
    )
    assert finding["fix"]["commands"][0][-1] == "hub==1.0"
    user.variables |= {"LC_ALL": "", "LANG": "zh_CN.UTF-8", "LANGUAGE": "zh_CN"}
    in_chinese = user.run("check", ml.prefix).stdout
    assert "broke" not in in_chinese
    assert "exited with" not in in_chinese
    assert sorted(path.name for path in script.parent.iterdir()) == ["smoke test.py"]


def test_a_failing_test_keeps_its_culprit_and_another_command_has_none(user, ml):
    ml.install("six==1.16.0", "hub==1.0")
    user.run("add", ml.prefix, "--test", f"test -d {ml.site}/six-1.16.0.dist-info")
    user.check(ml)
    for change in (["six==1.17.0", "numpy"], ["hub==1.1"]):
        ml.install(*change)
        assert alarms(user.check(ml))[0]["title"] == "The change to six broke your test: it exited with status 1"
    user.run("add", ml.prefix, "--test", "false")
    assert alarms(user.check(ml))[0]["title"] == "Your test fails: it exited with status 1"


@pytest.mark.parametrize(
    ("command", "why"),
    [
        pytest.param(["pytset"], "there is no program pytset", id="missing"),
        pytest.param(["python", "absent.py"], "it exited with status 2: ", id="its file is missing"),
        pytest.param(["sleep", "600"], "it had not ended after 2 s", id="hangs"),
        pytest.param(["yes"], "it printed without end", id="floods"),
    ],
)
def test_a_test_that_cannot_give_an_answer_ends_in_a_clear_result(user, ml, command, why):
    user.configure(f"[environment.ml]\ntest = {command}\ntest_seconds = {2 if 'sleep' in command else 60}")
    (finding,) = alarms(user.check(ml))
    assert finding["title"].startswith(f"Your test fails: {why}")


def test_the_test_leaves_a_busy_gpu_alone(user, ml, gpu):
    user.configure(f"[environment.ml]\ntest = ['touch', '{user.folder}/ran']")
    user.variables["STANDIN"] = "busy"
    assert "Could not check your test" in user.run("check", ml.prefix).stdout
    assert not (user.folder / "ran").exists()


def test_an_import_from_the_settings_counts_even_without_a_framework(user, bare):
    bare.install("hub==2.0")
    user.run("add", bare.prefix, "--import", "hub", "--import", "hub.cached_download")
    (finding,) = alarms(user.check(bare))
    assert finding["title"].startswith("hub 2.0 fails to import: ImportError: cannot import name 'cached_download'")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        pytest.param(["--import", "os; print(1)"], "cannot be imported", id="no name"),
        pytest.param(["--project", "nowhere"], "nowhere is not a folder", id="no folder"),
        pytest.param(["--test", "python 'x"], "no closing quotation", id="open quote"),
        pytest.param(["--all"], "give --all by itself", id="both"),
    ],
)
def test_add_refuses_a_bad_option_and_writes_nothing(user, ml, words, complaint):
    done = user.run("add", ml.prefix, *words)
    assert (done.returncode, complaint in done.stderr) == (2, True)
    assert not (user.state / "config.toml").exists()
