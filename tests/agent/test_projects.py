"""From an upgrade that breaks a project to its alert, and how a project's environment comes to be tested."""

import re

import pytest

from support.tools import must


@pytest.mark.full
def test_one_alert_names_what_is_broken_and_a_change_that_nothing_depends_on_imports_nothing(user, ml, desktop, story):
    ml.install("hub==1.0", "diffuse==1.0", "speech", "vision", "strict")
    log = user.folder / "imports"
    user.export(TOY_LOG=log)
    story.start("ok")
    log.unlink()
    with user.rescan():
        ml.install("six")
    assert not log.exists()
    with user.rescan():  # it violates a pin, and works
        ml.install("hub==1.1")
    ml.install("hub==2.0")
    story.hears("ml: diffuse is broken")
    assert "| hub 2.0 broke diffuse 1.0: ImportError" in desktop.alerts()[0]
    assert user.published()["environments"][0]["findings"][0]["victims"] == ["diffuse", "speech", "vision"]
    user.run("stop")
    story.start("broken")
    ml.install("hub==1.0")
    story.hears("ml: diffuse is broken", "ml: diffuse is repaired")


def test_what_only_an_import_can_settle_is_not_announced_before_it_has(user, ml, story):
    ml.install("numpy==1.26.4", "tolerant")
    story.start("ok")
    with user.rescan():
        ml.install("numpy==2.2.6", "skipper")
    assert (user.published()["status"], story.titles()) == ("ok", [])


@pytest.mark.full
def test_a_framework_that_went_while_the_agent_was_down_is_announced_and_can_be_accepted(user, project, desktop):
    user.check(project, "--no-probe")
    user.start_agent("--no-tray")
    user.wait_for_status("unverified")
    user.run("stop")
    project.uninstall(*project.versions())
    user.start_agent("--no-tray")
    assert desktop.wait_for_alert(1).startswith("work: PyTorch is broken | torch 2.14.1 is gone")
    user.run("accept", "work")
    assert user.wait_for_status("unverified")["environments"] == []
    assert len(desktop.alerts()) == 1


def test_a_projects_environment_is_offered_tests_once_and_gets_them_when_its_installer_is_seen(user, ml, gpu, desktop):
    venv = user.copy_of(ml.prefix, "home/work/.venv")
    ml.install("hub==1.0", "diffuse==1.0")
    user.export(TOY_LOG=user.folder / "imports")
    user.start_agent("--no-tray")
    user.wait_for_status("unverified")
    for name in ("hub", "diffuse"):  # as a checkout or an archive would bring them
        with user.rescan():
            must(["cp", "-a", *ml.site.glob(f"{name}*"), venv.site])
    (offer,) = desktop.alerts()
    assert offer.startswith("work: test it after each change? |")
    assert not (user.folder / "imports").exists()
    venv.pip("install", "six")
    assert user.wait_for_status("ok")["environments"][0]["source"] == "your installer"
    assert (user.listed()["work"]["needs_adding"], len(desktop.alerts())) == (False, 1)


def test_service_install_shows_what_it_found_and_all_of_it_can_be_tested_in_one_step(user, project, gpu):
    try:
        shown = user.run("service", "install").stdout
        assert re.search(r"work .*PyTorch 2.14.1", shown)
        assert shown.endswith("To allow the tests: cudacanary add --all\n")
        user.run("add", "--all")
        user.wait_for_status("ok")
    finally:
        user.run("service", "uninstall")


@pytest.mark.parametrize(
    ("settings", "before", "after"),
    [
        pytest.param([], "tuner.tune(evaluation_strategy=1)", "tuner.tune(eval_strategy=1)", id="a use"),
        pytest.param(["--test", "python train.py"], "assert tuner.tune() == 1", "assert tuner.tune()", id="a test"),
    ],
)
@pytest.mark.full
def test_saving_the_file_that_a_finding_names_turns_the_icon_back(user, project, gpu, settings, before, after):
    project.install("tuner==1.0")
    project.write("train.py", f"import tuner\n{before}")
    user.run("add", project.prefix, *settings)
    user.start_agent("--no-tray")
    user.wait_for_status("ok")
    project.install("tuner==2.0")
    user.wait_for_status("broken")
    project.write("train.py", f"import tuner\n{after}")
    user.wait_for_status("ok", seconds=50)  # before a failed test's first retry
