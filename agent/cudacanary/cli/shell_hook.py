"""`cudacanary shell-hook`, and the command that the hook calls."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from string import Template

from cudacanary.masking import masked
from cudacanary.monitor.delivery import news
from cudacanary.system.folders import PRIVATE, user_folders
from cudacanary.system.own_command import own_command
from cudacanary.system.quoting import for_fish, powershell_string
from cudacanary.system.resources import data_file
from cudacanary.system.streams import carries

_SHELLS: dict[str, tuple[str, Callable[[str], str]]] = {
    "bash": ("hook.bash", shlex.quote),
    "zsh": ("hook.zsh", shlex.quote),
    "fish": ("hook.fish", for_fish),
    "powershell": ("hook.ps1", powershell_string),
}


class _Snippet(Template):
    delimiter = "@@"  # the shells need the dollar sign


def shell_hook(shell: str) -> int:
    folders, (name, quote) = user_folders(), _SHELLS[shell]
    if not folders.news.exists():
        folders.create_state()
        folders.news.mkdir(mode=PRIVATE, exist_ok=True)
    # -E: the terminal's PYTHONPATH and PYTHONHOME are for the user's own work.
    python, *arguments = own_command("news", "--folder", str(folders.news))
    command = " ".join(map(quote, [python, "-E", *arguments]))
    snippet = _Snippet(data_file("service", name).read_text(encoding="utf-8"))
    sys.stdout.buffer.write(os.fsencode(snippet.substitute(flag=quote(str(folders.news / news.FLAG)), show=command)))
    return 0


def show_news(folder: Path) -> int:
    for versions in news.take(folder):
        print(masked(versions[0] if carries(sys.stdout, versions[0]) else versions[-1]))
    return 0
