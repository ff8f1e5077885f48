"""The installer's own Python: conda-forge's for Windows, cut down and laid out as python.org's embeddable one is."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import pefile

from .tools import PYTHON, install_conda_python, run

_NAME = f"python{PYTHON.replace('.', '')}"
_UNUSED_MODULES = ("_test*", "*_test.pyd", "_tkinter.pyd", "_msi.pyd", "xxlimited*", "*.ico")
_UNUSED_LIBRARY = (
    *("site-packages", "__pycache__", "test", "tests", "ensurepip", "venv", "distutils", "lib2to3", "msilib"),
    *("tkinter", "idlelib", "turtle*", "pydoc_data"),
)
# These join the standard library in its archive. They are a third of the files, and each file slows an install.
_ZIPPED = ("markdown_it", "oauthlib", "pygments", "rich", "tzdata")
_PART_OF_WINDOWS = ("api-ms-win-", "ucrtbase")


def assemble(runtime: Path, licences: Path, scratch: Path) -> None:
    """The wheels must be there already."""
    conda, library, site = scratch / "conda", scratch / "library", runtime / "Lib/site-packages"
    install_conda_python(conda, "win-64")
    shutil.copytree(conda / "DLLs", runtime, ignore=shutil.ignore_patterns(*_UNUSED_MODULES), dirs_exist_ok=True)
    for name in ("python.exe", "pythonw.exe", "python3.dll"):
        shutil.copy(conda / name, runtime)
    _add_imported_dlls(runtime, conda)
    _copy_licences(runtime, conda, licences)

    shutil.copytree(conda / "Lib", library, ignore=shutil.ignore_patterns(*_UNUSED_LIBRARY))
    for package in filter(Path.exists, (site / name for name in _ZIPPED)):
        package.rename(library / package.name)
    # Unchecked, so that no file's time matters and Python never has a reason to write into its folder.
    compiler: list[str | Path] = [_python_for_bytecode(scratch), "-I", "-m", "compileall", "-qf", "-j0"]
    compiler += ["--invalidation-mode", "unchecked-hash"]
    run(*compiler, "-b", "-s", library, library)
    run(*compiler, "-s", runtime, site)
    with zipfile.ZipFile(runtime / f"{_NAME}.zip", "w", strict_timestamps=False) as archive:
        for file in sorted(library.rglob("*")):
            if file.suffix != ".py":
                archive.write(file, file.relative_to(library))
    # With this file Python ignores PYTHONHOME, PYTHONPATH, the registry and the user's site-packages. The variables
    # stay set, as they must for the Pythons that are tested.
    (runtime / f"{_NAME}._pth").write_text(f"{_NAME}.zip\n.\nLib\\site-packages\n")


def _add_imported_dlls(runtime: Path, conda: Path) -> None:
    """Beside python.exe, where the loader looks first, so that no folder of DLLs has to be on PATH."""
    offered = {dll.name.lower(): dll for dll in (*conda.glob("Library/bin/*.dll"), *conda.glob("*.dll"))}
    waiting = [file for file in runtime.rglob("*") if file.suffix in (".exe", ".dll", ".pyd")]
    while waiting:
        for name in _imports(waiting.pop()):
            if not name.startswith(_PART_OF_WINDOWS) and (dll := offered.pop(name, None)):
                waiting.append(Path(shutil.copy(dll, runtime)))


def _imports(binary: Path) -> list[str]:
    with pefile.PE(binary, fast_load=True) as image:
        image.parse_data_directories(
            [pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]], import_dllnames_only=True
        )
        return [entry.dll.decode().lower() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", [])]


def _copy_licences(runtime: Path, conda: Path, licences: Path) -> None:
    """Of each conda package that a file was taken from."""
    taken = {file.name for file in runtime.iterdir() if file.is_file()}
    for record in conda.glob("conda-meta/*.json"):
        package = json.loads(record.read_text(encoding="utf-8"))
        if any(Path(file).name in taken for file in package["files"]):
            folder = licences / f"{package['name']}-{package['version']}"
            if (texts := Path(package["extracted_package_dir"], "info/licenses")).is_dir():
                shutil.copytree(texts, folder, ignore=shutil.ignore_patterns("*.DOCX", "*.RTF"))
            else:  # SQLite is in the public domain
                folder.mkdir()
                (folder / "LICENSE").write_text(f"SPDX-License-Identifier: {package['license']}\n")


def _python_for_bytecode(scratch: Path) -> Path:
    """Bytecode is the same on every system, but not in every version."""
    if sys.version.startswith(f"{PYTHON}."):
        return Path(sys.executable)
    install_conda_python(scratch / "compiler", "linux-64")
    return scratch / "compiler/bin/python"
