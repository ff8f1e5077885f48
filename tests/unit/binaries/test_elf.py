"""The ELF and ld.so.cache readers, against pyelftools, nm and ldconfig."""

import contextlib
import os
import re
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from cudacanary.binaries.binary import elf_version
from cudacanary.binaries.elf import ElfFile, Import, gnu_hash
from cudacanary.binaries.errors import BadBinary, ForeignBinary, Truncated
from cudacanary.loaders.glibc_system import parse_ld_cache
from support.native import calls, defines, for_another_processor, library
from support.tools import must, require


def opened(path):
    return contextlib.closing(ElfFile(path))


def unversioned(name):
    return Import(name.encode(), gnu_hash(name.encode()), None, None)


def loaded_libraries():
    paths = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return sorted(path for path in paths if path.startswith(("/usr/lib", "/lib")) and ".so" in path)[:12]


def test_the_elf_reader_agrees_with_pyelftools_on_system_libraries():
    assert loaded_libraries()
    for path in loaded_libraries():
        with open(path, "rb") as file, opened(Path(path)) as ours:
            theirs = ELFFile(file)
            symbols = list(theirs.get_section_by_name(".dynsym").iter_symbols())
            strong = [symbol for symbol in symbols if symbol["st_info"]["bind"] == "STB_GLOBAL"]
            undefined = [symbol.name for symbol in strong if symbol["st_shndx"] == "SHN_UNDEF"]
            tags = theirs.get_section_by_name(".dynamic").iter_tags("DT_NEEDED")
            assert ours.needed == [tag.needed for tag in tags]
            listed = [symbol.name.decode() for symbol in ours.imports]
            printed = must(["nm", "-D", "--undefined-only", path])
            frozen = set(re.findall(r"(\w+)@(?:GLIBC|GLIBCXX|CXXABI|GCC)_", printed))
            assert listed == [name for name in undefined if name not in frozen]
            functions = [s.name for s in strong if s["st_info"]["type"] == "STT_FUNC" and s["st_shndx"] != "SHN_UNDEF"]
            assert [name for name in functions if ours.bytes_of(name, 0) is None] == []


@pytest.mark.parametrize("style", ["gnu", "sysv", "both"])
@pytest.mark.parametrize("visibility", ["default", "hidden"])
def test_symbols_with_every_hash_style_even_when_nothing_is_exported(tmp_path, style, visibility):
    flags = [f"-Wl,--hash-style={style}", f"-fvisibility={visibility}"]
    with opened(library(tmp_path / "lib.so", defines("here") + calls("there"), flags=flags)) as file:
        assert [symbol.name for symbol in file.imports] == [b"there"]
        assert file.provides(unversioned("here")) == (visibility == "default")
        assert not file.provides(unversioned("there"))
        assert not file.provides(unversioned("her"))


def test_each_kind_of_bad_file_has_its_own_error(tmp_path):
    data = library(tmp_path / "good.so", "char big[99999] = {1};").read_bytes()
    for content, error, words in [
        (b"", BadBinary, "is empty"),
        (b"INPUT(libother.so)" * 9, BadBinary, "not a shared library"),
        (data[:50000], Truncated, "50,000 of at least"),
        (data[:1000] + bytes(len(data) - 1000), BadBinary, "corrupt"),
        (for_another_processor(data, "class"), ForeignBinary, "32-bit"),
    ]:
        (tmp_path / "bad.so").write_bytes(content)
        with pytest.raises(error, match=words):
            ElfFile(tmp_path / "bad.so")


def test_a_pipe_is_refused_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "pipe.so")
    with pytest.raises(BadBinary, match="not a regular file"):
        ElfFile(tmp_path / "pipe.so")


def test_versions_come_from_the_file_itself(tmp_path):
    cudnn = library(tmp_path / "libcudnn_graph.so.9", "const char cudnn_graph_version[4] = {2, 10, 9};")
    named = library(tmp_path / "libcublas.so.12.9.2.10")
    (tmp_path / "libcublas.so.12").symlink_to(named)
    expected = {cudnn: "9.10.2", tmp_path / "libcublas.so.12": "12.9.2.10", library(tmp_path / "libx.so.1"): None}
    if os.uname().machine == "x86_64":
        source = "int ncclGetVersion(int *version) { *version = 22105; return 0; }"
        expected[library(tmp_path / "libnccl.so.2", source, flags=["-O2"])] = "2.21.5"
    for path, version in expected.items():
        with opened(path) as file:
            assert elf_version(file) == version


@pytest.mark.parametrize("layout", ["new", "compat"])
def test_ld_so_cache_reads_as_ldconfig_prints_it(tmp_path, layout):
    require("/sbin/ldconfig")
    for folder in ("first", "second"):
        library(tmp_path / folder / "libtwice.so.1")
    (tmp_path / "conf").write_text("/first\n/second\n")
    must(["/sbin/ldconfig", "-r", tmp_path, "-X", "-c", layout, "-f", "/conf", "-C", "/cache"])
    assert parse_ld_cache((tmp_path / "cache").read_bytes()) == {
        "libtwice.so.1": ["/first/libtwice.so.1", "/second/libtwice.so.1"]
    }
    printed = [line.split() for line in must(["/sbin/ldconfig", "-p"]).splitlines() if " => " in line]
    system = parse_ld_cache(Path("/etc/ld.so.cache").read_bytes())
    assert [(name, path) for name in system for path in system[name]] == [(row[0], row[-1]) for row in printed]


def test_a_corrupt_ld_so_cache_is_empty():
    assert parse_ld_cache(b"glibc-ld.so.cache1.1" + b"\xff" * 99) == {}
