"""The tests of gpu/, run on the stand-in driver and the toy stack, so that they work when a real GPU turns up."""

import json
import os
import sys
from pathlib import Path

import pytest

from support.tools import must


@pytest.mark.full
def test_the_gpu_tests_pass_on_the_stand_in(user, ml, standin_driver):
    variables = os.environ | {"LD_LIBRARY_PATH": str(standin_driver), "STANDIN_JOB": str(user.folder / "job")}
    variables |= {
        "CUDACANARY_TEST_ENVS": str(ml.prefix),
        "CUDACANARY_TEST_ANSWERS": str(saved := user.folder / "saved"),
    }
    variables.pop("PYTEST_ADDOPTS", None)
    tests = Path(__file__).parents[1] / "gpu"
    output = must([sys.executable, "-m", "pytest", "-n2", "--basetemp", user.folder / "runs", tests], env=variables)
    assert ("6 passed" in output, json.loads(saved.read_text())["busy"]["devices"][0]["utilization"]) == (True, 97)
