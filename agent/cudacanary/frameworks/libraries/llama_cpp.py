"""llama-cpp-python's GPU test: a matrix product in ggml, the library that runs its models.

`llama_supports_gpu_offload` proves nothing, because it is also true for a build that can call a remote server.
"""

import ctypes
import sys

import llama_cpp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True
_FLOAT32 = 0


class _Pointer(ctypes.c_void_p):
    """ctypes would turn a plain c_void_p into an int, and cut that to 32 bits in the next call."""


class _Settings(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("buffer", ctypes.c_void_p), ("no_alloc", ctypes.c_bool))


def compute(device: str, answers: "KnownAnswers") -> None:
    llama_cpp.llama_backend_init()
    # A handle on Linux also finds the symbols of the libraries that it needs. Windows finds a loaded DLL by its name.
    libraries = [llama_cpp.llama_cpp._lib]
    if sys.platform == "win32":
        libraries = [ctypes.CDLL("ggml.dll"), ctypes.CDLL("ggml-base.dll")]

    def ggml(name: str, *arguments: "Any", returns: "Any" = _Pointer) -> "Any":
        library = next((each for each in libraries if hasattr(each, "ggml_" + name)), libraries[0])
        function = library["ggml_" + name]
        function.restype = returns
        return function(*arguments)

    backend = ggml("backend_init_by_name", b"CUDA0" if device == "cuda" else b"CPU", None)
    if not backend:
        raise RuntimeError("llama.cpp has no CUDA device, so its models run on the CPU")
    answers.check_device(ggml("backend_name", backend, returns=ctypes.c_char_p).decode(), device)

    size, context = ctypes.c_int64(len(answers.left)), ggml("init", _Settings(1 << 20, None, True))
    left, columns = (ggml("new_tensor_2d", context, _FLOAT32, size, size) for _ in range(2))
    product, graph = ggml("mul_mat", context, columns, left), ggml("new_graph", context)
    ggml("build_forward_expand", graph, product)
    ggml("backend_alloc_ctx_tensors", context, backend)

    matrix = ctypes.c_float * size.value**2
    whole = (ctypes.c_size_t(0), ctypes.c_size_t(ctypes.sizeof(matrix)))
    for tensor, rows in ((left, answers.left), (columns, zip(*answers.right))):
        ggml("backend_tensor_set", tensor, matrix(*(value for row in rows for value in row)), *whole)
    ggml("backend_graph_compute", backend, graph)
    result = matrix()
    ggml("backend_tensor_get", product, result, *whole)
    answers.check_matmul(list(result))
