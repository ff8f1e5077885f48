"""The real frameworks, installed once in the cache. `python -m support.downloads` fetches ahead of the tests."""

import sys
from concurrent.futures import ThreadPoolExecutor

from uv import find_uv_bin

from support import wine
from support.tools import cached, conda_create, must, require_downloads, write_bytecode

_PYTHON = f"python{sys.version_info.minor}"
_TORCH = "torch==2.14.1"
# What the tests break it with.
_MISFITS = ["nvidia-nccl-cu12==2.21.5", "nvidia-cudnn-cu13==9.13.0.50", "six"]
_LIBRARIES = ["ctranslate2==4.9.5", "xgboost==3.2.0", "faiss-cpu==1.16.1", "paddlepaddle==3.3.1", "setuptools"]
_LIBRARIES += ["opencv-python-headless==5.1.0.95", "warp-lang==1.20.1", "numba-cuda==0.30.4"]
_OTHERS = ["tensorflow[and-cuda]==2.22.0", "jax[cuda12]==0.10.2", "cupy-cuda12x==14.3.0", "onnxruntime-gpu==1.22.0"]


def _install(prefix, *words):
    must([find_uv_bin(), "pip", "install", "-q", "--no-cache", "--python", prefix, *words], timeout=3600)


def pytorch():
    """A folder with the environment in `ml`, and in `wheels` all that the tests install into copies of it."""
    require_downloads("4 GB")

    def build(folder):
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-cache-dir", "-d", folder / "wheels"]
        must([*download, _TORCH], timeout=3600)
        must([*download, "--no-deps", *_MISFITS], timeout=3600)
        must([sys.executable, "-m", "venv", folder / "ml"])
        _install(folder / "ml", "--no-index", "-f", folder / "wheels", _TORCH)
        write_bytecode(folder / "ml", "torch")

    return cached(f"{_TORCH.replace('==', '-')}-and-wheels-{_PYTHON}", build)


def project_wheels():
    """An OpenCV for NumPy 1, both NumPys, and CTranslate2."""
    require_downloads("130 MB")

    def build(folder):
        download = [sys.executable, "-m", "pip", "download", "-q", "--no-cache-dir", "--no-deps", "-d", folder]
        must([*download, "opencv-python-headless==4.9.0.80", "numpy==1.26.4"])
        must([*download, "numpy==2.2.6", "ctranslate2==4.6.0"])

    return cached(f"project-wheels-{_PYTHON}", build)


def gpu_libraries():
    """One environment with the libraries that need no framework."""
    require_downloads("1 GB")

    def build(prefix):
        must([sys.executable, "-m", "venv", "--without-pip", prefix])
        _install(prefix, *_LIBRARIES)

    return cached(f"gpu-libraries-1-{_PYTHON}", build)


def llama_cpp():
    require_downloads("400 MB")
    return cached(
        "llama-cpp-python-0.3.16", lambda prefix: conda_create(prefix, "python=3.11", "llama-cpp-python=0.3.16")
    )


def other_frameworks():
    """One environment with TensorFlow, JAX, CuPy and ONNX Runtime."""
    require_downloads("4 GB")

    def build(prefix):
        must([sys.executable, "-m", "venv", "--without-pip", prefix])
        _install(prefix, *_OTHERS)
        write_bytecode(prefix, "tensorflow, jax, cupy, onnxruntime")

    return cached(f"four-frameworks-1-{_PYTHON}", build)


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        for download in [
            pool.submit(fetch) for fetch in (wine.model_machine, pytorch, other_frameworks, gpu_libraries)
        ]:
            download.result()
