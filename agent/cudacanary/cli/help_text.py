"""Help and usage errors in the user's language, click's own words included."""

import sys

from click import core, decorators, exceptions, formatting, parser, termui, types

from cudacanary.presentation.language import catalog_of, language_for, translated_for
from cudacanary.sentences.message import Sentence


def text(*paragraphs: Sentence) -> str:
    return "\n\n".join(translated_for(sys.stdout, paragraph()) for paragraph in paragraphs)


def translate_click() -> None:
    """click asks gettext, which takes the language only from variables that every child would then inherit."""
    if not (catalog := catalog_of(language_for(sys.stdout))):
        return
    for module in (core, decorators, exceptions, formatting, parser, termui, types):
        vars(module).update(_=catalog.gettext, ngettext=catalog.ngettext)
