"""Find the file that `import` would choose for an extension module."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cudacanary.binaries.elf import ElfFile
from cudacanary.binaries.errors import BadBinary
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.windows_layout import PYTHON_DLL
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import cuda_of

if TYPE_CHECKING:
    from cudacanary.binaries.pe import PeFile


@dataclass(frozen=True)
class Misfit:
    """An extension module that this Python cannot load."""

    path: Path
    built_for: str
    found: str
    other_processor: bool = False


def find_extension(folder: Path, module: str, inventory: Inventory) -> tuple[Path | None, Misfit | None]:
    """The one that fits the environment's Python, or else one that does not."""
    environment = inventory.environment
    names = [name for name in inventory.footprint.names_in(folder) if re.fullmatch(rf"{module}(\..+)?\.(so|pyd)", name)]
    tag = environment.tag.replace(".", "")
    suffixes = (rf"\.cpython-{tag}m?-.+\.so", r"\.abi3\.so", r"\.so")
    for suffix in (rf"\.cp{tag}-.+\.pyd", r"\.pyd") if environment.windows else suffixes:
        for name in names:
            if re.fullmatch(module + suffix, name):
                misfit = _windows_misfit(folder / name, environment) if environment.windows else None
                return (None if misfit else folder / name), misfit
    if not names:
        return None, None
    version = re.search(r"\.cp(?:ython-)?(\d)(\d+t?)", names[0])
    built_for = f"Python {version[1]}.{version[2]}" if version else "another Python"
    return None, Misfit(folder / names[0], built_for, f"Python {environment.tag}")


def _windows_misfit(path: Path, environment: Environment) -> Misfit | None:
    """Many have no tag in their names. One that cannot be read is left to the replay."""
    from cudacanary.binaries.pe import PeFile

    with (
        contextlib.suppress(OSError, BadBinary),
        contextlib.closing(PeFile(path)) as module,
        contextlib.closing(PeFile(environment.python)) as python,
    ):
        if module.machine != python.machine:
            return Misfit(path, f"{module.machine} Python", f"{python.machine} Python", other_processor=True)
        for match in filter(None, map(PYTHON_DLL.fullmatch, module.imports)):
            if (version := f"{match[1]}.{match[2]}") != environment.tag:
                return Misfit(path, f"Python {version}", f"Python {environment.tag}")
    return None


def libraries_needed(path: Path) -> list[str]:
    """What a binary links, or nothing if it cannot be read."""
    with contextlib.suppress(OSError, BadBinary), contextlib.closing(open_binary(path)) as file:
        return file.needed if isinstance(file, ElfFile) else list(file.imports)
    return []


def linked_cuda(*paths: Path | None) -> str | None:
    names = (name for path in paths if path for name in libraries_needed(path))
    return next(filter(None, map(cuda_of, names)), None)


def open_binary(path: Path) -> "ElfFile | PeFile":
    """Raises OSError or BadBinary."""
    if path.suffix.lower() not in (".dll", ".pyd"):
        return ElfFile(path)
    from cudacanary.binaries.pe import PeFile

    return PeFile(path)
