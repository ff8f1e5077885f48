"""What imported before a change, and fails after it. A real import is the judge."""

from support.user import alarms


def after(user, ml, before, change, *flags):
    """The report after a change to a state that was seen to work."""
    ml.install(*before)
    assert alarms(user.check(ml)) == []
    ml.install(*change)
    return user.check(ml, *flags)


def test_one_cause_that_breaks_three_packages_is_one_finding_and_its_fix_works(user, project):
    report = after(user, project, ["hub==1.0", "diffuse==1.0", "speech", "vision"], ["hub==2.0", "six"])
    (finding,) = alarms(report)
    assert finding["title"].startswith("hub 2.0 broke diffuse 1.0, speech 1.0 and 1 more: ImportError: cannot import")
    assert (finding["culprits"], finding["victims"]) == (["hub 2.0"], ["diffuse", "speech", "vision"])
    assert [change["what"] for change in report["changes"]] == ["hub", "six"]
    project.install("optimist")
    project.install("--reinstall", "six")
    assert alarms(user.check(project, "--no-probe")) == [finding]
    done = user.run("fix", project.prefix, "--yes")
    assert "work is repaired. Imports: " in done.stdout
    assert project.runs("import diffuse, speech, vision, six")


def test_the_fix_moves_back_what_has_to_move_with_the_culprit(user, project):
    change = ["diffuse==2.0", "wants-new-hub", "numpy"]
    (finding,) = alarms(after(user, project, ["hub==1.0", "diffuse==1.0", "speech"], [*change, "hub==2.0"]))
    user.apply(finding)
    assert project.runs("import diffuse, speech, numpy")
    assert (project.versions()["diffuse"], "wants_new_hub" in project.versions()) == ("1.0", False)


def test_the_fix_removes_nothing_that_the_project_imports(user, project):
    project.write("train.py", "import speech, wants_new_hub")
    (finding,) = alarms(after(user, project, ["hub==1.0", "speech"], ["wants-new-hub", "hub==2.0"]))
    assert (finding["fix"]["commands"], "train.py imports wants-new-hub" in finding["fix"]["summary"]) == ([], True)


def test_a_crash_is_a_failure_like_any_other(user, project):
    (finding,) = alarms(after(user, project, ["hub==1.0", "diffuse==1.0", "speech"], ["hub==3.0"]))
    assert finding["title"] == "hub 3.0 broke diffuse 1.0 and speech 1.0: Python crashed with SIGABRT"


def test_a_kill_is_no_failure_and_is_not_green_either(user, project, gpu):
    project.install("hub==1.0", "diffuse==1.0")
    assert user.check(project)["status"] == "ok"
    project.install("hub==4.0")
    done = user.run("check", project.prefix)
    assert (done.returncode, "work: unverified" in done.stdout) == (0, True)
    assert "Could not check diffuse" in done.stdout


def test_lazy_names_are_an_error_when_many_fail_and_a_note_when_few_do(user, project):
    report = after(user, project, ["hub==1.0", "pipelines", "mostly-fine"], ["hub==2.0"])
    assert project.runs("import pipelines")
    (finding,) = alarms(report)
    assert finding["title"].startswith("hub 2.0 broke pipelines 1.0: ImportError: cannot import name 'cached_download'")
    assert any("of mostly_fine no longer import" in note["title"] for note in report["findings"])


def test_one_of_those_few_names_is_an_error_if_the_project_uses_it(user, project):
    project.write("train.py", "from mostly_fine import Pipeline1")
    (finding,) = alarms(after(user, project, ["hub==1.0", "mostly-fine"], ["hub==2.0"]))
    assert "`from mostly_fine import Pipeline1` fails, which" in finding["detail"]


def test_a_new_package_that_an_optional_import_picks_up_is_blamed_and_removed(user, project):
    (finding,) = alarms(after(user, project, ["optimist"], ["plugin"]))
    assert finding["title"] == "plugin 1.0 broke optimist 1.0: RuntimeError: does not fit"
    user.apply(finding)
    assert project.runs("import optimist")


def test_removing_what_the_project_imports_is_an_error_and_removing_anything_else_is_not(user, project):
    project.write("train.py", "import six")
    project.install("six", "hub==1.0", "diffuse==1.0")
    user.check(project)
    project.uninstall("diffuse", "hub")
    assert alarms(user.check(project)) == []
    project.uninstall("six")
    (finding,) = alarms(user.check(project))
    assert finding["title"] == "Removing six broke train.py: ModuleNotFoundError: No module named 'six'"
    user.apply(finding)
    assert project.runs("import six")


