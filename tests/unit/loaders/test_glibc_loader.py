"""The replay, held against the real loader on generated trees of libraries."""

import contextlib
import functools
import os
import random
import re

import pytest

from cudacanary.loaders.glibc import GlibcProcess
from cudacanary.loaders.glibc_system import GlibcSystem
from cudacanary.loaders.trace import FaultKind, Need
from cudacanary.model.finding import Step
from cudacanary.system.files.disk import Disk
from cudacanary.system.host import this_host
from support.native import calls, compile_c, defines, for_another_processor, library
from support.tools import must, require, run

NAMES = [f"lib{letter}.so" for letter in "pqrstu"]
FOLDERS = ["one", "two", "deep/three", "four"]

# Opens each argument, a leading "+" meaning RTLD_GLOBAL, then lists what is loaded.
OPENER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) {
    printf("loaded %s\n", info->dlpi_name);
    return 0;
}
int main(int count, char **words) {
    for (int i = 1; i < count; i++) {
        int global = words[i][0] == '+';
        puts(dlopen(words[i] + global, RTLD_NOW | (global ? RTLD_GLOBAL : 0)) ? "opened" : "failed");
    }
    return dl_iterate_phdr(show, 0);
}
"""


@pytest.fixture
def system():
    with contextlib.closing(GlibcSystem(this_host(), Disk())) as system:
        yield system


@pytest.fixture(scope="module")
def link_stubs(tmp_path_factory):
    """For each name, a library to link against for each symbol version."""
    folder = tmp_path_factory.mktemp("stubs")
    return {
        (name, version): library(folder / f"{version}/{name}", _exports(name, 2), versions=_script(version))
        for name in NAMES
        for version in (0, 1, 2)
    }


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    """Builds a library in a fifth of gcc's time: the trees hold over a thousand, from few different sources."""
    require("gcc", "ld")
    folder = tmp_path_factory.mktemp("objects")

    @functools.cache
    def compiled(source):
        path = folder / f"{len(os.listdir(folder))}.o"
        must(["gcc", "-c", "-fPIC", "-o", path, "-xc", "-"], input=source, stdin=None)
        return path

    def link(path, sources, needs, versions, rpath=None, runpath=None):
        options = ["-shared", "-soname", path.name, "--hash-style=gnu", "--no-as-needed", "--allow-shlib-undefined"]
        if rpath or runpath:
            options += ["--disable-new-dtags" if rpath else "--enable-new-dtags", "-rpath", rpath or runpath]
        if versions:
            (folder / "versions").write_text(versions)
            options += ["--version-script", folder / "versions"]
        path.parent.mkdir(parents=True, exist_ok=True)
        must(["ld", *options, "-o", path, *map(compiled, sources), *needs])

    return link


def _exports(name, count):
    return defines(*(f"{name[:4]}_{number}" for number in range(count)))


def _script(version):
    return f"V{version} {{ global: lib*; }};" if version else None


class Tree:
    def __init__(self, root, seed, stubs, link, *, symbols):
        self.root, self.random, self.stubs = root, random.Random(seed), stubs
        choose = self.random
        for position, name in enumerate(NAMES):
            for folder in choose.sample(FOLDERS, choose.randint(1, 3)):
                needs = [other for other in NAMES[position + 1 :] if choose.random() < 0.4]
                sources, versions = [""], None
                if symbols:
                    # Some symbols are used without naming their library, as plug-ins do.
                    used = needs + [other for other in NAMES[position + 1 :] if choose.random() < 0.08]
                    sources = [_exports(name, choose.choice([1, 2, 2, 2]))]
                    sources += [calls(*(f"{other[:4]}_{choose.choice([0, 0, 1])}" for other in used))]
                    versions = _script(choose.choice([1, 1, 1, 1, 2]))
                linked = [stubs[other, choose.choice([0, 1, 1]) if symbols else 0] for other in needs]
                path = root / folder / name
                link(path, sources, linked, versions, **self.search(folder))
                if choose.random() < 0.12:
                    path.write_bytes(for_another_processor(path.read_bytes(), choose.choice(["class", "machine"])))
        (root / "link").symlink_to("deep/three")
        entries = [self.absolute() for _ in range(choose.choice([0, 1, 2, 3]))]
        self.variables = {"LD_LIBRARY_PATH": choose.choice(":;").join(entries)} if entries else {}

    def absolute(self):
        return f"{self.root}/{self.random.choice([*FOLDERS, 'link', 'absent', 'absent/../one', 'link/../../two'])}"

    def search(self, folder):
        def entry():
            relative = os.path.relpath(self.root / self.random.choice(FOLDERS), self.root / folder)
            return self.random.choice([self.absolute(), f"$ORIGIN/{relative}", f"${{ORIGIN}}/{relative}/"])

        kind = self.random.choice(["rpath", "rpath", "runpath", None])
        return {kind: ":".join(entry() for _ in range(self.random.randint(1, 3)))} if kind else {}

    def some_file(self):
        return str(self.random.choice(sorted(self.root.glob("**/lib?.so"))))

    def ours(self, paths):
        return [real for real in map(os.path.realpath, paths) if real.startswith(f"{self.root}/") and ".so" in real]


