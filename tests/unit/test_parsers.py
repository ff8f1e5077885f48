"""Properties of our parsers. The examples are seeded, so every run tries the same ones."""

import functools
import time
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from cudacanary.binaries.elf import gnu_hash
from cudacanary.binaries.fatbin import fatbins
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.packages.versions import tightest
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.text import dotted, numbers_in
from support.native import fatbin
from support.parsers import TARGETS, Section, samples

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
CPU_LIMIT_S, MEMORY_LIMIT = 2, 128 << 20
_EXTREMES = st.sampled_from([b"\0", b"\xff", b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"9" * 5000, b'"', b"\n"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.fixture(scope="module")
def valid(folder):
    return samples(folder)


@st.composite
def damaged(draw, sample):
    data = bytearray(sample)
    meaningful = [position for position, byte in enumerate(sample) if byte or position < 700]
    for position in draw(st.lists(st.sampled_from(meaningful), max_size=6)):
        patch = draw(_EXTREMES | st.binary(min_size=1, max_size=4))
        data[position : position + len(patch)] = patch
    return bytes(data[: draw(st.none() | st.integers(0, len(data)))])


@pytest.mark.parametrize("name", TARGETS)
@seeded
@given(st.data())
def test_malformed_input_ends_quickly_in_a_typed_error(folder, valid, name, data):
    content = data.draw(damaged(valid[name]))
    tracemalloc.start()
    try:
        start = time.process_time()
        TARGETS[name](content, folder)
        assert time.process_time() - start < CPU_LIMIT_S
        assert tracemalloc.get_traced_memory()[1] < MEMORY_LIMIT
    finally:
        tracemalloc.stop()


@seeded
@given(st.binary(max_size=40), st.integers(1, 200))
def test_the_quick_hash_is_glibcs(part, times):
    assert gnu_hash(part * times) == functools.reduce(
        lambda value, byte: (value * 33 + byte) % 2**32, part * times, 5381
    )


_TARGET = st.builds(
    "{}_{}{}".format, st.sampled_from(["sm", "compute"]), st.integers(10, 200), st.sampled_from(["", "a", "f"])
)


@seeded
@given(st.lists(st.tuples(st.sets(_TARGET, min_size=1, max_size=4), st.integers(0, 40)), max_size=4))
def test_fatbins_read_back_whatever_the_padding(written):
    data = b"".join(fatbin(*targets) + bytes(padding) for targets, padding in written)
    assert [set(map(str, found)) for found in fatbins(Section(data))] == [targets for targets, _ in written]


@seeded
@given(st.lists(st.tuples(st.text("ab .,é", min_size=1, max_size=6), st.sampled_from([".so", ".so.1", ".py", ".pyd"]))))
def test_a_record_gives_its_binaries_and_no_more(folder, files):
    names = [f"x{stem}{suffix}" for stem, suffix in files]
    (info := folder / "y-1.dist-info").mkdir(exist_ok=True)
    (info / "RECORD").write_text("".join(f'"{name}",,1\r\n' for name in names))
    wheel = Wheel("y", "1", info, SiteFolder(folder, "environment"))
    assert [file.path.name for file in wheel.binaries] == [name for name in names if not name.endswith(".py")]


_VERSION = st.lists(st.integers(1, 3), min_size=1, max_size=2).map(dotted)
_RANGE = st.lists(st.builds(str.__add__, st.sampled_from([">", ">=", "<", "<=", "==", "!="]), _VERSION), max_size=4)


@seeded
@given(_RANGE)
def test_a_range_keeps_its_versions_when_it_is_tightened(specs):
    allowed = SpecifierSet(",".join(specs))
    everything = [f"{major}.{minor}.{patch}" for major in range(5) for minor in range(5) for patch in range(2)]

    assert list(SpecifierSet(tightest(allowed)).filter(everything)) == list(allowed.filter(everything))


@seeded
@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=5), st.sampled_from(["", "rc1", "+cu126", ".post1"]))
def test_the_numbers_of_a_version(numbers, suffix):
    assert numbers_in(dotted(numbers) + suffix) == tuple(numbers)
