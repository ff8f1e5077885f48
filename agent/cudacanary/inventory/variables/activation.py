"""The variables that activation, a launcher, the user's settings, a kernel.json or a .env add for a program.

These files also hold secrets, so `launch_variables` returns only the variables that affect loading.
"""

import contextlib
import io
import json
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.variables.login import apply_assignments, expand, shell_variables
from cudacanary.inventory.variables.pixi import manifest_of, pixi_activation
from cudacanary.inventory.variables.windows import apply_batch_file
from cudacanary.masking import learn_secrets
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Host, Variables
from cudacanary.text import decoded

CONDA_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
"""The folders in which conda keeps DLLs on Windows, in search order."""
_PREFIX_VARIABLES = {"conda": "CONDA_PREFIX", "venv": "VIRTUAL_ENV"}
_SOURCE_ALL = 'for script in "$@"; do . "$script"; done; '
_NOT_FOR_GPU_WORK = re.compile(r"cpu|update|install", re.IGNORECASE)
_AFFECTS_LOADING = re.compile(
    r"LD_LIBRARY_PATH|LD_PRELOAD|PATH|PYTHONPATH|PYTHONNOUSERSITE|CUDA_HOME|CUDA_PATH|CUDA_VISIBLE_DEVICES|JAX_PLATFORMS"
)
_REFERENCE = re.compile(r"\$\{(\w+)\}|\$(\w+)")
_RELATIVE = re.compile(r"\.|\w(?!:)")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def activation_files(environment: Environment, disk: Disk) -> list[Path]:
    prefix = environment.prefix
    files = []
    if environment.kind == "venv":
        files.append(prefix / ("Scripts/activate.bat" if environment.windows else "bin/activate"))
    elif environment.kind == "conda":
        script = ".bat" if environment.windows else ".sh"
        for folder, suffix in (("etc/conda/env_vars.d", ".json"), ("etc/conda/activate.d", script)):
            files += [prefix / folder / name for name in disk.names_in(prefix / folder) if name.endswith(suffix)]
        files.append(prefix / "conda-meta/state")
    return [file for file in files if disk.exists(file)]


def activated(
    environment: Environment, variables: Variables, host: Host, disk: Disk, *, run_scripts: bool
) -> dict[str, str]:
    """Return the variables after activation. Without `run_scripts`, only plain assignments in conda's scripts count."""
    result = _as_activated(environment, variables, host, disk, run_scripts=run_scripts)
    if not (manifest := manifest_of(environment, disk)) or _is_active(environment, variables):
        return result
    tables = pixi_activation(environment, manifest, disk)
    result |= {"PIXI_PROJECT_ROOT": str(manifest.parent), "PIXI_ENVIRONMENT_NAME": environment.prefix.name}
    for script in tables.scripts or ():  # the project's own code, which is read and never run
        read = apply_batch_file if environment.windows else apply_assignments
        result = read(disk.text_of(manifest.parent / script), result)
    return with_user_variables(result, tables.env, host)


def _is_active(environment: Environment, variables: Variables) -> bool:
    prefix = variables.get(_PREFIX_VARIABLES.get(environment.kind, ""))
    return bool(prefix and real_path(prefix) == environment.prefix)


def _as_activated(
    environment: Environment, variables: Variables, host: Host, disk: Disk, *, run_scripts: bool
) -> dict[str, str]:
    if environment.windows and environment.kind == "system":
        return _as_launched(environment, variables, disk)
    files = activation_files(environment, disk)
    if not (name := _PREFIX_VARIABLES.get(environment.kind)) or _is_active(environment, variables):
        return dict(variables)
    folders = [environment.python.parent]
    if environment.windows and environment.kind == "conda":
        folders += [environment.prefix / folder for folder in CONDA_FOLDERS]
    path = host.list_separator.join([*map(str, folders), *host.entries(variables, "PATH")])
    own = {name: str(environment.prefix), "PATH": path}
    result = {**variables, **own}
    if environment.windows:
        for file in files:
            is_script = file.suffix == ".bat"
            result = apply_batch_file(UNWATCHED.text_of(file), result) if is_script else result | _declared(file)
        return result
    if environment.kind == "venv":
        # People append their own exports to this script.
        result = apply_assignments("\n".join(map(UNWATCHED.text_of, files)), result) | own
        result.pop("PYTHONHOME", None)
        return result

    scripts = [file for file in files if file.suffix == ".sh"]
    for file in files:
        if file not in scripts:
            result |= _declared(file)
    if run_scripts and scripts and (bash := shutil.which("bash")):
        with contextlib.suppress(CanaryError):
            prefix, paths = environment.prefix, list(map(str, scripts))
            return shell_variables(bash, lambda show: ["-c", _SOURCE_ALL + show, bash, *paths], result, prefix)
    return apply_assignments("\n".join(map(UNWATCHED.text_of, scripts)), result)


def with_user_variables(variables: Variables, own: Variables, host: Host) -> dict[str, str]:
    """Add the variables from the settings, expanding their references to other variables as a shell would."""
    result = dict(variables)
    for name, value in own.items():
        if host.windows:
            result = apply_batch_file(f"set {name}={value}", result)
        else:
            result[name] = expand(re.sub(r"(^|:)~/", r"\1$HOME/", value), result)
    return result


def _declared(file: Path) -> dict[str, str]:
    """Read the variables from a file that `conda env config vars` or a package wrote."""
    try:
        data = json.loads(UNWATCHED.text_of(file))
        pairs = (data["env_vars"] if file.name == "state" else data).items()
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}
    return {name: value for name, value in pairs if isinstance(value, str) and value != "***unset***"}


def _as_launched(environment: Environment, variables: Variables, disk: Disk) -> dict[str, str]:
    """Apply the `set` lines of a portable app's launcher. Its -s flag becomes PYTHONNOUSERSITE."""
    starts_it = re.compile(
        rf'(?im)^(?!\s*@?(?:rem\b|::)).*{re.escape(environment.prefix.name)}[\\/]pythonw?(?:\.exe)?"?((?: +-\w+)*) '
    )
    for launcher in _batch_files(environment.prefix):
        text = UNWATCHED.text_of(launcher)
        if start := starts_it.search(text):
            disk.note(launcher)
            result = apply_batch_file(text[: start.start()].replace("%~dp0", f"{launcher.parent}\\"), variables)
            if re.search(r" -[bBEOqu]*[sI]", start[1]):
                result["PYTHONNOUSERSITE"] = "1"
            return result
    return dict(variables)


def _batch_files(prefix: Path) -> list[Path]:
    files = (folder / name for folder in prefix.parents[:2] for name in UNWATCHED.names_in(folder))
    scripts = (file for file in files if file.suffix.lower() in (".bat", ".cmd"))
    return [file for file in scripts if not _NOT_FOR_GPU_WORK.search(file.name)]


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
