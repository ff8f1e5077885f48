"""`fix`, with real installers."""

import itertools
import os
import pty
import shutil
import subprocess
import zipfile

import pytest

from support.namespace import in_a_namespace
from support.tools import CUDACANARY, contents, fingerprint, run
from support.toy_stack import NCCL, wheel
from support.upgrade import undo
from support.user import alarms


def overwrite(ml):
    ml.install("nvidia-nccl-cu12==2.21.5")


def answer(user, ml, text):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal) as stdin:
        keys.write(text)
        return user.run("fix", ml.prefix, stdin=stdin)


def test_fix_mends_one_cause_after_another(user, either):
    overwrite(either)
    either.install("--no-deps", "nvidia-cudnn-cu13==9.13.0.1")
    broken = contents(either.prefix)
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 0
    assert done.stdout.count("error: ") == 2
    assert "nvidia-nccl-cu12" in done.stderr  # the installer's own output
    assert "ml is repaired. Imports: " in done.stdout
    assert f"To move to the newest versions that work: cudacanary upgrade {either.prefix}\n" in done.stdout
    assert either.works()
    assert user.run("fix", either.prefix, "--yes").stdout == "ml has no error, and is unchanged.\n"
    assert done.stdout.endswith(f"To reverse this: cudacanary undo {either.prefix} --to 1\n")
    undo(user, either)
    assert contents(either.prefix) == broken


def test_fix_asks_first_and_the_default_is_no(user, ml):
    overwrite(ml)
    before = fingerprint(ml.prefix)
    refused = user.run("fix", ml.prefix)
    assert (refused.returncode, "pip uninstall -y nvidia-nccl-cu12" in refused.stdout) == (2, True)
    assert "--yes" in refused.stderr
    declined = answer(user, ml, b"\n")
    assert (declined.returncode, declined.stdout.split()[-4:]) == (1, ["Cancelled.", "Nothing", "was", "changed."])
    assert fingerprint(ml.prefix) == before
    assert answer(user, ml, b"y\n").returncode == 0


def test_a_shell_profile_is_shown_and_never_edited(user, ml, toys):
    user.export(LD_PRELOAD=toys / "nccl-2.21.5/libnccl.so.2")
    user.variables["LD_PRELOAD"] = str(toys / "nccl-2.21.5/libnccl.so.2")
    before = (user.home / ".bashrc").read_text()
    done = user.run("fix", ml.prefix, "--yes")
    assert done.returncode == 1
    assert "from LD_PRELOAD, then open a new terminal" in done.stdout
    assert f"{user.home}/.bashrc, line 1." in done.stdout
    assert (user.home / ".bashrc").read_text() == before


def test_metadata_cannot_smuggle_an_option(user, ml):
    info = next(ml.site.glob("nvidia_nccl_cu13-*"))
    info.rename(ml.site / "nvidia_nccl_cu13-1 ;touch x.dist-info")
    (ml.site / "nvidia/nccl/lib/libnccl.so.2").unlink()
    done = user.run("fix", ml.prefix, "--yes")
    assert (done.returncode, "$ " in done.stdout, "no valid name and version" in done.stdout) == (1, False, True)


def test_without_the_network_nothing_is_removed(user, either):
    overwrite(either)
    user.use_only(user.home)
    before = either.versions()
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 2
    assert "the packages cannot be fetched" in done.stderr
    assert done.stderr.endswith("ml is unchanged\n")
    assert either.versions() == before


def test_fix_says_what_a_failed_installer_left(user, either):
    either.uninstall("nvidia-cudnn-cu13")
    user.use_only(user.home)
    done = user.run("fix", either.prefix, "--yes")
    assert done.returncode == 2
    assert done.stderr.endswith("ml is as it was before these commands\n")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        pytest.param("mount --bind -o ro ml ml", "site-packages is read-only for you", id="read-only"),
        pytest.param(
            "cp -a ml copy; mount -t tmpfs -o size=48m tmpfs ml; cp -a copy/. ml",
            "MB free, and this needs about 50 MB",
            id="full",
        ),
    ],
)
def test_fix_refuses_a_disk_that_cannot_take_the_install(user, ml, script, words):
    overwrite(ml)
    done = run([*in_a_namespace(script), *CUDACANARY, "fix", ml.prefix, "--yes"], env=user.variables, cwd=user.folder)
    assert (done.returncode, "$ " in done.stdout, words in done.stderr) == (2, False, True), done.stderr
    assert done.stderr.endswith("ml is unchanged\n")