@pytest.mark.parametrize("seed", range(50))
def test_start_up_finds_the_files_that_the_real_loader_traces(tmp_path, system, link_stubs, link, seed):
    tree = Tree(tmp_path, seed, link_stubs, link, symbols=False)
    needs = [link_stubs[name, 0] for name in tree.random.sample(NAMES[:4], 2)]
    program = compile_c(tmp_path / "program", "int main() {}", needs=needs, **tree.search("."))
    if seed % 3 == 0:
        tree.variables["LD_PRELOAD"] = f"{tree.some_file()} /absent.so:{tree.random.choice(NAMES)}"

    traced = must([program], env=tree.variables | {"LD_TRACE_LOADED_OBJECTS": "1"})
    trace = GlibcProcess(system, program, tree.variables).trace

    found = re.findall(r"(/\S+) \(0x", traced)
    assert "libc.so" in traced
    assert tree.ours(library.path for library in trace.libraries) == tree.ours(found)
    assert {fault.name for fault in trace.faults} == set(re.findall(r"(\S+) => not found", traced))
    assert {os.path.realpath(library.path) for library in trace.libraries[1:]} == set(map(os.path.realpath, found))


@pytest.mark.parametrize("seed", range(100, 150))
def test_dlopen_succeeds_and_fails_as_the_real_one_does(tmp_path, system, link_stubs, link, seed):
    tree = Tree(tmp_path, seed, link_stubs, link, symbols=True)
    program = compile_c(tmp_path / "program", OPENER, needs=["-ldl"], **tree.search("."))
    requests = [tree.random.choice(["", "+"]) + tree.random.choice([tree.some_file(), *NAMES[3:]]) for _ in range(8)]

    output = run([program, *requests], env=tree.variables).stdout.splitlines()
    process = GlibcProcess(system, program, tree.variables)
    opened = [process.dlopen(r.lstrip("+"), Step.IMPORT, need=Need.OPTIONAL, share=r[0] == "+") for r in requests]

    assert ["opened" if library else "failed" for library in opened] == output[:8]
    loaded = [line.removeprefix("loaded ") for line in output[8:]]
    assert tree.ours(library.path for library in process.trace.libraries) == tree.ours(loaded)


def test_a_file_that_is_no_library_ends_the_search(tmp_path, system):
    library(tmp_path / "good/liba.so")
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad/liba.so").write_text("not a library " * 20)
    program = compile_c(tmp_path / "program", OPENER, needs=["-ldl"])
    variables = {"LD_LIBRARY_PATH": f"{tmp_path}/bad:{tmp_path}/good"}
    process = GlibcProcess(system, program, variables)

    assert run([program, "liba.so"], env=variables).stdout.startswith("failed")
    assert process.dlopen("liba.so", Step.IMPORT) is None
    assert [fault.kind for fault in process.trace.faults] == [FaultKind.DAMAGED]


def test_hwcaps_folders_and_tokens_resolve_as_in_the_real_loader(tmp_path, system):
    for folder in ("plain", "plain/glibc-hwcaps/x86-64-v2"):
        library(tmp_path / folder / "liba.so")
    for folder in ("lib", "lib64", system.lib):
        library(tmp_path / "tokens" / folder / "libb.so")
    program = compile_c(tmp_path / "program", OPENER, needs=["-ldl"], runpath="$ORIGIN/plain:$ORIGIN/tokens/$LIB")
    process = GlibcProcess(system, program, {})
    ours = [f"loaded {process.dlopen(name, Step.IMPORT).path}" for name in ("liba.so", "libb.so")]
    assert run([program, "liba.so", "libb.so"], env={}).stdout.splitlines()[-2:] == ours


@pytest.mark.parametrize(
    ("name", "relative"),
    [
        pytest.param("libnccl.so", "unrelated", id="by its name"),
        pytest.param("libcomm.so", "ncclSend", id="by its other symbols"),
    ],
)
def test_a_missing_unversioned_symbol_is_blamed_on_the_likeliest_library(tmp_path, system, name, relative):
    old = library(tmp_path / name, defines(relative))
    other = library(tmp_path / "libother.so", defines("netOpen") + calls(relative), needs=[old], rpath="$ORIGIN")
    plugin = library(tmp_path / "plugin.so", calls("netOpen", "ncclResume"), needs=[other, old], rpath="$ORIGIN")
    process = GlibcProcess(system, compile_c(tmp_path / "program", "int main() {}"), {})
    process.dlopen(plugin, Step.IMPORT)
    (fault,) = process.trace.faults
    assert [suspect.name for suspect in fault.suspects] == [name, "plugin.so"]
    assert "ncclResume" in str(fault.evidence)
