"""Find the files in which an environment's holds stand, and read them. A comment marks each one as cudacanary's."""

import re
from enum import Enum, auto
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.project.lock import Lock, Manager
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.locks import Hold
from cudacanary.system.files.disk import UNWATCHED

MARK = "held by cudacanary"
_BOUND = r"""["']?(?P<name>\w[\w.-]*?)["']? *(?:= *["'])?<=(?P<version>[\w.!+]+)["']?,?"""
HOLD_LINE = re.compile(rf"(?m)^[ \t]*{_BOUND}[ \t]*# {MARK}: (?P<reason>[^\r\n]*)\r?\n?")


class Style(Enum):
    """How a file states a bound."""

    UV = auto()
    POETRY = auto()
    PDM = auto()
    PIXI = auto()
    PIP = auto()
    CONDA = auto()
    """A list as for pip, beside the file `pinned`. That has the bounds, but micromamba allows no comment in it."""


class HoldFile(Struct, frozen=True):
    path: Path
    style: Style

    def holds_in(self, text: str) -> list[Hold]:
        matches = HOLD_LINE.finditer(text)
        return [Hold(m["name"], m["version"], m["reason"], self._ecosystem(text[: m.start()])) for m in matches]

    def read(self) -> list[Hold]:
        holds = self.holds_in(UNWATCHED.text_of(self.path))
        pins = UNWATCHED.text_of(self.path.with_name("pinned")).splitlines() if self.style is Style.CONDA else None
        return [hold for hold in holds if pins is None or conda_pin(hold) in pins]

    def _ecosystem(self, text_above: str) -> Ecosystem:
        headings = re.findall(r"(?m)^\[(.*)\]", text_above)
        is_constraint = self.style is Style.PIXI and "".join(headings[-1:]).endswith("constraints")
        return Ecosystem.CONDA if self.style is Style.CONDA or is_constraint else Ecosystem.WHEEL


def hold_files(environment: Environment, project: Path | None, lock: Lock | None, *, has_pip: bool) -> list[HoldFile]:
    """Return the files that this environment's installers read their bounds from. They may not exist yet."""
    if lock:
        return [HoldFile(lock.manifest, Style[lock.manager.name])]
    prefix = environment.prefix
    files = [HoldFile(prefix / "conda-meta/pinned-reasons", Style.CONDA)] if environment.kind == "conda" else []
    files += [HoldFile(prefix / "cudacanary-holds.txt", Style.PIP)] if has_pip or not project else []
    # uv ignores pip's settings, and finds its own by the working folder.
    if project and Manager.UV in environment.config:
        in_pyproject = UNWATCHED.is_file(project / "pyproject.toml") and not UNWATCHED.is_file(project / "uv.toml")
        files.append(HoldFile(project / ("pyproject.toml" if in_pyproject else "uv.toml"), Style.UV))
    return files


def read_holds(files: list[HoldFile]) -> tuple[Hold, ...]:
    return tuple(dict.fromkeys(hold for file in files for hold in file.read()))


def conda_pin(hold: Hold) -> str:
    return f"{hold.name} <={hold.version}"
