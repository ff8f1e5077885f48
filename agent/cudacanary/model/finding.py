"""A finding is one thing that a diagnosis found. This module has its kinds, their traits and its severity."""

from enum import Enum, Flag, StrEnum, auto
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.messages import Message, one_line
from cudacanary.model.culprits import Culprit, PackageRef
from cudacanary.model.fix import Command, Fix
from cudacanary.model.remedies import Remedy

TITLE_LIMIT = 120
CULPRITS_SHOWN = 4


# MERGED The kinds of finding, and the traits that decide how the rest of the program treats each.
class Area(Enum):
    """The part of the stack that a kind of finding is about."""

    GPU = auto()
    DRIVER = auto()
    LIBRARY = auto()
    REQUIREMENT = auto()
    FRAMEWORK = auto()
    ADD_ON = auto()
    PROJECT = auto()
    """The packages above the frameworks, and the user's own code."""
    ENVIRONMENT = auto()


class Trait(Flag):
    NONE = 0
    MACHINE_WIDE = auto()
    """Its cause lies outside the environment, so one alert serves all that it hits."""
    FOUND_BY_RUNNING = auto()
    """Only a test shows it, so its absence proves nothing until a test has passed."""
    PREDICTS_A_LOAD = auto()
    """It says that an add-on will not load, which an import of that add-on settles."""
    MERGES_BY_CULPRITS = auto()
    """Two of the kind with the same culprits are one cause, whichever frameworks they hit."""
    MERGES_BY_LIBRARY = auto()
    """Two that miss the same product of NVIDIA's are one cause."""
    MERGES_BY_FRAMEWORK = auto()
    """All errors of the kind for one framework are one cause, with one joint fix."""
    REMEMBERED = auto()
    """The import tests find it, and a scan without them repeats it until something changes that it depends on."""
    SETTLED_BY_IMPORT = auto()
    """It is a suspicion, which the import of its victims confirms or ends."""
    GIVES_WAY = auto()
    """Where an import that used to work confirms it, that import's finding takes its place."""
    WARNS_OF_CHANGE = auto()
    """As a warning it can rest on a comparison, so a state that has it is none to compare with."""


_SUSPICION = Trait.SETTLED_BY_IMPORT | Trait.GIVES_WAY | Trait.WARNS_OF_CHANGE


