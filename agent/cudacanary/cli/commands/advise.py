"""`cudacanary advise`."""

import os
import re
import shutil
from collections.abc import Sequence

import click
from msgspec.structs import replace

from cudacanary.checks.hardware import misfit
from cudacanary.cli.diagnosing import hardware
from cudacanary.cli.group import driver_option, gpu_option, json_option, text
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
from cudacanary.remedies.advice import Choice, choose, needs_of
from cudacanary.system.host import system_name
from cudacanary.system.processes.children import run_child

_SCHEMA_VERSION = 1


@click.command(
    help=text(
        say("Give the newest releases that fit a GPU and its driver."),
        say("PACKAGE is torch, torchvision, torchaudio, xformers, tensorflow, jax, cupy or onnxruntime."),
    )
)
@click.argument("packages", metavar="PACKAGE...", nargs=-1, required=True)
@gpu_option
@driver_option
@click.option(
    "--python", metavar="VERSION", help=text(say("For this Python, such as 3.12 (default: the one on PATH)."))
)
@click.option("--uv", is_flag=True, help=text(say("Give the command for uv, in place of pip.")))
@json_option
def advise(
    packages: Sequence[str], gpu: str | None, driver: str | None, python: str | None, *, uv: bool, as_json: bool
) -> int:
    context = terminal_context()
    recipe, add_ons = _framework_of(packages)
    described = hardware(context, gpu, driver)
    needs = needs_of(context.host, described, _python(python), add_ons)
    if not needs.gpus:
        raise CanaryError(say("the driver shows no GPU here. Name one, as in --gpu 8.6 or --gpu RTX4090"))
    if (fault := misfit(described)) and isinstance(fault.remedy, Advice):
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
        terminal, heading = (
            Terminal(),
            Sentence("For {machine}, on {system}, with Python {python}")
            if needs.python
            else Sentence("For {machine}, on {system}"),
        )
        terminal.line((heading(machine=machine, system=machine.system, python=needs.python), "dim"))
        terminal.line()
        terminal.line((choice.why, "bold"))
        print_commands(terminal, [Command(argv) for argv in commands])
        for remark in choice.remarks:
            terminal.line(remark)
    return 0 if commands else 1


def _framework_of(packages: Sequence[str]) -> tuple[Recipe, list[str]]:
    """The one framework that these belong to, and those of them that are its add-ons. Raises CanaryError."""
    add_ons = {name: recipe for recipe in recipes() for offer in recipe.offers() for name in offer.add_ons}
    names = list(dict.fromkeys(name.strip().lower().replace("_", "-") for name in packages))
    frameworks = {}
    for name in names:
        if re.search(r"[\[<>=~!]", name):
            raise CanaryError(
                say("give a package's name alone, without a version or an extra: {text}", text=repr(name))
            )
        if not (recipe := add_ons.get(name) or next((each for each in recipes() if each.is_own(name)), None)):
            known = listing([*(each.name for each in recipes()), *add_ons], 20)
            raise CanaryError(
                say("{name} is beyond cudacanary's tables, which hold {known}", name=repr(name), known=known)
            )
        frameworks[recipe.name] = recipe
    if len(frameworks) > 1:
        raise CanaryError(
            say(
                "{names} each pin their own CUDA libraries: ask for one at a time, each for its own environment",
                names=listing(frameworks, 5),
            )
        )
    return frameworks.popitem()[1], [name for name in names if name in add_ons]


def _python(given: str | None) -> str | None:
    """That version, or else the one that `python` is in this terminal, if there is one."""
    if given is not None:
        if not (match := re.fullmatch(r"([23]\.\d{1,2})(\.\d+)?", given.strip(), re.ASCII)):
            raise CanaryError(say("{text} is no version of Python. Give one such as 3.12", text=repr(given)))
        return match[1]
    program = shutil.which("python") or shutil.which("python3")
    # It is asked, because it may be a shim, such as pyenv's. Windows also looks in the working folder.
    answer = run_child([program, "-V"], 10, variables=os.environ).stdout if program and os.path.isabs(program) else b""
    return match[1] if (match := re.match(r"Python (3\.\d+)", answer.decode(errors="replace"))) else None
