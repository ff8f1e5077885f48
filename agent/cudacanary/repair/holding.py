"""How to hold the versions that a repair went back to, so that the next install or sync does not undo it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.model.culprits import Ecosystem, PackageRef
from cudacanary.sentences import repair as say
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.quoting import command_line

Advice = list[Message]
"""A heading, and then lines to copy."""


def how_to_hold(environment: Environment, project: Path | None, packages: Sequence[PackageRef]) -> list[Advice]:
    """`packages` are as the repair left them. One that it removed has no version."""
    wheels, from_conda = (
        [each for each in packages if each.ecosystem is kind] for kind in (Ecosystem.WHEEL, Ecosystem.CONDA)
    )
    advice = [
        list(_for_wheels(environment, project, wheels)),
        [say.HOLD_IN_CONDA(file=environment.prefix / "conda-meta/pinned"), *map(verbatim, _pins(from_conda))],
    ]
    if os.path.exists(environment.prefix / "conda-meta/pixi"):
        commands = (
            ["pixi", "add", *option, *_pins(some)]
            for option, some in (([], from_conda), (["--pypi"], wheels))
            if _pins(some)
        )
        advice = [[say.PIXI_WOULD_UNDO(), *(verbatim(command_line(command)) for command in commands)]]
    return [lines for lines in advice if len(lines) > 1]


def _for_wheels(environment: Environment, project: Path | None, wheels: Sequence[PackageRef]) -> Iterator[Message]:
    place = project or say.ITS_PROJECT()
    if project and os.path.isfile(project / "uv.lock"):
        tool, index = "uv", say.UV_INDEX()
        yield say.UV_WOULD_UNDO(place=place)
    elif (project and os.path.isfile(project / "poetry.lock")) or "pypoetry" in environment.prefix.parts:
        tool, index = "poetry", say.POETRY_INDEX()
        yield say.POETRY_WOULD_UNDO(place=place)
    else:
        yield say.HOLD_BY_CONSTRAINTS()
        yield from map(verbatim, _pins(wheels))
        return
    if pins := _pins(wheels):
        yield verbatim(command_line([tool, "add", *pins]))
    if removed := [wheel.name for wheel in wheels if not wheel.version]:
        yield say.OR_REMOVE_ITS_USER(command=command_line([tool, "remove", *removed]))
    if any("+" in (wheel.version or "") for wheel in wheels):
        yield index


def _pins(packages: Sequence[PackageRef]) -> list[str]:
    return [f"{package.name}=={package.version}" for package in packages if package.version]
