"""Finding environments, and which of them may have their code run."""

import json
import sys

import pytest
from uv import find_uv_bin

from cudacanary.discovery import projects
from cudacanary.discovery.search import FRAMEWORK_FOLDER, discover
from cudacanary.frameworks import RECIPES
from cudacanary.system.host import Host
from cudacanary.system.settings import Settings
from support.native import library
from support.tools import conda_create, must, require_downloads, valid_report
from support.toy_pc import Pc, torch, write
from support.user import Venv, assert_same_sys_path

PLACES = {
    "miniconda3/envs/a": "conda",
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


def test_real_venv_uv_and_micromamba_environments(user, ml):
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
    ("policy", "statuses"), [("trusted", ["ok"] * 2), ("named", ["ok", "unverified"]), ("never", ["unverified"] * 2)]
)
def test_the_probe_policy(user, ml, gpu, policy, statuses):
    user.copy_of(ml.prefix, "home/.virtualenvs/managed")
    user.configure(f"probe = '{policy}'\nenvironments = ['{ml.prefix}']")
    assert [entry["status"] for entry in valid_report(user.run("check", "--json").stdout)["environments"]] == statuses
    assert user.check("managed")["status"] == "ok"


def test_remove_hides_a_discovered_one_and_add_brings_it_back(user, ml):
    user.copy_of(ml.prefix, "home/.virtualenvs/one [1]")
    assert user.run("list").stdout.split("  ")[:3] == ["one [1]", "not checked", "PyTorch 2.14.1 (CUDA 13.0)"]
    user.run("remove", "one [1]")
    assert user.listed() == {}
    user.run("add", "one [1]")
    assert user.listed()["one [1]"]["source"] == "settings"


def test_the_search_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(projects, "FOLDER_LIMIT", 50)
    for number in range(200):
        (tmp_path / f"{number}/inner").mkdir(parents=True)
    assert len(discover(Host("linux", "x86_64", tmp_path), [{"HOME": str(tmp_path)}], Settings()).wide.stamps) == 50


def test_a_portable_python_with_a_pth_file(tmp_path):
    pc = Pc(tmp_path)
    embedded = pc.python("ComfyUI_windows_portable/python_embeded", "3.11")
    torch(embedded, "2.5.1+cu121", "12.1")

    def found(lines):
        write(embedded / "python311._pth", lines)
        return [known.name for known in discover(Host("windows", "AMD64", tmp_path), [pc.variables], Settings()).wanted]

    assert found("python311.zip\n.\n#import site\n") == []
    assert found("python311.zip\n.\nimport site\n") == found("Lib\\site-packages\n") == ["ComfyUI_windows_portable"]


def test_the_quick_sign_knows_every_framework():
    assert all(FRAMEWORK_FOLDER.fullmatch(recipe.name) for recipe in RECIPES)
