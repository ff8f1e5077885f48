"""The PE reader, against pefile's own full parse and on damaged files."""

import contextlib
import random

import pefile
import pytest

from cudacanary.binaries.binary import cuda_of_cudnn, pe_version
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import PeFile
from support.mingw import dll

EXPORTS = {f"function{number}": number + 1 for number in range(40)}
IMPORTS = {"KERNEL32.dll": ["Sleep", "ExitProcess"], "zlibwapi.dll": [19, "inflate"]}


@pytest.mark.parametrize(("bits", "machine"), [(64, "64-bit"), (32, "32-bit")])
def test_the_pe_reader_agrees_with_pefile(tmp_path, bits, machine):
    path = dll(
        tmp_path / "b.dll", EXPORTS, IMPORTS, bits=bits, own_name="A.dll", version="14.44.35211.0", linker=(14, 42)
    )
    oracle = pefile.PE(data=path.read_bytes())
    with contextlib.closing(PeFile(path)) as file:
        assert (file.machine, file.linker, file.own_name) == (machine, (14, 42), "a.dll")
        assert file.file_version == (14, 44, 35211, 0)
        assert {name: list(file.symbols(tables)) for name, tables in file.imports.items()} == {
            entry.dll.decode().lower(): [symbol.name or symbol.ordinal for symbol in entry.imports]
            for entry in oracle.DIRECTORY_ENTRY_IMPORT
        }
        for symbol in oracle.DIRECTORY_ENTRY_EXPORT.symbols:
            assert file.address_of(symbol.name) == file.address_of(symbol.ordinal) == symbol.address
        assert [file.address_of(absent) for absent in (b"a", b"function", b"function99", b"z", 0, 999)] == [0] * 6


def test_names_longer_than_pefile_reads_and_delay_imports(tmp_path):
    name = "x" * 900
    path = dll(tmp_path / "a.dll", [name], {"b.dll": [name]}, delayed=["NVCUDA.dll", "c.dll"])
    with contextlib.closing(PeFile(path)) as file:
        assert list(file.symbols(file.imports["b.dll"])) == [name.encode()]
        assert file.address_of(name.encode())
        assert list(file.delay_imports) == ["nvcuda.dll", "c.dll"]


@pytest.mark.parametrize(
    ("name", "options", "versions"),
    [
        pytest.param(
            "cudnn64_7.dll",
            {"exports": {"cudnnGetVersion": 7500, "cudnnGetCudartVersion": 10010}},
            ("7.5.0", "10.1"),
            id="from its functions",
        ),
        pytest.param("cudnn64_5.dll", {"version": "6.14.11.8000"}, (None, None), id="unknown"),
        pytest.param(
            "cudnn_ops_infer64_8.dll",
            {"version": "8.9.5.29", "text": "cublas64_11.dll"},
            ("8.9.5", "11"),
            id="from its resource",
        ),
    ],
)
def test_cudnns_version_and_cuda_come_from_the_dll(tmp_path, name, options, versions):
    with contextlib.closing(PeFile(dll(tmp_path / name, **options))) as file:
        assert (pe_version(file), cuda_of_cudnn(file)) == versions


def test_a_damaged_dll_ends_in_a_typed_error(tmp_path):
    path = dll(tmp_path / "cudnn64_7.dll", EXPORTS, IMPORTS, delayed=["c.dll"], version="1.2.3.4")
    whole, chance, refused = path.read_bytes(), random.Random(1), 0
    for round in range(600):
        data = bytearray(whole[: chance.randrange(len(whole) - 600)] if round < 50 else whole)
        for _ in range(30 if round >= 50 else 0):
            data[chance.randrange(len(data))] = chance.randrange(256)
        path.write_bytes(data)
        try:
            with contextlib.closing(PeFile(path)) as file:
                assert round >= 50, "a file that is cut short was accepted"
                [list(file.symbols(tables)) for tables in (*file.imports.values(), *file.delay_imports.values())]
                (file.own_name, file.address_of(b"function7"), pe_version(file), cuda_of_cudnn(file))
        except BadBinary:
            refused += 1
    assert 50 < refused < 600
