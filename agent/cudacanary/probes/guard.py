"""What scripts/guard.py is to keep an import away from."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.environment.syspath import SiteFolder
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.own_code import is_source_folder
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import real_path
from cudacanary.system.host import Variables

# Variables such as HF_HOME and YOLO_CONFIG_DIR move a package's settings out of the home folder.
_NAMES_A_FOLDER = re.compile(r"(?!XDG_RUNTIME_DIR)(\w+_(HOME|DIR|CACHE)|(LOCAL)?APPDATA|MPLCONFIGDIR)")
_FOR_SETTINGS = re.compile(r"(XDG_\w+|HF|KERAS|TORCH)_HOME|\w+_(CONFIG_DIR|CACHE|CACHE_DIR)|MPLCONFIGDIR")


class Guard(Struct, frozen=True):
    home: str | None = None
    project: str | None = None
    protected: tuple[str, ...] = ()
    """The folders in which nothing may be written."""
    own: tuple[str, ...] = ()
    """The folders and files whose code must not run."""
    installed: tuple[str, ...] = ()
    """The folders among those that hold other people's code."""
    mirrored: tuple[str, ...] = ()
    """The variables that name a folder for settings or caches, which gets a mirror as the home folder does."""
    hidden_path: tuple[str, ...] = ()
    """The entries of PYTHONPATH that Python must start without, since it would run a sitecustomize.py there."""

    @classmethod
    def of(cls, inventory: Inventory, launch_variables: Iterable[Variables]) -> Self:
        """`launch_variables` are those of each kernel.json and .env, with which an import may be tried too."""
        added = (folder for each in launch_variables for folder in inventory.host.folders(each, "PYTHONPATH"))
        sites = [*inventory.sites, *(SiteFolder(real_path(folder), "PYTHONPATH") for folder in added)]
        variables, project, prefix = inventory.variables, inventory.project.folder, inventory.environment.prefix
        home, wheels = inventory.host.home(variables), list(inventory.packages.wheels.values())
        own = list(inventory.own_code.paths(wheels))
        installed = [prefix, *(site.path for site in sites if not is_source_folder(site))]
        installed += [wheel.site.path for wheel in wheels if is_framework(wheel.name)]  # as when it is built in place
        named = (
            Path(value) for name, value in variables.items() if _NAMES_A_FOLDER.fullmatch(name) and os.path.isabs(value)
        )
        protected = map(real_path, [home, *installed, *own, *named, *(site.path for site in sites)])
        on_path = (site.path for site in sites if site.origin == "PYTHONPATH" and site.path not in installed)
        return cls(
            str(home),
            str(real_path(project)) if project else None,
            tuple(dict.fromkeys(str(folder) for folder in protected if folder != folder.parent)),
            tuple(map(str, own)),
            tuple(map(str, installed)),
            tuple(name for name, value in variables.items() if _FOR_SETTINGS.fullmatch(name) and os.path.isabs(value)),
            tuple(str(folder) for folder in on_path if any(map(folder.is_relative_to, own))),
        )


def why_guarded(event: dict[str, Any]) -> Message | None:
    """Why a script's event is no failure of the import, where the guard has stopped that."""
    match event.get("guarded"):
        case ["write", path]:
            return say.WOULD_WRITE(path=path)
        case ["own code", path]:
            return say.WOULD_RUN_OWN_CODE(path=path)
    return None
