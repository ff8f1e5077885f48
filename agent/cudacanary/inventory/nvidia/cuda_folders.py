"""Find CUDA toolkits and cuDNN on Windows: on PATH, elsewhere, in a downloaded zip file or on NVIDIA's site."""

import contextlib
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from msgspec import Struct

from cudacanary.binaries.binary import CUDNN_PARTS_NAMING_CUBLAS, cuda_of_cudnn, pe_version
from cudacanary.binaries.errors import BadBinary
from cudacanary.binaries.pe import X86, PeFile
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import component_of, cuda_from_suffix, cudnn_major, is_renamed
from cudacanary.inventory.nvidia.compatibility import same_cuda
from cudacanary.inventory.variables.windows import expand, stored_variables, with_stored
from cudacanary.system.files.disk import UNWATCHED, is_online_only
from cudacanary.system.files.resources import table
from cudacanary.text import numbers_in

CUDNN_DLL = re.compile(r"cudnn64_(\d+)\.dll")
_CUDART_DLL = re.compile(r"cudart64_(\d+)\.dll")
_PROMISING = re.compile(r"cuda|cudnn|nvidia", re.IGNORECASE)
_BULKY = re.compile(r"include|docs?|extras|.*samples|nsight.*|libnvvp|nvvm|installer2|\..*", re.IGNORECASE)
_DEPTH, _LISTING_LIMIT = 4, 600
_ARCHIVE_NAMES = (
    re.compile(r"cudnn-(?P<cuda>\d+\.\d+)-windows.*-v(?P<version>\d+(\.\d+)*)"),
    re.compile(r"cudnn-windows-x86_64-(?P<version>\d+(\.\d+)*)_cuda(?P<cuda>\d+)"),
)


class Cudnn(Struct, frozen=True):
    folder: Path
    name: str
    version: str
    cuda: str | None
    """The CUDA version that this cuDNN was built for, if known."""

    def fits(self, needed: str | None, cuda: str | None) -> bool:
        """Return whether this copy suits a build for that cuDNN and CUDA. A later minor version of cuDNN does."""
        found, wanted = numbers_in(self.version)[:2], numbers_in(needed or self.version)[:2]
        return found[:1] == wanted[:1] and found >= wanted[: len(found)] and same_cuda(self.cuda, cuda)


class CudaFolders:
    """The folders that hold NVIDIA's DLLs. They are found on first use and not watched, as only advice uses them."""

    def __init__(self, inventory: Inventory, once_used: Iterable[Path] = ()) -> None:
        self._inventory, self._once_used = inventory, list(once_used)

    @cached_property
    def all(self) -> list[Path]:
        """Every folder found that holds an NVIDIA DLL, most likely first."""
        inventory, host = self._inventory, self._inventory.host
        variables, windows = inventory.variables, host.windows_folder(inventory.variables)
        # A new terminal's PATH may have entries that this one lacks.
        path = ";".join(each.get("PATH", "") for each in (variables, with_stored(variables, stored_variables())))
        entries = host.folders({"PATH": expand(path, variables)}, "PATH")
        entries = [entry for entry in entries if not entry.is_relative_to(windows)]
        home = host.home(variables)
        usual = [host.root, host.root / "tools", host.program_files(variables)]
        usual += [home, home / "Downloads", home / "Desktop"]
        near = [parent for entry in (*inventory.toolkits, *entries) for parent in entry.parents[:3]]
        near = [parent for parent in near if parent not in host.root.parents]
        siblings = (entry.parent / name for entry in entries for name in UNWATCHED.names_in(entry.parent))
        beside = [sibling / part for sibling in siblings for part in ("", "bin")]
        folders = [*self._once_used, *inventory.toolkits, *entries]
        folders += [*_explore(dict.fromkeys([*near, *usual])), *beside[:_LISTING_LIMIT]]
        binaries = (file.path for package in inventory.packages.all for file in package.binaries)
        folders += [binary.parent for binary in binaries if component_of(binary.name)]
        return [folder for folder in dict.fromkeys(folders) if any(map(component_of, dlls_in(folder)))]

    def with_all(self, names: Sequence[str]) -> list[Path]:
        """Return one folder that has all of these DLLs, or else the wheel folders that have them between them."""
        if folder := next((folder for folder in self.all if set(names) <= dlls_in(folder).keys()), None):
            return [folder]
        copies = [[each.path for each in self._inventory.packages.named(name) if each.exists] for name in names]
        return list(dict.fromkeys(paths[0].parent for paths in copies)) if all(copies) else []

    def with_cudnn(self, name: str, needed: str | None, cuda: str | None) -> Path | None:
        """Return the first folder with a cuDNN DLL of this name that suits that cuDNN and CUDA version."""
        copies = (cudnn for folder in self.all for cudnn in cudnns_in(folder))
        return next((cudnn.folder for cudnn in copies if cudnn.name == name and cudnn.fits(needed, cuda)), None)


