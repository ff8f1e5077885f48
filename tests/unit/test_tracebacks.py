"""Reading errors. The texts are made up, in the forms that the frameworks and the shells give."""

import re
import sys
import time

import pytest

from cudacanary.explaining.matching import CAUSES
from cudacanary.model.finding import Area
from cudacanary.text import decoded
from cudacanary.tracebacks.reading import exception_in, read_error, symptoms
from support.pasting import mangled
from support.tools import run

SITE = r"C:\Users\Jo Bloggs\miniconda3\envs\experiments-with-a-long-name\lib\site-packages"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def traceback(error, *files):
    frames = (f'  File "{file}", line 3, in <module>\n    import something\n' for file in ("train.py", *files))
    return f"Traceback (most recent call last):\n{''.join(frames)}{error}\n"


@pytest.mark.parametrize("words", ["找不到指定的模块。", "Das angegebene Modul wurde nicht gefunden."])
def test_the_root_cause_of_a_chain_is_read_in_any_language_and_form(words):
    file = rf"{SITE}\tensorflow\python\__init__.py"
    inner = traceback(f"ImportError: DLL load failed while importing _pywrap: {words}", file)
    inner += HANDLING + traceback("ModuleNotFoundError: No module named '_fallback'", file)
    for form, data in mangled(inner + HANDLING + traceback(f"ImportError: {inner}", file)).items():
        error = read_error(decoded(data))
        assert (error.symptom.key, error.module) == ("dll-does-not-load", "_pywrap"), form
        assert [re.sub(r"[\\ ]", "", site) for site in error.sites] == [re.sub(r"[\\ ]", "", SITE)], form


TORCH = "/env/lib/python3.12/site-packages/torch/__init__.py"
NO_KERNEL = traceback("RuntimeError: CUDA error: no kernel image is available for execution on the device")
NOISE = "W dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'\n"
LAUNCHER = """Traceback (most recent call last):
  File "/env/lib/python3.12/site-packages/torch/distributed/run.py", line 9, in run
    launch()
torch.distributed.elastic.multiprocessing.errors.ChildFailedError: train.py FAILED
"""


@pytest.mark.parametrize(
    ("text", "symptom"),
    [
        (NO_KERNEL + LAUNCHER, "no-kernel"),
        (NO_KERNEL + traceback("KeyError: 'lr'"), None),
        (traceback("KeyError: 'lr'") + HANDLING + NO_KERNEL, "no-kernel"),
        (traceback(f"ImportError: cannot import name 'OutOfMemoryError' from 'torch' ({TORCH})"), "failed-import"),
        (traceback("torch.OutOfMemoryError: CUDA out of memory"), "out-of-memory"),
        (traceback("RuntimeError: CUDA error: all CUDA-capable devices are busy or unavailable"), "gpu-busy"),
        (NOISE, "missing-library"),
        (NOISE + traceback("KeyError: 'lr'") + NOISE, None),
        (traceback("RuntimeError: CUDA error: CUBLAS_STATUS_NOT_SUPPORTED"), "gpu-call-fails"),
        (traceback("TypeError: expected str", TORCH), "failed-import"),
        (traceback("KeyboardInterrupt", TORCH), None),
        (traceback("ImportError: cannot import name 'fit' from 'utils' (/home/me/utils.py)"), None),
        (traceback(f"ImportError: cannot import name 'six' from 'torch' ({TORCH})"), "failed-import"),
        (
            traceback("ImportError:\n\nPLEASE READ THIS\n\nOriginal error: libm.so.6: GLIBC_2.38' not found"),
            "old-system-library",
        ),
        (traceback("OSError: libcudnn.so.9: 无法打开共享对象文件", TORCH), "missing-library"),
        (
            traceback("OSError: [WinError 1114] Eine DLL-Initialisierungsroutine ist fehlgeschlagen."),
            "dll-does-not-start",
        ),
    ],
    ids=range(16),
)
def test_the_error_that_matters_is_picked(text, symptom):
    found = read_error(text).symptom
    assert (found and found.key) == symptom


@pytest.mark.parametrize(
    ("code", "headline"),
    [
        ("class DistributionNotFound(Exception): ...\nraise DistributionNotFound('six')", "DistributionNotFound: six"),
        ("class Stop(Exception): ...\nraise Stop", "Stop"),
        ("import struct; struct.pack('x', 1)", "error: pack expected 0 items for packing (got 1)"),
        ("raise ValueError(\n    'no KeyError: here'\n    ' at all'\n)", "ValueError: no KeyError: here at all"),
        ("raise ImportError('\\nit needs a backend\\nor another')", "ImportError: it needs a backend"),
        (
            "class Model:\n  def __init__(self): import absent\n  def __del__(self): self.handle\nModel()",
            "ModuleNotFoundError: No module named 'absent'",
        ),
    ],
    ids=["any name", "no message", "lower case", "raise on several lines", "message on the next line", "destructor"],
)
@pytest.mark.parametrize("prefix", ["", "[rank0]: "])
def test_the_exception_of_a_real_run_is_found(tmp_path, code, headline, prefix):
    (tmp_path / "train.py").write_text(code)
    output = "".join(prefix + line for line in run([sys.executable, tmp_path / "train.py"]).stderr.splitlines(True))
    raised, frames = exception_in(output)
    assert (raised.headline, frames[0].path) == (headline, str(tmp_path / "train.py"))


def test_a_traceback_in_a_json_log_is_read():
    text = traceback("OSError: [WinError 126]", rf"{SITE}\torch\__init__.py")
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    assert read_error(f'{{"level": "error", "message": "{escaped}"}}').sites == [SITE]


def test_the_mark_of_a_long_path_is_not_taken_for_a_share():
    assert read_error(traceback("OSError: [WinError 126]", rf"\\?\{SITE}\torch\__init__.py")).sites == [SITE]


def test_each_likely_cause_has_its_sentence():
    assert {kind for symptom in symptoms().values() for kind in symptom.likely} == CAUSES.keys()
    assert {area for symptom in symptoms().values() for area in symptom.areas} <= Area.__members__.keys()


@pytest.mark.parametrize(
    "piece", ["Aa", "> ", "\x1b]", "/site-packages", "a.py:1 ", "AnError: ", "not load ", "symbol "]
)
def test_the_time_grows_only_with_the_length_of_hostile_text(piece):
    def seconds(size):
        start = time.process_time()
        read_error(piece * (size // len(piece)))
        return time.process_time() - start

    assert seconds(1 << 17) < 24 * seconds(1 << 14) + 0.1
