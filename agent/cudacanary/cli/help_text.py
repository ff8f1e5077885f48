"""Help and usage errors in the user's language, click's own words included."""

import sys

import click
from click import core, decorators, exceptions, formatting, parser, termui, types

from cudacanary.presentation.language import catalog_of, language_for, translated_for
from cudacanary.sentences import help as about
from cudacanary.sentences.message import Sentence

_GROUPS = {
    about.TO_FIND_OUT: ("check", "explain", "why", "compare", "report", "history"),
    about.TO_MEND: ("fix", "undo", "accept"),
    about.BEFORE_INSTALLING: ("advise", "try", "save"),
    about.TO_BE_TOLD: ("service", "status", "pause", "resume", "run", "stop", "test-alert", "shell-hook"),
    about.TO_CHOOSE: ("list", "add", "remove", "settings"),
}


class GroupedCommands(click.Group):
    """Lists the commands by what one wants to do."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in _GROUPS.items():
            with formatter.section(text(heading)):
                helps = ((name, self.commands[name].help or "") for name in names)
                formatter.write_dl([(name.ljust(width), help.partition("\n")[0]) for name, help in helps])


def text(*paragraphs: Sentence) -> str:
    return "\n\n".join(translated_for(sys.stdout, paragraph()) for paragraph in paragraphs)


def translate_click() -> None:
    """click asks gettext, which takes the language only from variables that every child would then inherit."""
    if not (catalog := catalog_of(language_for(sys.stdout))):
        return
    for module in (core, decorators, exceptions, formatting, parser, termui, types):
        vars(module).update(_=catalog.gettext, ngettext=catalog.ngettext)
