"""The command lines that start cudacanary itself."""

import os
import shutil
import sys
from pathlib import Path


def own_command(*words: str, windowless: bool = False) -> list[str]:
    """The argument list that runs this very install. -P keeps the working folder off sys.path."""
    python = Path(sys.executable)
    if windowless and os.path.isfile(python.with_name("pythonw.exe")):
        python = python.with_name("pythonw.exe")
    return [str(python), "-P", "-m", "cudacanary", *words]


def as_typed(*words: str) -> list[str]:
    """The argument list for the user to paste, which is the short one only where the install is on PATH."""
    return ["cudacanary", *words] if shutil.which("cudacanary") else own_command(*words)
