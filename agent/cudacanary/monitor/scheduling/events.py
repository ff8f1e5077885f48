"""What the state machine is told, and what it asks to have done. An `id` is an environment's."""

from collections.abc import Collection, Mapping, Sequence

from msgspec import Struct

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.messages import Message
from cudacanary.model.alerts import AlertState
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport
from cudacanary.presentation.notices import Notice


class Candidate(Struct, frozen=True):
    """An environment that discovery found, and what the settings allow in it."""

    known: KnownEnvironment
    policy: Policy
    needs_adding: bool = False


class Discovered(Struct, frozen=True):
    wanted: Sequence[Candidate]
    without_framework: Sequence[Candidate] = ()
    deleted: Collection[str] = ()
    """The watched ones that are gone for good, unlike one whose drive is away."""
    is_first_ever: bool = False
    remembered: Collection[str] = ()
    """Those that history knows. One of them without a framework may have lost it while the agent was down."""


class FilesChanged(Struct, frozen=True):
    """Something that an environment's last scan looked at is now different."""

    id: str


class ScanAll(Struct, frozen=True):
    """Every result is in doubt, although no file may have changed."""

    reprobe: bool
    delay_s: float = 0
    every_test: bool = False
    """Whether to repeat even the imports that no change has reached."""


class ErrorsInDoubt(Struct, frozen=True):
    """A `check` has not found an error that the agent shows."""


class PauseChanged(Struct, frozen=True):
    paused: bool


class Tick(Struct, frozen=True):
    """Time has passed. It is the only event that starts a scan."""

    being_installed: Collection[str] = ()
    gpu_is_asleep: bool = False


class ScanEnded(Struct, frozen=True):
    id: str
    diagnosis: Diagnosis
    held_still: bool = True
    """Whether the files are still as the scan found them."""


class ScanPutOff(Struct, frozen=True):
    """The scan saw some program at work deep in the environment."""

    id: str


class ScanFailed(Struct, frozen=True):
    id: str
    reason: Message
    at: str
    """The time of day, for the report."""


class Recorded(Struct, frozen=True):
    """The answer to `Record`: the same diagnosis, with what is kept of the environment."""

    id: str
    diagnosis: Diagnosis


class Announced(Struct, frozen=True):
    """The answer to `Announce`."""

    announcement: "Announce"
    delivered: bool


Event = (
    Discovered
    | FilesChanged
    | ScanAll
    | ErrorsInDoubt
    | PauseChanged
    | Tick
    | ScanEnded
    | ScanPutOff
    | ScanFailed
    | Recorded
    | Announced
)


class StartScan(Struct, frozen=True):
    id: str
    policy: Policy
    quiet_s: float
    """For how long the environment must have been left alone."""


class CancelScan(Struct, frozen=True):
    id: str


class Record(Struct, frozen=True):
    id: str
    diagnosis: Diagnosis


class Announce(Struct, frozen=True):
    notice: Notice
    once_delivered: Mapping[str, AlertState]
    """What the user has been told if it arrives."""


class Offer(Struct, frozen=True):
    """Offer to test an environment, unless that has been offered before."""

    id: str
    notice: Notice


class TellOfUnusedGpu(Struct, frozen=True):
    """Say that these have no CUDA, leaving out each of which that has been said before."""

    reports: Sequence[EnvironmentReport]


class SaveAlerts(Struct, frozen=True):
    """The state's alerts have changed, and must outlast a restart."""


Effect = StartScan | CancelScan | Record | Announce | Offer | TellOfUnusedGpu | SaveAlerts
