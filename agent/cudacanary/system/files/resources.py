"""Locate the files shipped from icons/, config/ and service/, and read the tables that are shipped."""

import functools
import tomllib
from pathlib import Path
from typing import Any, Literal

_PACKAGE = Path(__file__).resolve().parents[2]


def data_file(folder: Literal["icons", "config", "service"], name: str) -> Path:
    # A wheel carries the folders in _data/; a checkout keeps them beside agent/.
    bundled = _PACKAGE / "_data"
    return (bundled if bundled.is_dir() else _PACKAGE.parents[1]) / folder / name


def table(name: str) -> dict[str, Any]:
    """Load a TOML file from config/ by its name."""
    return read_table(data_file("config", name))


@functools.cache
def read_table(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))
