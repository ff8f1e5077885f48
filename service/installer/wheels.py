"""cudacanary's own wheel, and the Windows wheels of all that it requires."""

import shutil
import sys
from importlib.metadata import Distribution
from pathlib import Path

from .tools import CHECKOUT, LOCKS, install_locked_wheels, install_windows_wheels, uv

# uv's scripts and notes, which name this machine's folders, and the larger half of Pillow: the icons are PNG files.
_UNUSED = ("bin", ".lock", "*/direct_url.json", "*/uv_cache.json", "PIL/_avif.*", "PIL/_webp.*", "PIL/_imaging[cft]*")
_LICENCE_NAMES = ("LICEN", "COPYING", "NOTICE", "AUTHORS")


def install(site: Path, licences: Path, scratch: Path) -> str:
    """Returns cudacanary's version."""
    locked = ["--require-hashes", "--build-constraints", str(LOCKS / "build.txt")]
    uv("build", "--wheel", *locked, "--out-dir", scratch / "wheel", CHECKOUT)
    (wheel,) = scratch.glob("wheel/*.whl")
    install_locked_wheels(site, "runtime.txt")
    install_windows_wheels(site, wheel)
    if hooks := [file.name for file in site.glob("*.pth")]:
        sys.exit(f"A dependency relies on {hooks[0]}, and the bundled Python reads no .pth file.")
    copy_licences(site, licences)
    for path in [path for pattern in _UNUSED for path in site.glob(pattern)]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return wheel.name.split("-")[1]


def copy_licences(site: Path, licences: Path) -> None:
    for info in site.glob("*.dist-info"):
        package = Distribution.at(info)
        folder = licences / f"{package.name}-{package.version}"
        texts = [path for path in info.rglob("*") if path.is_file() and path.name.upper().startswith(_LICENCE_NAMES)]
        # A wheel without a licence file names its licence in its metadata.
        for text in texts or [info / "METADATA"]:
            copy = folder / text.relative_to(info).as_posix().removeprefix("licenses/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(text, copy)
