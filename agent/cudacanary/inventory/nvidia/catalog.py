"""Identify NVIDIA's libraries from their file names and config/libraries.toml."""

import functools
import re

from msgspec import Struct, field

from cudacanary.codec import from_plain
from cudacanary.system.files.resources import table
from cudacanary.text import numbers_in


class Component(Struct, frozen=True):
    key: str
    label: str
    files: tuple[str, ...]
    packages: tuple[str, ...]
    folder: str = ""
    names: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def file_for(self, cuda: str | None, *, windows: bool) -> str | None:
        """Return the library's file name for a CUDA version, or None if the table does not list one."""
        names = self.names.get((cuda or "").partition(".")[0], ())
        index = 1 if windows else 0
        return names[index] if index < len(names) else None

    def wheel_folders(self, cuda: str | None, *, windows: bool) -> list[str]:
        """Return the library's folders under site-packages: the one that all share since CUDA 13, and its own."""
        shared = f"cu{max((13, *numbers_in(cuda or '')[:1]))}"
        parts = (f"{shared}/bin/x86_64", f"{self.folder}/bin") if windows else (f"{shared}/lib", f"{self.folder}/lib")
        return [f"nvidia/{part}" for part in parts]

    @property
    def conda_package(self) -> str:
        """The library's package on conda-forge, since CUDA 12."""
        return [name for name in self.packages if name != "cudatoolkit"][-1]

    def ships_in(self, package_name: str) -> bool:
        return re.sub(r"-cu\d+$", "", package_name) in self.packages


@functools.cache
def components() -> list[Component]:
    return [from_plain(Component, {"key": key, **row}) for key, row in table("libraries.toml").items()]


def component(key: str) -> Component:
    return next(known for known in components() if known.key == key)


def stem(file_name: str) -> str:
    """Return a library's name without its version and platform parts: 'cudnn_graph' for libcudnn_graph.so.9."""
    name = re.sub(r"(\.so(\..*)?|(64)?(_\d+)*\.dll)$", "", file_name.lower())
    return re.sub(r"[-.][0-9a-f]{8}$", "", name.removeprefix("lib"))


@functools.cache
def component_of(file_name: str) -> Component | None:
    name = stem(file_name)
    found = (c for c in components() for f in c.files if name == f or (f[-1] == "*" and name.startswith(f[:-1])))
    return next(found, None)


def is_nvidias(package_name: str) -> bool:
    return package_name.startswith(("nvidia-", "cuda-"))


def would_ship(package_name: str, file_name: str) -> bool:
    """Return whether a package with this name, installed or not, is the one that ships the library."""
    if known := component_of(file_name):
        return known.ships_in(package_name)
    library, package = stem(file_name), package_name.removeprefix("lib")
    return package in (library, library.partition("_")[0], f"{library}lib")


def cuda_of(file_name: str) -> str | None:
    """Return the CUDA version in the file name of a CUDA runtime or cuBLAS library."""
    pattern = r"(?:lib)?cu(?:dart|blas|blaslt)(?:[-.]\w{8})?(?:\.so\.([\d.]+)|64_(\d+)\.dll)"
    if not (match := re.fullmatch(pattern, file_name.lower())):
        return None
    return match[1] or cuda_from_suffix(match[2])


def cuda_from_suffix(digits: str) -> str:
    """Convert a DLL name's digits to a CUDA version: 8.0 for cudart64_80.dll, 10.1 for 101, and 12 for 12."""
    return digits if len(digits) == 2 and digits.startswith("1") else f"{digits[:-1]}.{digits[-1]}"


def cudnn_major(dll: str) -> str:
    return dll.removeprefix("cudnn64_").removesuffix(".dll")


def is_renamed(name: str, own_name: str | None) -> bool:
    """Return whether a DLL's file name and internal name differ in version. A wheel builder's hash does not count."""
    parts = [re.fullmatch(r"([a-z_]+)64_([\d_]+)\.dll", text or "") for text in (name, own_name)]
    return bool(parts[0] and parts[1] and parts[0][1] == parts[1][1] and parts[0][2] != parts[1][2])
