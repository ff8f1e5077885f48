"""The variables that Jupyter's kernel.json and a project's .env give to the programs that they start.

These files also hold secrets, so `launch_variables` returns only the variables that affect loading.
"""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.masking import learn_secrets
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.host import Host, Variables
from cudacanary.text import decoded

_AFFECTS_LOADING = re.compile(
    r"LD_LIBRARY_PATH|LD_PRELOAD|PATH|PYTHONPATH|PYTHONNOUSERSITE|CUDA_HOME|CUDA_PATH|CUDA_VISIBLE_DEVICES|JAX_PLATFORMS"
)
_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_RELATIVE = re.compile(r"\.|\w(?!:)")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def launch_variables(
    environment: Environment, project: Path | None, host: Host, variables: Variables, disk: Disk
) -> dict[Path, dict[str, str]]:
    """Return each file's variables that affect loading, with references in the syntax that the settings use."""
    declared = dict(_kernel_variables(environment, host, variables, disk))
    if project:
        declared[project / ".env"] = dotenv_values(project / ".env", disk)
    for values in declared.values():
        learn_secrets(values)
    relevant = {file: _loading_variables(values, host) for file, values in declared.items()}
    return {file: values for file, values in relevant.items() if values}


def kernel_folders(host: Host, variables: Variables) -> list[Path]:
    """Return Jupyter's kernel folders: the user's first, then the system's."""
    home = host.home(variables)
    data = host.app_data(variables) if host.windows else Path(variables.get("XDG_DATA_HOME") or home / ".local/share")
    roots = [*host.folders(variables, "JUPYTER_PATH"), *host.folders(variables, "JUPYTER_DATA_DIR"), data / "jupyter"]
    roots += [host.root / name / "jupyter" for name in ("usr/local/share", "usr/share", "ProgramData")]
    return [root / "kernels" for root in roots]


def dotenv_values(file: Path, disk: Disk) -> dict[str, Any]:
    """Read the variables in a .env file. Relative folders in a search path are resolved against the project."""
    if UNWATCHED.is_folder(file) or not (data := disk.bytes_of(file)):  # a venv can have this name
        return {}
    import logging

    import dotenv

    logging.getLogger("dotenv").setLevel(logging.ERROR)  # dotenv warns about each line that it cannot parse
    values = dotenv.dotenv_values(stream=io.StringIO(decoded(data), newline=None), interpolate=False)
    for name in values.keys() & {"PYTHONPATH", "LD_LIBRARY_PATH"}:
        entries = (values[name] or "").split(os.pathsep)
        values[name] = os.pathsep.join(str(file.parent / each) if _RELATIVE.match(each) else each for each in entries)
    return values


def _kernel_variables(
    environment: Environment, host: Host, variables: Variables, disk: Disk
) -> Iterator[tuple[Path, dict[str, Any]]]:
    own = environment.prefix / "share/jupyter/kernels"
    for folder in filter(UNWATCHED.is_folder, [own, *kernel_folders(host, variables)]):
        for file in (folder / name / "kernel.json" for name in disk.names_in(folder)):
            with contextlib.suppress(*_MALFORMED):
                kernel = json.loads(UNWATCHED.text_of(file))
                python = Path(kernel["argv"][0])
                if environment_at(python) == environment if python.is_absolute() else folder == own:
                    disk.note(file)
                    yield file, dict(kernel.get("env") or {})


def _loading_variables(values: dict[str, Any], host: Host) -> dict[str, str]:
    # In a file that a shell sources, another assignment may follow on the same line.
    texts = {
        name.upper() if host.windows else name: re.split(r"\s+(?:export\s+)?\w+=|[\n\0]", value)[0].rstrip(";")
        for name, value in values.items()
        if isinstance(value, str)
    }
    others = {name: value for name, value in texts.items() if not _AFFECTS_LOADING.fullmatch(name)}
    in_home = ("~/", "$HOME/", "${HOME}/")
    paths = {name: value for name, value in others.items() if os.path.isabs(value) or value.startswith(in_home)}
    relevant = {}
    for name in filter(_AFFECTS_LOADING.fullmatch, texts):
        value = _REFERENCE.sub(lambda match: paths.get(match[1] or match[2], match[0]), texts[name])
        # A value built from any of the file's other variables could reveal a secret.
        if not any((match[1] or match[2]) in others for match in _REFERENCE.finditer(value)):
            relevant[name] = _REFERENCE.sub(r"%\1\2%", value) if host.windows else value
    return relevant
