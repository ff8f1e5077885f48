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
_COMMENT = rf"# {MARK}: (?P<reason>[^\r\n]*)"
_ON_ONE_LINE = re.compile(rf"(?m)^[ \t]*{_BOUND}[ \t]*{_COMMENT}\r?\n?")
# conda allows no comment after a pin.
_ON_TWO_LINES = re.compile(rf"(?m)^{_COMMENT}\r?\n{_BOUND}[ \t]*\r?$\n?")


class Style(Enum):
    """How a file states a bound."""

    UV = auto()
    POETRY = auto()
    PDM = auto()
    PIXI = auto()
    PIP = auto()
    CONDA = auto()


class HoldFile(Struct, frozen=True):
    path: Path
    style: Style

    @property
    def pattern(self) -> re.Pattern[str]:
        """Matches the lines of one hold."""
        return _ON_TWO_LINES if self.style is Style.CONDA else _ON_ONE_LINE

    def holds_in(self, text: str) -> list[Hold]:
        matches = self.pattern.finditer(text)
        return [Hold(m["name"], m["version"], m["reason"], self._ecosystem(text[: m.start()])) for m in matches]

    def _ecosystem(self, text_above: str) -> Ecosystem:
        headings = re.findall(r"(?m)^\[(.*)\]", text_above)
        is_constraint = self.style is Style.PIXI and "".join(headings[-1:]).endswith("constraints")
        return Ecosystem.CONDA if self.style is Style.CONDA or is_constraint else Ecosystem.WHEEL


def hold_files(environment: Environment, project: Path | None, lock: Lock | None, *, has_pip: bool) -> list[HoldFile]:
    """Return the files that this environment's installers read their bounds from. They may not exist yet."""
    if lock:
        return [HoldFile(lock.manifest, Style[lock.manager.name])]
    prefix = environment.prefix
    files = [HoldFile(prefix / "conda-meta/pinned", Style.CONDA)] if environment.kind == "conda" else []
    files += [HoldFile(prefix / "cudacanary-holds.txt", Style.PIP)] if has_pip or not project else []
    # uv ignores pip's settings, and finds its own by the working folder.
    if project and Manager.UV in environment.config:
        in_pyproject = UNWATCHED.is_file(project / "pyproject.toml") and not UNWATCHED.is_file(project / "uv.toml")
        files.append(HoldFile(project / ("pyproject.toml" if in_pyproject else "uv.toml"), Style.UV))
    return files


def read_holds(files: list[HoldFile]) -> tuple[Hold, ...]:
    return tuple(dict.fromkeys(hold for file in files for hold in file.holds_in(UNWATCHED.text_of(file.path))))
