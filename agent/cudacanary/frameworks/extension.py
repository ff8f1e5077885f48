"""Find the file that `import` would choose for an extension module."""

import re
from pathlib import Path

from cudacanary.inventory.inventory import Inventory


def find_extension(folder: Path, module: str, inventory: Inventory) -> tuple[Path | None, tuple[str, ...]]:
    """The one that fits the environment's Python, and the names of those that do not."""
    names = [name for name in inventory.footprint.names_in(folder) if re.fullmatch(rf"{module}(\..+)?\.so", name)]
    tag = inventory.environment.tag.replace(".", "")
    for suffix in (rf"\.cpython-{tag}m?-.+\.so", r"\.abi3\.so", r"\.so"):
        for name in names:
            if re.fullmatch(module + suffix, name):
                return folder / name, ()
    return None, tuple(names)
