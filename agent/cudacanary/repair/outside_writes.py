"""Find installer options, on the command line or in settings, that would write outside an environment."""

import re
from collections.abc import Sequence
from pathlib import Path

from cudacanary.installers.configuration import Configuration
from cudacanary.inventory.inventory import Inventory
from cudacanary.messages import Message, say
from cudacanary.model.fix import Tool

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
    configuration = Configuration(inventory.host, inventory.variables, inventory.environment, folder)
    for key, setting in configuration.settings(tool).items():
        if key in (("target", "prefix") if tool is Tool.UV else _LOCATION_KEYS) and not (
            key == "user" and setting.is_off
        ):
            return say("`{key}` in {source}", key=key, source=setting.source)
    return None
