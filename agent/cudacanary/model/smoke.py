"""What a smoke run showed, and the record of it that the history stores for each program."""

from enum import StrEnum, auto

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.messages import Message
from cudacanary.model.failure import ImportFailure
from cudacanary.model.snapshot import Snapshot

Position = tuple[tuple[str, int], ...]
"""The files and lines of the project's own code on the stack, the outermost first."""


class Ending(StrEnum):
    WELL = auto()
    CUT_OFF = auto()
    """It was still running when its time was up."""
    FAILED = auto()
    STOPPED = auto()
    """The fence refused it something, or the machine ran short. That says nothing about the packages."""


class Run(Struct, frozen=True):
    ending: Ending
    seconds: float
    failure: ImportFailure | None = None
    position: Position = ()
    """Where it failed or was cut off."""
    was_importing: bool = False
    gpu_after: float | None = None
    """The seconds after which it began to use the GPU, if it did."""
    values: dict[str, str] = field(default_factory=dict)
    """The start of what the project's own code printed and wrote, by 'train.py:12' or by the written file's name."""
    files: dict[str, str] = field(default_factory=dict)
    """A digest of each project file that it read, by its path in the project."""
    sought: tuple[str, ...] | None = None
    """The top-level modules that it asked for. None if it started another Python, which may have used any."""

    @property
    def went_well(self) -> bool:
        return self.ending in (Ending.WELL, Ending.CUT_OFF)


class Harm(StrEnum):
    FAILS = auto()
    LOSES_GPU = auto()
    HANGS = auto()
    DIFFERS = auto()


class Difference(Struct, frozen=True):
    source: str
    """The key of the value in `Run.values`."""
    before: str
    now: str


class Regression(Struct, frozen=True):
    """What a change has done to a program."""

    harm: Harm
    packages: tuple[str, ...] = ()
    """The packages to blame. None are if the change was to the driver, a library or a variable."""
    is_narrowed: bool = True
    """Whether all of `packages` have to go back, and not only some."""
    was_tried_before: bool = False
    """Whether the program ran on the earlier packages just now. Otherwise the comparison is with its recorded run."""
    differences: tuple[Difference, ...] = ()


class ProgramRecord(Struct, frozen=True):
    latest: Run
    reach_digest: str
    """A digest of the packages, libraries and driver that `latest` depended on."""
    baseline: Run
    state: Snapshot
    """The last state in which the program did as in `baseline`."""
    regression: Regression | None = None
    excuse: Message | None = None
    """Why a failure is not blamed on a change."""

    def accepting(self, state: Snapshot) -> "ProgramRecord":
        return replace(self, baseline=self.latest, state=state, regression=None) if self.regression else self
