"""The script that runs in a watched interpreter."""

import ast
import runpy

import pytest

from cudacanary.probes.framework_run import SCRIPT
from cudacanary.probes.scripts import run_steps as script


def test_the_script_parses_as_python_3_5():
    tree = ast.parse(SCRIPT.read_text(), feature_version=(3, 5))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr | ast.AnnAssign)]


def test_the_known_answers_would_expose_a_transposed_or_idle_result():
    product = script.exact_product()
    assert product != [list(column) for column in zip(*product, strict=True)]
    assert len(set(script.flat(product))) > 10
    assert len(set(script.flat(script.exact_convolution()))) > 10
    with pytest.raises(ArithmeticError):
        script.compare("product", [float("nan")], [1.0])


@pytest.mark.parametrize(
    ("message", "headline", "crowded_out"),
    [
        pytest.param(
            "Graph execution error:\n\n  File 'x'\nNode: 'MatMul'\nOOM when allocating\nRESOURCE_EXHAUSTED",
            "OOM when allocating",
            True,
            id="TensorFlow",
        ),
        pytest.param(
            "\n=====\nFailed to import CuPy.\n\nOriginal error:\n  ImportError: libcudart\n=====",
            "ImportError: libcudart",
            False,
            id="CuPy",
        ),
        pytest.param(
            f"{'void onnxruntime::Call() ' * 40}CUDA failure 2: out of memory ; GPU=0",
            "CUDA failure 2: out of memory",
            True,
            id="ONNX Runtime",
        ),
    ],
)
def test_the_cause_is_dug_out_of_a_long_message(message, headline, crowded_out):
    event = runpy.run_path(str(SCRIPT))["described"](RuntimeError(message))
    assert (event["error"], event["crowded_out"]) == (f"RuntimeError: {headline}", crowded_out)
