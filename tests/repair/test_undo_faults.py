"""An undo that meets trouble leaves one state or the other, and kept files are never in the way."""

import json
import random
import re
import subprocess
import sys

import pytest

from support.fate import fated
from support.namespace import in_a_namespace
from support.tools import CUDACANARY, contents, replace_file, run
from support.toy_stack import wheel
from support.upgrade import install_kernels, save, undo, upgrade


def fated_undo(user, venv, moment, fate):
    return fated(user, moment, fate, "undo", venv.prefix, "--yes", "--no-probe")


@pytest.fixture
def both(user, project):
    """The files before and after an upgrade, and the moments at which an undo changes the environment."""
    install_kernels(project, "1.0", "this GPU")
    good = contents(project.prefix)
    save(user, project)
    upgrade(project)
    broken = contents(project.prefix)
    assert (undo(user, project).returncode, undo(user, project).returncode) == (0, 1)
    calls = [line.split(" ", 1) for line in fated_undo(user, project, 0, "").stderr.splitlines()]
    undo(user, project)
    changing = [int(number) for number, path in calls if str(project.prefix) in path and "__pycache__" not in path]
    return good, broken, changing, len(calls)


@pytest.mark.full
def test_after_kill_9_at_seeded_moments_the_next_run_leaves_one_state_or_the_other(user, project, both):
    good, broken, changing, calls = both
    chance, halves = random.Random(13), 0
    for moment in [*chance.sample(changing, 6), *chance.sample(range(1, calls), 2)]:
        assert fated_undo(user, project, moment, "kill").returncode == -9
        halves += contents(project.prefix) not in (good, broken)
        done = user.run(*chance.choice([["check", "--no-probe"], ["history"]]), project.prefix)
        now = contents(project.prefix)
        assert now in (good, broken), (moment, done.stderr)
        if now == good:
            undo(user, project)
        assert contents(project.prefix) == broken
    assert halves >= 4


