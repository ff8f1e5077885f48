"""Call the NVIDIA driver. This always runs in a child process, because the driver may crash or hang.

    call_driver.py query PYNVML_FOLDER    the driver and its GPUs; creates no context
    call_driver.py matmul ORDINAL         a matrix product on that GPU, compared with the exact one

Prints "started", then one line of JSON.
"""

import contextlib
import ctypes
import json
import os
import re
import sys
import time
from collections.abc import Callable
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

SIZE = 64
_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _COMPUTE_MODE = 75, 76, 20
# nvml.h gives up to a second as the period of one reading of the utilisation.
_SAMPLE_S, _MORE_SAMPLES, _HIGH_PERCENT = 1.0, 2, 50

_SIGNATURES: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [POINTER(c_int)],
    "cuGetErrorName": [c_int, POINTER(c_char_p)],
    "cuDeviceGetCount": [POINTER(c_int)],
    "cuDeviceGet": [POINTER(c_int), c_int],
    "cuDeviceGetName": [c_char_p, c_int, c_int],
    "cuDeviceGetUuid": [c_char_p, c_int],
    "cuDeviceGetUuid_v2": [c_char_p, c_int],
    "cuDeviceGetAttribute": [POINTER(c_int), c_int, c_int],
    "cuDevicePrimaryCtxRetain": [POINTER(c_void_p), c_int],
    "cuCtxSetCurrent": [c_void_p],
    "cuCtxSynchronize": [],
    "cuModuleLoadData": [POINTER(c_void_p), c_char_p],
    "cuModuleGetFunction": [POINTER(c_void_p), c_void_p, c_char_p],
    "cuMemAlloc_v2": [POINTER(c_uint64), c_size_t],
    "cuMemcpyHtoD_v2": [c_uint64, c_void_p, c_size_t],
    "cuMemcpyDtoH_v2": [c_void_p, c_uint64, c_size_t],
    "cuLaunchKernel": [c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), POINTER(c_void_p)],
}


class CudaError(Exception):
    def __init__(self, call: str, code: int, name: str) -> None:
        super().__init__(f"{call} failed with {name}")
        self.code, self.name = code, name


class Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")

    def call(self, name: str, *arguments: Any) -> None:
        if code := self._function(name)(*arguments):
            text = c_char_p()
            self._function("cuGetErrorName")(code, byref(text))
            raise CudaError(name, code, (text.value or b"error %d" % code).decode(errors="replace"))

    def get(self, name: str, kind: Any, *arguments: Any) -> Any:
        """Call a function that returns a value through its first argument, and return that value."""
        result = kind()
        self.call(name, byref(result), *arguments)
        return result.value

    def _function(self, name: str) -> Callable[..., int]:
        function = getattr(self._library, name, None)
        if function is None:
            return lambda *_: 801  # CUDA_ERROR_NOT_SUPPORTED
        function.argtypes = _SIGNATURES[name]
        return function  # type: ignore[no-any-return]


def query(pynvml_folder: str) -> dict[str, Any]:
    sys.path.append(pynvml_folder)
    version, managed = _ask_nvml()
    answer: dict[str, Any] = {"version": version}
    usable = []
    try:
        cuda = Cuda()
        cuda.call("cuInit", 0)
        answer["init_code"] = 0
        number = cuda.get("cuDriverGetVersion", c_int)
        answer["cuda"] = f"{number // 1000}.{number % 1000 // 10}"
        usable = [_describe(cuda, ordinal) for ordinal in range(cuda.get("cuDeviceGetCount", c_int))]
    except OSError as error:
        answer["load_error"] = str(error)
    except CudaError as error:
        answer |= {"init_code": error.code, "init_name": error.name}
    # CUDA and NVML number GPUs differently, and only CUDA obeys CUDA_VISIBLE_DEVICES.
    answer["devices"] = [managed.pop(device["uuid"], {}) | device for device in usable] + list(managed.values())
    return answer


def _describe(cuda: Cuda, ordinal: int) -> dict[str, Any]:
    device = cuda.get("cuDeviceGet", c_int, ordinal)
    name, uuid = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    cuda.call("cuDeviceGetName", name, len(name), device)
    identity = f"{ordinal}"
    # The first came with CUDA 9.2. The second came with 11.4, and names a MIG slice in place of its whole GPU.
    for call in ("cuDeviceGetUuid", "cuDeviceGetUuid_v2"):
        with contextlib.suppress(CudaError):
            cuda.call(call, uuid, device)
            identity = uuid.raw.hex()
    major, minor, mode = (
        cuda.get("cuDeviceGetAttribute", c_int, attribute, device)
        for attribute in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR, _COMPUTE_MODE)
    )
    return {
        "name": name.value.decode(errors="replace"),
        "compute_capability": f"{major}.{minor}",
        "ordinal": ordinal,
        "uuid": identity,
        "exclusive": mode != 0,
    }


