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
from cudacanary.frameworks.recipe import Recipe
from cudacanary.frameworks.registry import recipes
from cudacanary.installers.tools import install_arguments
from cudacanary.messages import Sentence, listing, paragraph, say
from cudacanary.model.fix import Command
from cudacanary.model.remedies import Advice
from cudacanary.presentation.report_text import print_commands
from cudacanary.presentation.terminal import Terminal
from cudacanary.remedies.builds import Choice, choose, needs_of
from cudacanary.system.host import system_name
from cudacanary.system.processes.children import run_child

_SCHEMA_VERSION = 1


@subcommand(
    say("Give the newest releases that fit a GPU and its driver."),
    say("PACKAGE is torch, torchvision, torchaudio, xformers, tensorflow, jax, cupy or onnxruntime."),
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
    recipe, add_ons = _framework_of(packages)
    described = described_hardware(context, gpu, driver)
    needs = needs_of(context.host, described, _python_version(python), add_ons)
    if not needs.gpus:
        raise CanaryError(say("the driver shows no GPU here. Name one, as in --gpu 8.6 or --gpu RTX4090"))
    if (fault := find_driver_mismatch(described)) and isinstance(fault.remedy, Advice):
        choice = Choice(None, paragraph([say("{clause:clause}.", clause=fault.message), fault.remedy.message]))
    else:
        choice = choose(recipe, needs)
    installer = ("uv", "pip") if uv else ("python", "-m", "pip")
    commands = [(*installer, "install", *install_arguments(choice.offer.pins(needs)))] if choice.offer else []
    machine = replace(described.machine, system=system_name(), is_described=bool(gpu or driver))
    if as_json:
        facts = {"schema": _SCHEMA_VERSION, "machine": machine, "python": needs.python}
        advice = {"commands": commands, "why": str(choice.why), "remarks": [*map(str, choice.remarks)]}
        print(to_json({**facts, **advice}, indent=2))
    else:
        terminal = Terminal()
        heading = say("For {machine}, on {system}", machine=machine, system=machine.system)
        if needs.python:
            with_python = Sentence("For {machine}, on {system}, with Python {python}")
            heading = with_python(machine=machine, system=machine.system, python=needs.python)
        terminal.line((heading, "dim"))
        terminal.line()
        terminal.line((choice.why, "bold"))
        print_commands(terminal, [Command(argv) for argv in commands])
        for remark in choice.remarks:
            terminal.line(remark)
    return 0 if commands else 1


def _framework_of(packages: Sequence[str]) -> tuple[Recipe, list[str]]:
    """Return the packages' framework and which of them are add-ons. Raise CanaryError unless they share a framework."""
    add_ons = {name: recipe for recipe in recipes() for offer in recipe.offers() for name in offer.add_ons}
    names = list(dict.fromkeys(name.strip().lower().replace("_", "-") for name in packages))
    frameworks = {}
    for name in names:
        quoted = repr(name)
        if re.search(r"[\[<>=~!]", name):
            raise CanaryError(say("give a package's name alone, without a version or an extra: {text}", text=quoted))
        if not (recipe := add_ons.get(name) or next((each for each in recipes() if each.is_own(name)), None)):
            known = listing([*(each.name for each in recipes()), *add_ons], 20)
            raise CanaryError(say("{name} is beyond cudacanary's tables, which hold {known}", name=quoted, known=known))
        frameworks[recipe.name] = recipe
    if len(frameworks) > 1:
        clash = Sentence(
            "{names} each pin their own CUDA libraries: ask for one at a time, each for its own environment"
        )
        raise CanaryError(clash(names=listing(frameworks, 5)))
    return frameworks.popitem()[1], [name for name in names if name in add_ons]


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
