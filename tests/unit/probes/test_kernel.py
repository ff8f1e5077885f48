"""The driver probe's kernel, under the real assembler and an interpreter."""

from pathlib import Path

import pytest

from cudacanary.probes.scripts import call_driver as script
from support.native import nvidia_file
from support.ptx import run_thread
from support.tools import must

PTX = Path(script.__file__).with_name("matmul.ptx")


@pytest.mark.parametrize("architecture", [50, 61, 70, 75, 80, 86, 89, 90, 100, 120])
def test_ptxas_assembles_the_kernel(tmp_path, architecture):
    ptxas = nvidia_file("nvidia-cuda-nvcc-cu12", "ptxas")
    must([ptxas, f"-arch=sm_{architecture}", "-o", tmp_path / "matmul.cubin", PTX])
    assert b".text.matmul" in (tmp_path / "matmul.cubin").read_bytes()


def test_the_kernel_computes_the_product():
    a, b, size = [[1, 2, 3], [4, 5, 6], [7, 8, 10]], [[1, 0, 2], [0, 3, 0], [4, 0, 5]], 3
    parameters = {"a": 0x1000, "b": 0x2000, "c": 0x3000, "n": size}
    cells = [(row, column) for row in range(size) for column in range(size)]
    memory = {
        parameters[name] + 4 * (row * size + column): matrix[row][column]
        for name, matrix in (("a", a), ("b", b), ("c", a))
        for row, column in cells
    }
    for row, column in cells:
        run_thread(PTX.read_text(), parameters, memory, block=row, thread=column)
    assert [memory[0x3000 + 4 * index] for index in range(9)] == [13, 6, 17, 28, 15, 38, 47, 24, 64]
