"""NVIDIA's download pages, and the zip files of cuDNN that the user has fetched from them."""

import contextlib
import re
from pathlib import Path, PurePosixPath

from cudacanary.inventory.nvidia.catalog import cudnn_major
from cudacanary.inventory.nvidia.cuda_folders import Cudnn
from cudacanary.system.disk import UNWATCHED, is_online_only
from cudacanary.system.resources import table

_ARCHIVE_NAMES = (
    re.compile(r"cudnn-(?P<cuda>\d+\.\d+)-windows.*-v(?P<version>\d+(\.\d+)*)"),
    re.compile(r"cudnn-windows-x86_64-(?P<version>\d+(\.\d+)*)_cuda(?P<cuda>\d+)"),
)


def toolkit_page(cuda: str) -> str:
    pages: dict[str, str] = table("downloads.toml")["toolkit"]
    return pages.get(cuda) or pages.get(cuda.partition(".")[0]) or pages["other"]


def cudnn_page(major: str) -> str:
    pages: dict[str, str] = table("downloads.toml")["cudnn"]
    return pages.get(major, pages["other"])


def downloaded_cudnn(home: Path, dll: str, needed: str | None, cuda: str | None) -> tuple[Path, PurePosixPath] | None:
    """A zip file with that DLL for that cuDNN and CUDA, and the DLL's folder inside it."""
    import zipfile

    for folder in (home / "Downloads", home / "Desktop"):
        for name in UNWATCHED.names_in(folder):
            if not re.fullmatch(r"(?i)cudnn.*\.zip", name) or is_online_only(folder / name):
                continue
            stated = next(filter(None, (pattern.match(name.lower()) for pattern in _ARCHIVE_NAMES)), None)
            version, built_for = (stated["version"], stated["cuda"]) if stated else (cudnn_major(dll), None)
            if Cudnn(folder, dll, version, built_for).fits(needed, cuda):
                with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(folder / name) as archive:
                    for member in map(PurePosixPath, archive.namelist()):
                        if member.name.lower() == dll and not member.is_absolute() and ".." not in member.parts:
                            return folder / name, member.parent
    return None
