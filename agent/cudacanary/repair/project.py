"""What to pin in the project that owns an environment, so that its next sync does not undo a repair."""

import os
from collections.abc import Sequence
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.model.report import Change
from cudacanary.system.quoting import command_line


def project_folder(environment: Environment) -> Path | None:
    parent = environment.prefix.parent
    return parent if os.path.isfile(parent / "pyproject.toml") else None


def lock_advice(environment: Environment, changes: Sequence[Change]) -> list[str]:
    """`changes` are what the repair did to the environment's wheels."""
    project = project_folder(environment)
    pins = [f"{change.what}=={change.after}" for change in changes if change.after]
    removed = [change.what for change in changes if not change.after]
    if project and os.path.isfile(project / "uv.lock"):
        tool, verb, index = "uv", "`uv sync` or `uv run`", "[[tool.uv.index]] and [tool.uv.sources]"
    elif (project and os.path.isfile(project / "poetry.lock")) or "pypoetry" in environment.prefix.parts:
        tool, verb, index = "poetry", "`poetry install`", "`poetry source add`"
    else:
        return []
    lines = [command_line([tool, "add", *pins])] if pins else []
    lines += [f"{command_line([tool, 'remove', *removed])}  (or remove what requires it)"] if removed else []
    lines += [f"A build with a + in its version needs its index named too, with {index}."] * any("+" in p for p in pins)
    return [f"The next {verb} would undo this. To keep it, run in {project or 'its project'}:", *lines] if lines else []
