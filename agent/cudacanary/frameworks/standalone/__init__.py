"""GPU libraries that need no framework, such as CTranslate2 or XGBoost.

A package counts if its binaries link CUDA, open cuBLAS or hold GPU code, unless it is an add-on of a framework with
CUDA. This module imports little, so that the resident agent can read the names in libraries.toml cheaply.
"""

import functools
from pathlib import Path

from msgspec import Struct, field

from cudacanary.codec import from_plain
from cudacanary.system.files.resources import read_table


class Row(Struct, frozen=True):
    """One library's entry in libraries.toml. That file explains each field."""

    label: str | None = None
    module: str | None = None
    cuda_file: str | None = None
    cuda_package: str | None = None
    cuda_extras: tuple[str, ...] = ()
    opens: dict[str, tuple[str, ...]] = field(default_factory=dict)
    toolkit_folders: tuple[str, ...] = ()
    searches_packages: bool = False
    built_here: bool | None = None
    build_flags: str | None = None


@functools.cache
def rows() -> dict[str, Row]:
    """Return the entries of libraries.toml by distribution name."""
    return from_plain(dict[str, Row], read_table(Path(__file__).with_name("libraries.toml")))
