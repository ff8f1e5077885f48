"""The command lines that start cudacanary itself."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from cudacanary.system.bundle import is_bundled, launcher_beside


def own_command(*words: str, windowless: bool = False) -> list[str]:
    """The argument list that runs this very install. -P keeps the working folder off sys.path."""
    python = Path(sys.executable)
    if windowless and os.path.isfile(python.with_name("pythonw.exe")):
        python = python.with_name("pythonw.exe")
    return [str(python), "-P", "-m", "cudacanary", *words]


def run_command(environments: Sequence[str], *, tray: bool) -> list[str]:
    """The one that runs the agent."""
    return own_command("run", *([] if tray else ["--no-tray"]), *(["--", *environments] if environments else []))


def as_typed(*words: str, path: str | None = None) -> list[str]:
    """The shortest argument list that the user can paste in a terminal with this PATH, or with ours."""
    prefix = Path(sys.prefix)
    scripts = launcher_beside(prefix).parent if is_bundled(prefix) else sysconfig.get_path("scripts")
    script, found = shutil.which("cudacanary", path=str(scripts)), shutil.which("cudacanary", path=path)
    # A relative entry finds it from one folder only.
    if found and os.path.isabs(found):
        return ["cudacanary", *words]
    python, *arguments = own_command(*words)
    return [script, *words] if script else [python.replace("pythonw.exe", "python.exe"), *arguments]
