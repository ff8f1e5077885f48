"""The variables of a new terminal, from real shells."""

import shutil

import pytest
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.variables import login
from cudacanary.inventory.variables.activation import activated
from cudacanary.inventory.variables.login import apply_assignments, login_variables
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import this_host
from support.tools import must, require


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        pytest.param(
            "bash", ".bashrc", "[[ $- == *i* ]] || return\necho banner\nexport CUDA_HOME='/a b\nc'", id="bashrc"
        ),
        pytest.param("bash", ".bash_profile", "export CUDA_HOME='/a b\nc'", id="bash_profile"),
        pytest.param("dash", ".profile", "export CUDA_HOME='/a b\nc'", id="dash"),
        pytest.param("zsh", ".zshrc", "echo banner\nexport CUDA_HOME='/a b\nc'", id="zsh"),
        pytest.param("fish", ".config/fish/config.fish", "echo banner\nset -gx CUDA_HOME '/a b\nc'", id="fish"),
    ],
)
def test_each_shell_gives_its_exports_and_drops_stale_ones(user, name, file, text):
    require(name)
    path = user.home / file
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    own, disk = user.variables | {"SHELL": shutil.which(name), "LD_LIBRARY_PATH": "/stale"}, Disk()
    found = login_variables(this_host(), own, disk)
    assert (found["CUDA_HOME"], found.get("LD_LIBRARY_PATH"), found.get("LD_PRELOAD")) == ("/a b\nc", None, None)
    assert str(path) in disk.footprint.stamps


def test_sourced_files_are_in_the_footprint_even_before_they_exist(user):
    (user.home / ".bashrc").write_text('[ -f ~/.cuda ] && . "$HOME/.cuda"\n# source ~/.not\n')
    disk = Disk()
    login_variables(this_host(), user.variables, disk)
    assert f"{user.home}/.not" not in disk.footprint.stamps
    assert not disk.footprint.moved()
    (user.home / ".cuda").touch()
    assert disk.footprint.moved()


@pytest.mark.parametrize(
    ("text", "words"),
    [pytest.param("sleep 99", "hung", id="hangs"), pytest.param("exit 3", "exited with status 3", id="exits")],
)
def test_a_shell_that_fails_is_an_error(user, monkeypatch, text, words):
    monkeypatch.setattr(login, "_TIME_LIMIT_S", 1)
    (user.home / ".bashrc").write_text(f'[ -n "${login.MARKER}" ] && {text}')
    with pytest.raises(CanaryError, match=words):
        login_variables(this_host(), user.variables, Disk())


@pytest.mark.parametrize(
    "line",
    [
        "export X=$A/lib:${B}",
        'export X="/new${X:+:$X}"',
        "export X=/new${A:+:${A}}  # comment",
        "export X='$A'",
        "export X=${B:-/default}",
    ],
)
def test_plain_assignments_read_as_bash_reads_them(line):
    variables = {"A": "/a"}
    assert apply_assignments(line, variables)["X"] == must(
        ["/bin/bash", "-c", f'{line}\nprintf %s "$X"'], env=variables
    )


def test_conda_scripts_run_only_when_allowed(user):
    script = user.folder / "env/etc/conda/activate.d/a.sh"
    script.parent.mkdir(parents=True)
    script.write_text('export CUDA_HOME=$(dirname "$CONDA_PREFIX")\n')
    environment = Environment(user.folder / "env", user.folder / "env/bin/python", "conda", "3.11")
    ran, read = (activated(environment, user.variables, this_host(), Disk(), run_scripts=r) for r in (True, False))
    assert (ran["CUDA_HOME"], read.get("CUDA_HOME")) == (str(user.folder), None)


@pytest.mark.parametrize(("place", "expected"), [("desktop", None), ("Slurm job", "3"), ("container", "1")])
def test_a_new_terminal_keeps_the_variables_that_no_start_up_file_sets(user, place, expected):
    (user.folder / "proc/1").mkdir(parents=True)
    (user.folder / "proc/1/environ").write_text("CUDA_VISIBLE_DEVICES=1\0HOME=/root\0")
    (user.folder / (".dockerenv" if place == "container" else "other")).touch()
    own = user.variables | {"CUDA_VISIBLE_DEVICES": "3"} | ({"SLURM_JOB_ID": "7"} if place == "Slurm job" else {})
    variables = login_variables(replace(this_host(), root=user.folder), own, Disk())
    assert (variables.get("CUDA_VISIBLE_DEVICES"), variables["HOME"]) == (expected, str(user.home))
