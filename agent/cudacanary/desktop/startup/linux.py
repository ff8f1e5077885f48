"""Start at login on Linux: by an XDG autostart entry on a desktop, or by a systemd user unit."""

import os
import re
from collections.abc import Sequence

from cudacanary.desktop.startup.entry import (
    WRAPPER,
    config_folder,
    remove_with_empty_folders,
    split_command,
    value_in,
    write_from_template,
)
from cudacanary.messages import say
from cudacanary.system.processes.children import run_child

_UNIT = "cudacanary.service"


# MERGED An XDG autostart entry, which every Linux desktop runs at login.
class Autostart:
    kind = say("an autostart entry")

    def __init__(self) -> None:
        self._path = config_folder() / "autostart/cudacanary.desktop"
        self.place = str(self._path)

    @property
    def enabled(self) -> bool:
        return value_in(self._path, "Hidden") != "true" and value_in(self._path, "X-GNOME-Autostart-enabled") != "false"

    def command(self) -> list[str] | None:
        if (line := value_in(self._path, "Exec")) is None:
            return None
        return split_command(re.sub(r"\\([$`])", r"\1", line.replace("\\\\", "\\").replace("%%", "%")))

    def install(self, argv: Sequence[str]) -> None:
        # GLib looks the program up before it turns %% back into %, and the format bars = from its name.
        wrapper = WRAPPER if re.search("[%=]", argv[0]) else []
        write_from_template(self._path, " ".join(map(_quoted, [*wrapper, *argv])))

    def uninstall(self) -> None:
        remove_with_empty_folders(self._path)


def _quoted(word: str) -> str:
    """A word quoted by the Desktop Entry Specification: once as an argument, and again as a string value."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("\\", "\\\\").replace("%", "%%") + '"'


# MERGED A systemd user unit, which also restarts an agent that dies.
class SystemdUnit:
    kind = say("a systemd user unit")

    def __init__(self) -> None:
        self._path = config_folder() / "systemd/user" / _UNIT
        # The link that `systemctl enable` would make. It needs no running systemd.
        self._link = self._path.parent / "default.target.wants" / _UNIT
        self.place = str(self._path)

    @property
    def enabled(self) -> bool:
        return os.path.exists(self._link)

    def command(self) -> list[str] | None:
        line = value_in(self._path, "ExecStart")
        return None if line is None else split_command(line.replace("%%", "%").replace("$$", "$"))

    def install(self, argv: Sequence[str]) -> None:
        wrapper = WRAPPER if re.search(r"""['"\\$]""", argv[0]) else []
        write_from_template(self._path, " ".join(map(_quoted_for_unit, [*wrapper, *argv])))
        self._link.parent.mkdir(exist_ok=True)
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(self._path)
        _systemctl("daemon-reload")

    def uninstall(self) -> None:
        was_there = os.path.lexists(self._path)
        remove_with_empty_folders(self._link)
        remove_with_empty_folders(self._path)
        if was_there:
            _systemctl("daemon-reload")
            _systemctl("reset-failed", _UNIT)

    def start(self) -> bool:
        """Start the unit. Returns False where no systemd manages this user, as in most containers."""
        return _systemctl("start", _UNIT)


def _systemctl(*words: str) -> bool:
    return run_child(["systemctl", "--user", *words], 30, variables=os.environ).status == 0


def _quoted_for_unit(word: str) -> str:
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("$", "$$") + '"'
