"""How to hold the versions that a repair went back to, so that the next install or sync does not undo it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.system.processes.quoting import command_line

Advice = list[Message]
"""A heading, and then lines to copy."""


def how_to_hold(environment: Environment, project: Path | None, packages: Sequence[PackageRef]) -> list[Advice]:
    """`packages` are as the repair left them. One that it removed has no version."""
    wheels, from_conda = (
        [each for each in packages if each.ecosystem is kind] for kind in (Ecosystem.WHEEL, Ecosystem.CONDA)
    )
    advice = [
        list(_for_wheels(environment, project, wheels)),
        [
            say(
                "To keep conda from undoing this, add these lines to {file}:",
                file=environment.prefix / "conda-meta/pinned",
            ),
            *map(verbatim, _pins(from_conda)),
        ],
    ]
    if os.path.exists(environment.prefix / "conda-meta/pixi"):
        commands = (
            ["pixi", "add", *option, *_pins(some)]
            for option, some in (([], from_conda), (["--pypi"], wheels))
            if _pins(some)
        )
        advice = [
            [
                say("The next `pixi run` would undo this. To keep it, run in its project:"),
                *(verbatim(command_line(command)) for command in commands),
            ]
        ]
    return [lines for lines in advice if len(lines) > 1]


def _for_wheels(environment: Environment, project: Path | None, wheels: Sequence[PackageRef]) -> Iterator[Message]:
    place = project or say("its project")
    if project and os.path.isfile(project / "uv.lock"):
        tool, index = (
            "uv",
            say(
                "A build with a + in its version needs its index named too, with [[tool.uv.index]] and "
                "[tool.uv.sources]."
            ),
        )
        yield say("The next `uv sync` or `uv run` would undo this. To keep it, run in {place}:", place=place)
    elif (project and os.path.isfile(project / "poetry.lock")) or "pypoetry" in environment.prefix.parts:
        tool, index = (
            "poetry",
            say("A build with a + in its version needs its index named too, with `poetry source add`."),
        )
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
        yield index


def _pins(packages: Sequence[PackageRef]) -> list[str]:
    return [f"{package.name}=={package.version}" for package in packages if package.version]
