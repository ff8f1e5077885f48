"""What an error's wording says about its cause, from config/errors.toml."""

import functools
import re

from msgspec import Struct

from cudacanary.codec import from_plain
from cudacanary.model.finding import Step
from cudacanary.model.kinds import Kind
from cudacanary.system.resources import table


class Symptom(Struct, frozen=True):
    key: str
    pattern: str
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
    """The first of the table that the text has, and where."""
    for symptom in symptoms().values():
        if match := re.search(symptom.pattern, text, re.IGNORECASE):
            return symptom, match.start()
    return None