class Kind(StrEnum):
    """A kind of finding. Its value is its id in the JSON and the settings, and docs/checks.md explains each."""

    area: Area
    traits: Trait

    def __new__(cls, id: str, area: Area = Area.ENVIRONMENT, traits: Trait = Trait.NONE) -> Self:
        kind = str.__new__(cls, id)
        kind._value_, kind.area, kind.traits = id, area, traits
        return kind

    def has(self, trait: Trait) -> bool:
        return trait in self.traits

    LIBRARY_OVERWRITTEN = "library-overwritten", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_SHARED = "library-shared", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_DELETED = "library-deleted", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_DAMAGED = "library-damaged", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_REPLACED = "library-replaced", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_SHADOWED = "library-shadowed", Area.LIBRARY, Trait.MERGES_BY_CULPRITS | Trait.MACHINE_WIDE
    LIBRARY_UNREACHABLE = "library-unreachable", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_MISSING = "library-missing", Area.LIBRARY, Trait.MERGES_BY_CULPRITS | Trait.MERGES_BY_LIBRARY
    LIBRARY_INCOMPATIBLE = "library-incompatible", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    FILE_UNREADABLE = "file-unreadable", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    LIBRARY_RENAMED = "library-renamed", Area.LIBRARY, Trait.MERGES_BY_CULPRITS
    CUDA_VERSION = "cuda-version", Area.LIBRARY
    MSVC_RUNTIME = "msvc-runtime", Area.LIBRARY
    NEEDS_PRELOADING = "needs-preloading", Area.LIBRARY
    EXECUTABLE_STACK = "executable-stack", Area.LIBRARY, Trait.PREDICTS_A_LOAD

    REQUIREMENT_MISSING = "requirement-missing", Area.REQUIREMENT, Trait.MERGES_BY_CULPRITS | Trait.MERGES_BY_LIBRARY
    REQUIREMENT_VERSION = "requirement-version", Area.REQUIREMENT, Trait.MERGES_BY_CULPRITS
    COMPILER_MISSING = "compiler-missing", Area.REQUIREMENT
    COMPILER_MISMATCH = "compiler-mismatch", Area.PROJECT, Trait.GIVES_WAY | Trait.WARNS_OF_CHANGE

    IMPORT_FAILED = "import-failed", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    TEST_FAILED = "test-failed", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    IMPORT_ORDER = "import-order", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    IMPORT_SKIPPED = "import-skipped", Area.PROJECT
    NUMPY_ABI = "numpy-abi", Area.PROJECT, _SUSPICION
    REQUIREMENT_BROKEN = "requirement-broken", Area.PROJECT, _SUSPICION
    FILES_LOST = "files-lost", Area.PROJECT, Trait.WARNS_OF_CHANGE
    CUDA_SUPPORT_LOST = "cuda-support-lost", Area.PROJECT

    ADD_ON_MISMATCH = "add-on-mismatch", Area.ADD_ON, Trait.MERGES_BY_FRAMEWORK | Trait.PREDICTS_A_LOAD
    ADD_ON_DAMAGED = "add-on-damaged", Area.ADD_ON
    ADD_ON_FAILED = "add-on-failed", Area.ADD_ON, Trait.FOUND_BY_RUNNING | Trait.GIVES_WAY
    ADD_ON_GPU = "add-on-gpu", Area.ADD_ON

    DEPENDENCY_DRIFT = "dependency-drift", Area.FRAMEWORK
    CPU_UNSUPPORTED = "cpu-unsupported", Area.FRAMEWORK
    GPU_BUILD_REPLACED = "gpu-build-replaced", Area.FRAMEWORK
    NO_CUDA_BUILD = "no-cuda-build", Area.FRAMEWORK
    FRAMEWORK_GONE = "framework-gone", Area.FRAMEWORK
    PACKAGE_SHADOWED = "package-shadowed", Area.FRAMEWORK
    PACKAGE_INCOMPLETE = "package-incomplete", Area.FRAMEWORK
    PYTHON_MISMATCH = "python-mismatch", Area.FRAMEWORK
    GPU_NEEDS_COMPILING = "gpu-needs-compiling", Area.FRAMEWORK
    METADATA_UNREADABLE = "metadata-unreadable", Area.FRAMEWORK
    PROBE_FAILED = "probe-failed", Area.FRAMEWORK, Trait.FOUND_BY_RUNNING

    DRIVER_TOO_OLD = "driver-too-old", Area.DRIVER
    DRIVER_MISMATCH = "driver-mismatch", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_SHADOWED = "driver-shadowed", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_MISSING = "driver-missing", Area.DRIVER, Trait.MACHINE_WIDE | Trait.MERGES_BY_CULPRITS
    DRIVER_UNUSABLE = "driver-unusable", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_MODULE_MISSING = "driver-module-missing", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_MODULE_FLAVOUR = "driver-module-flavour", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_NEXT_KERNEL = "driver-next-kernel", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_DROPPED_GPU = "driver-dropped-gpu", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_STALE = "driver-stale", Area.DRIVER, Trait.MACHINE_WIDE
    DRIVER_NOT_READY = "driver-not-ready", Area.DRIVER, Trait.MACHINE_WIDE

    GPU_UNSUPPORTED = "gpu-unsupported", Area.GPU
    GPU_HIDDEN = "gpu-hidden", Area.GPU
    GPU_TEST_FAILED = "gpu-test-failed", Area.GPU, Trait.MACHINE_WIDE | Trait.FOUND_BY_RUNNING
    NO_GPU = "no-gpu", Area.GPU

    PYTHON_MISSING = "python-missing", Area.ENVIRONMENT
    NEEDS_VARIABLES = "needs-variables", Area.ENVIRONMENT
    PROJECT_UNREAD = "project-unread", Area.ENVIRONMENT
    NO_FRAMEWORK = "no-framework", Area.ENVIRONMENT
    ENVIRONMENT_GONE = "environment-gone", Area.ENVIRONMENT
    ENVIRONMENT_AWAY = "environment-away", Area.ENVIRONMENT
    INSTALL_IN_PROGRESS = "install-in-progress", Area.ENVIRONMENT
    CHECK_FAILED = "check-failed", Area.ENVIRONMENT
    NOT_CHECKED = "not-checked", Area.ENVIRONMENT


# MERGED One thing that a diagnosis found, as data. Its text and its JSON are made from this, and never read back by
# MERGED logic.
class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Observation(Enum):
    """What is learnt about a finding after its check has made it."""

    MUTED = auto()
    """The settings mute its kind."""
    NOT_NEEDED = auto()
    """Nothing here uses the part that it is about."""
    NEVER_WORKED = auto()
    """It is about GPU support that has never been seen to work here."""
    CONFIRMED = auto()
    """A real run failed as it predicts."""
    DISPROVED = auto()
    """A real run got past the failure that it predicts."""
    AWAITS_TEST = auto()
    """Only a real run can confirm it, and one is about to start."""


# The strongest first.
_SEVERITIES = {
    Observation.MUTED: Severity.NOTE,
    Observation.NOT_NEEDED: Severity.NOTE,
    Observation.NEVER_WORKED: Severity.WARNING,
    Observation.CONFIRMED: Severity.ERROR,
    Observation.DISPROVED: Severity.NOTE,
    Observation.AWAITS_TEST: Severity.WARNING,
}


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
    predicted: Severity
    """The severity that its check gave it. `severity` also weighs the observations."""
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

    observations: frozenset[Observation] = frozenset()

    @classmethod
    def note(cls, kind: Kind, message: Message, *details: Message) -> Self:
        return cls(kind, Severity.NOTE, message, details=details)

    def observed(self, observation: Observation, *details: Message) -> Self:
        """Return the finding with one more observation, and the details that explain it."""
        return replace(self, observations=self.observations | {observation}, details=(*self.details, *details))

    @property
    def severity(self) -> Severity:
        """This is the only place that decides it: the strongest observation wins, and else the check's prediction."""
        return next((severity for each, severity in _SEVERITIES.items() if each in self.observations), self.predicted)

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
