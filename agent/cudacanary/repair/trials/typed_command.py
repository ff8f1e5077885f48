"""Parse an installer command as the user would type it, and redirect it to a throwaway copy."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Self

from msgspec import Struct
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.installers.managers import Tooling
from cudacanary.installers.tools import Conda, Pip, Uv, conda_named, program_on_path, require_pip_or_uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.project.lock import Manager
from cudacanary.messages import Message, Sentence, say, separated
from cudacanary.repair.outside_writes import option_that_writes_outside
from cudacanary.repair.trials.local_sources import LocalSources, Requirements
from cudacanary.repair.trials.project_copy import ProjectCopy
from cudacanary.repair.trials.trial_copy import WRITES_OUTSIDE, Installer, Original, TrialCopy
from cudacanary.system.host import Variables


class _Family(Enum):
    PIP = auto()
    UV_PIP = auto()
    UV_PROJECT = auto()
    CONDA = auto()
    OTHER_PROJECT = auto()


_PROGRAM = re.compile(r"(?i)(?:(pip|python)[\d.]*|(uv|conda|mamba|micromamba|poetry|pdm|pipenv|pixi))(?:\.exe)?")
_CONDA_VERBS = ("install", "update", "upgrade", "remove", "uninstall")
_VERBS = {
    ("pip",): (_Family.PIP, ("install", "uninstall")),
    ("python", "-m", "pip"): (_Family.PIP, ("install", "uninstall")),
    ("uv", "pip"): (_Family.UV_PIP, ("install", "uninstall", "sync")),
    ("uv",): (_Family.UV_PROJECT, ("sync", "add", "remove", "lock")),
    ("poetry",): (_Family.OTHER_PROJECT, ("install", "sync", "add", "remove", "update", "lock")),
    ("pdm",): (_Family.OTHER_PROJECT, ("install", "sync", "add", "remove", "update", "lock")),
    ("pixi",): (_Family.OTHER_PROJECT, ("install", "add", "remove", "update", "upgrade", "lock")),
    ("conda",): (_Family.CONDA, _CONDA_VERBS),
    ("mamba",): (_Family.CONDA, _CONDA_VERBS),
    ("micromamba",): (_Family.CONDA, _CONDA_VERBS),
}
# After an installer's name, one of these marks a command rather than a list of packages to install.
_COMMAND_WORDS = {*_CONDA_VERBS, "sync", "add", "run", "lock", "env", "create", "tool", "venv", "download", "-m"}
# Other programs' subcommands. These mark a command even if its program is not on PATH.
_OTHER_VERBS = {
    *("activate", "build", "checkout", "clone", "deploy", "exec", "fetch", "init", "launch", "login", "merge"),
    *("predict", "pull", "push", "rebase", "repro", "reset", "serve", "setup", "start", "switch", "test", "train"),
    "up",
}
_SHELL_WORDS = {"cd", "source", "export", "set", "call", "start", "sudo", "git", "make", "bash", "sh", "py"}
_SHELL_OPERATORS = {"&&", "||", "|", ";", "&"}
_SCRIPT = re.compile(r"(?i)\.(py|sh|bat|cmd|ps1|exe)$")
_BARE_NAME = re.compile(r"(?!.*\.(whl|zip|gz)$)[A-Za-z0-9][\w.-]*")
_CONDA_TARGET = re.compile(r"(--(?:na|nam|name|pr|pre|pref|prefi|prefix))(?:=(.*))?|(-[yq]*[np])(.*)")
_TAKES_A_VALUE = {"-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-f", "--find-links", "--group"}
_EXAMPLES = (
    "pip install",
    "uv pip install",
    "uv sync",
    "uv lock",
    "poetry update",
    "pdm update",
    "pixi update",
    "conda install",
)
_LEAVES_THE_COPY = re.compile(r"-[CPLgm].*|--(dir|proj|glob|lockf|venv|manif|works).*")


class Invocation(NamedTuple):
    argv: list[str]
    variables: Variables
    folder: Path


class TypedCommand(Struct, frozen=True):
    family: _Family
    program: str
    verb: str
    arguments: tuple[str, ...]
    manager: Manager | None = None
    """Set where the command runs in a copy of the environment's locked project."""

    @classmethod
    def read(cls, words: Sequence[str], original: Original) -> Self:
        """Parse a command. Words that are not a command are the arguments of `pip install`. Raises CanaryError."""
        if not words:
            return cls._of_lock(original.inventory())
        match = _PROGRAM.fullmatch(os.path.basename(words[0]))
        name = (match[1] or match[2]).lower() if match else ""
        family, verb, arguments, environment = _Family.PIP, "install", words, original.environment
        if name and _COMMAND_WORDS & set(words[1:]):
            family, verb, arguments = _split([name, *words[1:]])
        elif _may_be_a_command(words, original):
            ambiguous = Sentence(
                "`{command}` looks like a command, and only these can be rehearsed: {commands}. If those words are "
                "packages, put `pip install` before them"
            )
            raise CanaryError(ambiguous(command=" ".join(words[:3]), commands=separated(_EXAMPLES)))
        if family is _Family.CONDA:
            arguments = list(_without_own_name(arguments, environment))
        elif family is _Family.OTHER_PROJECT:
            if not (lock := original.inventory().lock) or lock.manager != name:
                raise CanaryError(say("it does not belong to a project that `{program}` has locked", program=name))
            short = {Manager.PDM: "-p", Manager.PIXI: "-w"}.get(lock.manager, "-C")
            if option := next((w for w in arguments if _LEAVES_THE_COPY.fullmatch(w) or w.startswith(short)), None):
                raise CanaryError(WRITES_OUTSIDE(option=option))
            return cls(family, words[0], verb, tuple(arguments), lock.manager)
        elif option := option_that_writes_outside(arguments):
            raise CanaryError(WRITES_OUTSIDE(option=option))
        return cls(family, words[0], verb, tuple(arguments))

    @classmethod
    def _of_lock(cls, inventory: Inventory) -> Self:
        """Return the command that installs the lock file. It has no verb."""
        if not inventory.lock:
            raise CanaryError(say("it has no lock file, so give the command to rehearse after `--`"))
        family = _Family.UV_PROJECT if inventory.lock.manager is Manager.UV else _Family.OTHER_PROJECT
        return cls(family, inventory.lock.manager, "", (), inventory.lock.manager)

    @property
    def installer_for(self) -> Callable[[Inventory], Installer] | None:
        """Finds the installer that the copy has to test before it shares files with the original, if there is one."""
        return None if self.family is _Family.OTHER_PROJECT else self.installer

    @property
    def may_link(self) -> bool:
        """Whether the copy may share files with the original. Poetry writes into a file that is in its way."""
        return self.manager is not Manager.POETRY and not any(word.startswith("--link-mode") for word in self.arguments)

    def installer(self, inventory: Inventory) -> Installer:
        """Return the installer that runs this command. Raises CanaryError."""
        environment = inventory.environment
        if self.family is _Family.PIP:
            return require_pip_or_uv(inventory)
        if self.family is _Family.CONDA and environment.kind != "conda":
            not_conda = Sentence("it is not a conda environment, so `{program}` does not install into it")
            raise CanaryError(not_conda(program=self.program))
        if self.family is _Family.CONDA and (conda := conda_named(self.program, inventory)):
            return Conda(conda, str(environment.prefix))
        if self.family is not _Family.CONDA and (uv := program_on_path(self.program, inventory)):
            return Uv(os.path.abspath(uv), str(environment.python))
        raise CanaryError(say("{program} is not on PATH", program=self.program))

    def for_copy(self, copy: TrialCopy, original: Original, progress: Callable[[Message], None]) -> list[Invocation]:
        """Return the command redirected to the copy. One that may only write a lock file is followed by a sync."""
        sources, inventory = LocalSources(copy.scratch / "sources", progress), original.inventory()
        if self.manager and inventory.lock:
            tooling = Tooling.for_installed_groups(inventory, inventory.lock)
            project = ProjectCopy(tooling, copy.setting.environment, copy.variables, sources)
            tooling = project.tooling
            commands = [tooling.command(self.verb, *self.arguments) if self.verb else tooling.relock()]
            commands += [] if self.verb in ("install", "sync") else [tooling.sync(with_project=False)]
            return [Invocation(list(argv), project.variables, tooling.lock.folder) for argv in commands]
        first = self._redirected(copy, original, sources)
        sync = first._replace(argv=[first.argv[0], "sync", "--frozen", "--inexact", "--no-install-local"])
        return [first, sync] if self.verb == "lock" else [first]

    def _redirected(self, copy: TrialCopy, original: Original, sources: LocalSources) -> Invocation:
        """Return the command for the copy, after copying every folder that it would build or write to."""
        installer, verb, folder = self.installer(copy.setting.inventory()), self.verb, Path.cwd()
        if isinstance(installer, Conda):
            argv = [installer.program, verb, "-y", "-p", installer.prefix, *self.arguments]
            return Invocation(argv, copy.variables, folder)
        requirements = Requirements(sources, copy.variables)
        arguments = list(requirements.in_arguments(self.arguments))
        variables = {**copy.variables, **dict(requirements.in_variables(copy.variables))}
        if isinstance(installer, Uv) and self.family is _Family.UV_PROJECT:
            return Invocation(
                [installer.program, verb, *arguments], variables, sources.uv_project(self._project(original))
            )
        # Only the installer resolves the paths in these, and it does so from the working folder.
        if requirements.has_remote_file or any(word.partition("=")[0] == "--group" for word in arguments):
            folder = sources.project(folder)
        if isinstance(installer, Pip):
            start = [installer.python, "-m", "pip", verb, *(["-y"] if verb == "uninstall" else [])]
        else:
            start = [installer.program, "pip", verb, "--python", installer.python]
        return Invocation([*start, *arguments], variables, folder)

    def _project(self, original: Original) -> Path:
        """Return the project that uv would find, unless the environment belongs to another project."""
        environment = original.environment
        chosen = (original.variables.get(name, "") for name in ("UV_WORKING_DIR", "UV_PROJECT"))
        here, own = Path(os.path.abspath(Path(*chosen))), environment.prefix.parent
        starts = [here, own] if here.is_relative_to(own) or not environment.has_generic_name else [own, here]
        folders = (folder for start in starts for folder in ((start, *start.parents) if start == here else [start]))
        if project := next((folder for folder in folders if (folder / "pyproject.toml").is_file()), None):
            return project
        missing = Sentence(
            "`uv {verb}` needs a pyproject.toml, and neither {folder} nor the environment's folder has one"
        )
        raise CanaryError(missing(verb=self.verb, folder=here))


