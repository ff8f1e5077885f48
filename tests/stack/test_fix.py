"""`fix` and `fix --rollback`, with real installers."""

import pty
import subprocess

import pytest

from support.namespace import in_a_namespace
from support.tools import CUDACANARY, fingerprint, replace_file, run


def overwrite(ml):
    ml.install("nvidia-nccl-cu12==2.21.5")


def answer(user, ml, text):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(text)
        return user.run("fix", ml.prefix, stdin=stdin)


def test_it_mends_one_cause_after_another(user, either):
    overwrite(either)
    either.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 0
    assert done.stdout.count("error: ") == 2
    assert "nvidia-nccl-cu12" in done.stderr  # the installer's own output
    assert done.stdout.endswith("ml is repaired. No error remains, but no GPU test ran.\n")
    assert either.works()
    assert user.run("fix", either.prefix, "--yes").stdout == "ml has no error, and is unchanged.\n"


def test_it_asks_first_and_the_default_is_no(user, ml):
    overwrite(ml)
    before = fingerprint(ml.prefix)
    refused = user.run("fix", ml.prefix)
    assert (refused.returncode, "pip uninstall -y nvidia-nccl-cu12" in refused.stdout) == (2, True)
    assert "--yes" in refused.stderr
    assert answer(user, ml, b"\n").returncode == 1
    assert fingerprint(ml.prefix) == before
    assert answer(user, ml, b"y\n").returncode == 0


def test_a_shell_profile_is_shown_and_never_edited(user, ml, toys):
    user.export(LD_PRELOAD=toys / "nccl-2.21.5/libnccl.so.2")
    user.variables["LD_PRELOAD"] = str(toys / "nccl-2.21.5/libnccl.so.2")
    before = (user.home / ".bashrc").read_text()
    done = user.run("fix", ml.prefix, "--yes")
    assert done.returncode == 1
    assert "from LD_PRELOAD, then open a new terminal" in done.stdout
    assert f"{user.home}/.bashrc, line 1: export LD_PRELOAD=" in done.stdout
    assert (user.home / ".bashrc").read_text() == before


def test_metadata_cannot_smuggle_an_option(user, ml):
    info = next(ml.site.glob("nvidia_nccl_cu13-*"))
    info.rename(ml.site / "nvidia_nccl_cu13-1 ;touch x.dist-info")
    (ml.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    done = user.run("fix", ml.prefix, "--yes")
    assert (done.returncode, "$ " in done.stdout, "no valid name and version" in done.stdout) == (1, False, True)


@pytest.mark.parametrize(("lock", "command"), [("uv.lock", "uv add"), ("poetry.lock", "poetry add")])
def test_a_project_is_told_what_to_pin(user, ml, lock, command):
    project = user.copy_of(ml.prefix, "project/.venv")
    for name in ("pyproject.toml", lock):
        (project.prefix.parent / name).touch()
    project.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    assert f"  {command} nvidia-cudnn-cu13==9.24.0.1\n" in user.run("fix", project.prefix, "--yes").stdout


def test_without_the_network_nothing_is_removed(user, either):
    overwrite(either)
    user.use_only(user.home)
    before = either.versions()
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 2
    assert "the packages cannot be fetched" in done.stderr
    assert done.stderr.endswith("ml is unchanged\n")
    assert either.versions() == before


def test_an_installer_that_fails(user, either):
    either.uninstall("nvidia-cudnn-cu13")
    user.use_only(user.home)
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 2
    assert done.stderr.endswith("ml is as it was before these commands\n")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("mount --bind -o ro ml ml", "site-packages is read-only for you"),
        ("cp -a ml copy; mount -t tmpfs -o size=48m tmpfs ml; cp -a copy/. ml", "MB free, and this needs about 50 MB"),
    ],
)
def test_a_read_only_environment_and_a_full_disk(user, ml, script, words):
    overwrite(ml)
    done = run([*in_a_namespace(script), *CUDACANARY, "fix", ml.prefix, "--yes"], env=user.variables, cwd=user.folder)
    assert (done.returncode, "$ " in done.stdout, words in done.stderr) == (2, False, True), done.stderr
    assert done.stderr.endswith("ml is unchanged\n")


def test_it_waits_for_no_other_installer(user, ml):
    overwrite(ml)
    with subprocess.Popen(
        [ml.python, "-m", "pip", "install", "-r", "/dev/stdin"], stdin=subprocess.PIPE, env=user.variables
    ):
        done = subprocess.run([*CUDACANARY, "fix", ml.prefix, "-y"], env=user.variables, capture_output=True, text=True)
    assert (done.returncode, "being changed by another program" in done.stderr) == (2, True)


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
def test_rollback(user, either, name):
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


def test_a_setting_that_would_send_the_install_elsewhere(user, ml):
    overwrite(ml)
    done = user.run("fix", ml.prefix, "--yes", env=user.variables | {"PIP_TARGET": "x"})
    assert done.stderr.endswith("PIP_TARGET would send the install to another place. ml is unchanged\n")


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


def test_rollback_without_a_good_state(user, ml):
    overwrite(ml)
    done = user.run("fix", ml.prefix, "--rollback", "--yes")
    assert done.returncode == 2
    assert "no record of ml working" in done.stderr
