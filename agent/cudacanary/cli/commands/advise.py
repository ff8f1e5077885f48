"""`cudacanary advise`."""

import os
import re
import shutil
from collections.abc import Sequence

import click
from msgspec.structs import replace

from cudacanary.checks.hardware import find_driver_mismatch
from cudacanary.cli.diagnosing import described_hardware
from cudacanary.cli.group import driver_option, flag, gpu_option, json_option, option, subcommand
from cudacanary.cli.terminal_dialog import terminal_context
from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.installers.resolving import IndexResolver
from cudacanary.messages import Sentence, paragraph, say
from cudacanary.model.fix import Command
from cudacanary.model.remedies import Advice
from cudacanary.presentation.report_text import print_commands
from cudacanary.presentation.terminal import Terminal
from cudacanary.remedies.advice import Answer, Question
from cudacanary.remedies.builds import needs_of
from cudacanary.system.host import system_name
from cudacanary.system.processes.children import run_child

_SCHEMA_VERSION = 1


@subcommand(
    say("Give the newest releases that fit a GPU and its driver."),
    say(
        "PACKAGE is a name, or one with a version. For torch, torchvision, torchaudio, xformers, tensorflow, jax, cupy "
        "and onnxruntime it needs no network."
    ),
)
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@gpu_option
@driver_option
@option("--python", metavar="VERSION", help=say("For this Python, such as 3.12 (default: the one on PATH)."))
@flag("--uv", help=say("Give the command for uv, in place of pip."))
@json_option
def advise(
    packages: Sequence[str], gpu: str | None, driver: str | None, python: str | None, *, uv: bool, as_json: bool
) -> int:
    context = terminal_context()
    question = Question(packages)
    described = described_hardware(context, gpu, driver)
    needs = needs_of(context.host, described, _python_version(python), ())
    if not needs.gpus:
        raise CanaryError(say("the driver shows no GPU here. Name one, as in --gpu 8.6 or --gpu RTX4090"))
    if (fault := find_driver_mismatch(described)) and isinstance(fault.remedy, Advice):
        answer = Answer(paragraph([say("{clause:clause}.", clause=fault.message), fault.remedy.message]))
    else:
        answer = question.answer(needs, IndexResolver(needs.python, context.variables))
    installer = ("uv", "pip") if uv else ("python", "-m", "pip")
    commands = [(*installer, "install", *arguments) for arguments in answer.installs]
    machine = replace(described.machine, system=system_name(), is_described=bool(gpu or driver))
    if as_json:
        facts = {"schema": _SCHEMA_VERSION, "machine": machine, "python": needs.python}
        advice = {"commands": commands, "why": str(answer.why), "remarks": [*map(str, answer.remarks)]}
        print(to_json({**facts, **advice}, indent=2))
    else:
        terminal = Terminal()
        heading = say("For {machine}, on {system}", machine=machine, system=machine.system)
        if needs.python:
            with_python = Sentence("For {machine}, on {system}, with Python {python}")
            heading = with_python(machine=machine, system=machine.system, python=needs.python)
        terminal.line((heading, "dim"))
        terminal.line()
        terminal.line((answer.why, "bold"))
        print_commands(terminal, [Command(argv) for argv in commands])
        for remark in answer.remarks:
            terminal.line(remark)
    return 0 if commands else 1


def _python_version(given: str | None) -> str | None:
    """Return the major.minor version of `given`, or else of the `python` on PATH, if there is one."""
    if given is not None:
        if not (match := re.fullmatch(r"([23]\.\d{1,2})(\.\d+)?", given.strip(), re.ASCII)):
            raise CanaryError(say("{text} is no version of Python. Give one such as 3.12", text=repr(given)))
        return match[1]
    program = shutil.which("python") or shutil.which("python3")
    # Run it, because it may be a shim such as pyenv's. Skip a relative path: Windows also searches the working folder.
    answer = run_child([program, "-V"], 10, variables=os.environ).stdout if program and os.path.isabs(program) else b""
    return match[1] if (match := re.match(r"Python (3\.\d+)", answer.decode(errors="replace"))) else None
