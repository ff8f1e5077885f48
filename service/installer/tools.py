"""Fetch what the installer carries, at the versions and with the hashes in locks/."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[2]
# Later ones call a function at start-up that Wine 8 lacks, so they could not be tested.
PYTHON = "3.11"
LOCKS = Path(__file__).with_name("locks")
_CONDA_FORGE = "https://conda.anaconda.org/conda-forge"
# Markers are read as on Windows. Nothing may be built from source, which would build it for Linux.
_FOR_WINDOWS = ["--python-version", PYTHON, "--python-platform", "x86_64-pc-windows-msvc", "--only-binary", ":all:"]


def run(*argv: str | Path, quiet: bool = False) -> None:
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL if quiet else None)


def uv(*words: str | Path) -> None:
    run(find_uv_bin(), "--quiet", *words, "--python", sys.executable)


def install_windows_wheels(target: Path, *what: str | Path) -> None:
    uv("pip", "install", *_FOR_WINDOWS, "--no-deps", "--link-mode=copy", "--target", target, *what)


def install_locked_wheels(target: Path, lock: str) -> None:
    install_windows_wheels(target, "--require-hashes", "--requirements", LOCKS / lock)


def install_conda_python(prefix: Path, platform: str) -> None:
    lock = LOCKS / f"python-{platform}.txt"
    options = ["--yes", "--always-copy", "--platform", platform]
    run("micromamba", "create", *options, "--prefix", prefix, "--file", lock, quiet=True)  # its --quiet hides errors


def update_locks(scratch: Path) -> None:
    """Write the newest releases that pyproject.toml allows to locks/, each with its hashes."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    for lock, requirements in wanted_wheels(project).items():
        (source := scratch / "requirements.in").write_text("\n".join(requirements))
        system = ["--universal", "--python-version", PYTHON] if lock == "build.txt" else _FOR_WINDOWS
        options = ["--generate-hashes", "--upgrade", "--no-header", "--no-annotate"]
        uv("pip", "compile", *system, *options, "--output-file", LOCKS / lock, source)
    for platform in ("win-64", "linux-64"):
        solve = ["micromamba", "create", "--dry-run", "--json", "--yes", "--prefix", str(scratch / platform)]
        solve += ["--override-channels", "--channel", "conda-forge", "--platform", platform, f"python={PYTHON}"]
        packages = json.loads(subprocess.check_output(solve))["actions"]["LINK"]
        lines = (f"{_CONDA_FORGE}/{each['subdir']}/{each['fn']}#{each['sha256']}\n" for each in packages)
        (LOCKS / f"python-{platform}.txt").write_text("@EXPLICIT\n" + "".join(lines))


def wanted_wheels(project: dict[str, Any]) -> dict[str, list[str]]:
    """Return the requirements of each lock. The extras are bundled, since this Python has no pip to add one with."""
    extras = project["project"]["optional-dependencies"]
    bundled = [each for name in extras.keys() - {"test", "lint"} for each in extras[name]]
    return {
        "runtime.txt": [*project["project"]["dependencies"], *bundled],
        "launcher.txt": ["distlib>=0.3.9"],
        "build.txt": project["build-system"]["requires"],
    }
