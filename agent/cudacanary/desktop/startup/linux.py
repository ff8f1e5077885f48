"""Start at login on Linux: by an XDG autostart entry on a desktop, or by a systemd user unit."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from string import Template

from platformdirs import user_config_path

from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.children import run_child

# A prefix that only runs its arguments. It starts a program whose path the entry's format allows only as an argument.
_WRAPPER = ["/usr/bin/nice", "-n0"]
_UNIT = "cudacanary.service"


class Autostart:
    """An XDG autostart entry, which every Linux desktop runs at login."""

    kind = say("an autostart entry")

    def __init__(self) -> None:
        self._path = user_config_path() / "autostart/cudacanary.desktop"
        self.place = str(self._path)

    @property
    def enabled(self) -> bool:
        is_hidden = _value_in(self._path, "Hidden") == "true"
        return not is_hidden and _value_in(self._path, "X-GNOME-Autostart-enabled") != "false"

    def command(self) -> list[str] | None:
        if (line := _value_in(self._path, "Exec")) is None:
            return None
        return _split_command(re.sub(r"\\([$`])", r"\1", line.replace("\\\\", "\\").replace("%%", "%")))

    def install(self, argv: Sequence[str]) -> None:
        # GLib looks the program up before it turns %% back into %, and the format bars = from its name.
        wrapper = _WRAPPER if re.search("[%=]", argv[0]) else []
        _write_from_template(self._path, " ".join(map(_quoted_for_desktop, [*wrapper, *argv])))

    def uninstall(self) -> None:
        _remove_with_empty_folders(self._path)


class SystemdUnit:
    """A systemd user unit, which also restarts the agent if it dies."""

    kind = say("a systemd user unit")

    def __init__(self) -> None:
        self._path = user_config_path() / "systemd/user" / _UNIT
        # The link that `systemctl enable` would make. It needs no running systemd.
        self._link = self._path.parent / "default.target.wants" / _UNIT
        self.place = str(self._path)

    @property
    def enabled(self) -> bool:
        return os.path.exists(self._link)

    def command(self) -> list[str] | None:
        line = _value_in(self._path, "ExecStart")
        return None if line is None else _split_command(line.replace("%%", "%").replace("$$", "$"))

    def install(self, argv: Sequence[str]) -> None:
        wrapper = _WRAPPER if re.search(r"""['"\\$]""", argv[0]) else []
        _write_from_template(self._path, " ".join(map(_quoted_for_unit, [*wrapper, *argv])))
        self._link.parent.mkdir(exist_ok=True)
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(self._path)
        _systemctl("daemon-reload")

    def uninstall(self) -> None:
        was_there = os.path.lexists(self._path)
        _remove_with_empty_folders(self._link)
        _remove_with_empty_folders(self._path)
        if was_there:
            _systemctl("daemon-reload")
            _systemctl("reset-failed", _UNIT)

    def start(self) -> bool:
        """Start the unit. Return False if no systemd manages this user, as in most containers."""
        return _systemctl("start", _UNIT)


def _systemctl(*words: str) -> bool:
    return run_child(["systemctl", "--user", *words], 30, variables=os.environ).status == 0


def _write_from_template(path: Path, command: str) -> None:
    """Write an entry from the template of the same name in service/."""
    if not command.isprintable():
        raise CanaryError(say("a start-up entry cannot hold this path: {command}", command=command))
    text = Template(data_file("service", path.name).read_text(encoding="utf-8")).substitute(command=command)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _value_in(path: Path, key: str) -> str | None:
    match = re.search(rf"(?m)^{key}\s*=\s*(.*)$", UNWATCHED.text_of(path))
    return match[1].strip() if match else None


def _split_command(line: str) -> list[str]:
    """Split an entry's command into arguments. Return an empty list if it is malformed."""
    with contextlib.suppress(ValueError):
        words = shlex.split(line)
        return words[len(_WRAPPER) :] if words[: len(_WRAPPER)] == _WRAPPER else words
    return []


def _remove_with_empty_folders(path: Path) -> None:
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        for folder in path.parents[: path.parents.index(user_config_path())]:
            folder.rmdir()


def _quoted_for_desktop(word: str) -> str:
    """Quote a word by the Desktop Entry Specification: once as an argument, and again as a string value."""
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("\\", "\\\\").replace("%", "%%") + '"'


def _quoted_for_unit(word: str) -> str:
    if re.fullmatch(r"[\w./-]+", word):
        return word
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%").replace("$", "$$") + '"'
