"""Find out whether an installer, as configured here, writes through a hard link. pip 9 and 10 do."""

import os
import shutil
import zipfile
from pathlib import Path

from cudacanary.installers.tools import Pip, Uv
from cudacanary.system.children import run_child
from cudacanary.system.host import Variables

_NAME, _FILES = "cudacanary_link_test", ("a.so", "b.so", "c.so")
_TIME_LIMIT_S = 120


def unlinks_before_writing(installer: Pip | Uv, site: Path, scratch: Path, variables: Variables, folder: Path) -> bool:
    """Installs a tiny wheel over links to a witness file, in the copy, and removes it again."""
    witness, package, info = scratch / "witness", site / _NAME, f"{_NAME}-1.dist-info"
    wheel = scratch / f"{_NAME}-1-py2.py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        contents = {f"{_NAME}/{name}": "new" for name in _FILES}
        contents[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {_NAME}\nVersion: 1\n"
        contents[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        contents[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*contents, f"{info}/RECORD"])
        for name, text in contents.items():
            archive.writestr(name, text)
    witness.write_text("old")
    package.mkdir()
    try:
        for name in _FILES:
            os.link(witness, package / name)
        command = installer.install_argv("--no-deps", "--no-index", str(wheel))
        run_child(command, _TIME_LIMIT_S, variables=variables, folder=folder)
        return witness.read_text() == "old" and all((package / name).read_text() == "new" for name in _FILES)
    except OSError:
        return False
    finally:
        for leftover in (package, site / info):
            shutil.rmtree(leftover, ignore_errors=True)
