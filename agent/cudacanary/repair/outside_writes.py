"""Find installer options, on the command line or in settings, that would write outside an environment."""

import configparser
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, say
from cudacanary.model.fix import Tool
from cudacanary.system.files.disk import UNWATCHED

_LOCATION_KEYS = ("user", "target", "prefix", "root", "python", "src")
_OPTIONS = (
    *_LOCATION_KEYS,
    "script",
    "system",
    "install-option",
    "global-option",
    "config-file",
    "directory",
    "project",
)
# pip accepts any abbreviation of an option. These look like abbreviations, but are options of their own.
_HARMLESS = ("pre",)
# In combined short options such as -Ut, the first letter that takes a value is the last option.
_SHORT = re.compile(r"-[UIqvnh]*([tp])")
_OFF = ("0", "false", "no", "off", "n", "f")


def option_that_writes_outside(arguments: Sequence[str]) -> str | None:
    for word in arguments:
        name = word.partition("=")[0].removeprefix("--")
        if word.startswith("--") and name and name not in _HARMLESS and any(o.startswith(name) for o in _OPTIONS):
            return word.partition("=")[0]
        if match := _SHORT.match(word):
            return f"-{match[1]}"
    return None


def setting_that_writes_outside(tool: Tool, inventory: Inventory, folder: Path) -> Message | None:
    """Return the first pip or uv setting that installs elsewhere, and where it is set."""
    configured = _uv_settings(inventory, folder) if tool is Tool.UV else _pip_settings(inventory)
    # The later of two settings wins. pip ignores an empty value, and only `user` is a boolean.
    final = {key: (value, source) for key, value, source in configured if value}
    for key, (value, source) in final.items():
        if key != "user" or value.lower() not in _OFF:
            return say("`{key}` in {source}", key=key, source=source)
    return None


def _pip_settings(inventory: Inventory) -> Iterator[tuple[str, str, Path | Message]]:
    """Yield each setting's key, value and source. `pip config` names no file, and pip 9 lacks that command."""
    host, variables, environment = inventory.host, inventory.variables, inventory.environment
    home, chosen = host.home(variables), variables.get("PIP_CONFIG_FILE")
    if host.windows:
        shared = Path(variables.get("PROGRAMDATA") or host.root / "ProgramData")
        folders = [shared / "pip", home / "pip"]
    else:
        shared_folders = host.folders(variables, "XDG_CONFIG_DIRS") or [host.root / "etc/xdg"]
        folders = [*(folder / "pip" for folder in shared_folders), host.root / "etc", home / ".pip"]
    folders.append(_user_config_folder(inventory) / "pip")
    name = "pip.ini" if host.windows else "pip.conf"
    files = [folder / name for folder in (*folders, environment.base_prefix, environment.prefix)]
    files = [] if chosen == os.devnull else [*files, *([Path(chosen)] if chosen else [])]
    for section in ("global", "install"):
        for file in files:
            settings = configparser.RawConfigParser(strict=False)
            with contextlib.suppress(configparser.Error):
                settings.read_string(UNWATCHED.text_of(file))
                for key, value in settings.items(section):
                    if key.lstrip("-") in _LOCATION_KEYS:
                        yield key.lstrip("-"), value, file
    for key in _LOCATION_KEYS:
        if variables.get(variable := f"PIP_{key.upper()}"):
            yield key, variables[variable], say("the variable {variable}", variable=variable)


def _uv_settings(inventory: Inventory, folder: Path) -> Iterator[tuple[str, str, Path | Message]]:
    host, variables = inventory.host, inventory.variables
    shared = [host.root / name for name in ("ProgramData", "etc", "etc/xdg")]
    shared += host.folders(variables, "XDG_CONFIG_DIRS")
    files = [parent / "uv/uv.toml" for parent in (*shared, _user_config_folder(inventory))]
    files += [parent / name for parent in reversed([folder, *folder.parents]) for name in ("pyproject.toml", "uv.toml")]
    if chosen := variables.get("UV_CONFIG_FILE"):
        files = [folder / chosen]
    for file in files:
        with contextlib.suppress(AttributeError):
            settings = UNWATCHED.toml_of(file)
            settings = settings.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else settings
            for key in ("target", "prefix"):
                if key in settings.get("pip", {}):
                    yield key, "set", file


def _user_config_folder(inventory: Inventory) -> Path:
    """Return the user's configuration folder, in which each tool has a subfolder."""
    host, variables = inventory.host, inventory.variables
    if host.windows:
        return host.app_data(variables)
    return Path(variables.get("XDG_CONFIG_HOME") or host.home(variables) / ".config")
