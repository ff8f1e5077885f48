"""The __init__.py of the toy torch: it loads libraries as the real one does, and computes in Python."""

import ctypes
import glob
import os
import sys
from types import SimpleNamespace

from torch import version

if version.cuda:
    import typing_extensions  # noqa: F401


def _preload_cuda_deps(required=True):
    for folder, pattern in [("cudnn", "libcudnn.so.*[0-9]"), ("nccl", "libnccl.so.*[0-9]")]:
        for path in [p for site in sys.path for p in glob.glob(f"{site}/nvidia/{folder}/lib/{pattern}")][:1]:
            ctypes.CDLL(path)


if version.cuda:
    ctypes.CDLL(os.path.join(os.path.dirname(__file__), "lib/libtorch_global_deps.so"), mode=ctypes.RTLD_GLOBAL)
    try:
        with open("/proc/self/maps") as file:
            _maps = file.read()
        if "libcudart.so" not in _maps:
            raise LookupError
        _preload_cuda_deps(required=False)
    except Exception:
        pass

from torch import _C  # noqa: E402, F401

exec(os.environ.get("TOY_ON_IMPORT", ""))
float32 = float


def _cudnn_version():
    exec(os.environ.get("TOY_ON_CUDNN", ""))
    found = ctypes.CDLL("libcudnn.so.9").cudnnGetVersion()
    if found < 924:
        raise RuntimeError(f"cuDNN version incompatibility: found {found}")
    return found


class tensor:
    def __init__(self, values, dtype=None, device="cpu"):
        exec(os.environ.get("TOY_ON_COMPUTE", ""))
        self.values, self.device = values, SimpleNamespace(type=device)

    def __matmul__(self, other):
        columns = list(zip(*other.values, strict=True))
        rows = [[sum(map(float.__mul__, row, column)) for column in columns] for row in self.values]
        rows[0][0] += float(os.environ.get("TOY_ERROR", "0"))
        return tensor(rows, device=self.device.type)

    def __add__(self, number):
        exec(os.environ.get("TOY_ON_OWN_KERNEL", ""))
        return tensor([[value + number for value in row] for row in self.values], device=self.device.type)

    def tolist(self):
        return self.values


def _conv2d(image, weights):
    def at(kernel, y, x):
        pairs = zip(image.values[0], kernel, strict=True)
        return sum(plane[y + i][x + j] * taps[i][j] for plane, taps in pairs for i in range(3) for j in range(3))

    planes = [[[at(kernel, y, x) for x in range(6)] for y in range(6)] for kernel in weights.values]
    return tensor([planes], device=image.device.type)


backends = SimpleNamespace(cudnn=SimpleNamespace(version=_cudnn_version, is_available=lambda: True, is_acceptable=bool))
nn = SimpleNamespace(functional=SimpleNamespace(conv2d=_conv2d))
