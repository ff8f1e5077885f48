"""Packages above the framework, and GPU libraries without one. Each breaks in the way of a real one."""

import os

from support.native import defines, fatbin, gpu_code, library
from support.toy_stack import numpy_interface, wheel

_USES_HUB = "from hub import cached_download\n"
# Each import leaves its package's name in that file.
_LOGS = "import os\nif 'TOY_LOG' in os.environ: print(__name__, file=open(os.environ['TOY_LOG'], 'a'))\n"
_LAZY = """__all__ = [f"Pipeline{{number}}" for number in range(30)]
def __getattr__(name):
    if name not in __all__:
        raise AttributeError(name)
    try:
        if __all__.index(name) < {}:
            from hub import cached_download
    except ImportError as error:
        raise RuntimeError(f"Failed to import {{name}}") from error
    return name
"""
_REFUSES_NUMPY_2 = """import glob, numpy
if glob.glob(numpy.__path__[0] + "-2*"):
    raise ImportError("numpy.core.multiarray failed to import")
"""
_PADDLE = """from types import SimpleNamespace
class to_tensor:
    def __init__(self, values, dtype, place): self.values, self.place = values, place
    def __add__(self, one): return to_tensor([[each + one for each in row] for row in self.values], "", self.place)
    def tolist(self): return self.values
def set_device(name):
    assert name == "cpu" or "TOY_NO_KERNELS" not in os.environ, "no kernel image is available"
    return name
def matmul(a, b):
    exec(os.environ.get("TOY_ON_MATMUL", ""))
    return to_tensor([[sum(map(float.__mul__, r, c)) for c in zip(*b.values)] for r in a.values], "", a.place)
def conv2d(image, weights):
    taps = [(c, i, j) for c in range(3) for i in range(3) for j in range(3)]
    at = lambda kernel, y, x: sum(image.values[0][c][y + i][x + j] * kernel[c][i][j] for c, i, j in taps)
    return to_tensor([at(k, y, x) for k in weights.values for y in range(6) for x in range(6)], "", image.place)
nn = SimpleNamespace(functional=SimpleNamespace(conv2d=conv2d))
"""
_NEW_CALL = "def matmul(a, b, old=matmul): return old(a, b) if a.place == 'cpu' else object()"


def build_packages(folder):
    """After build_wheels, in the same folder."""
    wheels = folder / "wheels"

    def package(name, version, source="", requires=(), files=None, **options):
        module = {f"{name.replace('-', '_')}/__init__.py": (_LOGS + source).encode()}
        wheel(wheels, name, version, module | (files or {}), requires, **options)

    package("hub", "1.0", "def cached_download(): ...")
    package("hub", "1.1", "def cached_download(): ...")
    package("hub", "2.0")
    package("hub", "3.0", "os.abort()")
    package("hub", "4.0", "os.kill(os.getpid(), 9)")
    package("hub", "5.0", "def cached_download(): raise ValueError('no longer supported')")
    for name in ("diffuse", "speech", "vision"):
        package(name, "1.0", _USES_HUB, ["torch", "hub"])
    package("tuner", "1.0", "LINEAR = 1\ndef tune(evaluation_strategy=None): return 1", ["torch"])
    package("tuner", "2.0", "def tune(eval_strategy=None): return 2", ["torch"])
    package("diffuse", "2.0", "", ["torch", "hub>=2"])
    package("strict", "1.0", "import hub", ["hub<1.1"])
    package("stricter", "1.0", _USES_HUB, ["hub<1.1"])
    package("wants-new-hub", "1.0", "", ["hub>=2"])
    package("unrelated", "1.0", _USES_HUB)
    package("pipelines", "1.0", _LAZY.format(15), ["torch"])
    package("mostly-fine", "1.0", _LAZY.format(2), ["torch"])
    package("optimist", "1.0", "import importlib.util as u\nif u.find_spec('plugin'): import plugin", ["torch"])
    package("plugin", "1.0", "raise RuntimeError('does not fit')")
    package("gpu-only", "1.0", f"assert os.environ['CUDA_VISIBLE_DEVICES'] != '-1'\n{_USES_HUB}", ["torch"])
    package("spoiler", "1.0", "os.environ['SPOILT'] = '1'", ["torch"])
    package("touchy", "1.0", "assert 'SPOILT' not in os.environ", ["torch"])

    old_module = library(folder / "numpy-1/_ext.so", numpy_interface(1))
    package("opencv", "1.0", _REFUSES_NUMPY_2, ["numpy"], {"opencv/_ext.so": old_module})
    package("opencv", "2.0", "", ["numpy"], {"opencv/_ext.so": library(folder / "numpy-2/_ext.so", numpy_interface(2))})
    package("tolerant", "1.0", "", ["numpy"], {"tolerant/_ext.so": old_module})
    for name in ("pictures", "pictures-headless"):
        wheel(wheels, name, "1.0", {"pictures/__init__.py": b"read = 1", "pictures/filters.py": b"blur = 1"})

    cupy = {"cupy/__init__.py": b"", "cupy/_core/core.so": library(folder / "cupy/core.so")}
    wheel(wheels, "cupy-cuda11x", "13.6.0", cupy)
    package("scheduler", "1.0", "", ["cupy-cuda11x; extra == 'graphs'"], extras=["graphs"])
    package("serving", "1.0", "", ["torch", "scheduler[graphs]"])

    cublas = library(folder / "cublas/libcublas.so.12", defines("cublasCreate"))
    wheel(wheels, "nvidia-cublas-cu12", "12.4.5.8", {"nvidia/cublas/lib/libcublas.so.12": cublas})
    kernels = gpu_code(fatbin("sm_80", "compute_80:8.4"))
    opener = library(folder / "whisperer/_ext.so", f'const char *name = "libcublas.so.12";\n{kernels}')
    package("whisperer", "1.0", files={"whisperer/_ext.so": opener})
    package(
        "linalg", "1.0", files={"linalg/_ext.so": library(folder / "linalg/_ext.so", 'char *name = "libcublas.so.12";')}
    )
    # Its releases work, fall back to the CPU, rename a function, and change only a call for the GPU.
    endings = ("", "set_device = lambda name: 'cpu'", "del matmul", _NEW_CALL)
    for number, ending in enumerate(endings, 1):
        binary = library(folder / f"paddle-{number}/_ext.so", kernels)
        package("paddle", f"{number}.0", _PADDLE + ending, files={"paddle/_ext.so": binary})
    loads = "import ctypes\nctypes.CDLL(__path__[0] + '/libllama.so')"
    for version, needs in (("1.0", [library(folder / "cudart-9/libcudart.so.9.2")]), ("2.0", [])):
        files = {"llama/libllama.so": library(folder / f"llama-{version}/libllama.so", needs=needs)}
        files[f"llama-{version}.dist-info/uv_build.json"] = b"{}"  # as uv marks what it has compiled
        package("llama", version, loads, files=files, tag=f"py3-none-linux_{os.uname().machine}")
