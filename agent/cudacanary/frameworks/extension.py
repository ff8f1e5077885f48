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
# A package's modules are built together, so the first that uses NumPy speaks for all. This bounds a search in vain.
_FILES_READ = 60


# MERGED Find the file that `import` would choose for an extension module, and the CUDA that it links.
class WrongPython(Struct, frozen=True):
    """An extension module that this Python cannot load."""

    path: Path
    built_for: Message
    found: Message
    other_processor: bool = False


def find_extension(folder: Path, module: str, inventory: Inventory) -> tuple[Path | None, WrongPython | None]:
    """The module's file that fits the environment's Python, or else one that does not."""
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


def _wrong_on_windows(path: Path, environment: Environment) -> WrongPython | None:
    """What a module's headers say against this Python, since many have no tag in their names."""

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
                return WrongPython(
                    path, say("Python {version}", version=version), say("Python {version}", version=environment.tag)
                )
    return None


def linked_cuda(*paths: Path | None) -> str | None:
    names = (name for path in paths if path for name in libraries_needed(path))
    return next(filter(None, map(cuda_of, names)), None)


# MERGED Which NumPy a package's extension modules were compiled for.
# MERGED NumPy's `import_array` is compiled into each module that uses its C interface. From NumPy 2 on it looks for
# MERGED numpy._core first, as Rust's and pybind11's versions do. A module without that name was built for NumPy 1, and
# MERGED NumPy 2
# MERGED refuses to serve it.
def numpy_2_in(inventory: Inventory) -> Package | None:
    """The installed NumPy, if it is one that refuses modules for NumPy 1."""
    numpy = inventory.packages.managed("numpy")
    return numpy if numpy and numbers_in(numpy.version) >= (2,) else None


def is_built_for_numpy_1(package: Package) -> bool:
    modules = [file for file in package.binaries if not file.path.name.startswith("lib") or "python" in file.path.name]
    for record in sorted(modules, key=_likeliest_first)[:_FILES_READ]:
        with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(record.path)) as file:
            if marks := set(constants(file, _MARKS)):
                return _FOR_NUMPY_2 not in marks
    return False


def _likeliest_first(record: RecordedFile) -> tuple[bool, int]:
    return not re.search("python[._]|numpy|array|_ext", record.path.name), record.size or 0
