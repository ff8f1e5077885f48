"""Ask the user a question, where there is somebody to ask."""

import sys

import click

from cudacanary.presentation.language import translated_for
from cudacanary.sentences.message import Message


def has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def ask(question: Message) -> bool | None:
    """The answer, which is no by default. None where nobody can give one."""
    if not has_terminal():
        return None
    try:
        return click.confirm(translated_for(sys.stdout, question), default=False)
    except click.Abort as abort:
        if not isinstance(abort.__context__, EOFError):
            raise
    print()
    return None  # Windows calls its NUL device a terminal too