def test_fix_refuses_while_another_installer_runs(user, ml):
    overwrite(ml)
    with subprocess.Popen(
        [ml.python, "-m", "pip", "install", "-r", "/dev/stdin"], stdin=subprocess.PIPE, env=user.variables
    ):
        done = subprocess.run([*CUDACANARY, "fix", ml.prefix, "-y"], env=user.variables, capture_output=True, text=True)
    assert (done.returncode, "being changed by another program" in done.stderr) == (2, True)


def test_fix_refuses_a_setting_that_would_send_the_install_elsewhere(user, ml):
    overwrite(ml)
    done = user.run("fix", ml.prefix, "--yes", env=user.variables | {"PIP_TARGET": "x"})
    assert done.stderr.endswith("PIP_TARGET would send the install to another place. ml is unchanged\n")


@pytest.fixture
def index(user, toys):
    """A folder of wheels that a test can add to."""
    shutil.copytree(toys / "wheels", user.folder / "wheels", copy_function=os.link)
    user.use_only(user.folder / "wheels")
    return user.folder / "wheels"


def test_where_the_culprit_is_unclear_a_copy_shows_which_packages_have_to_go_back(user, project, index):
    parts = [f"part{number}" for number in range(4)]
    for part, version in itertools.product(parts, ("1", "2")):
        wheel(index, part, version, {f"{part}.py": f"SIZE = {version}".encode()})
    source = f"import {', '.join(parts)}\nassert part2.SIZE == 1, 'shapes differ'"
    wheel(index, "model", "1", {"model.py": source.encode()}, ["torch", *parts])
    project.install("model", *(f"{part}==1" for part in parts))
    user.check(project)
    project.install(*(f"{part}==2" for part in parts))
    assert len(alarms(user.check(project))[0]["culprits"]) == 4
    done = user.run("fix", project.prefix, "--yes")
    assert (done.returncode, "putting back part2 was enough" in done.stdout) == (0, True), done.stdout
    assert [project.versions()[part] for part in parts] == ["2", "2", "1", "2"]
    assert not list(user.state.glob(".try/*"))


def test_going_back_reinstalls_a_package_that_would_lose_shared_modules(user, project, index):
    for version, source in (("1", b"read = 1"), ("2", b"")):
        files = {"images/__init__.py": source} | ({"images/extra.py": b"blur = 1"} if version == "2" else {})
        wheel(index, "images", version, files)
    wheel(index, "images-extra", "1", {"images/extra.py": b"blur = 1", "images/__init__.py": b"read = 1"})
    project.install("images==1", "images-extra")
    project.write("train.py", "import torch\nfrom images import read\nfrom images.extra import blur")
    user.check(project)
    project.install("images==2")
    user.apply(alarms(user.check(project))[0])
    assert project.runs("from images import read; from images.extra import blur")


@pytest.mark.parametrize("words", [pytest.param([], id="fix"), pytest.param(["--rollback"], id="rollback")])
def test_the_old_framework_returns_without_the_new_ones_cuda_and_add_ons(user, project, index, words):
    with zipfile.ZipFile(next(index.glob("torch-2.14.1-*"))) as old:
        files = {name: old.read(name) for name in old.namelist() if ".dist-info" not in name}
    with zipfile.ZipFile(next(index.glob("nvidia_nccl_cu12-2.31*"))) as other:
        wheel(index, "nvidia-nccl-cu14", "3.0", {NCCL: other.read(NCCL)}, ["nvidia-base-cu14"])
    wheel(index, "nvidia-base-cu14", "1.0", {"nvidia/base/lib/libbase.so": files["torch/lib/libtorch_cuda.so"]})
    wheel(index, "torch", "3.0.0", files | {"torch/__init__.py": b"raise SystemError"}, ["nvidia-nccl-cu14"])
    for version in ("1", "2"):
        wheel(
            index,
            "attention",
            version,
            {"attention/__init__.py": b"import torch", "attention/_C.so": files["torch/lib/libtorch_cuda.so"]},
            ["torch"],
        )
    project.install("attention==1")
    user.check(project)
    good = project.versions()
    project.install("torch==3.0.0", "attention==2")
    assert user.run("fix", project.prefix, "--yes", *words).returncode == 0
    assert project.versions() == good
    assert alarms(user.check(project)) == []