def test_what_never_worked_is_a_note_until_the_project_imports_it(user, project):
    project.install("hub==2.0", "diffuse==1.0")
    report = user.check(project)
    assert (alarms(report), report["findings"][-1]["id"]) == ([], "import-failed")
    project.write("train.py", "import diffuse")
    (finding,) = alarms(user.check(project))
    assert finding["title"].startswith("diffuse 1.0 fails to import: ImportError: cannot import name")
    assert finding["culprits"] == ["hub 2.0"]


def test_a_new_import_of_a_new_package_is_mended_by_its_requirement_and_not_by_its_removal(user, project):
    user.check(project, "--no-probe")
    project.install("--no-deps", "hub==2.0", "stricter")
    project.write("train.py", "import stricter")
    (finding,) = alarms(user.check(project))
    user.apply(finding)
    assert project.runs("import stricter")


def test_a_failure_that_only_sharing_an_interpreter_causes_is_none(user, project):
    report = after(user, project, ["touchy"], ["spoiler"])
    assert not project.runs("import spoiler, touchy")
    assert (alarms(report), report["imports"]["outcome"]) == ([], "passed")


def test_a_failure_counts_only_once_an_idle_gpu_was_in_sight(user, project, gpu):
    project.install("hub==1.0", "gpu-only")
    assert user.check(project)["imports"] == {"outcome": "passed", "detail": "2 tested, all work"}
    project.install("hub==2.0")
    user.variables["STANDIN"] = "busy"
    assert "Could not check gpu_only" in user.run("check", project.prefix).stdout
    del user.variables["STANDIN"]
    assert alarms(user.check(project))[0]["title"].startswith("hub 2.0 broke gpu-only 1.0")


def test_the_frameworks_own_failure_is_blamed_on_the_change_too(user, project):
    (finding,) = alarms(after(user, project, ["hub==1.0", "diffuse==1.0"], ["typing-extensions==4.15.0"]))
    assert (finding["id"], finding["culprits"]) == ("probe-failed", ["typing-extensions 4.15.0"])
    user.apply(finding)
    assert project.works()


def test_try_foresees_it_and_names_what_to_keep(user, project):
    project.install("hub==1.0", "unrelated")
    project.write("train.py", "import unrelated")
    done = user.run("try", project.prefix, "--", "hub==2.0")
    assert (done.returncode, "It would break work." in done.stdout) == (1, True)
    assert "hub 2.0 broke unrelated 1.0" in done.stdout
    assert "To avoid it, keep: hub==1.0" in done.stdout


def test_an_accepted_failure_is_a_note_and_a_later_one_is_an_error_again(user, project):
    project.write("train.py", "import diffuse, optimist")
    assert alarms(after(user, project, ["hub==1.0", "diffuse==1.0", "optimist"], ["hub==2.0"]))
    assert "Accepted: hub 2.0 broke diffuse 1.0" in user.run("accept", project.prefix).stdout
    project.install("plugin")
    project.write("train.py", "import diffuse")
    (finding,) = alarms(user.check(project))
    assert finding["culprits"] == ["plugin 1.0"]


def test_a_framework_that_only_came_along_and_never_worked_is_no_alarm_until_the_project_uses_it(user, project):
    project.install("serving", "optimist")
    project.write("serve.py", "import serving")
    for _ in range(2):
        report = user.check(project, "--no-probe")
        assert (alarms(report), [each["incidental"] for each in report["frameworks"]]) == ([], [False, True])
    project.write("serve.py", "import serving, cupy")
    assert alarms(user.check(project, "--no-probe"))[0]["framework"] == "cupy"


def test_a_missing_name_that_sounds_like_a_lack_of_memory_is_an_error(user, project):
    project.write("train.py", "from torch import OutOfMemoryError")
    assert "cannot import name 'OutOfMemoryError'" in alarms(user.check(project))[0]["title"]


def test_the_changes_lead_with_the_culprit_and_then_with_what_the_project_imports(user, project):
    project.write("train.py", "import speech, six")
    report = after(user, project, ["hub==1.0", "speech", "six==1.16.0"], ["hub==2.0", "six==1.17.0", "numpy"])
    assert [change["what"] for change in report["changes"]][:2] == ["hub", "six"]
    assert alarms(report)[0]["victims"] == ["train.py", "speech"]
