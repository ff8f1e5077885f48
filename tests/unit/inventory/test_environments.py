"""Recognising environments, and their sys.path against the real interpreter's."""

import json
import os
import sys

import pytest
from uv import find_uv_bin

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment.locate import locate
from support.tools import must, require
from support.user import assert_same_sys_path


@pytest.fixture
def variables(user):
    for python in filter(os.path.exists, (sys.executable, "/usr/bin/python3")):
        tag = must([python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]).strip()
        (user.home / f".local/lib/python{tag}/site-packages").mkdir(parents=True, exist_ok=True)
    return user.variables | {"PYTHONPATH": f"{user.home}:/absent"}


@pytest.mark.parametrize("options", [[], ["--system-site-packages"], ["--copies"]])
@pytest.mark.parametrize("extra", [{}, {"PYTHONNOUSERSITE": "1"}])
def test_venv(user, variables, options, extra):
    venv = user.new_venv("venv", "--without-pip", *options)
    (venv.site / "near").mkdir()
    (venv.site / "a.pth").write_text(f"# comment\nimport sys\nnear\n/absent\n{user.folder}\n")
    assert_same_sys_path(venv.python, variables | extra)


def test_uv_venv(user, variables):
    must([find_uv_bin(), "venv", "-q", "--python", sys.executable, user.folder / "uv"])
    assert_same_sys_path(user.folder / "uv/bin/python", variables)


def test_installed_pythons(variables):
    require("/usr/bin/python3")
    for python in ("/usr/bin/python3", os.path.realpath(sys.executable)):
        assert_same_sys_path(python, variables)


def test_every_way_of_naming_an_environment(user):
    venv = user.new_venv("深度 学习 (gpu)/.venv", "--without-pip")
    (user.folder / "link").symlink_to(venv.prefix)
    ways = [venv.prefix, venv.python, venv.prefix.parent, user.folder / "link", user.folder / "link/bin/python3"]
    assert {(found.prefix, found.name) for found in map(locate, ways)} == {(venv.prefix, "深度 学习 (gpu)")}


def test_a_project_with_two_environments_asks_which(user):
    for name in ("project/a", "project/b"):
        user.new_venv(name, "--without-pip")
    with pytest.raises(CanaryError, match=r"several environments.*project/a and .*project/b"):
        locate(user.folder / "project")


def test_known_environments_are_named_active_or_on_path(user, ml):
    on_path, named = user.copy_of(ml.prefix, "on-path"), user.copy_of(ml.prefix, "named")
    user.variables |= {"VIRTUAL_ENV": str(ml.prefix), "PATH": f"{on_path.prefix}/bin:/usr/bin"}
    user.configure(f"environments = ['{named.prefix}']")
    report = json.loads(user.run("check", "--json", "--no-probe").stdout)
    assert [environment["name"] for environment in report["environments"]] == ["named", "ml", "on-path"]
    assert user.check("on-path", "--no-probe")["prefix"] == str(on_path.prefix)
