"""Findings: what a diagnosis found, with their kinds, traits and severity."""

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
    """A property of a kind of finding that decides how the rest of the program treats it."""

    NONE = 0
    MACHINE_WIDE = auto()
    """The cause is outside the environment, so one alert covers all affected environments."""
    FOUND_BY_RUNNING = auto()
    """Only a test reveals the problem, so its absence means nothing until a test has passed."""
    PREDICTS_A_LOAD = auto()
    """The finding predicts that an add-on will not load. Importing the add-on confirms or disproves that."""
    MERGES_BY_CULPRITS = auto()
    """Findings of this kind with the same culprits are merged, whichever frameworks they affect."""
    MERGES_BY_LIBRARY = auto()
    """Findings about the same missing NVIDIA product are merged."""
    MERGES_BY_FRAMEWORK = auto()
    """All errors of this kind for one framework are merged, and get one joint fix."""
    REMEMBERED = auto()
    """Found by testing the project. A scan without tests repeats the finding until something it depends on changes."""
    SMOKE_RUN = auto()
    """Found by a smoke run, so only another one can show that it is fixed."""
    SETTLED_BY_IMPORT = auto()
    """The finding is unconfirmed until the affected packages are imported, which confirms or removes it."""
    GIVES_WAY = auto()
    """If an import that worked before fails and so confirms the finding, that import's finding replaces it."""
    WARNS_OF_CHANGE = auto()
    """As a warning, the finding may come from a comparison, so a state that has it cannot be a baseline."""


_BY_SMOKE_RUN = Trait.FOUND_BY_RUNNING | Trait.REMEMBERED | Trait.SMOKE_RUN
_UNCONFIRMED = Trait.SETTLED_BY_IMPORT | Trait.GIVES_WAY | Trait.WARNS_OF_CHANGE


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
    USE_FAILED = "use-failed", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    TEST_FAILED = "test-failed", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    RUN_FAILED = "run-failed", Area.PROJECT, _BY_SMOKE_RUN
    RUN_LOST_GPU = "run-lost-gpu", Area.PROJECT, _BY_SMOKE_RUN
    RUN_DIFFERS = "run-differs", Area.PROJECT, _BY_SMOKE_RUN | Trait.WARNS_OF_CHANGE
    IMPORT_ORDER = "import-order", Area.PROJECT, Trait.FOUND_BY_RUNNING | Trait.REMEMBERED
    IMPORT_SKIPPED = "import-skipped", Area.PROJECT
    NUMPY_ABI = "numpy-abi", Area.PROJECT, _UNCONFIRMED
    REQUIREMENT_BROKEN = "requirement-broken", Area.PROJECT, _UNCONFIRMED
    FILES_LOST = "files-lost", Area.PROJECT, Trait.WARNS_OF_CHANGE
    CUDA_SUPPORT_LOST = "cuda-support-lost", Area.PROJECT

    ADD_ON_MISMATCH = "add-on-mismatch", Area.ADD_ON, Trait.MERGES_BY_FRAMEWORK | Trait.PREDICTS_A_LOAD
    ADD_ON_DAMAGED = "add-on-damaged", Area.ADD_ON
    ADD_ON_FAILED = "add-on-failed", Area.ADD_ON, Trait.FOUND_BY_RUNNING | Trait.GIVES_WAY
    ADD_ON_GPU = "add-on-gpu", Area.ADD_ON
    GPU_WORK_FAILED = "gpu-work-failed", Area.ADD_ON, Trait.FOUND_BY_RUNNING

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
    LOCK_DIFFERS = "lock-differs", Area.ENVIRONMENT
    NO_FENCE = "no-fence", Area.ENVIRONMENT
    PROJECT_UNREAD = "project-unread", Area.ENVIRONMENT
    NO_FRAMEWORK = "no-framework", Area.ENVIRONMENT
    ENVIRONMENT_GONE = "environment-gone", Area.ENVIRONMENT
    ENVIRONMENT_AWAY = "environment-away", Area.ENVIRONMENT
    INSTALL_IN_PROGRESS = "install-in-progress", Area.ENVIRONMENT
    BEYOND_TABLES = "beyond-tables", Area.ENVIRONMENT
    CHECK_FAILED = "check-failed", Area.ENVIRONMENT
    NOT_CHECKED = "not-checked", Area.ENVIRONMENT


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Observation(Enum):
    """Something learnt about a finding after its check created it, which can change its severity."""

    MUTED = auto()
    """The settings mute its kind."""
    NOT_NEEDED = auto()
    """Nothing in the environment uses the affected part."""
    NEVER_WORKED = auto()
    """The affected GPU support has never been seen to work here."""
    CONFIRMED = auto()
    """A real run failed as predicted."""
    DISPROVED = auto()
    """A real run got past the predicted failure."""
    FAILED_BEFORE = auto()
    """The same thing fails on the packages that last worked, so no change to them is to blame."""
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
    """The stages of running a framework, in order. The probe goes through all but the last."""

    IMPORT = "import"
    LIBRARIES = "libraries"
    GPU = "gpu"
    LATER = "later"


class Evidence(Struct, frozen=True):
    """What failed, as far as that is known."""

    library: str | None = None
    """The library's file name."""
    symbols: tuple[str, ...] = ()
    raised_in: str | None = None
    """The file in which a real run raised its error."""


class Cause(Struct, frozen=True):
    """The identity of a finding over time. It stays the same for as long as the problem lasts."""

    kind: Kind
    culprits: tuple[str, ...]

    def __str__(self) -> str:
        """Return the form that history format 1 stores."""
        return " ".join([self.kind, *self.culprits[:CULPRITS_SHOWN]])

    def includes(self, other: "Cause") -> bool:
        """Return whether `other` is the same problem, or what is left of it after some culprits were fixed."""
        is_remainder = other.kind.area is self.kind.area and set(other.culprits) < set(self.culprits)
        return str(other) == str(self) or (is_remainder and bool(other.culprits))


class Finding(Struct, frozen=True):
    """One thing that a diagnosis found. Its text and JSON are made from this data, and no logic parses them."""

    kind: Kind
    predicted: Severity
    """The severity that the check assigned. `severity` also takes the observations into account."""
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
    """Whether this finding is machine-wide, for a kind that is so only sometimes."""
    fix: Fix | None = None
    """The planner's fix for the remedy."""
    victims: tuple[str, ...] = ()
    """The names of the packages and project files that the problem breaks, other than its framework."""

    observations: frozenset[Observation] = frozenset()

    @classmethod
    def note(cls, kind: Kind, message: Message, *details: Message) -> Self:
        return cls(kind, Severity.NOTE, message, details=details)

    def observed(self, observation: Observation, *details: Message) -> Self:
        """Return the finding with one more observation, and the details that explain it."""
        return replace(self, observations=self.observations | {observation}, details=(*self.details, *details))

    @property
    def severity(self) -> Severity:
        """The severity of the strongest observation, or else the predicted one. Nothing else decides severity."""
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
