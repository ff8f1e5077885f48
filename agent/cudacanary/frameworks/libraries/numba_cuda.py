"""Numba CUDA's GPU test: a kernel that it compiles at run time. On the CPU it needs NUMBA_ENABLE_CUDASIM=1."""

import numpy
from numba import config, cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    def add_one(values: "Any") -> None:
        values[cuda.blockIdx.x, cuda.threadIdx.x] += 1

    answers.check_device("the CPU" if config.ENABLE_CUDASIM else "cuda", device)
    values = cuda.to_device(numpy.array(answers.product(), "float32"))
    cuda.jit(add_one)[values.shape](values)
    answers.check_own_kernel(values.copy_to_host().tolist())
