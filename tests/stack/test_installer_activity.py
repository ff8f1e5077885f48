"""Real installers, held in mid-run by a requirements file that is a pipe."""

import contextlib
import os
import subprocess
import sys

import pytest
from uv import find_uv_bin

from cudacanary.installers.activity import is_being_installed, running_installers
from support.tools import wait_for


@pytest.mark.parametrize(
    ("command", "activate", "writes"),
    [
        pytest.param("{prefix}/bin/python -m pip install", False, True, id="python -m pip"),
        pytest.param("{prefix}/bin/pip install --upgrade", False, True, id="pip script"),
        pytest.param("project/.venv/bin/python -I -m pip uninstall -y", False, True, id="relative path"),
        pytest.param("python -m pip install", True, True, id="activated pip"),
        pytest.param("{uv} pip install --python {prefix}", False, True, id="uv with --python"),
        pytest.param("{uv} pip install", True, True, id="activated uv"),
        pytest.param("{prefix}/bin/python -m pip download", False, False, id="only a download"),
    ],
)
def test_an_installer_is_tied_to_its_own_environment(user, ml, command, activate, writes):
    target = user.copy_of(ml.prefix, "project/.venv")
    script = (target.prefix / "bin/pip").read_text().split("\n", 1)[1]
    (target.prefix / "bin/pip").unlink()
    (target.prefix / "bin/pip").write_text(f"#!{target.python}\n{script}")
    (target.prefix / "bin/pip").chmod(0o755)
    if activate:
        user.variables |= {"VIRTUAL_ENV": str(target.prefix), "PATH": str(target.python.parent)}
    os.mkfifo(user.folder / "requirements.txt")
    argv = [*command.format(prefix=target.prefix, uv=find_uv_bin()).split(), "-q", "-r", "requirements.txt"]
    with subprocess.Popen(argv, env=user.variables, cwd=user.folder) as installer:
        with open(user.folder / "requirements.txt", "w"):
            seen = is_being_installed(target.prefix), is_being_installed(ml.prefix)
        installer.kill()
    assert seen == (writes, False)
    wait_for(lambda: not is_being_installed(target.prefix))


@pytest.mark.parametrize(("words", "vouches"), [("sync", True), ("python install 3.12", False), ("self update", False)])
def test_only_a_command_that_changes_the_projects_environment_vouches_for_it(tmp_path, words, vouches):
    (script := tmp_path / "poetry").write_text("input()")
    argv = [sys.executable, script, *words.split()]
    with subprocess.Popen(argv, cwd=tmp_path, env={}, stdin=subprocess.PIPE) as process:
        (activity,) = wait_for(lambda: [each for each in running_installers() if each.project == tmp_path])
        process.communicate(b"\n")
    assert activity.trusted_prefixes == ((tmp_path / ".venv",) if vouches else ())


@contextlib.contextmanager
def waiting(folder, tool, *words):
    """A program of that name, which does nothing until the block ends."""
    (script := folder / tool).write_text("print(flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script, *words], cwd=folder, env={}, **pipes) as process:
        process.stdout.readline()
        yield
        process.communicate(b"\n")


@pytest.mark.parametrize(
    ("tool", "apart"), [("poetry", "work-Qx_1bZ-k-py3.11"), ("pdm", "work-Qx_1bZ-k-3.11"), ("pipenv", "work-Qx_1bZ-k")]
)
def test_a_project_manager_is_at_work_in_its_venv_or_in_one_that_it_has_named(tmp_path, tool, apart):
    prefixes = [tmp_path / ".venv", tmp_path / "envs" / apart, tmp_path / "other/.venv", tmp_path / "envs/ml"]
    with waiting(tmp_path, tool, "install"):
        assert list(map(is_being_installed, prefixes)) == [True, True, False, False]


def test_pixi_run_is_an_installer_for_as_long_as_its_marker_says_so(tmp_path):
    (marker := tmp_path / ".pixi/envs/default/conda-meta/.pixi-environment-fingerprint").parent.mkdir(parents=True)
    marker.write_text("pixi:installing!")
    assert not is_being_installed(marker.parents[1])  # a pixi that was killed leaves it behind
    with waiting(tmp_path, "pixi", "run", "train"):
        assert is_being_installed(marker.parents[1])
        marker.write_text("0123456789abcdef")
        assert not is_being_installed(marker.parents[1])