def _ask_nvml() -> tuple[str | None, dict[str, dict[str, Any]]]:
    import pynvml

    def ask(function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except (pynvml.NVMLError, UnicodeDecodeError):
            return None

    ask(pynvml.nvmlInit)
    devices, waits_left = {}, _MORE_SAMPLES
    for index in range(ask(pynvml.nvmlDeviceGetCount) or 0):
        if (gpu := ask(pynvml.nvmlDeviceGetHandleByIndex, index)) is None:
            continue
        capability = ask(pynvml.nvmlDeviceGetCudaComputeCapability, gpu)
        places = range(ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0)
        slices = list(filter(None, (ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, place) for place in places)))
        for handle in slices or [gpu]:
            uuid = re.sub("^GPU|^MIG|-", "", ask(pynvml.nvmlDeviceGetUUID, handle) or f"{index}")
            memory = ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
            processes = ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
            load = ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
            # A driver that has just started scrubs the ECC memory, which reads as a load without a process.
            while waits_left and processes == [] and load and load.gpu >= _HIGH_PERCENT:
                time.sleep(_SAMPLE_S)
                load, waits_left = ask(pynvml.nvmlDeviceGetUtilizationRates, handle), waits_left - 1
            devices[uuid] = {
                "name": ask(pynvml.nvmlDeviceGetName, handle) or "NVIDIA GPU",
                "compute_capability": capability and "{}.{}".format(*capability),
                "uuid": uuid,
                "free_memory": memory and memory.free,
                "total_memory": memory and memory.total,
                "utilization": load and load.gpu,
                "processes": None if processes is None else len(processes),
                "is_slice": bool(slices),
            }
    return ask(pynvml.nvmlSystemGetDriverVersion), devices


def operands() -> tuple[list[int], list[int]]:
    """Return two asymmetric matrices of small integers, so that every sum is exact in 32-bit floats."""
    cells = [divmod(index, SIZE) for index in range(SIZE * SIZE)]
    return [(3 * i + 5 * j) % 17 - 8 for i, j in cells], [(7 * i + 2 * j) % 13 - 6 for i, j in cells]


def matmul(ordinal: int) -> dict[str, Any]:
    a, b = operands()
    try:
        product = _multiply(Cuda(), ordinal, a, b)
    except CudaError as error:
        return {"code": error.code, "error": str(error)}
    rows, columns = [a[i * SIZE : (i + 1) * SIZE] for i in range(SIZE)], [b[j::SIZE] for j in range(SIZE)]
    exact = [sum(map(int.__mul__, row, column)) for row in rows for column in columns]
    wrong = sum(found != wanted for found, wanted in zip(product, exact, strict=True))
    return {"error": f"{wrong} of the product's {len(exact)} values are wrong"} if wrong else {}


def _multiply(cuda: Cuda, ordinal: int, a: list[int], b: list[int]) -> list[float]:
    """Multiply two matrices on a GPU. Nothing is freed, because the process is about to exit."""
    cuda.call("cuInit", 0)
    device = cuda.get("cuDeviceGet", c_int, ordinal)
    cuda.call("cuCtxSetCurrent", cuda.get("cuDevicePrimaryCtxRetain", c_void_p, device))
    with open(os.path.join(os.path.dirname(__file__), "matmul.ptx"), "rb") as file:
        module = cuda.get("cuModuleLoadData", c_void_p, file.read())
    kernel = cuda.get("cuModuleGetFunction", c_void_p, module, b"matmul")

    matrix = ctypes.c_float * (SIZE * SIZE)
    # The result starts as NaN, so that memory left by an earlier run cannot pass for the answer.
    result = matrix(*[float("nan")] * SIZE * SIZE)
    pointers = []
    for values in (matrix(*a), matrix(*b), result):
        pointers.append(c_uint64(cuda.get("cuMemAlloc_v2", c_uint64, ctypes.sizeof(matrix))))
        cuda.call("cuMemcpyHtoD_v2", pointers[-1], values, ctypes.sizeof(matrix))
    arguments = [*pointers, c_uint(SIZE)]
    addresses = (c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
    cuda.call("cuLaunchKernel", kernel, SIZE, 1, 1, SIZE, 1, 1, 0, None, addresses, None)
    cuda.call("cuCtxSynchronize")
    cuda.call("cuMemcpyDtoH_v2", result, pointers[2], ctypes.sizeof(matrix))
    return list(result)


if __name__ == "__main__":
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("started", flush=True)
    print(json.dumps(query(sys.argv[2]) if sys.argv[1] == "query" else matmul(int(sys.argv[2]))), flush=True)
    os._exit(0)  # a driver in trouble can hang in its exit handlers
