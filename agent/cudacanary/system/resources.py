"""Locate the files shipped from icons/, config/ and service/."""

import functools
import tomllib
from pathlib import Path
from typing import Any, Literal

_PACKAGE = Path(__file__).resolve().parents[1]


def data_file(folder: Literal["icons", "config", "service"], name: str) -> Path:
    # A wheel carries the folders in _data/; a checkout keeps them beside agent/.
    bundled = _PACKAGE / "_data"
    return (bundled if bundled.is_dir() else _PACKAGE.parents[1]) / folder / name


@functools.cache
def table(name: str) -> dict[str, Any]:
    return tomllib.loads(data_file("config", name).read_text(encoding="utf-8"))
