"""`try`, with real installers. Whatever happens, the original stays the same byte for byte."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from cudacanary.installers.tools import Pip
from cudacanary.repair.trials.clone import Clone, unlinks_before_writing
from support.namespace import in_a_namespace
from support.tools import CUDACANARY, must, run, valid_report, wait_for


def test_try_names_what_would_break_and_what_to_leave_out(user, either, unchanged):
    unchanged()
    done = user.run("try", either.prefix, "--", "nvidia-nccl-cu12==2.21.5")
    assert done.returncode == 1
    for words in (
        "nvidia-nccl-cu12 2.21.5 added",
        "It would break ml.",
        "overwrote libnccl.so.2",
        "leave out: nvidia-nccl-cu12",
    ):
        assert words in done.stdout
    assert ".cudacanary-" not in done.stdout
    assert either.works()
    assert not (user.state / "history.sqlite3").exists()


def test_try_passes_a_harmless_install(user, either, gpu, unchanged):
    unchanged()
    done = user.run("try", either.prefix, "--json", "--", "six")
    (report,) = valid_report(done.stdout)["environments"]
    assert (done.returncode, report["status"], report["prefix"]) == (0, "ok", str(either.prefix))
    assert report["changes"] == [{"what": "six", "before": None, "after": "1.17.0"}]


@pytest.mark.parametrize("release", ["2.12.0", "2.13.0+cpu"])
def test_try_gives_the_constraint_that_avoids_the_breakage(user, ml, unchanged, release):
    ml.install("torchvision==0.29.1")
    unchanged()
    done = user.run("try", ml.prefix, "--json", "--", f"torch=={release}")
    assert valid_report(done.stdout)["environments"][0]["constraints"] == ["torch==2.14.1"]


def test_try_tells_a_repair_from_an_install_that_changes_nothing(user, ml, unchanged):
    ml.uninstall("nvidia-cudnn-cu13")
    unchanged()
    assert "already broken, and would stay so" in user.run("try", ml.prefix, "--", "six").stdout
    assert "It would repair ml." in user.run("try", ml.prefix, "--", "nvidia-cudnn-cu13==9.24.0.1").stdout


def test_an_install_that_repairs_half_is_not_said_to_break_it(user, ml):
    ml.uninstall("nvidia-cudnn-cu13", "nvidia-nccl-cu13")
    done = user.run("try", ml.prefix, "--no-probe", "--", "nvidia-nccl-cu13==2.30.7")
    assert "already broken, and would stay so" in done.stdout


def test_try_has_nothing_to_check_when_the_install_fails(user, either, unchanged):
    unchanged()
    done = user.run("try", either.prefix, "--", "no-such-package")
    assert done.returncode == 2
    assert done.stderr.endswith("so there is nothing to check. ml is unchanged.\n")


@pytest.mark.parametrize("word", ["--user", "--target=x", "--targ", "-Ut", "--prefix", "--root", "--python", "--src"])
def test_try_refuses_an_option_that_writes_outside_the_copy(user, ml, word):
    done = user.run("try", ml.prefix, "--", word, "six")
    assert (done.returncode, "would write outside the copy" in done.stderr) == (2, True)


def test_try_refuses_a_setting_that_writes_outside_the_copy(user, ml):
    def refusal(**variables):
        return user.run("try", ml.prefix, "--no-probe", "--", "--pre", "six", env=user.variables | variables).stderr

    assert "`target` in the variable PIP_TARGET would write" in refusal(PIP_TARGET="x")
    (user.home / ".pip").mkdir()
    (user.home / ".pip/pip.conf").write_text("[install]\nuser = yes\n")
    assert f"`user` in {user.home}/.pip/pip.conf" in refusal(PIP_CONFIG_FILE="")
    assert "would write" not in refusal(PIP_CONFIG_FILE="", PIP_USER="no")
    (user.home / ".pip/pip.conf").write_text("[global]\ntarget = no\n[install]\ntarget =\n")
    assert "`target` in" in refusal(PIP_CONFIG_FILE="")
    ml.without_pip()
    with open(user.variables["UV_CONFIG_FILE"], "a") as config:
        config.write("[pip]\nprefix = 'x'\n")
    assert "`prefix` in" in refusal()


def test_links_and_variables_do_not_lead_the_installer_back(user, ml, unchanged):
    elsewhere = shutil.move(ml.site / "nvidia", user.folder / "big disk")
    (ml.site / "nvidia").symlink_to(elsewhere)
    ml.install("--target", user.folder / "extra", "six==1.16.0")
    user.variables["PYTHONPATH"] = str(user.folder / "extra")
    unchanged(elsewhere, user.folder / "extra")
    assert user.run("try", ml.prefix, "--", "nvidia-nccl-cu12==2.21.5", "six==1.17.0").returncode == 1


def test_large_binaries_are_linked_only_for_an_installer_that_unlinks(user, ml, unchanged):
    unchanged()
    clone = Clone(ml.prefix, user.folder / "copy", links_small_files=False)
    clone.make()
    site = clone.target / ml.site.relative_to(ml.prefix)
    careless = user.folder / "careless"
    careless.write_text(f"#!/bin/sh\nfor file in '{site}'/cudacanary*/*.so; do printf new > \"$file\"; done\n")
    careless.chmod(0o755)
    for python, unlinks in ((careless, False), (clone.target / "bin/python", True)):
        assert unlinks_before_writing(Pip(str(python)), site, user.folder, user.variables, user.home) == unlinks
    assert [(site / name).samefile(ml.site / name) for name in ("big.so", "torch/__init__.py")] == [True, False]
    clone.unshare()
    assert not (site / "big.so").samefile(ml.site / "big.so")


def test_the_copys_scripts_run_the_copy(user, toys):
    clone = Clone(toys / "ml", user.folder / "copy", links_small_files=False)
    clone.make()
    assert str(clone.target) in must([clone.target / "bin/pip", "--version"])


def test_try_refuses_where_pip_could_uninstall_from_outside_the_copy(user, ml):
    ml.install("--target", user.folder / "extra", "six==1.16.0")
    (ml.site / "extra.pth").write_text(f"{user.folder}/extra")
    (ml.prefix / "pyvenv.cfg").unlink()
    (ml.prefix / "conda-meta").mkdir()
    assert "which pip could uninstall from there" in user.run("try", ml.prefix, "--", "six==1.17.0").stderr


def test_an_error_that_only_the_probe_finds_is_not_blamed_on_the_install(user, ml):
    ml.install("typing-extensions==4.15.0")
    assert "already broken" in user.run("try", ml.prefix, "--", "six").stdout


def test_try_refuses_without_room_for_the_copy(user, ml):
    for name in ("drive", "state"):
        (user.folder / name).mkdir()
    script = "mount -t tmpfs -o size=48m tmpfs drive; cp -a ml drive; mount -t tmpfs -o size=9m tmpfs state"
    done = run([*in_a_namespace(script), *CUDACANARY, "try", "drive/ml", "six"], env=user.variables, cwd=user.folder)
    assert done.returncode == 2
    assert re.search(r"the copy needs \d+ MB in .*, which has \d+ MB. ml is unchanged", done.stderr), done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_run_that_is_ended_leaves_no_copy(user, ml, unchanged, number):
    unchanged()
    os.mkfifo(user.folder / "never")
    argv = [*CUDACANARY, "try", ml.prefix, "--", "-r", user.folder / "never"]
    argv[:0] = ["env", "--default-signal=INT"]  # tests that a script runs in the background would pass on SIG_IGN
    process = subprocess.Popen(argv, env=user.variables, stderr=subprocess.PIPE, text=True, start_new_session=True)
    wait_for(lambda: "installing" in process.stderr.readline())
    os.killpg(process.pid, number)
    process.communicate(timeout=30)
    assert bool(list(user.state.glob(".try/.cudacanary-*"))) == (number == signal.SIGKILL)
    must([*CUDACANARY, "try", ml.prefix, "--no-probe", "--", "six"], env=user.variables)
