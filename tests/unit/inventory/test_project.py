"""Which folder is the project, and which of its import lines count."""

import json

import pytest

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.project import Project, sources
from cudacanary.inventory.project.sources import project_folder, read_sources


def imports_of(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return {each.key: each.is_wanted for each in Project(folder).imports}


def notebook(*cells):
    return json.dumps({"cells": [{"cell_type": kind, "source": source} for kind, source in cells]})


def test_guarded_imports_are_passed_over_and_those_in_functions_are_not_wanted(tmp_path):
    code = """
import a, b.c as d
from e import f, g
from h import *
from . import sibling
try:
    import guarded
except ImportError:
    import fallback
if TYPE_CHECKING:
    import typed
with suppress(ImportError):
    import suppressed
def later():
    import lazy, a
if __name__ == "__main__":
    import main
"""
    wanted = dict.fromkeys(["a", "b.c", "e:f", "e:g", "h", "main"], True)
    assert imports_of(tmp_path, {"train.py": code}) == wanted | {"lazy": False}


def test_the_projects_own_modules_and_the_code_that_is_installed_in_it_do_not_count(tmp_path):
    files = {
        "train.py": "import helpers, datasets.mine, pkg, transformers",
        "helpers.py": "",
        "datasets/__init__.py": "",
        "src/pkg/__init__.py": "",
        "transformers/configs/bert.py": "",
        "custom_nodes/node/__init__.py": "import nodes_util, cv2",
        "custom_nodes/node/nodes_util.py": "",
        "venv/pyvenv.cfg": "",
        "venv/script.py": "import installed",
        ".git/hook.py": "import hidden",
    }
    assert list(imports_of(tmp_path, files)) == ["transformers", "cv2"]


def test_a_file_that_changes_sys_path_may_mean_a_module_of_the_project(tmp_path):
    files = {"train.py": "sys.path.insert(0, 'lib')\nimport hub, cv2", "lib/hub.py": ""}
    assert imports_of(tmp_path, files) == {"hub": False, "cv2": True}


def test_notebooks_and_files_as_people_save_them(tmp_path):
    files = {
        "a.ipynb": notebook(
            ("code", ["%matplotlib inline\n", "!pip install x\n", "import one"]),
            ("markdown", "import prose"),
            ("code", "%%bash\nimport screenshot.png"),
            ("code", "import two\none?"),
        ),
        "b.py": b"\xef\xbb\xbfimport three\r\n",
        "c.py": "# -*- coding: gbk -*-\nimport four  # 训练\n".encode("gbk"),
        "d.py": "from five import (\n    x,\n)\nprint 'Python 2'\n",
        "e.pyw": "import six",
    }
    assert list(imports_of(tmp_path, files)) == ["one", "two", "three", "four", "five:x", "six"]


def test_what_lies_beyond_a_limit_or_is_no_notebook_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "FILE_LIMIT", 2)
    files = {"a.ipynb": "{", "b.py": "import b1", "c.py": "#" * (2 << 20), "d.py": "import d1", "e.py": "import e1"}
    files["a.py"] = "import a1  # 没有说明编码".encode("gbk")
    assert list(imports_of(tmp_path, files)) == ["b1", "d1"]
    assert [path.name for path in Project(tmp_path).sources.unread] == ["a.ipynb", "a.py", "c.py", "e.py"]


def test_a_crowded_folder_hides_no_script_and_one_beyond_the_limit_is_named(tmp_path, monkeypatch):
    for number in range(6000):
        (tmp_path / f"{number}.jpg").touch()
    assert len(imports_of(tmp_path, {f"train{number}.py": f"import m{number}" for number in range(40)})) == 40
    monkeypatch.setattr(sources, "ENTRY_LIMIT", 100)
    assert Project(tmp_path).sources.unread == [tmp_path]


def setup_for(folder, files, key="keras"):
    """What is prepared for an import, with paths relative to the project's parent, and whether it is wanted."""
    imports_of(folder / "work", files)
    (each,) = (each for each in Project(folder / "work").imports if each.key == key)
    steps = [" ".join([step.action, step.subject.removeprefix(f"{folder}/"), step.value]) for step in each.setup]
    return [step.strip() for step in steps], each.is_wanted


