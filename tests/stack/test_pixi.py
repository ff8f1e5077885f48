"""The variables that a pixi project's manifest sets."""

import os
import re

import pytest

from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.variables.activation import activated
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import this_host
from support.tools import conda_program, must

MANIFEST = """
[activation]
scripts = ["default.sh"]
env = { V_A = "default", V_B = "default", V_LIST = "$CONDA_PREFIX/lib:$PIXI_PROJECT_ROOT/x:${V_LIST}", V_S = "table" }
[target.linux-64.activation]
env = { V_B = "linux-64", V_C = "linux-64" }
[target.unix.activation]
scripts = ["unix.sh"]
env = { V_B = "unix" }
[target.win-64.activation]
env = { V_B = "windows" }
[feature.first.activation]
scripts = ["first.sh"]
env = { V_A = "first" }
[feature.second.activation.env]
V_A = "second"
V_D = "second"
[environments]
both = ["first", "second"]
alone = { features = ["second"], no-default-feature = true }
"""
WORKSPACE = '[workspace]\nname = "work"\nchannels = []\nplatforms = ["linux-64", "linux-aarch64", "win-64"]\n'


@pytest.fixture(params=["pixi.toml", "pyproject.toml"])
def work(request, user):
    (folder := user.folder / "work").mkdir()
    text = WORKSPACE + MANIFEST
    if request.param == "pyproject.toml":
        text = re.sub(r"(?m)^\[", "[tool.pixi.", text)
    (folder / request.param).write_text(text)
    for name in ("default", "unix", "first"):
        (folder / f"{name}.sh").write_text(f"export V_S=script\nexport V_RAN=$V_RAN,{name}\n")
    return folder


def ours(user, work, name):
    prefix = work / ".pixi/envs" / name
    for part in ("conda-meta", "bin", "lib/python3.11/site-packages"):
        (prefix / part).mkdir(parents=True, exist_ok=True)
    (prefix / "bin/python").touch()
    found = activated(locate(prefix), user.variables | {"V_LIST": "old"}, this_host(), Disk(), run_scripts=True)
    return {name: value for name, value in found.items() if name.startswith("V_")}


def test_the_tables_are_merged(user, work):
    found = ours(user, work, "both")
    assert found["V_LIST"] == f"{work}/.pixi/envs/both/lib:{work}/x:old"
    assert [found[name] for name in ("V_A", "V_B", "V_S", "V_RAN")] == ["first", "unix", "table", ",first,unix"]
    assert ours(user, work, "alone") == {"V_A": "second", "V_D": "second", "V_LIST": "old"}


def test_the_projects_scripts_are_not_run(user, work):
    (work / "unix.sh").write_text(f"touch {work}/ran\n")
    assert ours(user, work, "default")["V_A"] == "default"
    assert not (work / "ran").exists()


@pytest.mark.parametrize("text", ["[activation", "activation = 3", "[activation]\nenv = { V_A = 1 }", "tool = 1"])
def test_a_manifest_that_pixi_would_refuse_sets_nothing(user, work, text):
    next(work.glob("*.toml")).write_text(text)
    assert ours(user, work, "default") == {"V_LIST": "old"}


@pytest.mark.full
@pytest.mark.parametrize("work", ["pixi.toml"], indirect=True)
@pytest.mark.parametrize("name", ["default", "both", "alone"])
def test_the_real_pixi_agrees(user, work, name):
    variables = user.variables | {"V_LIST": "old"}
    lines = must([conda_program("pixi", "pixi"), "run", "-e", name, "env"], cwd=work, env=variables).split(os.linesep)
    assert ours(user, work, name) == dict(line.split("=", 1) for line in lines if line.startswith("V_"))
