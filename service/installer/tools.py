"""The programs that fetch what the installer carries."""

import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[2]
# Later ones call a function at start-up that Wine 8 lacks, so they could not be tested.
PYTHON = "3.11"


def run(*argv: str | Path) -> None:
    subprocess.run(argv, check=True, stdin=subprocess.DEVNULL)


def uv(*words: str | Path) -> None:
    run(find_uv_bin(), "--quiet", *words, "--python", sys.executable)


def install_windows_wheels(target: Path, requirement: str) -> None:
    """Markers are read as on Windows. Nothing may be built from source, which would build it for Linux."""
    platform = ["--python-version", PYTHON, "--python-platform", "x86_64-pc-windows-msvc", "--only-binary", ":all:"]
    uv("pip", "install", *platform, "--link-mode=copy", "--target", target, requirement)


def install_conda_python(prefix: Path, *options: str) -> None:
    channel = ["--override-channels", "--channel", "conda-forge"]
    run("micromamba", "create", "--quiet", "--yes", *channel, *options, "--prefix", prefix, f"python={PYTHON}")
