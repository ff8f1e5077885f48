"""NVIDIA's libraries by file name, from config/libraries.toml."""

import functools
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cudacanary.codec import from_plain
from cudacanary.system.resources import table


@dataclass(frozen=True)
class Component:
    key: str
    label: str
    files: tuple[str, ...]
    packages: tuple[str, ...]

    def ships_in(self, package_name: str) -> bool:
        return re.sub(r"-cu\d+$", "", package_name) in self.packages


@functools.cache
def components() -> list[Component]:
    return [from_plain(Component, {"key": key, **row}) for key, row in table("libraries.toml").items()]


def stem(file_name: str) -> str:
    """'cudnn_graph' for libcudnn_graph.so.9 and for cudnn_graph64_9.dll."""
    name = re.sub(r"(\.so(\..*)?|(64)?(_\d+)*\.dll)$", "", file_name.lower())
    return re.sub(r"-[0-9a-f]{8}$", "", name.removeprefix("lib"))


@functools.cache
def component_of(file_name: str) -> Component | None:
    name = stem(file_name)
    return next((c for c in components() if any(fnmatchcase(name, pattern) for pattern in c.files)), None)


def would_ship(package_name: str, file_name: str) -> bool:
    """Whether a package of that name, installed or not, is where this library comes from."""
    if component := component_of(file_name):
        return component.ships_in(package_name)
    library, package = stem(file_name), package_name.removeprefix("lib")
    return package in (library, library.partition("_")[0], f"{library}lib")
