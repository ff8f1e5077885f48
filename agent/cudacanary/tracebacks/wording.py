"""Classify an error by its wording, using the patterns in config/errors.toml."""

import functools
import re
from itertools import islice

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.model.finding import Kind, Step
from cudacanary.system.files.resources import table

_MATCHES_READ, _LONGEST_LINE = 20, 400


class Symptom(Struct, frozen=True):
    """A row of errors.toml: a pattern in an error's text, and the kinds of finding that can cause it."""

    key: str
    pattern: str
    unless: str | None = None
    likely: tuple[Kind, ...] = ()
    areas: tuple[str, ...] = ()
    step: Step | None = None
    vague: bool = False

    def may_come_from(self, kind: Kind) -> bool:
        return kind in self.likely or kind.area.name in self.areas


@functools.cache
def symptoms() -> dict[str, Symptom]:
    return {key: from_plain(Symptom, {"key": key, **row}) for key, row in table("errors.toml").items()}


def symptom_in(text: str) -> tuple[Symptom, int] | None:
    """Return the first symptom in the table that matches the text, and the position of the match."""
    for symptom in symptoms().values():
        for match in islice(re.finditer(symptom.pattern, text, re.IGNORECASE), _MATCHES_READ):
            before = text[max(0, match.start() - _LONGEST_LINE) : match.start()].rpartition("\n")[2]
            if not (symptom.unless and re.search(symptom.unless, before)):
                return symptom, match.start()
    return None


def has_symptom(error: object, *keys: str) -> bool:
    """Check whether an error's symptom has one of these keys."""
    return (found := symptom_in(str(error))) is not None and found[0].key in keys
