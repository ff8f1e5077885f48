"""An XDG autostart entry, which every Linux desktop runs at login."""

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
from cudacanary.sentences import agent as say


class Autostart:
    kind = say.AUTOSTART_ENTRY()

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
