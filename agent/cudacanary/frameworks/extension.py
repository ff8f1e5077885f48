"""Find the file that `import` would choose for an extension module, and the CUDA that it links."""

import contextlib
import re
from pathlib import Path

from msgspec import Struct

from cudacanary.binaries.binary import libraries_needed
from cudacanary.binaries.errors import BadBinary
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.windows_layout import PYTHON_DLL
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import cuda_of
from cudacanary.sentences import loading as say
from cudacanary.sentences.message import Message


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
    built_for = say.PYTHON(version=f"{version[1]}.{version[2]}") if version else say.ANOTHER_PYTHON()
    return None, WrongPython(folder / names[0], built_for, say.PYTHON(version=environment.tag))


def _wrong_on_windows(path: Path, environment: Environment) -> WrongPython | None:
    """What a module's headers say against this Python, since many have no tag in their names."""
    from cudacanary.binaries.pe import PeFile

    with (
        contextlib.suppress(OSError, BadBinary),
        contextlib.closing(PeFile(path)) as module,
        contextlib.closing(PeFile(environment.python)) as python,
    ):
        if module.machine != python.machine:
            built_for, found = (
                say.PYTHON_FOR(machine=file.machine) if file.machine else say.ANOTHER_PYTHON()
                for file in (module, python)
            )
            return WrongPython(path, built_for, found, other_processor=True)
        for match in filter(None, map(PYTHON_DLL.fullmatch, module.imports)):
            if (version := f"{match[1]}.{match[2]}") != environment.tag:
                return WrongPython(path, say.PYTHON(version=version), say.PYTHON(version=environment.tag))
    return None


def linked_cuda(*paths: Path | None) -> str | None:
    names = (name for path in paths if path for name in libraries_needed(path))
    return next(filter(None, map(cuda_of, names)), None)