def test_the_same_command_after_a_kill_finishes_it_and_spares_what_was_installed_since(user, project, both):
    good, _, changing, _ = both
    fated_undo(user, project, changing[len(changing) // 2], "kill")
    project.install("numpy==2.2.6")
    done = undo(user, project)
    assert (done.returncode, "finished an undo of work that had been interrupted" in done.stderr) == (0, True)
    project.uninstall("numpy")
    assert contents(project.prefix) == good


def test_an_interrupted_undo_waits_for_its_drive_and_yields_to_a_later_install_of_the_same_package(user, project):
    project.install("six==1.16.0", "hub==1.0")
    save(user, project)
    project.uninstall("six", "hub")
    once_six_is_begun = "event == 'os.rename' and 'six-1.16.0.dist-info' in str(given[1])"
    dies = f"import os, sys; sys.addaudithook(lambda event, given: {once_six_is_begun} and os._exit(9))"
    words = ["undo", project.prefix, "--yes", "--no-probe"]
    assert (
        run([sys.executable, "-c", f"{dies}; import cudacanary.__main__", *words], env=user.variables).returncode == 9
    )
    project.install("six==1.17.0")
    away = project.prefix.parent.rename(user.folder / "unplugged")
    user.run("history")
    away.rename(project.prefix.parent)
    assert "finished an undo" in user.run("history").stderr
    assert sorted(path.name for path in project.site.glob("[sh][iu]*-*")) == [
        "hub-1.0.dist-info",
        "six-1.17.0.dist-info",
    ]


@pytest.mark.full
def test_a_write_that_fails_half_way_leaves_it_as_it_was(user, project, both):
    good, broken, changing, _ = both
    failures = 0
    for moment in random.Random(5).sample(changing, 8):
        done = fated_undo(user, project, moment, "fail")
        if done.returncode == 0:  # only some tidying failed, or a link for which a copy served
            assert contents(project.prefix) == good
            undo(user, project)
        else:
            assert done.stderr.endswith("No space left on device. work is as it was before\n"), done.stderr
            failures += 1
        assert contents(project.prefix) == broken
    assert failures >= 3


def test_where_links_fail_it_copies_there_and_back(user, project, both):
    good, broken, _, _ = both
    project.install("numpy==2.2.6")  # a state that is not yet kept
    with_numpy = contents(project.prefix)
    for expected in (broken, with_numpy):
        done = fated_undo(user, project, 1, "no links")
        assert (done.stderr, contents(project.prefix)) == ("", expected)
    fated(user, 1, "no links", "undo", project.prefix, "--yes", "--no-probe", "--to", "1")
    assert contents(project.prefix) == good


def test_a_read_only_environment_is_refused(user, ml):
    save(user, ml)
    ml.install("six")
    argv = [*in_a_namespace("mount --bind -o ro ml ml"), *CUDACANARY, "undo", ml.prefix, "--yes"]
    done = run(argv, env=user.variables, cwd=user.folder)
    assert (done.returncode, "is read-only for you" in done.stderr, done.stderr.endswith("ml is unchanged\n")) == (
        2,
        True,
        True,
    )


def test_an_installer_at_work_stops_it_and_a_running_job_is_named(user, ml):
    save(user, ml)
    ml.install("six")
    waiting = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": user.variables}
    with subprocess.Popen([ml.python, "-m", "pip", "install", "-r", "/dev/stdin"], **waiting):
        assert "being changed by another program" in undo(user, ml).stderr
        assert "being changed by another program" in user.run("save", ml.prefix, "--no-probe").stderr
    script = ml.write(
        "train.py", f"import ctypes; ctypes.CDLL('{ml.site}/torch/lib/libtorch.so'); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, script, "--token=hunter2"], **waiting) as job:
        job.stdout.readline()
        done = undo(user, ml)
        job.communicate(b"\n")
    assert (done.returncode, f"train.py (process {job.pid}) is running from this environment" in done.stdout) == (
        0,
        True,
    )
    assert "hunter2" not in done.stdout


def on_a_drive(user, size, *commands):
    """Runs the commands with a copy of ml in `drive/work/ml`, on a file system of its own."""
    (user.folder / "drive").mkdir()
    setup = f"mount -t tmpfs -o size={size} tmpfs drive; mkdir drive/work; cp -a ml drive/work"
    script = f'canary() {{ {" ".join(CUDACANARY)} "$@" || echo "status $?"; }}; {"; ".join(commands)}'
    done = run([*in_a_namespace(setup), "sh", "-c", script], env=user.variables, cwd=user.folder)
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout + done.stderr


def test_on_another_drive_the_files_are_kept_on_that_drive(user, ml):
    said = on_a_drive(
        user,
        "100m",
        "canary save drive/work/ml --no-probe",
        "rm -r drive/work/ml/lib/*/site-packages/torch",
        "canary undo drive/work/ml --yes --no-probe",
        "drive/work/ml/bin/python -c 'import torch; print(torch.version.cuda)'",
        "ls -A drive",
    )
    assert ("is back to how it was" in said, "\n13.0\n.cudacanary-kept-" in said, "status" in said) == (
        True,
        True,
        False,
    ), said


def test_where_no_link_reaches_it_says_so(user, ml):
    argv = [*in_a_namespace("mount --bind ml ml"), *CUDACANARY, "save", ml.prefix, "--no-probe"]
    done = run(argv, env=user.variables, cwd=user.folder)
    assert (done.returncode, "hard links to its files cannot be made" in done.stderr, "--rollback" in done.stderr) == (
        2,
        True,
        True,
    )


def test_on_a_full_disk_a_save_goes_only_where_that_frees_room_and_with_a_word(user, ml):
    install_ballast(user, ml, "1")
    said = on_a_drive(
        user,
        "100m",
        "canary save drive/work/ml --no-probe",
        "head -c 200m /dev/zero > drive/data 2> /dev/null || true",
        "canary save drive/work/ml --no-probe 2>&1",
        "canary history drive/work/ml",
        "rm -r drive/work/ml/lib/*/site-packages/ballast*",
        "echo removed",
        "canary save drive/work/ml --no-probe 2>&1",
        "echo files: $(ls drive/.cudacanary-kept-*/*)",
    )
    before, after = said.split("removed")
    assert ("too little for an upgrade" in before, "  kept" in before, "no longer" in before) == (True, True, False), (
        said
    )
    assert re.search("Saved state 1 of .*/ml is no longer kept: its kept files were deleted", after), said
    assert "files: witness\n" in after


def test_an_undo_on_a_tight_disk_keeps_the_build_that_it_takes_out(user, ml):
    install_kernels(ml, "2.0", "hours of work")
    said = on_a_drive(
        user,
        "100m",
        "mv drive/work/ml/lib/*/site-packages/kernels* drive/",
        "canary save drive/work/ml --no-probe",
        "mv drive/kernels* drive/work/ml/lib/*/site-packages",
        "head -c 200m /dev/zero > drive/data 2> /dev/null || true; truncate -s -4m drive/data",
        "canary undo drive/work/ml --yes --no-probe",
        "canary undo drive/work/ml --yes --no-probe",
        "drive/work/ml/bin/python -c 'import kernels; kernels.main()'",
    )
    assert ("kernels 2.0 may be on no index" in said, "\nhours of work\n" in said) == (True, True), said


def install_ballast(user, venv, version):
    wheel(user.folder, "ballast", version, {"ballast.bin": bytes(3 << 20)})
    venv.install("--find-links", user.folder, f"ballast=={version}")


def test_status_and_the_page_show_the_space_and_keep_gb_caps_it(user, ml):
    user.configure(f"keep_gb = {4 / 1024}")
    install_ballast(user, ml, "1")
    save(user, ml)
    assert "The files kept for `undo` take 0 MB of extra space." in user.run("status").stdout
    install_ballast(user, ml, "2")
    assert user.status()["kept_bytes"] >> 20 == 3
    user.run("report", ml.prefix, "--no-probe", "-o", user.folder / "page.html")
    assert "state 1. Its files take 3 MB" in (user.folder / "page.html").read_text()
    save(user, ml)
    install_ballast(user, ml, "3")
    assert "Saved state 1 of" in user.run("save", ml.prefix, "--no-probe").stderr
    assert (user.status()["kept_bytes"] >> 20, user.check(ml, "--no-probe")["kept"]["states"]) == (3, [2, 3])


@pytest.mark.parametrize("value", ["-1", "'20'", "true", "nan", "inf"])
def test_keep_gb_must_be_a_size(user, value):
    user.configure(f"keep_gb = {value}")
    assert re.search("line 1: `keep_gb` must be a number", user.run("list").stderr)


def test_a_list_of_files_that_cannot_be_read_changes_nothing(user, ml):
    save(user, ml)
    ml.install("six")
    for file in user.state.glob(".kept/*/*.json"):
        if "owners" in json.loads(file.read_text()):
            replace_file(file, b"{")
    assert ("files of state 1 cannot be read" in undo(user, ml).stderr, "six" in ml.versions()) == (True, True)
