"""What the state machine is told, and what it asks to have done. An `id` is an environment's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from cudacanary.diagnosis.result import Diagnosis
from cudacanary.discovery.known import KnownEnvironment
from cudacanary.model.alerts import AlertState
from cudacanary.model.policy import Policy
from cudacanary.presentation.notices import Notice
from cudacanary.sentences.message import Message


@dataclass(frozen=True)
class Candidate:
    """An environment that discovery found, and what the settings allow in it."""

    known: KnownEnvironment
    policy: Policy
    needs_adding: bool = False


@dataclass(frozen=True)
class Discovered:
    wanted: Sequence[Candidate]
    without_framework: Sequence[Candidate] = ()
    deleted: Collection[str] = ()
    """The watched ones that are gone for good, unlike one whose drive is away."""
    is_first_ever: bool = False
    remembered: Collection[str] = ()
    """Those that history knows. One of them without a framework may have lost it while the agent was down."""


@dataclass(frozen=True)
class FilesChanged:
    """Something that an environment's last scan looked at is now different."""

    id: str


@dataclass(frozen=True)
class ScanAll:
    """Every result is in doubt, although no file may have changed."""

    reprobe: bool
    delay_s: float = 0


@dataclass(frozen=True)
class PauseChanged:
    paused: bool


@dataclass(frozen=True)
class Tick:
    """Time has passed. It is the only event that starts a scan."""

    being_installed: Collection[str] = ()
    gpu_is_asleep: bool = False


@dataclass(frozen=True)
class ScanEnded:
    id: str
    diagnosis: Diagnosis
    held_still: bool = True
    """Whether the files are still as the scan found them."""


@dataclass(frozen=True)
class ScanPutOff:
    """The scan saw some program at work deep in the environment."""

    id: str


@dataclass(frozen=True)
class ScanFailed:
    id: str
    reason: Message
    at: str
    """The time of day, for the report."""


@dataclass(frozen=True)
class Recorded:
    """The answer to `Record`: the same diagnosis, with its changes since the last good state."""

    id: str
    diagnosis: Diagnosis


@dataclass(frozen=True)
class Announced:
    """The answer to `Announce`."""

    announcement: "Announce"
    delivered: bool


Event = (
    Discovered
    | FilesChanged
    | ScanAll
    | PauseChanged
    | Tick
    | ScanEnded
    | ScanPutOff
    | ScanFailed
    | Recorded
    | Announced
)


@dataclass(frozen=True)
class StartScan:
    id: str
    policy: Policy
    quiet_s: float
    """For how long the environment must have been left alone."""


@dataclass(frozen=True)
class CancelScan:
    id: str


@dataclass(frozen=True)
class Record:
    id: str
    diagnosis: Diagnosis


@dataclass(frozen=True)
class Announce:
    notice: Notice
    once_delivered: Mapping[str, AlertState]
    """What the user has been told if it arrives."""


@dataclass(frozen=True)
class Offer:
    """Offer to test an environment, unless that has been offered before."""

    id: str
    notice: Notice


@dataclass(frozen=True)
class SaveAlerts:
    """The state's alerts have changed, and must outlast a restart."""


Effect = StartScan | CancelScan | Record | Announce | Offer | SaveAlerts
