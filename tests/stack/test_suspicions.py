"""What the files alone show of a change, and how an import settles it."""

import pytest

from support.user import alarms, only_alarm


def suspect(user, ml, before, change):
    ml.install(*before)
    assert alarms(user.check(ml, "--no-probe")) == []
    ml.install(*change)
    (finding,) = alarms(user.check(ml, "--no-probe"))
    return finding


def test_numpy_2_under_an_extension_for_numpy_1(user, project):
    finding = suspect(user, project, ["numpy==1.26.4", "opencv==1.0"], ["numpy==2.2.6"])
    assert finding["title"] == "opencv 1.0 was built for NumPy 1, but numpy 2.2.6 is installed"
    (confirmed,) = alarms(user.check(project))
    assert "numpy.core.multiarray failed to import" in confirmed["detail"]
    user.apply(confirmed)
    assert project.runs("import opencv")


def test_an_extension_for_numpy_2_is_no_alarm_and_nor_is_an_old_one_that_nobody_has_used(user, project):
    project.install("numpy==1.26.4", "opencv==2.0")
    user.check(project, "--no-probe")
    project.install("numpy==2.2.6", "tolerant")
    assert alarms(user.check(project, "--no-probe")) == []
    project.write("train.py", "import tolerant")
    assert only_alarm(user, project)["id"] == "numpy-abi"


@pytest.mark.parametrize(
    ("before", "change", "kind"),
    [
        pytest.param(["numpy==1.26.4", "tolerant"], ["numpy==2.2.6"], "numpy-abi", id="NumPy"),
        pytest.param(["hub==1.0", "strict"], ["hub==1.1"], "requirement-broken", id="a pin"),
    ],
)
def test_a_suspicion_stands_until_the_import_ends_it(user, project, before, change, kind):
    assert suspect(user, project, before, change)["id"] == kind
    assert [bool(alarms(user.check(project, *flags))) for flags in (["--no-probe"], [], ["--no-probe"])] == [
        True,
        False,
        False,
    ]


def test_a_newly_violated_pin_whose_import_fails_is_an_error(user, project):
    finding = suspect(user, project, ["hub==1.0", "stricter"], ["hub==2.0"])
    assert (finding["severity"], finding["title"]) == ("warning", "stricter 1.0 needs hub <1.1, but 2.0 is installed")
    assert "It may break" not in user.run("try", project.prefix, "--no-probe", "--", "six").stdout
    (finding,) = alarms(user.check(project))
    assert (finding["severity"], finding["culprits"]) == ("error", ["hub 2.0"])
    user.apply(finding)
    assert project.runs("import stricter")
    assert "It may break work." in user.run("try", project.prefix, "--no-probe", "--", "hub==2.0").stdout


def test_files_that_the_removal_of_a_twin_took_away(user, project):
    project.install("pictures", "pictures-headless")
    user.check(project, "--no-probe")
    project.uninstall("pictures-headless")
    finding = only_alarm(user, project)
    assert finding["title"] == "An install took away 2 files of pictures 1.0, such as pictures/__init__.py"
    user.apply(finding)
    assert project.runs("from pictures.filters import blur")
    assert alarms(user.check(project, "--no-probe")) == []
