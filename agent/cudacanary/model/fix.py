"""The planner's output: actions on packages, the commands that carry them out, and their summary."""

import re
from enum import StrEnum

from msgspec import Struct

from cudacanary.messages import Message
from cudacanary.model.culprits import PackageRef


class Verb(StrEnum):
    INSTALL = "install"
    RESTORE = "restore"
    """Install exactly these, and touch no other package."""
    REINSTALL = "reinstall"
    """Write these packages' files afresh, and touch no other package."""
    REMOVE = "remove"


class Tool(StrEnum):
    PIP = "pip"
    PIP_IN_USER_SITE = "pip --user"
    UV = "uv"
    CONDA = "conda"


class Pin(Struct, frozen=True):
    """A package requirement to pass to an installer."""

    name: str
    versions: str = ""
    """In the installer's notation, such as '==2.5.1', or '=2.5.1=h1_0' for conda."""
    source: str | None = None
    """An extra index or a channel."""
    extras: tuple[str, ...] = ()
    release: str | None = None
    """The exact release that it selects, as a snapshot records it."""
    refusal: Message | None = None
    """Why no installer can fetch it, as for a local build. The kept files may still have it."""

    @property
    def version(self) -> str | None:
        """The one version that it allows, if it is exact."""
        exact = re.fullmatch(r"==?([^=*,]+)(=.*)?", self.versions)
        return exact[1] if exact else None

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}{self.versions}"


class Action(Struct, frozen=True):
    """One change to an environment's packages."""

    verb: Verb
    pins: tuple[Pin, ...]
    beside: PackageRef
    """A package whose installer and folder are the ones to use."""


class Command(Struct, frozen=True):
    """An argument list that runs unattended, and the action that it carries out, if it runs an installer."""

    argv: tuple[str, ...]
    tool: Tool | None = None
    action: Action | None = None

    @property
    def installs(self) -> bool:
        return self.action is not None and self.action.verb is not Verb.REMOVE

    @property
    def package_names(self) -> set[str]:
        return {pin.name for pin in self.action.pins} if self.action else set()


class VariableChange(Struct, frozen=True):
    """A change to one of the user's own variables on Windows."""

    name: str
    add: str | None = None
    """A folder for PATH, or the whole value of another variable."""
    ahead_of: str | None = None
    remove: tuple[str, ...] = ()


class Fix(Struct, frozen=True):
    summary: Message
    commands: tuple[Command, ...] = ()
    """To run in order. Empty where no command is safe."""
    variables: tuple[VariableChange, ...] = ()
    """To apply after the commands."""
    otherwise: "Fix | None" = None
    """An alternative fix that can be carried out. The summary mentions it last."""
    stands_alone: bool = False
    """Whether the fix is so easy, such as opening a new terminal, that no alternative is worth mentioning."""
    needs_kept_files: tuple[Action, ...] = ()
    """The fix's actions, if no command of an installer stands for them, as when no index has one of its packages."""
    is_for_manager: bool = False
    """Whether it has no commands because it goes through the project's lock file, which only `fix` can change."""

    @property
    def actions(self) -> tuple[Action, ...]:
        """All the fix's actions on packages. Empty if any of its commands does something else."""
        actions = tuple(command.action for command in self.commands if command.action)
        return (actions if len(actions) == len(self.commands) else ()) or self.needs_kept_files

    @property
    def can_be_carried_out(self) -> bool:
        return bool(self.commands or self.variables or self.is_for_manager)
