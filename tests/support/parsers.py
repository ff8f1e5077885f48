"""Each of our parsers as a function of bytes, for the property tests and the fuzzer.

A target returns normally for whatever its parser accepts or refuses in the documented way.
"""

import contextlib
import json

from cudacanary.binaries.binary import cuda_of_cudnn, elf_version, pe_version
from cudacanary.binaries.elf import ElfFile, Import, gnu_hash
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.fatbin import common_targets, fatbins
from cudacanary.binaries.pe import PeFile
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.nvidia.catalog import component_of, cuda_of
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.versions import Requirement, parse_range, tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.loaders.glibc_system import parse_ld_cache
from cudacanary.text import numbers_in
from support.mingw import dll
from support.native import calls, defines, fatbin, gpu_code, library
from support.tools import must


def elf(data, folder):
    (path := folder / "libcudnn_graph.so.9").write_bytes(data)
    with contextlib.suppress(BadBinary), contextlib.closing(ElfFile(path)) as file:
        elf_version(file)
        for symbol in [*file.imports, *file.c_imports, Import(b"here", gnu_hash(b"here"), "V2", None)]:
            file.provides(symbol)
        list(fatbins(file))


def pe(data, folder):
    (path := folder / "cudnn_ops_infer64_8.dll").write_bytes(data)
    with contextlib.suppress(BadBinary), contextlib.closing(PeFile(path)) as file:
        pe_version(file), cuda_of_cudnn(file), file.own_name
        for tables in [*file.imports.values(), *file.delay_imports.values()]:
            for symbol in file.symbols(tables):
                file.address_of(symbol)


class Section:
    def __init__(self, data):
        self._data = data

    def section(self, name):
        return 0, len(self._data)

    def read(self, offset, size):
        assert offset + size <= len(self._data), "it read outside its section"
        return self._data[offset : offset + size]


def fatbin_section(data, folder):
    with contextlib.suppress(BadBinary):
        common_targets(list(fatbins(Section(data))))


def ld_cache(data, folder):
    parse_ld_cache(data)


def wheel_records(data, folder):
    (info := folder / "x-1.dist-info").mkdir(exist_ok=True)
    for name in ("RECORD", "METADATA"):
        (info / name).write_bytes(data)
    wheel = Wheel("x", None, info, SiteFolder(folder, "environment"))
    for file in (*wheel.binaries, *wheel.files()):
        file.differs(thorough=False), file.touched
    wheel.requirements({"python_version": "3.11"}, wheel.extras)


def conda_record(data, folder):
    (record := folder / "x-1-0.json").write_bytes(data)
    package = CondaPackage("x", "1", "0", record)
    for file in (*package.binaries, *package.files()):
        file.differs(thorough=False), file.touched
    package.requirements({}, frozenset())


def versions(data, folder):
    text = data.decode(errors="surrogateescape")
    numbers_in(text), component_of(text), cuda_of(text)
    allowed = parse_range(">=1")
    Requirement("x", allowed).allows(text)
    with contextlib.suppress(ValueError):
        allowed = parse_range(text)
    Requirement("x", allowed).allows("1.0"), allowed.is_unsatisfiable(), tightest(allowed)


TARGETS = {
    target.__name__: target for target in (elf, pe, fatbin_section, ld_cache, wheel_records, conda_record, versions)
}


def samples(folder):
    """A valid input for each target."""
    code = fatbin("sm_80", "sm_90a", "compute_90:8.3") + bytes(8) + fatbin("sm_100f")
    provider = library(folder / "lib/libv.so.1", defines("there"), versions="V1 { global: *; };")
    source = defines("here") + calls("there", "_Z3foo") + gpu_code(code) + "const char cudnn_graph_version[4] = {1};"
    small = ["-Wl,-z,noseparate-code,-z,norelro", "-s"]
    (folder / "conf").write_text("/lib\n")
    must(["/sbin/ldconfig", "-r", folder, "-X", "-f", "/conf", "-C", "/cache"])
    paths = [{"_path": "lib/a.so", "path_type": "hardlink", "size_in_bytes": 3, "sha256_in_prefix": "00"}]
    record = {"channel": "c/linux-64", "depends": ["a >=1,<2"], "files": ["lib/a.so"], "paths_data": {"paths": paths}}
    return {
        "elf": library(
            folder / "a.so", source, needs=[provider], versions="V2 { global: *; };", flags=small
        ).read_bytes(),
        "pe": dll(folder / "a.dll", {"cudnnGetVersion": 8900}, {"b.dll": ["there", 7]}, version="8.9.0.1").read_bytes(),
        "fatbin_section": code,
        "ld_cache": (folder / "cache").read_bytes(),
        "wheel_records": b'Name: x\nProvides-Extra: e\nRequires-Dist: a[b]>1;extra=="e"\n\n"a,b.so",sha256=AAAA,3\n',
        "conda_record": json.dumps(record).encode(),
        "versions": b">=1.2,<2.0a0,!=1.5.*,==1.3+cu126",
    }
