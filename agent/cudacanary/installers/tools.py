"""How pip, uv, conda and pixi each carry out an action, without asking questions."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cudacanary.model.culprits import Ecosystem
from cudacanary.model.fix import Action, Command, Pin, Tool, Verb
from cudacanary.sentences import remedies as say
from cudacanary.sentences.message import Message
from cudacanary.system.quoting import command_line


class ManualStep(Struct, frozen=True):
    """What the user has to do or know, where no command may be run."""

    message: Message


def install_arguments(pins: Sequence[Pin], source_option: str = "--extra-index-url") -> list[str]:
    sources = dict.fromkeys(pin.source for pin in pins if pin.source)
    return [*(word for source in sources for word in (source_option, source)), *map(str, pins)]


def _unpack_arguments(pin: Pin, folder: Path) -> list[str]:
    """For one wheel's files in a folder of their own. No source package is built."""
    return ["--no-deps", "--only-binary", ":all:", "--target", str(folder), *install_arguments([pin])]


def _names(action: Action) -> list[str]:
    return [pin.name for pin in action.pins]


_OPTIONS = {Verb.INSTALL: (), Verb.RESTORE: ("--no-deps",), Verb.REINSTALL: ("--force-reinstall", "--no-deps")}
# uv hard-links files from its cache, so a file that was written to is damaged there too.
_UV_OPTIONS = _OPTIONS | {Verb.REINSTALL: ("--reinstall", "--no-deps", "--no-cache")}


class Pip(Struct, frozen=True):
    python: str
    tool: Tool = Tool.PIP
    python_flags: tuple[str, ...] = ()

    @property
    def _pip(self) -> tuple[str, ...]:
        return (self.python, *self.python_flags, "-m", "pip")

    def install_argv(self, *arguments: str) -> tuple[str, ...]:
        user = ["--user"] if self.tool is Tool.PIP_IN_USER_SITE else []
        return (*self._pip, "install", *user, *arguments)

    def unpack_argv(self, pin: Pin, folder: Path) -> tuple[str, ...]:
        return self.install_argv(*_unpack_arguments(pin, folder), "--no-compile")

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            return Command((*self._pip, "uninstall", "-y", *_names(action)), self.tool, action)
        return Command(self.install_argv(*_OPTIONS[action.verb], *install_arguments(action.pins)), self.tool, action)


class Uv(Struct, frozen=True):
    program: str
    python: str
    tool: Tool = Tool.UV

    def install_argv(self, *arguments: str) -> tuple[str, ...]:
        return (self.program, "pip", "install", "--python", self.python, *arguments)

    def unpack_argv(self, pin: Pin, folder: Path) -> tuple[str, ...]:
        return self.install_argv(*_unpack_arguments(pin, folder), "--no-cache")

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            return Command(
                (self.program, "pip", "uninstall", "--python", self.python, *_names(action)), self.tool, action
            )
        return Command(self.install_argv(*_UV_OPTIONS[action.verb], *install_arguments(action.pins)), self.tool, action)


class Conda(Struct, frozen=True):
    program: str
    prefix: str

    def carry_out(self, action: Action) -> Command:
        if action.verb is Verb.REMOVE:
            return Command(
                (self.program, "remove", "-y", "-p", self.prefix, "--force", *_names(action)), Tool.CONDA, action
            )
        arguments = (*_OPTIONS[action.verb], *install_arguments(action.pins, "-c"))
        return Command((self.program, "install", "-y", "-p", self.prefix, *arguments), Tool.CONDA, action)


class PixiProject(Struct, frozen=True):
    """A project's pixi, which undoes whatever its manifest does not say. That file is the user's to change."""

    environment: str

    def carry_out(self, action: Action) -> ManualStep:
        if action.verb is Verb.REINSTALL:
            chosen = [] if self.environment == "default" else [f"--environment={self.environment}"]
            words = ["reinstall", *chosen, *_names(action)]
        else:
            pypi = ["--pypi"] if action.beside.ecosystem is Ecosystem.WHEEL else []
            words = ["remove" if action.verb is Verb.REMOVE else "add", *pypi, *map(str, action.pins)]
        return ManualStep(say.RUN_IN_PIXI_PROJECT(command=command_line(["pixi", *words])))


class PixiGlobal(Struct, frozen=True):
    prefix: Path

    def carry_out(self, action: Action) -> ManualStep:
        if action.verb is Verb.REINSTALL:
            # `pixi global install --force-reinstall` would drop the environment's other packages from the manifest.
            return ManualStep(say.SYNC_PIXI_GLOBAL(prefix=self.prefix))
        verb = "remove" if action.verb is Verb.REMOVE else "add"
        words = ["pixi", "global", verb, f"--environment={self.prefix.name}", *map(str, action.pins)]
        return ManualStep(say.RUN_PIXI_GLOBAL(command=command_line(words)))
