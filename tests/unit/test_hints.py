"""What `explain` makes of the names in an error's text."""

import shlex

import pytest

from cudacanary.explaining.hints import hints_for
from cudacanary.tracebacks.reading import read_error


def raised(error, *packages, before=""):
    frames = "".join(f'  File "/v/site-packages/{name}/a.py", line 1, in f\n    f()\n' for name in packages)
    start = 'Traceback (most recent call last):\n  File "/w/t.py", line 1, in <module>\n    f()\n'
    return f"{before}\n{start}{frames}{error}\n"


NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
CASES = [
    (
        raised("ImportError: cannot import name 'HfFolder' from 'huggingface_hub' (/v/site-packages/h.py)", "gradio"),
        "huggingface-hub 1.0 removed `HfFolder`, which gradio still uses",
        "python -m pip install 'huggingface-hub<1.0'",
    ),
    (
        raised("AttributeError: `np.NaN` was removed in the NumPy 2.0 release.", "pyannote", "numpy"),
        "numpy 2.0 removed `NaN`, which pyannote",
        "python -m pip install 'numpy<2.0'",
    ),
    (
        raised("AttributeError: module 'torchaudio' has no attribute 'AudioMetaData'", "speechbrain"),
        "torchaudio 2.9 removed",
        "cudacanary advise torch 'torchaudio<2.9'",
    ),
    (
        raised("ModuleNotFoundError: No module named 'lib.old'", "app"),
        "app needs `lib.old`, which the installed lib",
        "",
    ),
    (raised("ModuleNotFoundError: No module named 'cv2'"), "opencv-python", "python -m pip install opencv-python"),
    (raised("TypeError: fit() got an unexpected keyword argument 'n'"), "`fit` does not take `n`", ""),
    (
        raised(NO_KERNEL, before="NVIDIA GeForce RTX 5070 with CUDA capability sm_120 is not compatible"),
        "RTX 5070 is newer than this build, and needs one for CUDA 12.8",
        "cudacanary advise torch --gpu 12.0",
    ),
    (
        raised(NO_KERNEL, before="Tesla P40 with CUDA capability sm_61 is not compatible"),
        "dropped the Tesla P40, which needs one for CUDA 12.9 or earlier",
        "cudacanary advise torch --gpu 6.1",
    ),
    (raised("OSError: libcudnn_ops_infer.so.8: cannot open shared object file", "ctranslate2"), "for cuDNN 8", ""),
    (
        raised("RuntimeError: Library cublas64_12.dll is not found", "whisperx"),
        "CUDA 12 and put its folder on PATH",
        "",
    ),
    (
        raised("RuntimeError: operator torchvision::nms does not exist", "timm", "torchvision", "torch"),
        "torchvision was built for another release of torch",
        "cudacanary advise torch torchvision",
    ),
    (raised("AttributeError: partially initialized module 'torch' has no attribute 'nn'"), "called torch.py", ""),
    (raised("RuntimeError: Failed to find C compiler.", "triton"), "triton compiles code while it runs", ""),
    (raised("OSError: [WinError 1455] The paging file is too small", "torch"), "fewer DataLoader workers", ""),
    (
        raised("ValueError: numpy.dtype size changed. Expected 96 from C header, got 88 from PyObject", "pandas"),
        "pandas was compiled for NumPy 1",
        "python -m pip install 'numpy<2'",
    ),
]


@pytest.mark.parametrize(("text", "words", "command"), CASES, ids=[case[1] for case in CASES])
def test_a_hint_uses_the_names_in_the_text(text, words, command):
    (hint,) = hints_for(read_error(text))
    assert (words in str(hint.message), shlex.join(hint.command)) == (True, command), hint


@pytest.mark.parametrize(
    "error",
    [
        "ModuleNotFoundError: No module named 'a_strangers_package'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
        "ImportError: cannot import name 'load' from 'utils' (/w/utils.py)",
        "AttributeError: 'NoneType' object has no attribute 'getsize'",
    ],
)
def test_an_error_that_names_nothing_known_gets_no_hint(error):
    warning = "A module that was compiled using NumPy 1.x cannot be run in NumPy 2.0.0 as it may crash."
    assert hints_for(read_error(raised(error, "whisper", before=warning))) == ()


def test_a_loggers_prefix_is_no_frame_and_a_full_line_that_ends_a_sentence_is_not_joined():
    logged = "".join(f"ERROR 01-02 [core.py:38] {line}\n" for line in raised("KeyError: 1", "vllm").splitlines())
    assert read_error(logged).raised_in.path == "/v/site-packages/vllm/a.py"
    assert read_error("x" * 119 + ".\nCould not locate cudnn64_9.dll").headline == "Could not locate cudnn64_9.dll"
