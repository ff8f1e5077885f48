"""What some imports came to."""

from collections.abc import Collection, Iterable

from msgspec import Struct, field

from cudacanary.messages import Message
from cudacanary.model.imports import ImportFailure


class Results(Struct):
    """Each import is in one of the first four, by its key, or in none where it was not tried."""

    worked: set[str] = field(default_factory=set)
    failed: dict[str, ImportFailure] = field(default_factory=dict)
    unchecked: dict[str, Message] = field(default_factory=dict)
    """With the reason why there is no answer."""
    left_out: dict[str, Message] = field(default_factory=dict)
    """With the reason why no test can stand for the real import, as when it would write to the user's files."""
    sought: set[str] = field(default_factory=set)
    """The top-level modules that they asked for."""
    listed: set[str] = field(default_factory=set)
    """The modules whose lazy names have all had their turn."""

    @property
    def tried(self) -> set[str]:
        return {*self.worked, *self.failed, *self.unchecked, *self.left_out}

    def fails_in(self, key: str, modules: Collection[str]) -> bool:
        """Whether a failed import is that of one of these modules, or failed while it was importing one."""
        return any(module in modules for module in (key, *self.failed[key].under_way))

    def forget(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self.worked.discard(key)
            self.failed.pop(key, None)
            self.unchecked.pop(key, None)
            self.left_out.pop(key, None)

    def update(self, later: "Results") -> None:
        self.forget(later.tried)
        self.worked |= later.worked
        self.failed |= later.failed
        self.unchecked |= later.unchecked
        self.left_out |= later.left_out
        self.sought |= later.sought
        self.listed |= later.listed
