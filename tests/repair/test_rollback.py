"""`fix --rollback`, with real installers."""

import pytest

from support.tools import contents, replace_file
from support.upgrade import WORKS, install_kernels, undo


def overwrite(ml):
    ml.install("nvidia-nccl-cu12==2.21.5")


MISHAPS = {
    "overwritten": overwrite,
    "uninstalled": lambda ml: ml.uninstall("nvidia-cudnn-cu13"),
    "the framework uninstalled": lambda ml: ml.uninstall("torch"),
    "a CPU build": lambda ml: ml.install("--no-deps", "torch==2.13.0+cpu"),
    "a requirement that no check suspects": lambda ml: ml.install("typing-extensions==4.15.0"),
    "a package that meddles at start-up": lambda ml: ml.install("meddler"),
    "an edited file": lambda ml: replace_file(ml.site / "torch/__init__.py", b"raise SystemError"),
}


@pytest.mark.parametrize("name", MISHAPS)
def test_rollback_undoes_the_mishap_and_keeps_unrelated_changes(user, either, name):
    either.install("six==1.16.0")
    user.check(either)
    good = either.versions()
    MISHAPS[name](either)
    either.install("six==1.17.0", "numpy==2.2.6")
    assert not either.works()
    done = user.run("fix", either.prefix, "--rollback", "--yes")
    assert done.returncode == 0, done.stdout
    assert either.works()
    assert either.versions() == good | {"six": "1.17.0", "numpy": "2.2.6"}


def test_rollback_spares_a_hook_that_is_not_the_cause_and_restores_what_a_removal_takes(user, ml):
    ml.install("helpers")
    user.check(ml)
    ml.install("--no-deps", "clobber", "meddler")
    user.run("fix", ml.prefix, "--rollback", "--yes", "--no-probe")
    assert ("clobber" in ml.versions(), "meddler" in ml.versions()) == (False, True)
    assert (ml.site / "shared_util.py").read_text() == "ours = 1"


def test_rollback_passes_over_a_state_that_only_looked_good(user, ml):
    user.check(ml)
    ml.install("typing-extensions==4.15.0")
    assert user.check(ml, "--no-probe")["status"] == "unverified"
    ml.install("six")
    assert user.run("fix", ml.prefix, "--rollback", "--yes").returncode == 0


def test_rollback_keeps_what_another_package_needs(user, ml):
    user.check(ml)
    ml.install("xgboost", "nvidia-nccl-cu12==2.21.5")
    done = user.run("fix", ml.prefix, "--rollback", "--yes")
    assert "nvidia-nccl-cu12 2.21.5 stays installed, because xgboost needs it" in done.stdout
    assert ml.works()


def test_rollback_names_the_builds_own_index(user, ml):
    next(ml.site.glob("torch-*")).rename(ml.site / "torch-2.14.1+cu126.dist-info")
    user.check(ml)
    ml.install("--no-deps", "torch==2.13.0+cpu")
    command = "--no-deps --extra-index-url https://download.pytorch.org/whl/cu126 torch==2.14.1+cu126"
    assert command in user.run("fix", ml.prefix, "--rollback").stdout


def test_rollback_says_beforehand_what_it_cannot_restore(user, ml, toys, gpu):
    ml.install("--reinstall", next(toys.glob("wheels/nvidia_cudnn_cu13-9.24*")))
    user.check(ml)
    ml.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    user.variables["STANDIN"] = "old"
    done = user.run("fix", ml.prefix, "--rollback", "--yes")
    assert done.returncode == 1
    assert "nvidia-cudnn-cu13 9.24.0.1 was installed from a folder, a file or a repository" in done.stdout
    assert "NVIDIA driver from 580.95.05 to 535.183.01" in done.stdout


def test_rollback_refuses_without_a_good_state(user, ml):
    overwrite(ml)
    done = user.run("fix", ml.prefix, "--rollback", "--yes")
    assert done.returncode == 2
    assert "no record of ml working" in done.stderr


def test_rollback_takes_kept_files_first_covers_the_imports_and_says_what_it_left(user, project):
    project.install("hub==1.0", "diffuse==1.0", "six==1.16.0")
    install_kernels(project, "1.0", "this GPU")
    project.write("train.py", "import torch, diffuse, kernels")
    assert user.run("save", project.prefix).returncode == 0
    good = project.versions()
    project.install("hub==2.0", "six==1.17.0", "nvidia-nccl-cu12==2.21.5")
    install_kernels(project, "2.0", "another")
    broken = contents(project.prefix)
    user.use_only(user.home)
    done = user.run("fix", project.prefix, "--rollback", "--yes", "--no-probe")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "restore kernels 1.0 from 2.0, from kept files" in done.stdout
    assert "These stay as they are:\n    six from 1.16.0 to 1.17.0\n" in done.stdout
    assert project.versions() == good | {"six": "1.17.0"}
    assert project.runs(f"import diffuse; {WORKS}")
    undo(user, project)
    assert contents(project.prefix) == broken


def test_rollback_turns_to_the_index_for_a_package_whose_kept_file_is_lost(user, ml):
    ml.install("hub==1.0", "diffuse==1.0")
    user.run("save", ml.prefix)
    next(user.state.glob(f".kept/*/files/{(ml.site / 'hub/__init__.py').stat().st_ino}-*")).unlink()
    ml.install("hub==2.0", "nvidia-nccl-cu12==2.21.5")
    done = user.run("fix", ml.prefix, "--rollback", "--yes")
    assert ("--no-deps hub==1.0" in done.stdout, "from kept files" in done.stdout) == (True, True)
    assert ml.runs("import torch, diffuse")


def test_rollback_goes_past_a_later_state_that_was_never_tested(user, ml):
    ml.install("hub==1.0", "diffuse==1.0")
    user.check(ml)
    ml.install("hub==2.0")
    user.check(ml, "--no-probe")
    overwrite(ml)
    assert user.run("fix", ml.prefix, "--rollback", "--yes", "--no-probe").returncode == 0
    assert ml.runs("import torch, diffuse")


def test_a_rollback_that_could_not_restore_everything_is_not_called_a_repair(user, project):
    install_kernels(project, "1.0", "this GPU")
    project.write("train.py", "import torch, kernels")
    user.check(project)
    overwrite(project)
    install_kernels(project, "2.0", "another")
    done = user.run("fix", project.prefix, "--rollback", "--yes", "--no-probe")
    assert ("not all of it could go back" in done.stdout, "repaired" in done.stdout) == (True, False)
