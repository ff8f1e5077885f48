"""What to pin in the project that owns an environment, so that its next sync does not undo a repair."""

import os
from collections.abc import Sequence
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.model.changes import Change
from cudacanary.sentences import repair as say
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.quoting import command_line


def project_folder(environment: Environment) -> Path | None:
    parent = environment.prefix.parent
    return parent if os.path.isfile(parent / "pyproject.toml") else None


def lock_advice(environment: Environment, changes: Sequence[Change]) -> list[Message]:
    """A heading and then the commands to run, given what a repair did to the packages. Empty where none is needed."""
    project = project_folder(environment)
    place = project or say.ITS_PROJECT()
    if project and os.path.isfile(project / "uv.lock"):
        tool, heading = "uv", say.UV_WOULD_UNDO(place=place)
        index = say.UV_INDEX()
    elif (project and os.path.isfile(project / "poetry.lock")) or "pypoetry" in environment.prefix.parts:
        tool, heading = "poetry", say.POETRY_WOULD_UNDO(place=place)
        index = say.POETRY_INDEX()
    else:
        return []
    lines = []
    if pins := [f"{change.what}=={change.after}" for change in changes if change.after]:
        lines.append(verbatim(command_line([tool, "add", *pins])))
    if removed := [change.what for change in changes if not change.after]:
        lines.append(say.OR_REMOVE_ITS_USER(command=command_line([tool, "remove", *removed])))
    if any("+" in (change.after or "") for change in changes):
        lines.append(index)
    return [heading, *lines] if lines else []
