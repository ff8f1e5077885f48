"""Several names, or several sentences, as one message."""

import functools
from collections.abc import Iterable

from cudacanary.sentences import common
from cudacanary.sentences.message import Message, as_argument, verbatim


def listing(items: Iterable[object], most: int = 3) -> Message:
    """The distinct items as 'a', 'a and b' or 'a, b, c and 4 more'."""
    names = list(dict.fromkeys(map(as_argument, items)))
    if len(names) > most:
        names[most:] = [common.MORE(count=len(names) - most)]
    if len(names) < 2:
        return verbatim(names[0] if names else "")
    return common.AND(first=separated(names[:-1]), last=names[-1])


def separated(items: Iterable[object]) -> Message:
    """One or more items as 'a, b, c'."""
    return functools.reduce(lambda first, second: common.COMMA(first=first, second=second), map(verbatim, items))


def paragraph(sentences: Iterable[Message]) -> Message:
    """One or more sentences, one after another."""
    return functools.reduce(lambda first, second: common.NEXT_SENTENCE(first=first, second=second), sentences)
