"""The installer options, given or configured, that would write outside an environment."""

import configparser
import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.installers.commands import Pip, Uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.system.footprint import text_of

_PLACES = ("user", "target", "prefix", "root", "python", "src")
_OPTIONS = (*_PLACES, "editable", "system", "install-option", "global-option", "config-file", "directory", "project")
# pip takes any abbreviation of an option. These are options in their own right.
_HARMLESS = ("pre",)
# In a cluster such as -Ut, the first letter that takes a value ends it.
_SHORT = re.compile(r"-[UIqvnh]*([tep])")
_OFF = ("0", "false", "no", "off", "n", "f")


def escape(arguments: Sequence[str], installer: Pip | Uv, inventory: Inventory, folder: Path) -> str | None:
    """The first one, and where it is set."""
    for word in arguments:
        name = word.partition("=")[0].removeprefix("--")
        if word.startswith("--") and name and name not in _HARMLESS and any(o.startswith(name) for o in _OPTIONS):
            return word.partition("=")[0]
        if match := _SHORT.match(word):
            return f"-{match[1]}"
    return configured_escape(installer, inventory, folder)


def configured_escape(installer: Pip | Uv, inventory: Inventory, folder: Path) -> str | None:
    configured = _pip_settings(inventory) if isinstance(installer, Pip) else _uv_settings(inventory, folder)
    # pip passes over an empty value, and only `user` is a switch.
    final = {key: (value, source) for key, value, source in configured if value}
    places = (
        f"`{key}` in {source}" for key, (value, source) in final.items() if key != "user" or value.lower() not in _OFF
    )
    return next(places, None)


def _pip_settings(inventory: Inventory) -> Iterator[tuple[str, str, str]]:
    """The later of two settings wins."""
    host, variables, environment = inventory.host, inventory.variables, inventory.environment
    home, chosen = host.home(variables), variables.get("PIP_CONFIG_FILE")
    if host.windows:
        shared = Path(variables.get("PROGRAMDATA") or host.root / "ProgramData")
        folders = [shared / "pip", home / "pip", host.app_data(variables) / "pip"]
    else:
        shared_folders = host.folders(variables, "XDG_CONFIG_DIRS") or [host.root / "etc/xdg"]
        own = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
        folders = [*(folder / "pip" for folder in shared_folders), host.root / "etc", home / ".pip", own / "pip"]
    name = "pip.ini" if host.windows else "pip.conf"
    files = [folder / name for folder in (*folders, environment.base_prefix, environment.prefix)]
    files = [] if chosen == os.devnull else [*files, *([Path(chosen)] if chosen else [])]
    for section in ("global", "install"):
        for file in files:
            settings = configparser.RawConfigParser(strict=False)
            with contextlib.suppress(configparser.Error):
                settings.read_string(text_of(file))
                for key, value in settings.items(section):
                    yield from [(key.lstrip("-"), value, str(file))] * (key.lstrip("-") in _PLACES)
    for key in _PLACES:
        if variables.get(variable := f"PIP_{key.upper()}"):
            yield key, variables[variable], f"the variable {variable}"


def _uv_settings(inventory: Inventory, folder: Path) -> Iterator[tuple[str, str, str]]:
    host, variables = inventory.host, inventory.variables
    own = (
        host.app_data(variables)
        if host.windows
        else Path(variables.get("XDG_CONFIG_HOME") or host.home(variables) / ".config")
    )
    shared = [
        host.root / "ProgramData",
        host.root / "etc",
        host.root / "etc/xdg",
        *host.folders(variables, "XDG_CONFIG_DIRS"),
    ]
    files = [parent / "uv/uv.toml" for parent in (*shared, own)]
    files += [parent / name for parent in reversed([folder, *folder.parents]) for name in ("pyproject.toml", "uv.toml")]
    for file in [folder / chosen] if (chosen := variables.get("UV_CONFIG_FILE")) else files:
        with contextlib.suppress(tomllib.TOMLDecodeError, AttributeError):
            settings = tomllib.loads(text_of(file))
            settings = settings.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else settings
            for key in ("target", "prefix"):
                yield from [(key, "set", str(file))] * (key in settings.get("pip", {}))
