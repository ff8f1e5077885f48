"""The interface of a start-up entry."""

from collections.abc import Sequence
from typing import Protocol

from cudacanary.messages import Message


class Entry(Protocol):
    kind: Message

    @property
    def place(self) -> str: ...

    @property
    def enabled(self) -> bool:
        """Whether the entry is enabled. The system's settings can disable an entry without removing it."""

    def command(self) -> list[str] | None:
        """Return the command that the entry starts, or None if there is no entry."""

    def install(self, argv: Sequence[str]) -> None: ...

    def uninstall(self) -> None: ...
