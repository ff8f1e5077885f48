"""The script that runs in a watched interpreter."""

import ast
import runpy
from pathlib import Path

import pytest

from cudacanary.frameworks import FRAMEWORKS, known_answers
from cudacanary.model.finding import Step
from cudacanary.probes.session import failure_from
from cudacanary.tracebacks.chains import chain_from_record
from cudacanary.tracebacks.reading import has_symptom
from support.tools import SCRIPTS

FOLDER = Path(known_answers.__file__).parent
SCRIPT = SCRIPTS / "run_steps.py"
RUN_THERE = [
    SCRIPT,
    SCRIPTS / "guard.py",
    SCRIPTS / "try_imports.py",
    FOLDER / "known_answers.py",
    *(FOLDER / name / "probe.py" for name in FRAMEWORKS),
]


@pytest.mark.parametrize("file", RUN_THERE, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_what_runs_in_a_watched_interpreter_parses_as_python_3_5(file):
    tree = ast.parse(file.read_text(), feature_version=(3, 5))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.JoinedStr | ast.AnnAssign)]


def test_the_known_answers_would_expose_a_transposed_or_idle_result():
    answers = known_answers.KnownAnswers()
    product = answers.product()
    assert product != [list(column) for column in zip(*product, strict=True)]
    assert len(set(known_answers.flat(product))) > 10
    assert len(set(known_answers.flat(answers.convolution()))) > 10
    with pytest.raises(ArithmeticError):
        answers.check_matmul([[float("nan"), *product[0][1:]], *product[1:]])


@pytest.mark.parametrize(
    ("message", "headline", "gpu_unavailable"),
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
def test_the_cause_is_dug_out_of_a_long_message(message, headline, gpu_unavailable):
    chain = chain_from_record(runpy.run_path(str(SCRIPTS / "guard.py"))["describe"](RuntimeError(message))["error"])
    assert str(failure_from(Step.GPU, chain).error) == f"RuntimeError: {headline}"
    assert has_symptom(chain[0].text, "out-of-memory") == gpu_unavailable


def test_every_error_that_a_pasted_traceback_quotes_is_part_of_the_chain():
    describe = runpy.run_path(str(SCRIPTS / "guard.py"))["describe"]
    root, fallback = ImportError("DLL load failed"), ModuleNotFoundError("No module named '_pywrap'")
    outer = ImportError(f"Traceback (most recent call last):\n{root}\n{fallback}")
    outer.__context__, fallback.__context__, root.__context__ = fallback, root, KeyError("unrelated")
    assert chain_from_record(describe(outer)["error"])[0].text == "ImportError: DLL load failed"
