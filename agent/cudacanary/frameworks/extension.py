"""A package's extension modules: which file `import` chooses, and the CUDA and NumPy that it was built for."""

import contextlib
import re
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries.binary import constants, libraries_needed, open_binary
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import PeFile
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import PYTHON_DLL
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import cuda_of
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.messages import Message, say
from cudacanary.text import numbers_in

_MARKS = re.compile(rb"(module compiled against ABI version|numpy\._core)")
_FOR_NUMPY_2 = "numpy._core"
# A package's modules are built together, so the first that uses NumPy decides. This limits the search if none does.
_FILES_READ = 60


class WrongPython(Struct, frozen=True):
    """An extension module that this Python cannot load."""

    path: Path
    built_for: Message
    found: Message
    other_processor: bool = False


def find_extension(folder: Path, module: str, inventory: Inventory) -> tuple[Path | None, WrongPython | None]:
    """Return the module's file for the environment's Python, or else describe a file built for another Python."""
    environment = inventory.environment
    names = [name for name in inventory.disk.names_in(folder) if re.fullmatch(rf"{module}(\..+)?\.(so|pyd)", name)]
    tag = environment.short_tag
    suffixes = [rf"\.cpython-{tag}m?-.+\.so", r"\.abi3\.so", r"\.so"]
    if environment.windows:
        suffixes = [rf"\.cp{tag}-.+\.pyd", r"\.pyd"]
    for suffix in suffixes:
        for name in names:
            if re.fullmatch(module + suffix, name):
                wrong_python = _wrong_on_windows(folder / name, environment) if environment.windows else None
                return (None if wrong_python else folder / name), wrong_python
    if not names:
        return None, None
    version = re.search(r"\.cp(?:ython-)?(\d)(\d+t?)", names[0])
    built_for = say("Python {version}", version=f"{version[1]}.{version[2]}") if version else say("another Python")
    return None, WrongPython(folder / names[0], built_for, say("Python {version}", version=environment.tag))


def linked_cuda(*paths: Path | None) -> str | None:
    names = (name for path in paths if path for name in libraries_needed(path))
    return next(filter(None, map(cuda_of, names)), None)


def numpy_2_in(inventory: Inventory) -> Package | None:
    """Return the installed NumPy if it is version 2 or later, which refuses modules built for NumPy 1."""
    numpy = inventory.packages.managed("numpy")
    return numpy if numpy and numbers_in(numpy.version) >= (2,) else None


def is_built_for_numpy_1(package: Package) -> bool:
    """Return whether a package's extension modules were compiled for NumPy 1.

    NumPy's `import_array` is compiled into each module that uses its C interface. From NumPy 2 on it looks for
    numpy._core first, as Rust's and pybind11's versions do. A module without that name was built for NumPy 1.
    """
    modules = [file for file in package.binaries if not file.path.name.startswith("lib") or "python" in file.path.name]
    for record in sorted(modules, key=_likeliest_first)[:_FILES_READ]:
        with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(record.path)) as file:
            if marks := set(constants(file, _MARKS)):
                return _FOR_NUMPY_2 not in marks
    return False


def _wrong_on_windows(path: Path, environment: Environment) -> WrongPython | None:
    """Compare a module's PE headers with this Python, because many modules have no tag in their file names."""
    with (
        contextlib.suppress(OSError, BadBinary),
        contextlib.closing(PeFile(path)) as module,
        contextlib.closing(PeFile(environment.python)) as python,
    ):
        if module.machine != python.machine:
            built_for, found = (
                say("{machine} Python", machine=file.machine) if file.machine else say("another Python")
                for file in (module, python)
            )
            return WrongPython(path, built_for, found, other_processor=True)
        for match in filter(None, map(PYTHON_DLL.fullmatch, module.imports)):
            if (version := f"{match[1]}.{match[2]}") != environment.tag:
                built_for, found = (say("Python {version}", version=each) for each in (version, environment.tag))
                return WrongPython(path, built_for, found)
    return None


def _likeliest_first(record: RecordedFile) -> tuple[bool, int]:
    return not re.search("python[._]|numpy|array|_ext", record.path.name), record.size or 0
