"""Recognising environments, and their sys.path against the real interpreter's."""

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


@pytest.mark.parametrize(
    "options",
    [
        pytest.param([], id="plain"),
        pytest.param(["--system-site-packages"], id="system site"),
        pytest.param(["--copies"], id="copies"),
    ],
)
@pytest.mark.parametrize(
    "extra", [pytest.param({}, id="with user site"), pytest.param({"PYTHONNOUSERSITE": "1"}, id="no user site")]
)
def test_the_sys_path_of_a_venv_is_the_real_one(user, variables, options, extra):
    venv = user.new_venv("venv", "--without-pip", *options)
    (venv.site / "near").mkdir()
    (venv.site / "a.pth").write_text(f"# comment\nimport sys\nnear\n/absent\n{user.folder}\n")
    assert_same_sys_path(venv.python, variables | extra)


def test_the_sys_path_of_a_uv_venv_is_the_real_one(user, variables):
    must([find_uv_bin(), "venv", "-q", "--python", sys.executable, user.folder / "uv"])
    assert_same_sys_path(user.folder / "uv/bin/python", variables)


def test_the_sys_path_of_an_installed_python_is_the_real_one(variables):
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
