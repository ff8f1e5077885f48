"""What every way of starting at login provides."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Protocol

from cudacanary.errors import CanaryError
from cudacanary.system.footprint import text_of
from cudacanary.system.resources import data_file

WRAPPER = ["/usr/bin/nice", "-n0"]
"""Runs its arguments and changes nothing: for a program whose path a format accepts only as an argument."""


class Entry(Protocol):
    kind: str

    @property
    def place(self) -> str: ...

    @property
    def enabled(self) -> bool:
        """The system's own settings can turn an entry off and leave it there."""

    def command(self) -> list[str] | None:
        """None where there is no entry."""

    def install(self, argv: Sequence[str]) -> None: ...

    def uninstall(self) -> None: ...


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def write_from_template(path: Path, command: str) -> None:
    """The template is the file of the same name in service/."""
    if not command.isprintable():
        raise CanaryError(f"a start-up entry cannot hold this path: {command}")
    text = Template(data_file("service", path.name).read_text(encoding="utf-8")).substitute(command=command)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def value_in(path: Path, key: str) -> str | None:
    match = re.search(rf"(?m)^{key}\s*=\s*(.*)$", text_of(path))
    return match[1].strip() if match else None


def split_command(line: str) -> list[str]:
    """Empty for one that is malformed."""
    with contextlib.suppress(ValueError):
        words = shlex.split(line)
        return words[len(WRAPPER) :] if words[: len(WRAPPER)] == WRAPPER else words
    return []


def remove_with_empty_folders(path: Path) -> None:
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in path.parents[: path.parents.index(config_folder())]:
            folder.rmdir()
