"""Remedies: what a check can ask to have done about a finding.

A remedy states a goal. The planner in remedies/ decides whether it applies, whether it is safe, and which actions
achieve it. Remedies are tagged msgspec structs, so that a union of them survives JSON.
"""

from msgspec import Struct

from cudacanary.messages import Message
from cudacanary.model.culprits import PackageRef
from cudacanary.model.snapshot import Snapshot


class Release(Struct, frozen=True):
    """A CUDA build of a framework that can be installed in place of the present one."""

    distribution: str
    version: str
    cuda: str
    cudnn: str = ""
    constraints: tuple[tuple[str, str], ...] = ()
    """Other packages, each with the versions that this release needs although its metadata does not say so."""
    oldest_gpu: int = 0
    """The oldest architecture that it has code for, such as 35."""
    extras: tuple[str, ...] = ()


class Wanted(Struct, frozen=True):
    """An unmet requirement, and the package that declares it."""

    name: str
    versions: str
    extras: tuple[str, ...]
    needed_by: PackageRef


class _Remedy(Struct, frozen=True, tag=True):
    pass


class Advice(_Remedy, frozen=True):
    """A step that only a person can take."""

    message: Message


class RemoveFromVariable(_Remedy, frozen=True):
    variable: str
    entries: tuple[str, ...]


class AddToPath(_Remedy, frozen=True):
    """Add folders to PATH on Windows, or correct the entries that were meant to point to them."""

    folders: tuple[str, ...]
    ahead_of: str | None = None


class SetVariable(_Remedy, frozen=True):
    """Give one of the user's variables on Windows another value."""

    variable: str
    value: str


class Unpack(_Remedy, frozen=True):
    archive: str
    folder: str


class Reinstall(_Remedy, frozen=True):
    package: PackageRef


class Uninstall(_Remedy, frozen=True):
    package: PackageRef
    message: Message


class Upgrade(_Remedy, frozen=True):
    """Install a later release of the same major version."""

    package: PackageRef
    at_least: str | None = None


class ReclaimFiles(_Remedy, frozen=True):
    """Restore a package's files that another package also installs."""

    rightful: PackageRef
    intruder: PackageRef


class Satisfy(_Remedy, frozen=True):
    wanted: tuple[Wanted, ...]


class Confine(_Remedy, frozen=True):
    """Move a package into a version range. Does not apply if the framework's own requirement rules that out."""

    package: PackageRef
    versions: str


class Restore(_Remedy, frozen=True):
    """Return packages of one ecosystem to the versions that last worked."""

    packages: tuple[PackageRef, ...]


class PutBack(_Remedy, frozen=True):
    """Restore these packages, installed or not, to an earlier state, with any others that must change with them."""

    packages: tuple[PackageRef, ...]
    state: Snapshot
    are_suspects: bool = False
    """Whether these are all the possible culprits, so that restoring fewer may be enough."""


class RestoreFramework(_Remedy, frozen=True):
    """Restore the framework, and what changed with it, to the last working release. Applies only if it changed."""


class MatchAddOn(_Remedy, frozen=True):
    """Install the add-on's release for this framework. Applies if a table or a pin says which release that is."""

    package: PackageRef


class InstallCudaExtras(_Remedy, frozen=True):
    """Install the framework's extra that brings its CUDA libraries."""


class InstallFromCondaForge(_Remedy, frozen=True):
    """Install the packages of these libraries. It applies to a framework from conda-forge."""

    libraries: tuple[str, ...]


class InstallNvidiaWheels(_Remedy, frozen=True):
    """Install the wheels of these DLLs, and put their folders on PATH. It applies from CUDA 12 on."""

    libraries: tuple[str, ...]


class SwitchRelease(_Remedy, frozen=True):
    release: Release
    message: Message


class BuildForThisGpu(_Remedy, frozen=True):
    """Install a build of the framework that suits the GPUs and the driver. It applies where one is known."""


class WhyNoBuild(_Remedy, frozen=True):
    """Say why no build is known that suits the GPUs and the driver."""

    advice: Message
    """What to look for, in case a build exists that the tables lack."""


class BuildForThisCuda(_Remedy, frozen=True):
    """Install a release of the framework that suits the CUDA and cuDNN on PATH. It applies where one is known."""


class ReconnectPython(_Remedy, frozen=True):
    """Give the environment a Python of its version again."""


class BuildKernelModule(_Remedy, frozen=True):
    release: str
    """The kernel that lacks NVIDIA's module."""


class FirstOf(_Remedy, frozen=True):
    """The first of these that applies."""

    options: "tuple[Remedy, ...]"


class Either(_Remedy, frozen=True):
    """Two alternatives, both shown if both apply. One that can be carried out is named first."""

    first: "Remedy"
    second: "Remedy"


class InOrder(_Remedy, frozen=True):
    steps: "tuple[Remedy, ...]"


Remedy = (
    Advice
    | RemoveFromVariable
    | AddToPath
    | SetVariable
    | Unpack
    | Reinstall
    | Uninstall
    | Upgrade
    | ReclaimFiles
    | Satisfy
    | Confine
    | Restore
    | PutBack
    | RestoreFramework
    | MatchAddOn
    | InstallCudaExtras
    | InstallFromCondaForge
    | InstallNvidiaWheels
    | SwitchRelease
    | BuildForThisGpu
    | WhyNoBuild
    | BuildForThisCuda
    | ReconnectPython
    | BuildKernelModule
    | FirstOf
    | Either
    | InOrder
)


def compatible_build_remedy(advice: Message) -> Remedy:
    """Return a remedy that installs a build for the GPUs and the driver, or else says why none is known."""
    return FirstOf((BuildForThisGpu(), WhyNoBuild(advice)))
