"""What every way of starting at login provides."""

import contextlib
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Protocol

import platformdirs

from cudacanary.errors import CanaryError
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.resources import data_file

WRAPPER = ["/usr/bin/nice", "-n0"]
"""Runs its arguments and changes nothing: for a program whose path a format accepts only as an argument."""


class Entry(Protocol):
    kind: Message

    @property
    def place(self) -> str: ...

    @property
    def enabled(self) -> bool:
        """Whether it is on. The system's own settings can turn an entry off and leave it there."""

    def command(self) -> list[str] | None:
        """What the entry starts, or None where there is no entry."""

    def install(self, argv: Sequence[str]) -> None: ...

    def uninstall(self) -> None: ...


def config_folder() -> Path:
    return platformdirs.user_config_path()


def write_from_template(path: Path, command: str) -> None:
    """Write an entry. Its template is the file of the same name in service/."""
    if not command.isprintable():
        raise CanaryError(say("a start-up entry cannot hold this path: {command}", command=command))
    text = Template(data_file("service", path.name).read_text(encoding="utf-8")).substitute(command=command)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def value_in(path: Path, key: str) -> str | None:
    match = re.search(rf"(?m)^{key}\s*=\s*(.*)$", UNWATCHED.text_of(path))
    return match[1].strip() if match else None


def split_command(line: str) -> list[str]:
    """The words of an entry's command, or none where it is malformed."""
    with contextlib.suppress(ValueError):
        words = shlex.split(line)
        return words[len(WRAPPER) :] if words[: len(WRAPPER)] == WRAPPER else words
    return []


def remove_with_empty_folders(path: Path) -> None:
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in path.parents[: path.parents.index(config_folder())]:
            folder.rmdir()
