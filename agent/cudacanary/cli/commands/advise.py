"""`cudacanary advise`."""

import re
from collections.abc import Sequence

import click
from msgspec.structs import replace

from cudacanary.cli.group import driver_option, flag, gpu_option, json_option, option, subcommand, text
from cudacanary.cli.terminal_dialog import command_context
from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.fix import Tool
from cudacanary.remedies.advice import Question
from cudacanary.workflows.advise import advise_for, install_advised, python_on_path
from cudacanary.workflows.context import Context
from cudacanary.workflows.reports import described_hardware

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
@option("--into", metavar="ENV", help=say("Install it into this environment, or make one in a folder that is new."))
@flag("--yes", "-y", help=say("Go ahead without asking."))
@json_option
def advise(
    packages: Sequence[str],
    gpu: str | None,
    driver: str | None,
    python: str | None,
    into: str | None,
    *,
    uv: bool,
    yes: bool,
    as_json: bool,
) -> int:
    if into and (gpu or driver or python or uv or as_json):
        raise click.UsageError(text(say("--into takes no other option than --yes.")))
    context, question = command_context(), Question(packages)
    hardware = described_hardware(context, gpu, driver)
    if into:
        return int(install_advised(context, question, hardware, into, yes=yes))
    advised = advise_for(context, question, hardware, _python_version(context, python))
    advised = replace(advised, machine=replace(advised.machine, is_described=bool(gpu or driver)))
    commands, answer = advised.commands(context, Tool.UV if uv else Tool.PIP), advised.answer
    if as_json:
        facts = {"schema": _SCHEMA_VERSION, "machine": advised.machine, "python": advised.python}
        advice = {"commands": [each.argv for each in commands], "why": str(answer.why)}
        print(to_json({**facts, **advice, "remarks": [*map(str, answer.remarks)]}, indent=2))
    else:
        advised.show(context, commands)
    return 0 if commands else 1


def _python_version(context: Context, given: str | None) -> str | None:
    """Return the major.minor version of `given`, or else of the Python on PATH, if there is one."""
    if given is None:
        return found[1] if (found := python_on_path(context)) else None
    if not (match := re.fullmatch(r"([23]\.\d{1,2})(\.\d+)?", given.strip(), re.ASCII)):
        raise CanaryError(say("{text} is no version of Python. Give one such as 3.12", text=repr(given)))
    return match[1]