def dlls_in(folder: Path) -> dict[str, Path]:
    return {name.lower(): folder / name for name in UNWATCHED.names_in(folder) if name.lower().endswith(".dll")}


def toolkits_in(folder: Path) -> list[str]:
    """Return the CUDA versions in a folder. Every CUDA 11 numbers its runtime 110, so the path is used too."""
    versions = []
    stated = next((match[1] for part in reversed(folder.parts) if (match := re.fullmatch(r"v(\d+\.\d+)", part))), "")
    for match in filter(None, map(_CUDART_DLL.fullmatch, dlls_in(folder))):
        version = cuda_from_suffix(match[1])
        vague = version == "11.0" or "." not in version
        versions.append(stated if vague and numbers_in(stated)[:1] == numbers_in(version)[:1] else version)
    return versions


def cudnns_in(folder: Path) -> list[Cudnn]:
    """Return the cuDNN copies in a folder that are intact, 64-bit and not renamed."""
    found, dlls = [], dlls_in(folder)
    for match in filter(None, map(CUDNN_DLL.fullmatch, dlls)):
        parts = (f"{part}{match[1]}.dll" for part in CUDNN_PARTS_NAMING_CUBLAS)
        core = next((dlls[part] for part in parts if part in dlls), dlls[match[0]])
        with (
            contextlib.suppress(OSError, BadBinary),
            contextlib.closing(PeFile(dlls[match[0]])) as file,
            contextlib.closing(PeFile(core)) as core_file,
        ):
            if file.machine != X86 and not is_renamed(match[0], file.own_name):
                found.append(Cudnn(folder, match[0], pe_version(file) or match[1], cuda_of_cudnn(core_file)))
    return found


def toolkit_page(cuda: str) -> str:
    pages: dict[str, str] = table("downloads.toml")["toolkit"]
    return pages.get(cuda) or pages.get(cuda.partition(".")[0]) or pages["other"]


def cudnn_page(major: str) -> str:
    pages: dict[str, str] = table("downloads.toml")["cudnn"]
    return pages.get(major, pages["other"])


def downloaded_cudnn(home: Path, dll: str, needed: str | None, cuda: str | None) -> tuple[Path, PurePosixPath] | None:
    """Find a downloaded zip file with that DLL for that cuDNN and CUDA. Return it and the DLL's folder inside it."""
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


def _explore(parents: Iterable[Path]) -> Iterator[Path]:
    """Yield the folders at or below `parents` that are named after CUDA, or lie inside such a folder."""
    queue = [(parent, 0) for parent in parents]
    for number, (folder, depth) in enumerate(queue):
        if number == _LISTING_LIMIT:
            return
        inside = depth > 0 or bool(_PROMISING.search(folder.name))
        if inside:
            yield folder
        if depth > _DEPTH:
            continue
        with contextlib.suppress(OSError), os.scandir(folder) as children:
            for child in sorted(children, key=lambda child: child.name):
                if (inside or _PROMISING.search(child.name)) and not _BULKY.fullmatch(child.name) and child.is_dir():
                    queue.append((Path(child.path), depth + 1))
