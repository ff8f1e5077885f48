"""Find the folder of the project that an environment serves."""

import os
import re
from pathlib import Path

from cudacanary.inventory.environment import Environment, pixi_project
from cudacanary.inventory.environment.syspath import site_folders
from cudacanary.system.disk import UNWATCHED, real_path

_MARKERS = re.compile(r"pyproject\.toml|requirements\.txt|setup\.py|Pipfile|environment\.ya?ml|\.git|.*\.(pyw?|ipynb)")
# These hold anyone's files.
_SHARED_FOLDERS = ("", "opt", "usr", "local", "tmp", "srv", "mnt", "home", "Users", "Downloads")


def project_folder(environment: Environment, home: Path) -> Path | None:
    """The one that the environment's manager names, or else the one that holds it."""
    prefix, parent = environment.prefix, environment.prefix.parent
    if named := UNWATCHED.text_of(prefix / ".project").strip():  # by Pipenv and virtualenvwrapper
        return Path(named) if os.path.isabs(named) and os.path.isdir(named) else None
    if project := pixi_project(prefix):
        parent = project
    elif "pypoetry" in prefix.parts:
        return _installed_by_poetry(environment)
    elif not environment.has_generic_name and not _is_in_a_project(environment):
        return None
    return None if parent.name in _SHARED_FOLDERS or real_path(home).is_relative_to(parent) else parent


def _is_in_a_project(environment: Environment) -> bool:
    return environment.kind != "system" and any(map(_MARKERS.fullmatch, UNWATCHED.names_in(environment.prefix.parent)))


def _installed_by_poetry(environment: Environment) -> Path | None:
    """Poetry keeps its environments apart, and installs the project in each through a .pth file."""
    for site in site_folders(environment, environment.prefix):
        for name in (name for name in UNWATCHED.names_in(site) if name.endswith(".pth")):
            source = Path(UNWATCHED.text_of(site / name).partition("\n")[0])
            for folder in (source, source.parent) if source.is_absolute() else ():
                if os.path.isfile(folder / "poetry.lock"):
                    return folder
    return None
