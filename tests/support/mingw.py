"""Small DLLs, built with mingw. Each distinct one is compiled once."""

import functools
import tempfile
from pathlib import Path

import pefile

from support.tools import must, require


def dll(path, exports=(), imports=None, *, delayed=(), bits=64, version=None, linker=(14, 0), own_name=None, text=""):
    """`exports` are names, or names and what each returns. `imports` maps a DLL to names and ordinals."""
    exports = tuple((exports if isinstance(exports, dict) else dict.fromkeys(exports, 0)).items())
    imports = tuple((name, tuple(symbols)) for name, symbols in (imports or {}).items())
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(_build(own_name or path.name, exports, imports, tuple(delayed), bits, version, linker, text))
    return path


@functools.cache
def _build(name, exports, imports, delayed, bits, version, linker, text):
    tool = f"{'x86_64' if bits == 64 else 'i686'}-w64-mingw32-"
    require(f"{tool}gcc")
    source = [f"int {symbol}(void) {{ return {value}; }}" for symbol, value in exports]
    source.append(f'const char text[] = "{text}";')
    names, inputs = [symbol for symbol, _ in exports], []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number, (needed, symbols) in enumerate(imports):
            local = [f"import_{number}_{index}" for index in range(len(symbols))]
            lines = [
                f"{a} @{s} NONAME" if isinstance(s, int) else f"{a} == {s}" for a, s in zip(local, symbols, strict=True)
            ]
            (folder / "import.def").write_text("\n".join([f'LIBRARY "{needed}"', "EXPORTS", *lines]))
            must([f"{tool}dlltool", "-d", "import.def", "-l", f"lib{number}.a"], cwd=folder)
            inputs.append(f"lib{number}.a")
            source += [f"extern int {alias}(void); void *use_{alias} = {alias};" for alias in local]
        if delayed:  # GNU ld does not fill in this directory, so the table is written here and entered below
            rows = "".join(rf".long 1; .rva delayed{n}; .fill 6,4,0; " for n in range(len(delayed)))
            strings = "".join(rf"delayed{n}: .asciz \"{needed}\"; " for n, needed in enumerate(delayed))
            source.append(f'__asm__(".data; .globl delay_table; delay_table: {rows}.fill 8,4,0; {strings}.text");')
            names.append("delay_table")
        if version:
            (folder / "version.rc").write_text(f"1 VERSIONINFO FILEVERSION {version.replace('.', ',')} BEGIN END")
            must([f"{tool}windres", "version.rc", "version.o"], cwd=folder)
            inputs.append("version.o")
        (folder / "own.c").write_text("\n".join(source))
        (folder / "own.def").write_text("\n".join([f'LIBRARY "{name}"', "EXPORTS", *names, "text DATA"]))
        options = ["-O1", "-shared", "-nostdlib", "-s", "-Wl,-e,0", "-o", "out.dll"]
        must([f"{tool}gcc", *options, "own.c", "own.def", *inputs], cwd=folder)
        image = pefile.PE(data=(folder / "out.dll").read_bytes())
    header = image.OPTIONAL_HEADER
    header.MajorLinkerVersion, header.MinorLinkerVersion = linker
    for symbol in image.DIRECTORY_ENTRY_EXPORT.symbols:
        if symbol.name == b"delay_table":
            header.DATA_DIRECTORY[13].VirtualAddress = symbol.address
    return bytes(image.write())
