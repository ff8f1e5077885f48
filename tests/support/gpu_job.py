"""Somebody's job: keeps the first GPU busy through the driver alone, until it is ended."""

import ctypes
from pathlib import Path

from cudacanary.probes.scripts import call_driver

SIZE = 1024
cuda = call_driver.Cuda()
cuda.call("cuInit", 0)
device = cuda.get("cuDeviceGet", ctypes.c_int, 0)
cuda.call("cuCtxSetCurrent", cuda.get("cuDevicePrimaryCtxRetain", ctypes.c_void_p, device))
ptx = Path(call_driver.__file__).with_name("matmul.ptx").read_bytes()
kernel = cuda.get("cuModuleGetFunction", ctypes.c_void_p, cuda.get("cuModuleLoadData", ctypes.c_void_p, ptx), b"matmul")
matrices = [ctypes.c_uint64(cuda.get("cuMemAlloc_v2", ctypes.c_uint64, 4 * SIZE * SIZE)) for _ in range(3)]
arguments = [*matrices, ctypes.c_uint(SIZE)]
addresses = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, arguments))
while True:
    for _ in range(50):
        cuda.call("cuLaunchKernel", kernel, SIZE, 1, 1, SIZE, 1, 1, 0, None, addresses, None)
    cuda.call("cuCtxSynchronize")
