"""What is taken from a .env, and what never is."""

import pytest

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.variables.activation import launch_variables
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import Host


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("export CUDA_VISIBLE_DEVICES=-1 HF_TOKEN=hf_1", {"CUDA_VISIBLE_DEVICES": "-1"}, id="same line"),
        pytest.param("LIBS=/x\nPATH=${LIBS}/bin:$PATH", {"PATH": "/x/bin:$PATH"}, id="made from a path"),
        pytest.param("TOKEN=hf_1\nPYTHONPATH=/x/${TOKEN}", {}, id="made from anything else"),
        pytest.param('PYTHONPATH="/x\nTOKEN=hf_1\nOTHER="y"', {}, id="open quote"),
        pytest.param("PYTHONPATH=/my code  # a comment", {"PYTHONPATH": "/my code"}, id="a space"),
    ],
)
def test_only_steering_variables_are_taken(tmp_path, text, expected):
    (tmp_path / ".env").write_text(text)
    environment = Environment(tmp_path / ".venv", tmp_path / ".venv/bin/python", "venv", "3.11")
    found = launch_variables(environment, tmp_path, Host("linux", "x86_64", tmp_path), {"HOME": str(tmp_path)}, Disk())
    assert found.get(tmp_path / ".env", {}) == expected
