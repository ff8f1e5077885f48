"""Small shared libraries, built with gcc."""

import importlib.metadata
import re
import struct
from pathlib import Path

from support.tools import must, require, unavailable


def library(path, source="", *, needs=(), rpath=None, runpath=None, versions=None, soname=None, flags=()):
    """`needs` are files to link against. `versions` is the text of a version script."""
    require("gcc")
    path.parent.mkdir(parents=True, exist_ok=True)
    options = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,{soname or path.name}", *flags]
    if versions:
        script = path.with_name(f"{path.name}.map")
        script.write_text(versions)
        options.append(f"-Wl,--version-script={script}")
    compile_c(path, source, options, needs=needs, rpath=rpath, runpath=runpath)
    if versions:
        script.unlink()
    return path


def compile_c(path, source, options=(), *, needs=(), rpath=None, runpath=None):
    search = []
    if rpath or runpath:
        search = [f"-Wl,--{'disable' if rpath else 'enable'}-new-dtags", f"-Wl,-rpath,{rpath or runpath}"]
    link = ["-xnone", "-Wl,--no-as-needed,--allow-shlib-undefined", *needs, *search]
    must(["gcc", "-w", *options, "-o", path, "-xc", "-", *link], input=source, stdin=None)
    return path


def defines(*names):
    return "".join(f"int {name}(void) {{ return 0; }}\n" for name in names)


def calls(*names, through="use"):
    declarations = "".join(f"extern int {name}(void);\n" for name in names)
    return f"{declarations}int {through}(void) {{ return 0{''.join(f' + {name}()' for name in names)}; }}\n"


def for_another_processor(data, kind):
    """The same file, marked as 32-bit or as built for s390."""
    return data[:4] + b"\x01" + data[5:] if kind == "class" else data[:18] + b"\x16\x00" + data[20:]


def fatbin(*targets):
    """Each target is as nvcc names it, with the PTX version after a colon: sm_90a, compute_70:8.7."""
    entries = b""
    for target in targets:
        kind, number, suffix, major, minor = re.fullmatch(r"(sm|compute)_(\d+)([af]?):?(\d*)\.?(\d*)", target).groups()
        flags = {"": 0, "a": 0x100000, "f": 0x200000}[suffix]
        fields = (2 if kind == "sm" else 1, 64, 8, int(minor or 0), int(major or 0), int(number), flags)
        entries += struct.pack("<H2xIQ8xHHI8xQ16x", *fields) + b"payload\0"
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def gpu_code(*fatbins):
    data = ",".join(map(str, b"".join(fatbins)))
    return f'const unsigned char gpu_code[] __attribute__((section(".nv_fatbin"))) = {{{data}}};\n'


def nvidia_file(distribution, name):
    try:
        return next(Path(file.locate()) for file in importlib.metadata.files(distribution) if file.name == name)
    except importlib.metadata.PackageNotFoundError:
        unavailable(f"needs {distribution}, from the `test` extra")


def standin_driver(folder):
    """Returns a new folder that holds it."""
    require("gcc")
    (folder := folder / "driver").mkdir()
    include = nvidia_file("nvidia-cuda-runtime-cu12", "cuda.h").parent
    source = Path(__file__).with_name("standin_driver.c")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        must(["gcc", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{include}", "-o", folder / name, source])
    return folder
