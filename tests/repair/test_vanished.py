"""A framework that is gone while its environment stays."""

import shutil

from support.user import alarms, assert_fix_works, only_alarm


def test_a_sync_that_removes_the_stack_is_an_error_with_a_fix(user, project):
    project.install("six", "hub==1.0")
    project.write("train.py", "import six, torch, hub")
    user.check(project)
    good = project.versions()
    project.uninstall(*good)
    (finding,) = alarms(user.check(project))
    assert finding["title"] == "torch 2.14.1 is gone from this environment"
    assert "torch 2.14.1 is gone" in user.run("check", "--no-probe").stdout
    user.apply(finding)
    assert project.versions() == good


def test_the_user_can_say_that_it_was_meant(user, project):
    user.check(project, "--no-probe")
    assert "nothing to accept" in user.run("accept", "work").stdout
    project.uninstall("torch")
    assert f"cudacanary accept {project.prefix}" in user.run("check", "work").stdout
    assert user.run("accept", "work").returncode == 0
    assert alarms(user.check(project)) == []


def test_an_interrupted_upgrade_is_an_error_even_with_no_history(user, project):
    for name in ("torch", "torch-2.14.1.dist-info"):
        (project.site / name).rename(project.site / f"~{name[1:]}")
    finding = only_alarm(user, project)
    assert finding["title"] == "torch 2.14.1 is gone: an upgrade was interrupted, and left ~orch-2.14.1.dist-info"
    assert_fix_works(user, project, finding)


def test_a_new_environment_in_the_same_place_has_lost_nothing(user, ml):
    ml.write("train.py", "import torch")
    user.check(ml)
    shutil.rmtree(ml.prefix)
    assert alarms(user.check(user.new_venv("ml", "--without-pip"))) == []
