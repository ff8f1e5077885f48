"""What `explain` has found out."""

from msgspec import Struct

from cudacanary.explaining.whereabouts import Whereabouts
from cudacanary.model.finding import Finding
from cudacanary.model.kinds import Kind
from cudacanary.model.report import Report
from cudacanary.tracebacks.reading import PastedError


class Answer(Struct, frozen=True):
    error: PastedError
    whereabouts: Whereabouts
    report: Report
    """It has the error's environment if that was checked, with the explaining finding first."""
    finding: Finding | None = None

    @property
    def is_about_the_stack(self) -> bool:
        return bool(self.finding or self.error.likely_causes)

    @property
    def guesses(self) -> tuple[Kind, ...]:
        return () if self.finding else self.error.likely_causes
