"""An installer's command as the user would type it, and the same command aimed at a throwaway copy."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.installers.choice import conda_named, program_on_path
from cudacanary.installers.tools import Conda, Pip, Uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.inventory import Inventory
from cudacanary.repair.outside_writes import option_that_writes_outside
from cudacanary.repair.rehearsal.local_sources import LocalSources
from cudacanary.repair.rehearsal.requirements import Requirements
from cudacanary.repair.rehearsal.throwaway import Installer, Original, Throwaway, pip_or_else_uv
from cudacanary.sentences import repair as say
from cudacanary.sentences.lists import separated
from cudacanary.sentences.message import Message
from cudacanary.system.host import Variables


class _Family(Enum):
    PIP = auto()
    UV_PIP = auto()
    UV_PROJECT = auto()
    CONDA = auto()


_PROGRAM = re.compile(r"(?i)(?:(pip|python)[\d.]*|(uv|conda|mamba|micromamba|poetry|pdm|pipenv|pixi))(?:\.exe)?")
_CONDA_VERBS = ("install", "update", "upgrade", "remove", "uninstall")
_VERBS = {
    ("pip",): (_Family.PIP, ("install", "uninstall")),
    ("python", "-m", "pip"): (_Family.PIP, ("install", "uninstall")),
    ("uv", "pip"): (_Family.UV_PIP, ("install", "uninstall", "sync")),
    ("uv",): (_Family.UV_PROJECT, ("sync", "add", "remove")),
    ("conda",): (_Family.CONDA, _CONDA_VERBS),
    ("mamba",): (_Family.CONDA, _CONDA_VERBS),
    ("micromamba",): (_Family.CONDA, _CONDA_VERBS),
}
# After an installer's name, one of these makes a command, and not a list of packages to install.
_COMMAND_WORDS = {*_CONDA_VERBS, "sync", "add", "run", "lock", "env", "create", "tool", "venv", "download", "-m"}
_EXAMPLES = ("pip install", "uv pip install", "uv sync", "uv add", "conda install")


class Aimed(NamedTuple):
    argv: list[str]
    variables: Variables
    folder: Path


class TypedCommand(Struct, frozen=True):
    family: _Family
    program: str
    verb: str
    arguments: tuple[str, ...]

    @classmethod
    def read(cls, words: Sequence[str], environment: Environment) -> Self:
        """Words that are no command are the arguments of `pip install`. Raises CanaryError."""
        match = _PROGRAM.fullmatch(os.path.basename(words[0]))
        name = (match[1] or match[2]).lower() if match else ""
        family, verb, arguments = _Family.PIP, "install", words
        if name and _COMMAND_WORDS & set(words[1:]):
            family, verb, arguments = _split([name, *words[1:]])
        if family is _Family.CONDA:
            arguments = list(_without_own_name(arguments, environment))
        elif option := option_that_writes_outside(arguments):
            raise CanaryError(say.WRITES_OUTSIDE(option=option))
        return cls(family, words[0], verb, tuple(arguments))

    def installer(self, inventory: Inventory) -> Installer:
        """Raises CanaryError."""
        environment = inventory.environment
        if self.family is _Family.PIP:
            return pip_or_else_uv(inventory)
        if self.family is _Family.CONDA and environment.kind != "conda":
            raise CanaryError(say.NOT_CONDA(program=self.program))
        if self.family is _Family.CONDA and (conda := conda_named(self.program, inventory)):
            return Conda(conda, str(environment.prefix))
        if self.family is not _Family.CONDA and (uv := program_on_path(self.program, inventory)):
            return Uv(os.path.abspath(uv), str(environment.python))
        raise CanaryError(say.NO_SUCH_PROGRAM(program=self.program))

    def aimed_at(self, copy: Throwaway, original: Original, progress: Callable[[Message], None]) -> Aimed:
        """Whatever it would build or write to is copied first."""
        installer, verb, folder = copy.installer, self.verb, Path.cwd()
        if isinstance(installer, Conda):
            return Aimed(
                [installer.program, verb, "-y", "-p", installer.prefix, *self.arguments], copy.variables, folder
            )
        sources = LocalSources(copy.scratch / "sources", progress)
        requirements = Requirements(sources, copy.variables)
        arguments = list(requirements.in_arguments(self.arguments))
        variables = {**copy.variables, **dict(requirements.in_variables(copy.variables))}
        if isinstance(installer, Uv) and self.family is _Family.UV_PROJECT:
            return Aimed([installer.program, verb, *arguments], variables, sources.uv_project(self._project(original)))
        # What these name is found from the working folder, by the installer alone.
        if requirements.has_remote_file or any(word.partition("=")[0] == "--group" for word in arguments):
            folder = sources.project(folder)
        if isinstance(installer, Pip):
            start = [installer.python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else [])]
        else:
            start = [installer.program, "pip", verb, "--python", installer.python]
        return Aimed([*start, *arguments], variables, folder)

    def _project(self, original: Original) -> Path:
        """The one that uv would find, unless the environment belongs to another."""
        environment = original.environment
        chosen = (original.variables.get(name, "") for name in ("UV_WORKING_DIR", "UV_PROJECT"))
        here, own = Path(os.path.abspath(Path(*chosen))), environment.prefix.parent
        starts = [here, own] if here.is_relative_to(own) or not environment.has_generic_name else [own, here]
        folders = (folder for start in starts for folder in ((start, *start.parents) if start == here else [start]))
        if project := next((folder for folder in folders if (folder / "pyproject.toml").is_file()), None):
            return project
        raise CanaryError(say.NO_PROJECT(verb=self.verb, folder=here))


def _split(words: Sequence[str]) -> tuple[_Family, str, list[str]]:
    """A command's family, its verb and its arguments. Switches such as -q may stand before the verb."""
    for start, (family, verbs) in _VERBS.items():
        rest = words[len(start) :]
        verb = next((word for word in rest if not word.startswith("-")), None)
        if tuple(words[: len(start)]) == start and verb in verbs:
            return family, verb, [*rest[: rest.index(verb)], *rest[rest.index(verb) + 1 :]]
    raise CanaryError(say.NOT_REHEARSABLE(command=" ".join(words[:3]), commands=separated(_EXAMPLES)))


def _without_own_name(arguments: Sequence[str], environment: Environment) -> Iterator[str]:
    """conda's arguments without those that name this environment. Raises CanaryError for one that names another."""
    words = iter(arguments)
    for word in words:
        if not (
            match := re.fullmatch(r"(--(?:na|nam|name|pr|pre|pref|prefi|prefix))(?:=(.*))?|(-[yq]*[np])(.*)", word)
        ):
            yield word
            continue
        value = match[2] or match[4] or next(words, "")
        if value != environment.name and os.path.realpath(value) != str(environment.prefix):
            raise CanaryError(say.WRITES_OUTSIDE(option=match[1] or match[3]))
