"""Python environments as Windows lays them out."""

import os
import re
from pathlib import Path

from cudacanary.inventory.environment import Environment, stated_version, venv_config
from cudacanary.system.disk import UNWATCHED
from cudacanary.text import dotted, numbers_in

PYTHON_DLL = re.compile(r"python(\d)(\d+)\.dll", re.IGNORECASE)
_CONDA_RECORD = re.compile(r"python-(\d)\.(\d+)\..*\.json")


def from_interpreter(path: Path) -> Environment | None:
    folder = Path(os.path.realpath(path.parent))
    return (from_prefix(folder.parent) if folder.name.lower() == "scripts" else None) or from_prefix(folder)


def from_prefix(prefix: Path) -> Environment | None:
    scripts = prefix / "Scripts"
    if os.path.isdir(scripts) and (config := venv_config(prefix) or _old_virtualenv(prefix)):
        tag = dotted(numbers_in(stated_version(config))[:2]) or tag_in(scripts) or tag_in(Path(config.get("home", "")))
        return Environment(prefix, scripts / "python.exe", "venv", tag, config) if tag else None
    python = prefix / "python.exe"
    if os.path.isdir(prefix / "conda-meta") and (os.path.exists(python) or os.path.isdir(prefix / "DLLs")):
        tag = tag_in(prefix) or _tag(_CONDA_RECORD, prefix / "conda-meta")
        return Environment(prefix, python, "conda", tag) if tag else None
    tag = tag_in(prefix) if os.path.isfile(python) and prefix.name.lower() != "scripts" else None
    return Environment(prefix, python, "system", tag) if tag else None


def tag_in(folder: Path) -> str | None:
    """The version of the Python DLL in a folder."""
    return _tag(PYTHON_DLL, folder) if folder.is_absolute() else None


def real_program(environment: Environment) -> Path:
    """The Python that really runs. Since 3.7.2 a venv holds only a launcher, which starts its base's."""
    is_launcher = environment.kind == "venv" and not tag_in(environment.python.parent)
    return environment.base_prefix / "python.exe" if is_launcher else environment.python


def _tag(pattern: re.Pattern[str], folder: Path) -> str | None:
    matches = filter(None, map(pattern.fullmatch, UNWATCHED.names_in(folder)))
    return max((f"{match[1]}.{match[2]}" for match in matches), key=numbers_in, default=None)


def _old_virtualenv(prefix: Path) -> dict[str, str]:
    """What pyvenv.cfg would say, for a virtualenv before version 20, which wrote none."""
    if not (home := UNWATCHED.text_of(prefix / "Lib/orig-prefix.txt").strip()):
        return {}
    shared = not os.path.exists(prefix / "Lib/no-global-site-packages.txt")
    return {"home": home, "include-system-site-packages": str(shared).lower()}
