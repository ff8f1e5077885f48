"""Building the Windows installer."""

import os
import shutil
import sys
from pathlib import Path

from support.tools import CACHE, must, require, require_downloads, run

CHECKOUT = Path(__file__).parents[2]
_COMPILE = """import sys; from pathlib import Path; from service.installer.nsis import compile_setup
files = Path(sys.argv[1])
compile_setup(files, sys.argv[2], files.parent / "cudacanary-setup.exe", files.parent, quick=True)"""


def build(output):
    """With the documented command. The Wine machine's downloads have brought most of what it needs."""
    require("makensis", "micromamba")
    require_downloads("60 MB")
    variables = {**os.environ, "MAMBA_ROOT_PREFIX": str(CACHE / "mamba")}
    must([sys.executable, "-m", "service.installer", "--quick", "--output", output], cwd=CHECKOUT, env=variables)
    return output


def compile_setup(files, version, checkout=CHECKOUT):
    """Only the last step, which writes the installer beside a folder of files."""
    require("makensis")
    return run([sys.executable, "-c", _COMPILE, files, version], cwd=checkout)


def later_version(installed, folder, version, without):
    """The installer of a version that has the installed files, less some."""
    left_out = shutil.ignore_patterns("uninstall.exe", "cudacanary.ico", without)
    shutil.copytree(installed, folder / "files", ignore=left_out, copy_function=os.link)
    done = compile_setup(folder / "files", version)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder / "cudacanary-setup.exe"
