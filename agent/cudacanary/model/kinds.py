"""The kinds of finding, and the traits that decide how the rest of the program treats each."""

from enum import Enum, Flag, StrEnum, auto
from typing import Self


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
