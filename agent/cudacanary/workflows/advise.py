"""`advise`: find the releases that fit a GPU, show them, and install them if the user wants that."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from cudacanary.checks.hardware import find_driver_mismatch
from cudacanary.errors import CanaryError
from cudacanary.installers.configuration import Configuration, through
from cudacanary.installers.resolving import IndexResolver, run_installer
from cudacanary.installers.tools import require_pip_or_uv
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.nvidia.driver import Driver
from cudacanary.messages import Sentence, paragraph, say
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.model.fix import Action, Command, Pin, Tool, Verb
from cudacanary.model.remedies import Advice
from cudacanary.model.report import Machine, Status
from cudacanary.remedies.advice import Answer, Question
from cudacanary.remedies.builds import needs_of
from cudacanary.repair.steps import Steps
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.resources import table
from cudacanary.system.host import system_name
from cudacanary.system.processes.children import run_child
from cudacanary.system.settings.editor import edit_list
from cudacanary.text import dotted
from cudacanary.workflows.context import Context
from cudacanary.workflows.dialog import Tone
from cudacanary.workflows.repairing import NO_TERMINAL, Repair


class Advised(Struct, frozen=True):
    machine: Machine
    python: str | None
    answer: Answer

    def show(self, context: Context, commands: Sequence[Command]) -> None:
        dialog, machine = context.dialog, self.machine
        heading = say("For {machine}, on {system}", machine=machine, system=machine.system)
        if self.python:
            with_python = Sentence("For {machine}, on {system}, with Python {python}")
            heading = with_python(machine=machine, system=machine.system, python=self.python)
        dialog.show(heading, Tone.QUIET)
        dialog.end_section()
        dialog.show(self.answer.why, Tone.HEADING)
        dialog.show_commands(commands)
        for remark in self.answer.remarks:
            dialog.show(remark)

    def commands(self, context: Context, tool: Tool) -> list[Command]:
        """Return the commands for whichever environment is active."""
        installer = ("uv", "pip") if tool is Tool.UV else ("python", "-m", "pip")
        mirrors = Configuration(context.host, context.variables).usable(context.settings.mirrors, tool)
        return [Command((*installer, "install", *through(mirrors, each))) for each in self.answer.installs]


def advise_for(context: Context, question: Question, hardware: Driver, python: str | None) -> Advised:
    """Raises CanaryError."""
    needs = needs_of(context.host, hardware, python, ())
    if not needs.gpus:
        raise CanaryError(say("the driver shows no GPU here. Name one, as in --gpu 8.6 or --gpu RTX4090"))
    if (fault := find_driver_mismatch(hardware)) and isinstance(fault.remedy, Advice):
        answer = Answer(paragraph([say("{clause:clause}.", clause=fault.message), fault.remedy.message]))
    else:
        configuration = Configuration(context.host, context.variables)
        answer = question.answer(needs, IndexResolver(needs.python, configuration, context.settings.mirrors))
    return Advised(replace(hardware.machine, system=system_name()), needs.python, answer)


def python_on_path(context: Context) -> tuple[str, str] | None:
    """Return the path and the major.minor version of the Python that a terminal would start."""
    found = (shutil.which(name, path=context.variables.get("PATH")) for name in ("python", "python3", "py"))
    # Run it, because it may be a shim such as pyenv's. Skip a relative path: Windows also searches the working folder.
    for program in (each for each in found if each and os.path.isabs(each)):
        answer = run_child([program, "-V"], 10, variables=context.variables).stdout
        if match := re.match(r"Python (3\.\d+)", answer.decode(errors="replace")):
            return program, match[1]
    return None


def install_advised(context: Context, question: Question, hardware: Driver, place: str, *, yes: bool) -> bool:
    """Install what fits into an environment, or into a new one. Return whether that failed. Raises CanaryError."""
    folder = Path(os.path.expanduser(place)).absolute()
    if Path(place).name == place or environment_at(folder) or UNWATCHED.names_in(folder):
        installation = _Installation(context, place, yes=yes, probe=True)
        advised = advise_for(context, question, hardware, dotted(installation.environment.version[:2]))
        commands = installation.commands_for(advised.answer)
        advised.show(context, commands)
        return not commands or installation.run(commands)
    if not (python := python_on_path(context)):
        address = table("downloads.toml")["others"]["python"]
        raise CanaryError(say("a new environment needs a Python. Install one from {address}", address=address))
    advised = advise_for(context, question, hardware, python[1])
    advised.show(context, advised.commands(context, Tool.PIP))
    if not advised.answer.installs:
        return True
    agreed = yes or context.dialog.ask(say("Make a new environment in {folder}, and install that?", folder=folder))
    if agreed is None:
        raise CanaryError(NO_TERMINAL)
    if not agreed:
        context.dialog.show(say("Cancelled. Nothing was changed."))
        return False
    run_installer([python[0], "-m", "venv", str(folder)], context.variables, Path.home())
    installation = _Installation(context, str(folder), yes=True, probe=True)
    edit_list(context.folders.settings, "environments", append=[installation.known.id])
    return installation.run(installation.commands_for(advised.answer))


class _Installation(Repair):
    command = "check"

    def commands_for(self, answer: Answer) -> list[Command]:
        if lock := self.lasting.lock:
            locked = Sentence("the next sync would undo an install that {file} does not hold. Add it to the project")
            raise self.refusal(locked(file=lock.file.name))
        installer = require_pip_or_uv(self.inventory())
        commands = [Command(installer.install_argv(*each), installer.tool) for each in answer.installs]
        # With its action, the first is checked before it runs. A later one compiles against what the first brings.
        return [*(replace(each, action=_action_of(answer.installs[0])) for each in commands[:1]), *commands[1:]]

    def run(self, commands: Sequence[Command]) -> bool:
        steps, now = Steps(commands=tuple(commands)), self.first_diagnosis(probe=False, to_keep=True)
        if not self.confirm(steps, say("Install that?")):
            return False
        return (
            self.install(steps, now, say("It is installed in {name}.", name=self.name)).report.status is Status.BROKEN
        )


def _action_of(arguments: Sequence[str]) -> Action:
    names = (re.match(r"\w[\w.-]*", word) for word in arguments if "://" not in word)
    pins = tuple(Pin(canonicalize_name(name[0])) for name in names if name)
    return Action(Verb.INSTALL, pins, PackageRef(pins[0].name, None, Ecosystem.WHEEL))
