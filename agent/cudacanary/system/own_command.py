"""The command lines that start cudacanary itself."""

import os
import shutil
import sys
from pathlib import Path


def own_command(*words: str, windowless: bool = False) -> list[str]:
    """-P keeps a folder called cudacanary in the working folder from being imported."""
    python = Path(sys.executable)
    if windowless and os.path.isfile(python.with_name("pythonw.exe")):
        python = python.with_name("pythonw.exe")
    return [str(python), "-P", "-m", "cudacanary", *words]


def as_typed(*words: str) -> list[str]:
    """For the user to paste. The install may not be on PATH."""
    return ["cudacanary", *words] if shutil.which("cudacanary") else own_command(*words)
