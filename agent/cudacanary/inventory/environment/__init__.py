"""A Python environment."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from cudacanary.system.files.disk import UNWATCHED
from cudacanary.text import numbers_in

_VENV_NAMES = {".venv", "venv", ".env", "env", ".virtualenv", "virtualenv"}
_GENERIC_NAMES = _VENV_NAMES | {".conda", "python_embeded", "python_embedded"}


class Environment(Struct, frozen=True):
    prefix: Path
    python: Path
    kind: Literal["venv", "conda", "system"]
    tag: str
    """The Python version as folder names spell it, such as 3.11 or 3.13t."""
    config: dict[str, str] = field(default_factory=dict)
    """The contents of pyvenv.cfg."""

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def id(self) -> str:
        """The prefix, or the interpreter for a Linux system Python, since one prefix can hold several of those."""
        return str(self.python if self.kind == "system" and not self.windows else self.prefix)

    @property
    def windows(self) -> bool:
        return self.python.suffix == ".exe"

    @property
    def version(self) -> tuple[int, ...]:
        return numbers_in(self.tag)

    @property
    def short_tag(self) -> str:
        """The Python version as file names spell it, such as 311 or 313t."""
        return self.tag.replace(".", "")

    @property
    def name(self) -> str:
        if self.kind == "system" and self.prefix.name in ("usr", "local", ""):
            return self.python.name
        if (project := pixi_project(self.prefix)) and project != Path.home():
            return project.name if self.prefix.name == "default" else f"{project.name}-{self.prefix.name}"
        if self.has_generic_name:
            return self.prefix.parent.name or self.prefix.name
        return self.prefix.name

    @property
    def has_generic_name(self) -> bool:
        """Whether the folder has a name like .venv, as is usual inside a project."""
        return self.prefix.name in _GENERIC_NAMES

    @property
    def base_prefix(self) -> Path:
        if home := self.config.get("home"):
            return Path(self.config.get("base-prefix") or (home if self.windows else Path(home).parent))
        return self.prefix


def is_isolated(prefix: Path) -> bool:
    return any(os.path.exists(prefix / marker) for marker in ("pyvenv.cfg", "conda-meta", "Lib/orig-prefix.txt"))


def pixi_project(prefix: Path) -> Path | None:
    """Return the project folder whose .pixi folder holds this environment, if any."""
    return prefix.parents[2] if prefix.parts[-3:-1] == (".pixi", "envs") else None


def venv_config(prefix: Path) -> dict[str, str]:
    pairs = (line.partition("=") for line in UNWATCHED.text_of(prefix / "pyvenv.cfg").splitlines())
    return {key.strip().lower(): value.strip() for key, _, value in pairs}


def stated_version(config: dict[str, str]) -> str:
    return config.get("version") or config.get("version_info", "")
