"""Which folder is the project, and which of its import lines count."""

import json

import pytest

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.project import Project, sources
from cudacanary.inventory.project.locate import project_folder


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
        "c.py": "# 训练\nimport four\n".encode("gbk"),
        "d.py": "from five import (\n    x,\n)\nprint 'Python 2'\n",
    }
    assert list(imports_of(tmp_path, files)) == ["one", "two", "three", "four", "five:x"]


def test_what_lies_beyond_a_limit_or_is_no_notebook_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "FILE_LIMIT", 2)
    files = {"a.ipynb": "{", "b.py": "import b1", "c.py": "#" * (2 << 20), "d.py": "import d1", "e.py": "import e1"}
    assert list(imports_of(tmp_path, files)) == ["b1", "d1"]
    assert [path.name for path in Project(tmp_path).sources.unread] == ["a.ipynb", "c.py", "e.py"]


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
