"""What the Windows installer lays down: a Python of our own in `runtime`, and the command in `bin` beside it."""

import os
from pathlib import Path


def launcher_beside(prefix: Path) -> Path:
    return prefix.parent / "bin/cudacanary.exe"


def is_bundled(prefix: Path) -> bool:
    """Whether the installer brought this Python."""
    return prefix.name == "runtime" and os.path.isfile(launcher_beside(prefix))
