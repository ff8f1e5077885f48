"""How cudacanary itself is installed, and the command lines that start it."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from cudacanary.errors import CanaryError
from cudacanary.messages import say


# MERGED The command lines that start cudacanary itself.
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


# MERGED What the Windows installer lays down: a Python of our own in `runtime`, and the command in `bin` beside it.
def launcher_beside(prefix: Path) -> Path:
    return prefix.parent / "bin/cudacanary.exe"


def is_bundled(prefix: Path) -> bool:
    """Whether the installer brought this Python."""
    return prefix.name == "runtime" and os.path.isfile(launcher_beside(prefix))


# MERGED The Microsoft Store's Python, whose writes to the registry and AppData go to a copy that only it can see.
def refuse_store_python() -> None:
    if "windowsapps" in (part.lower() for part in PureWindowsPath(sys.base_prefix).parts):
        raise CanaryError(
            say(
                "Windows ignores what the Microsoft Store's Python writes to the registry. Install cudacanary with its "
                "installer, cudacanary-setup.exe"
            )
        )
