"""Which NumPy a package's extension modules were compiled for.

NumPy's `import_array` is compiled into each module that uses its C interface. From NumPy 2 on it looks for
numpy._core first, as Rust's and pybind11's versions do. A module without that name was built for NumPy 1, and NumPy 2
refuses to serve it.
"""

import contextlib
import re

from cudacanary.binaries.binary import constants, open_binary
from cudacanary.binaries.errors import BadBinary
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package, RecordedFile
from cudacanary.text import numbers_in

_MARKS = re.compile(rb"(module compiled against ABI version|numpy\._core)")
_FOR_NUMPY_2 = "numpy._core"
# A package's modules are built together, so the first that uses NumPy speaks for all. This bounds a search in vain.
_FILES_READ = 60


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
