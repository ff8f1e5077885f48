"""What a project does with its libraries, checked after an upgrade without running any of its code."""

import json

import pytest

from support.user import alarms

TRAIN = "import tuner\nopen('ran', 'w')\ntuner.tune(\n    evaluation_strategy='no',\n)\n"
TITLE = "tuner 2.0 no longer takes `evaluation_strategy` (train.py, line 4)"


@pytest.fixture
def tuned(project):
    project.install("tuner==1.0", "six==1.16.0")
    return project


def upgrade(venv):
    venv.install("tuner==2.0", "six==1.17.0")


def test_a_removed_keyword_is_named_with_both_ways_out(user, tuned):
    tuned.write("train.py", TRAIN)
    assert "as do 3 uses in your code" in user.check(tuned)["imports"]["detail"]
    upgrade(tuned)
    (finding,) = alarms(user.check(tuned))
    assert (finding["title"], finding["culprits"], finding["victims"]) == (TITLE, ["tuner 2.0"], ["train.py"])
    assert finding["fix"]["summary"] == (
        "Go back to tuner 1.0. Or change `evaluation_strategy` in train.py, line 4. "
        "Its new name is probably `eval_strategy`."
    )
    assert [each["title"] for each in alarms(user.check(tuned, "--no-probe"))] == [TITLE]
    user.apply(finding)
    assert (alarms(user.check(tuned)), (tuned.prefix.parent / "ran").exists()) == ([], False)


def test_a_mend_in_the_code_ends_it(user, tuned):
    tuned.write("train.py", TRAIN)
    user.check(tuned)
    upgrade(tuned)
    assert user.check(tuned)["status"] == "broken"
    tuned.write("train.py", TRAIN.replace("evaluation_", "eval_"))
    assert [alarms(user.check(tuned, *flags)) for flags in (["--no-probe"], [])] == [[], []]
    tuned.write("train.py", TRAIN)  # as after a switch of branch
    assert [each["title"] for each in alarms(user.check(tuned))] == [TITLE]


def test_an_upgrade_that_arrives_after_the_users_own_bug_is_not_blamed(user, tuned):
    tuned.write("train.py", "import tuner")
    user.run("add", tuned.prefix, "--test", "python train.py")
    user.run("save", tuned.prefix)
    tuned.write("train.py", "import tuner\nTure")
    for change in (lambda: None, lambda: upgrade(tuned)):
        change()
        assert [each["title"][:15] for each in alarms(user.check(tuned))] == ["Your test fails"]


def test_a_notebook_is_named_with_its_cell(user, tuned):
    cells = [("markdown", "# Title"), ("code", "%load_ext autoreload\nimport tuner"), ("code", "\ntuner.LINEAR")]
    tuned.write("faces.ipynb", json.dumps({"cells": [{"cell_type": kind, "source": text} for kind, text in cells]}))
    user.check(tuned)
    upgrade(tuned)
    assert [each["title"] for each in alarms(user.check(tuned))] == [
        "tuner 2.0 no longer has `LINEAR` (faces.ipynb, cell 3)"
    ]


def test_code_that_nothing_refers_to_is_a_note_and_a_use_that_never_worked_is_nothing(user, tuned):
    tuned.write("train.py", "import tuner\ntuner.misspelt\ndef forgotten(): tuner.LINEAR")
    assert "use-failed" not in [each["id"] for each in user.check(tuned)["findings"]]
    upgrade(tuned)
    (note,) = (each for each in user.check(tuned)["findings"] if each["id"] == "use-failed")
    assert (note["severity"], "LINEAR" in note["title"], "misspelt" in note["detail"]) == ("note", True, False)


def test_code_that_was_written_since_the_last_test_is_tried_on_the_kept_packages(user, tuned):
    tuned.write("train.py", "import tuner")
    user.run("save", tuned.prefix)
    tuned.write("train.py", TRAIN + "tuner.misspelt")
    upgrade(tuned)
    for _ in range(2):
        (finding,) = alarms(user.check(tuned))
        assert (finding["title"], "misspelt" in finding["detail"]) == (TITLE, False)
    assert not list(user.state.rglob(".try/*"))


def test_try_sees_it_before_the_install(user, tuned):
    tuned.write("train.py", TRAIN)
    done = user.run("try", tuned.prefix, "--", "tuner==2.0")
    assert (done.returncode, TITLE in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("line", "title", "has_fix"),
    [
        pytest.param("Ture", "Your test fails: NameError: name 'Ture' is not defined", False, id="the user's typo"),
        pytest.param(
            "assert tuner.tune() == 1",
            "The change to tuner and six broke train.py: AssertionError",
            True,
            id="the upgrade",
        ),
    ],
)
def test_a_failing_test_is_tried_on_the_kept_packages_before_an_upgrade_is_blamed(user, tuned, line, title, has_fix):
    start = f"import tuner\nprint(tuner.tune(), file=open('{user.folder}/runs', 'a'))\n"
    tuned.write("train.py", start)
    user.run("add", tuned.prefix, "--test", "python train.py")
    user.run("save", tuned.prefix)
    tuned.write("train.py", start + line)
    upgrade(tuned)
    for _ in range(2):
        report = user.check(tuned)
        (finding,) = alarms(report)
        assert (finding["title"], bool(finding["fix"]["commands"]), bool(report["changes"])) == (
            title,
            has_fix,
            has_fix,
        )
    assert (user.folder / "runs").read_text().split() == ["1", "2", "1", "2"]
