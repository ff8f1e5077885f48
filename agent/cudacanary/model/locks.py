"""Holds on packages, and what is known about the versions that a lock file would install."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from cudacanary.messages import Message
from cudacanary.model.culprits import Ecosystem

LockedVersions = Mapping[str, Sequence[str]]
"""Each package's versions in a lock file. It may have several, for different systems."""


class Hold(Struct, frozen=True):
    """An upper bound that cudacanary has written, to keep a release that breaks the project from coming back."""

    name: str
    version: str
    """The last version that is known to work."""
    reason: str
    ecosystem: Ecosystem = Ecosystem.WHEEL


class KnownSet(Struct, frozen=True):
    """A set of packages that the environment has had, and its verdict."""

    versions: dict[str, str]
    error: Message | None
