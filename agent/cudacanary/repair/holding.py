"""Advise how to pin the versions that a repair restored, so that the next install or sync does not undo it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.system.processes.quoting import command_line

Advice = list[Message]
"""A heading, followed by lines for the user to copy."""


def pinning_advice(environment: Environment, project: Path | None, packages: Sequence[PackageRef]) -> list[Advice]:
    """Return the advice for each installer. `packages` are as the repair left them: a removed one has no version."""
    wheels = [package for package in packages if package.ecosystem is Ecosystem.WHEEL]
    conda_pins = _pins([package for package in packages if package.ecosystem is Ecosystem.CONDA])
    if os.path.exists(environment.prefix / "conda-meta/pixi"):
        heading = say("The next `pixi run` would undo this. To keep it, run in its project:")
        groups = ((["pixi", "add"], conda_pins), (["pixi", "add", "--pypi"], _pins(wheels)))
        commands = (command_line([*start, *pins]) for start, pins in groups if pins)
        advice = [[heading, *map(verbatim, commands)]]
    else:
        file = environment.prefix / "conda-meta/pinned"
        heading = say("To keep conda from undoing this, add these lines to {file}:", file=file)
        advice = [list(_for_wheels(environment, project, wheels)), [heading, *map(verbatim, conda_pins)]]
    return [lines for lines in advice if len(lines) > 1]


def _for_wheels(environment: Environment, project: Path | None, wheels: Sequence[PackageRef]) -> Iterator[Message]:
    place = project or say("its project")
    if project and os.path.isfile(project / "uv.lock"):
        tool = "uv"
        index_hint = say(
            "A build with a + in its version needs its index named too, with [[tool.uv.index]] and [tool.uv.sources]."
        )
        yield say("The next `uv sync` or `uv run` would undo this. To keep it, run in {place}:", place=place)
    elif (project and os.path.isfile(project / "poetry.lock")) or "pypoetry" in environment.prefix.parts:
        tool = "poetry"
        index_hint = say("A build with a + in its version needs its index named too, with `poetry source add`.")
        yield say("The next `poetry install` would undo this. To keep it, run in {place}:", place=place)
    else:
        yield say(
            "To keep the next install from undoing this, put these lines in your requirements, or in a file that the "
            "variables PIP_CONSTRAINT and UV_CONSTRAINT name:"
        )
        yield from map(verbatim, _pins(wheels))
        return
    if pins := _pins(wheels):
        yield verbatim(command_line([tool, "add", *pins]))
    if removed := [wheel.name for wheel in wheels if not wheel.version]:
        yield say("{command}  (or remove what requires it)", command=command_line([tool, "remove", *removed]))
    if any("+" in (wheel.version or "") for wheel in wheels):
        yield index_hint


def _pins(packages: Sequence[PackageRef]) -> list[str]:
    return [f"{package.name}=={package.version}" for package in packages if package.version]