def _may_be_a_command(words: Sequence[str], original: Original) -> bool:
    """Return whether words that name no installer may be another program's command line, such as `git pull`.

    Installing such words could download unrelated packages. Packages that are already installed are safe.
    """
    operands = [word for before, word in zip(["", *words], words, strict=False) if before not in _TAKES_A_VALUE]
    names = [word for word in operands if _BARE_NAME.fullmatch(word)]
    if _SHELL_OPERATORS & set(words) or (_OTHER_VERBS | _COMMAND_WORDS) & set(names[1:]):
        return True
    inventory = take_inventory(original.environment, original.variables, original.host, run_scripts=False)
    path = inventory.variables.get("PATH")
    is_program = words[0] in _SHELL_WORDS or _SCRIPT.search(words[0]) or shutil.which(words[0], path=path)
    is_installed = bool(names) and all(canonicalize_name(name) in inventory.packages.wheels for name in names)
    return bool(is_program) and not is_installed


def _split(words: Sequence[str]) -> tuple[_Family, str, list[str]]:
    """Return a command's family, verb and arguments. Switches such as -q may come before the verb."""
    for start, (family, verbs) in _VERBS.items():
        rest = words[len(start) :]
        verb = next((word for word in rest if not word.startswith("-")), None)
        if tuple(words[: len(start)]) == start and verb in verbs:
            return family, verb, [*rest[: rest.index(verb)], *rest[rest.index(verb) + 1 :]]
    unsupported = Sentence("`{command}` cannot be rehearsed. These can: {commands}")
    raise CanaryError(unsupported(command=" ".join(words[:3]), commands=separated(_EXAMPLES)))


def _without_own_name(arguments: Sequence[str], environment: Environment) -> Iterator[str]:
    """Yield conda's arguments except those that name this environment. Raises CanaryError if one names another."""
    words = iter(arguments)
    for word in words:
        if not (match := _CONDA_TARGET.fullmatch(word)):
            yield word
            continue
        value = match[2] or match[4] or next(words, "")
        if value != environment.name and os.path.realpath(value) != str(environment.prefix):
            raise CanaryError(WRITES_OUTSIDE(option=match[1] or match[3]))
