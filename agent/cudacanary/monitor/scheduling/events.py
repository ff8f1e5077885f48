"""The events that the state machine receives and the effects that it requests. Each `id` is an environment id."""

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
    """Watched environments that were deleted, as opposed to those on a disconnected drive."""
    is_first_ever: bool = False
    remembered: Collection[str] = ()
    """Environments in the history. One without a framework may have lost it while the agent was not running."""


class FilesChanged(Struct, frozen=True):
    """A path in the footprint of an environment's last scan has changed."""

    id: str


class ScanAll(Struct, frozen=True):
    """Every result may be outdated, even if no file has changed."""

    reprobe: bool
    delay_s: float = 0
    every_test: bool = False
    """Whether the user has asked to repeat even the import tests and smoke runs that no change has affected."""


class ErrorsInDoubt(Struct, frozen=True):
    """`cudacanary check` did not find an error that the agent shows, so broken environments need another scan."""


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
    """Whether the files are unchanged since the scan read them."""


class ScanPostponed(Struct, frozen=True):
    """The scan was postponed because a program is writing somewhere inside the environment."""

    id: str


class ScanFailed(Struct, frozen=True):
    id: str
    reason: Message
    at: str
    """The time of day, for the report."""


class Recorded(Struct, frozen=True):
    """The reply to `Record`: the same diagnosis, plus a summary of the environment's kept files."""

    id: str
    diagnosis: Diagnosis


class Announced(Struct, frozen=True):
    """The reply to `Announce`."""

    announcement: "Announce"
    delivered: bool


ScanEvent = ScanEnded | ScanPostponed | ScanFailed | Recorded
Event = Discovered | FilesChanged | ScanAll | ErrorsInDoubt | PauseChanged | Tick | ScanEvent | Announced


class StartScan(Struct, frozen=True):
    id: str
    policy: Policy
    quiet_s: float
    """How long the environment must have been unchanged."""


class CancelScan(Struct, frozen=True):
    id: str


class Record(Struct, frozen=True):
    id: str
    diagnosis: Diagnosis


class Announce(Struct, frozen=True):
    notice: Notice
    once_delivered: Mapping[str, AlertState]
    """The alert states to store if the notice is delivered."""


class TellOnce(Struct, frozen=True):
    """Deliver a notice, unless the history's milestone shows that it was delivered before."""

    milestone: str | None
    """None for a notice that the state machine itself sends only once."""
    notice: Notice


class ReportUnusedGpu(Struct, frozen=True):
    """Report that these environments have no CUDA, except for those that were reported before."""

    reports: Sequence[EnvironmentReport]


class SaveAlerts(Struct, frozen=True):
    """Store the changed alert states, so that they survive a restart."""


Effect = StartScan | CancelScan | Record | Announce | TellOnce | ReportUnusedGpu | SaveAlerts
