"""The variables added by activating an environment, by a portable app's launcher and by the user's settings."""

import contextlib
import json
import re
import shutil
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.variables.login import apply_assignments, expand, shell_variables
from cudacanary.inventory.variables.windows import apply_batch_file
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.host import Host, Variables

CONDA_FOLDERS = ("Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
"""The folders in which conda keeps DLLs on Windows, in search order."""
_SOURCE_ALL = 'for script in "$@"; do . "$script"; done; '
_NOT_FOR_GPU_WORK = re.compile(r"cpu|update|install", re.IGNORECASE)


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
    if environment.windows and environment.kind == "system":
        return _as_launched(environment, variables, disk)
    files = activation_files(environment, disk)
    name = {"conda": "CONDA_PREFIX", "venv": "VIRTUAL_ENV"}.get(environment.kind)
    if not name or (variables.get(name) and real_path(variables[name]) == environment.prefix):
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
