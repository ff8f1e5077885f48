"""One thing that a diagnosis found, as data. Its text and its JSON are made from this, and never read back by logic."""

from enum import StrEnum
from typing import Self

from msgspec import Struct

from cudacanary.model.culprits import Culprit, PackageRef
from cudacanary.model.fix import Command, Fix
from cudacanary.model.kinds import Kind, Trait
from cudacanary.model.remedies import Remedy
from cudacanary.sentences.message import Message, one_line

TITLE_LIMIT = 120
CULPRITS_SHOWN = 4


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Step(StrEnum):
    """The stages of a framework's life, in order. The probe goes through all but the last."""

    IMPORT = "import"
    LIBRARIES = "libraries"
    GPU = "gpu"
    LATER = "later"


class Evidence(Struct, frozen=True):
    """What failed, as far as that is known."""

    library: str | None = None
    """Its file name."""
    symbols: tuple[str, ...] = ()
    raised_in: str | None = None
    """The file in which a real run raised its error."""


class Cause(Struct, frozen=True):
    """What tells one finding from another over time. It stays the same for as long as the trouble does."""

    kind: Kind
    culprits: tuple[str, ...]

    def __str__(self) -> str:
        """Its form in history format 1."""
        return " ".join([self.kind, *self.culprits[:CULPRITS_SHOWN]])

    def includes(self, other: "Cause") -> bool:
        """Whether `other` is this same trouble, or what is left of it once some of its culprits are mended."""
        is_the_rest = other.kind.area is self.kind.area and set(other.culprits) < set(self.culprits)
        return str(other) == str(self) or (is_the_rest and bool(other.culprits))


class Finding(Struct, frozen=True):
    kind: Kind
    severity: Severity
    message: Message
    culprits: tuple[Culprit, ...] = ()
    """The likeliest first."""
    remedy: Remedy | None = None
    details: tuple[Message, ...] = ()
    evidence: Evidence = Evidence()
    framework: str | None = None
    step: Step | None = None
    """Where the failure is expected. A probe that gets past this step disproves it."""
    outside_environment: bool = False
    """For a kind that is machine-wide only sometimes, whether this one is."""
    fix: Fix | None = None
    """What the planner made of the remedy."""
    victims: tuple[str, ...] = ()
    """The names of the packages and the project's files that it breaks, where that is not its framework."""

    @classmethod
    def note(cls, kind: Kind, message: Message, *details: Message) -> Self:
        return cls(kind, Severity.NOTE, message, details=details)

    @property
    def heading(self) -> Message:
        """The message as one line that is safe to show."""
        return one_line(self.message, TITLE_LIMIT)

    @property
    def title(self) -> str:
        """The heading in English."""
        return str(self.heading)

    @property
    def cause(self) -> Cause:
        return Cause(self.kind, tuple(dict.fromkeys(map(str, self.culprits))))

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    @property
    def is_alarm(self) -> bool:
        return self.severity is not Severity.NOTE

    @property
    def machine_wide(self) -> bool:
        return self.outside_environment or self.kind.has(Trait.MACHINE_WIDE)

    @property
    def commands(self) -> tuple[Command, ...]:
        return self.fix.commands if self.fix else ()

    @property
    def blamed_packages(self) -> list[str]:
        return [culprit.name for culprit in self.culprits if isinstance(culprit, PackageRef)]
