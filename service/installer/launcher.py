"""cudacanary.exe, the one file in the folder that goes on PATH. It is distlib's launcher, as pip makes for a script."""

import zipfile
from pathlib import Path

from .tools import install_locked_wheels
from .wheels import copy_licences

# The launcher runs this line's program on itself, and Python finds the archive at its end.
_SHEBANG = b"#!<launcher_dir>\\..\\runtime\\python.exe\n"


def write(launcher: Path, licences: Path, scratch: Path) -> None:
    site = scratch / "distlib"
    install_locked_wheels(site, "launcher.txt")
    copy_licences(site, licences)
    with zipfile.ZipFile(script := scratch / "script.zip", "w") as archive:
        archive.writestr("__main__.py", "import cudacanary.__main__\n")
    launcher.parent.mkdir()
    launcher.write_bytes((site / "distlib/t64.exe").read_bytes() + _SHEBANG + script.read_bytes())