@pytest.mark.parametrize(
    ("above", "steps"),
    [
        ("os.environ['BACKEND'] = 'torch'", ["set BACKEND torch"]),
        ("name = 'to' + 'rch'\nenviron.setdefault('BACKEND', name)", ["default BACKEND torch"]),
        ("from os import environ as env\nenv['BACKEND'] = 'torch'", ["set BACKEND torch"]),
        ("os.environ.update({'A': '1'}, B='2')", ["set A 1", "set B 2"]),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = str(gpu)", []),
        ("sys.path.insert(0, '../fork')", ["prepend fork"]),
        ("sys.path.append(os.path.join(os.path.dirname(os.path.abspath(__file__)), '..', 'fork'))", ["append fork"]),
        (
            "up = Path(__file__).resolve().parents[1]\nif up not in sys.path: sys.path.insert(0, str(up / 'fork'))",
            ["prepend fork"],
        ),
        ("sys.path.insert(0, str(Path(__file__).parent))", []),
        ("import torch\ntorch.backends.cudnn.benchmark = True", []),
    ],
)
def test_what_a_script_prepares_above_an_import_is_worked_out(tmp_path, above, steps):
    (tmp_path / "fork").mkdir()
    assert setup_for(tmp_path, {"train.py": f"{above}\nimport keras\nos.environ['LATE'] = '1'"}) == (steps, True)


@pytest.mark.parametrize(
    "above",
    [
        "os.environ['BACKEND'] = sys.argv[1]",
        "if fast: os.environ['BACKEND'] = 'jax'",
        "load_dotenv(override=True)",
        "sys.path.insert(0, find_fork())",
        "sys.modules['old'] = shim",
        "import numpy as np\nnp.float = float",
        "def prepare(): os.environ['A'] = '1'\nprepare()",
    ],
)
def test_after_a_preparation_that_cannot_be_worked_out_an_import_counts_only_once_it_has_worked(tmp_path, above):
    assert setup_for(tmp_path, {"train.py": f"{above}\nimport keras"}) == ([], False)


@pytest.mark.parametrize(
    "files",
    [
        {"train.py": "import config, keras", "config.py": "os.environ['BACKEND'] = 'torch'"},
        {"train.py": "os.environ['BACKEND'] = 'torch'\nimport model", "model.py": "import keras"},
        {"a.ipynb": notebook(("code", "%env BACKEND=torch"), ("code", "import keras"))},
    ],
    ids=["by its own module", "by the program that imports it", "by a notebook's magic"],
)
def test_a_variable_is_followed_through_the_project(tmp_path, files):
    assert setup_for(tmp_path, files) == (["set BACKEND torch"], True)


def test_a_dotenv_is_replayed_and_a_call_into_a_module_that_prepares_is_not(tmp_path):
    files = {"train.py": "load_dotenv()\nimport keras", ".env": "BACKEND=torch"}
    assert setup_for(tmp_path, files) == (["default BACKEND torch"], True)
    files = {"train.py": "import util\nutil.setup()\nimport keras", "util.py": "def setup(): os.environ['A'] = '1'"}
    assert setup_for(tmp_path, files) == ([], False)


@pytest.mark.parametrize(
    ("prefix", "files", "expected"),
    [
        pytest.param("work/.venv", {}, "work", id=".venv"),
        pytest.param("work/py311", {"work/train.py": ""}, "work", id="beside code"),
        pytest.param("envs/ml", {}, None, id="among others"),
        pytest.param("venv", {"notes.py": ""}, None, id="in the home folder"),
        pytest.param("work/.pixi/envs/default", {}, "work", id="pixi"),
        pytest.param("envs/ml", {"envs/ml/.project": "{}/work\n", "work/a.py": ""}, "work", id="Pipenv"),
        pytest.param(
            "pypoetry/virtualenvs/ml",
            {"pypoetry/virtualenvs/ml/lib/python3.11/site-packages/ml.pth": "{}/work/src\n", "work/poetry.lock": ""},
            "work",
            id="Poetry",
        ),
    ],
)
def test_the_project_folder(tmp_path, prefix, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    environment = Environment(tmp_path / prefix, tmp_path / prefix / "bin/python", "venv", "3.11")
    assert project_folder(environment, home=tmp_path) == (expected and tmp_path / expected)


def test_the_quick_search_for_imported_modules_parses_nothing(tmp_path):
    code = "import os, numpy as np\nfrom PIL.Image import open\nfrom . import a\nimport helper\ndef f(:\n    import cv2"
    (tmp_path / "train.py").write_text(code)
    (tmp_path / "helper.py").write_text("")
    assert read_sources(tmp_path).imported_modules == ["os", "numpy", "PIL.Image", "cv2"]
