"""Read the user's own settings for pip and uv, and apply the mirrors where those settings name no index."""

import configparser
import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.inventory.environment import Environment
from cudacanary.messages import Message, say
from cudacanary.model.fix import Tool
from cudacanary.model.policy import Mirrors
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.host import Host, Variables

_PYTORCH_INDEX = "https://download.pytorch.org/whl"
_INDEX_KEYS = ("index-url", "default-index", "index", "no-index")
_OFF = ("0", "false", "no", "off", "n", "f")


class Setting(NamedTuple):
    key: str
    value: str
    source: Path | Message

    @property
    def is_off(self) -> bool:
        return self.value.lower() in _OFF


class Configuration(Struct, frozen=True):
    """The places in which an installer looks for its settings."""

    host: Host
    variables: Variables
    environment: Environment | None = None
    folder: Path | None = None
    """The installer's working folder."""

    def settings(self, tool: Tool) -> dict[str, Setting]:
        """Return the settings that are in force. The later of two wins, and an empty one is ignored."""
        return {each.key: each for each in (self._of_uv() if tool is Tool.UV else self._of_pip()) if each.value}

    def usable(self, mirrors: Mirrors, tool: Tool) -> Mirrors:
        """Return the mirrors, without the one for PyPI if the user has given the installer an index."""
        own = self.settings(tool) if mirrors.packages else {}
        has_index = any(key in own and not own[key].is_off for key in _INDEX_KEYS)
        return replace(mirrors, packages="") if has_index else mirrors

    def _of_pip(self) -> Iterator[Setting]:
        """Read the files directly, because `pip config` names no file, and pip 9 lacks that command."""
        host, variables, environment = self.host, self.variables, self.environment
        home, chosen = host.home(variables), variables.get("PIP_CONFIG_FILE")
        if host.windows:
            shared = Path(variables.get("PROGRAMDATA") or host.root / "ProgramData")
            folders = [shared / "pip", home / "pip"]
        else:
            shared_folders = host.folders(variables, "XDG_CONFIG_DIRS") or [host.root / "etc/xdg"]
            folders = [*(folder / "pip" for folder in shared_folders), host.root / "etc", home / ".pip"]
        folders += [self._user_folder / "pip", *([environment.base_prefix, environment.prefix] if environment else [])]
        files = [folder / ("pip.ini" if host.windows else "pip.conf") for folder in folders]
        files = [] if chosen == os.devnull else [*files, *([Path(chosen)] if chosen else [])]
        for section in ("global", "install"):
            for file in files:
                parser = configparser.RawConfigParser(strict=False)
                with contextlib.suppress(configparser.Error):
                    parser.read_string(UNWATCHED.text_of(file))
                    for key, value in parser.items(section):
                        yield Setting(key.lstrip("-").replace("_", "-"), value, file)
        yield from self._in_variables("PIP_")

    def _of_uv(self) -> Iterator[Setting]:
        host, variables, folder = self.host, self.variables, self.folder
        shared = [host.root / name for name in ("ProgramData", "etc", "etc/xdg")]
        shared += host.folders(variables, "XDG_CONFIG_DIRS")
        files = [parent / "uv/uv.toml" for parent in (*shared, self._user_folder)]
        parents = reversed([folder, *folder.parents] if folder else [])
        files += [parent / name for parent in parents for name in ("pyproject.toml", "uv.toml")]
        if chosen := variables.get("UV_CONFIG_FILE"):
            files = [Path(folder or "", chosen)]
        for file in files:
            with contextlib.suppress(AttributeError, TypeError):
                table = UNWATCHED.toml_of(file)
                table = table.get("tool", {}).get("uv", {}) if file.name == "pyproject.toml" else table
                # An explicit index serves only the packages that name it.
                indexes = [each for each in table.get("index", ()) if not each.get("explicit")]
                values = {key: table.get(key, "") for key in _INDEX_KEYS} | {"index": indexes or ""}
                yield from (Setting(key, str(value), file) for key, value in (values | table.get("pip", {})).items())
        yield from (each for each in self._in_variables("UV_") if each.key in _INDEX_KEYS)

    def _in_variables(self, prefix: str) -> Iterator[Setting]:
        for name, value in self.variables.items():
            if name.startswith(prefix):
                key = name.removeprefix(prefix).lower().replace("_", "-")
                yield Setting(key, value, say("the variable {variable}", variable=name))

    @property
    def _user_folder(self) -> Path:
        """The user's configuration folder, in which each tool has a subfolder."""
        if self.host.windows:
            return self.host.app_data(self.variables)
        return Path(self.variables.get("XDG_CONFIG_HOME") or self.host.home(self.variables) / ".config")


def through(mirrors: Mirrors, arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments of a `pip install`, with the mirrors in place of PyPI and of PyTorch's index."""
    index = ("--index-url", mirrors.packages) if mirrors.packages else ()
    return *index, *(word.replace(_PYTORCH_INDEX, mirrors.pytorch or _PYTORCH_INDEX) for word in arguments)
