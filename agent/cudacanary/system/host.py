"""The machine as a value, so that one system's logic can be tested on another."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cudacanary.errors import CanaryError

Variables = Mapping[str, str]


@dataclass(frozen=True)
class Host:
    system: Literal["linux", "windows"]
    machine: str
    root: Path = Path("/")
    """Where /etc, /proc, /sys and /usr are."""

    @property
    def windows(self) -> bool:
        return self.system == "windows"

    @property
    def list_separator(self) -> str:
        return ";" if self.windows else ":"

    def entries(self, variables: Variables, name: str) -> list[str]:
        """The entries of a variable such as PATH."""
        return [entry for entry in variables.get(name, "").split(self.list_separator) if entry]

    def folders(self, variables: Variables, name: str) -> list[Path]:
        """Its absolute folders. The rest depend on where a program is started, which is unknown."""
        paths = (Path(entry) for entry in self.entries(variables, name))
        return list(dict.fromkeys(path for path in paths if path.is_absolute()))

    def home(self, variables: Variables) -> Path:
        return Path(variables.get("USERPROFILE" if self.windows else "HOME") or Path.home())


def this_host() -> Host:
    if sys.platform == "linux":
        return Host("linux", os.uname().machine)
    raise CanaryError(f"cudacanary runs on Linux, not on {sys.platform}")
