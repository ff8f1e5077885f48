"""`cudacanary shell-hook`, and the command that the hook calls."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from string import Template

import click

from cudacanary.cli.group import subcommand
from cudacanary.masking import masked
from cudacanary.messages import say
from cudacanary.monitor.delivery import news
from cudacanary.system.files.folders import PRIVATE, user_folders
from cudacanary.system.files.resources import data_file
from cudacanary.system.processes.own_process import own_command
from cudacanary.system.processes.quoting import for_fish, powershell_string

_SHELLS: dict[str, tuple[str, Callable[[str], str]]] = {
    "bash": ("hook.bash", shlex.quote),
    "zsh": ("hook.zsh", shlex.quote),
    "fish": ("hook.fish", for_fish),
    "powershell": ("hook.ps1", powershell_string),
}
# After \b, click keeps the lines of a paragraph as they are.
_EXAMPLES = """\b
~/.bashrc:      eval "$(cudacanary shell-hook bash)"
~/.zshrc:       eval "$(cudacanary shell-hook zsh)"
config.fish:    cudacanary shell-hook fish | source
$PROFILE:       cudacanary shell-hook powershell | Out-String | Invoke-Expression"""


class _Snippet(Template):
    delimiter = "@@"  # the shells need the dollar sign


@subcommand(say("Print a snippet that shows the agent's news at the next prompt."), name="shell-hook", epilog=_EXAMPLES)
@click.argument("shell", type=click.Choice(list(_SHELLS), case_sensitive=False))
def shell_hook(shell: str) -> int:
    folders, (name, quote) = user_folders(), _SHELLS[shell]
    if not folders.news.exists():
        folders.create_state()
        folders.news.mkdir(mode=PRIVATE, exist_ok=True)
    # -E ignores the terminal's PYTHONPATH and PYTHONHOME, which are set for the user's own work.
    python, *arguments = own_command("news", "--folder", str(folders.news))
    command = " ".join(map(quote, [python, "-E", *arguments]))
    snippet = _Snippet(data_file("service", name).read_text(encoding="utf-8"))
    sys.stdout.buffer.write(os.fsencode(snippet.substitute(flag=quote(str(folders.news / news.FLAG)), show=command)))
    return 0


@click.command("news", hidden=True)
@click.option("--folder", type=Path, required=True)
def show_news(folder: Path) -> int:
    """Show the notices that wait for a prompt. The shell's hook calls this."""
    for notice in news.take(folder):
        print(masked(notice))
    return 0
