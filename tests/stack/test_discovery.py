"""Finding environments, and which of them may have their code run."""

import json
import sys

import pytest
from uv import find_uv_bin

from support.native import library
from support.tools import conda_create, must, require_downloads, valid_report
from support.toy_pc import write
from support.user import Venv, assert_same_sys_path

PLACES = {
    ".local/miniconda3/envs/a": "conda",
    ".conda/envs/b": "conda",
    ".local/share/mamba/envs/c": "conda",
    "../listed/d": "conda",
    "../from-condarc/e": "conda",
    "../from-flow-list/f": "conda",
    ".pixi/envs/g": "pixi",
    ".pyenv/versions/h": "pyenv",
    ".local/share/uv/tools/i": "uv",
    ".local/share/pipx/venvs/j": "pipx",
    "../poetry-cache/virtualenvs/k": "Poetry",
    ".local/share/hatch/env/virtual/project/hash/l": "Hatch",
    ".local/share/virtualenvs/m": "Pipenv",
    "../workon/n": "virtualenvwrapper",
    "../kernel/o": "Jupyter",
    "work/team/p/.venv": "project folder",
    "work/q/.pixi/envs/default": "project folder",
    "../data/1/2/3/r/venv": "project folder",
}
NOT_LOOKED_IN = ["1/2/3/4/too-deep", "work/node_modules/x", ".cache/y", "../elsewhere/z", "work/archive/old"]


def test_every_place_is_searched_and_no_interpreter_is_run(user, ml):
    for place in (*PLACES, *NOT_LOOKED_IN):
        python = user.copy_of(ml.prefix, f"home/{place}").python
        python.unlink()
        python.write_text(f"#!/bin/sh\ntouch {user.folder}/ran\n")
        python.chmod(0o755)
    user.new_venv("home/work/no-framework/.venv", "--without-pip")
    (user.home / "work/loop").symlink_to(user.folder)
    write(user.home / ".conda/environments.txt", f"{user.folder}/listed/d\n/deleted\n")
    write(
        user.home / ".condarc", f"envs_dirs:\n  # big disk\n  - '{user.folder}/from-condarc'  # x\nchannels:\n  - a\n"
    )
    write(user.home / ".mambarc", "envs_dirs: [/nowhere, $HOME/../from-flow-list]\n")
    write(user.home / ".config/pypoetry/config.toml", f"cache-dir = '{user.folder}/poetry-cache'")
    kernels = user.home / ".local/share/jupyter/kernels"
    write(kernels / "good/kernel.json", json.dumps({"argv": [f"{user.folder}/kernel/o/bin/python"]}))
    write(kernels / "bad/kernel.json", '{"argv": 3')
    user.variables["WORKON_HOME"] = str(user.folder / "workon")
    user.configure(f"project_roots = ['{user.folder}/data']\nignore = ['~/work/archive']")
    found = {name: entry["source"] for name, entry in user.listed().items()}
    assert found == dict(zip("abcdefghijklmnopqr", PLACES.values(), strict=True))
    assert not (user.folder / "ran").exists()


@pytest.mark.full
def test_real_venv_uv_and_micromamba_environments_are_found(user, ml):
    require_downloads("50 MB")
    user.new_venv("home/projects/plain/venv")
    must([find_uv_bin(), "venv", "-q", "--python", sys.executable, user.home / "projects/fast/.venv"])
    conda_create(user.folder / "far/away", f"python=3.{sys.version_info.minor}", env=user.variables)
    prefixes = {"plain": "home/projects/plain/venv", "fast": "home/projects/fast/.venv", "away": "far/away"}
    assert user.listed() == {}
    for prefix in prefixes.values():
        environment = Venv(user.folder / prefix, user.variables)
        environment.install("torch==2.14.1")
        assert_same_sys_path(environment.python, user.variables)
    assert {name: entry["prefix"] for name, entry in user.listed().items()} == {
        name: str(user.folder / prefix) for name, prefix in prefixes.items()
    }


def test_code_in_a_project_folder_runs_only_after_add(user, ml, gpu):
    cloned, marker = user.copy_of(ml.prefix, "home/cloned/.venv"), user.folder / "ran"
    source = f'__attribute__((constructor)) void run(void) {{ creat("{marker}", 0600); }}'
    script = cloned.prefix / "bin/activate"
    script.unlink()
    script.write_text(f"export LD_PRELOAD={library(cloned.prefix / 'hook.so', source, needs=['-lc'])}\n")

    def check_all():
        (report,) = valid_report(user.run("check", "--json").stdout)["environments"]
        return report["status"], report["needs_adding"], marker.exists()

    assert check_all() == ("unverified", True, False)
    user.run("add", "cloned")
    assert check_all() == ("ok", False, True)


@pytest.mark.parametrize(
    ("policy", "statuses"),
    [
        pytest.param("trusted", ["ok"] * 2, id="trusted"),
        pytest.param("named", ["ok", "unverified"], id="named"),
        pytest.param("never", ["unverified"] * 2, id="never"),
    ],
)
def test_the_probe_setting_decides_whose_code_runs(user, ml, gpu, policy, statuses):
    user.copy_of(ml.prefix, "home/.virtualenvs/managed")
    user.configure(f"probe = '{policy}'\nenvironments = ['{ml.prefix}']")
    assert [entry["status"] for entry in valid_report(user.run("check", "--json").stdout)["environments"]] == statuses
    assert user.check("managed")["status"] == "ok"


def test_remove_hides_a_discovered_environment_and_add_brings_it_back(user, ml):
    user.copy_of(ml.prefix, "home/.virtualenvs/one [1]")
    assert user.run("list").stdout.split("  ")[:3] == ["one [1]", "not checked", "PyTorch 2.14.1 (CUDA 13.0)"]
    user.run("remove", "one [1]")
    assert user.listed() == {}
    user.run("add", "one [1]")
    assert user.listed()["one [1]"]["source"] == "settings"


def test_known_environments_are_named_active_or_on_path(user, ml):
    on_path, named = user.copy_of(ml.prefix, "on-path"), user.copy_of(ml.prefix, "named")
    user.variables |= {"VIRTUAL_ENV": str(ml.prefix), "PATH": f"{on_path.prefix}/bin:/usr/bin"}
    user.configure(f"environments = ['{named.prefix}']")
    report = json.loads(user.run("check", "--json", "--no-probe").stdout)
    assert [environment["name"] for environment in report["environments"]] == ["named", "ml", "on-path"]
    assert user.check("on-path", "--no-probe")["prefix"] == str(on_path.prefix)
