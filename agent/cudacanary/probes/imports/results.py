"""The results of import tests."""

from collections.abc import Collection, Iterable

from msgspec import Struct, field

from cudacanary.messages import Message
from cudacanary.model.imports import ImportFailure


class Results(Struct):
    """Results by import key. An import that was tried is in exactly one of the first four fields."""

    worked: set[str] = field(default_factory=set)
    failed: dict[str, ImportFailure] = field(default_factory=dict)
    unchecked: dict[str, Message] = field(default_factory=dict)
    """The imports that gave no answer, each with the reason."""
    left_out: dict[str, Message] = field(default_factory=dict)
    """The imports that cannot be tested faithfully, each with the reason, such as a write to the user's files."""
    sought: set[str] = field(default_factory=set)
    """The top-level modules that the imports requested."""
    listed: set[str] = field(default_factory=set)
    """The modules whose lazy names have all been handled."""

    @property
    def tried(self) -> set[str]:
        return {*self.worked, *self.failed, *self.unchecked, *self.left_out}

    def fails_in(self, key: str, modules: Collection[str]) -> bool:
        """Check whether a failed import is one of these modules, or failed while importing one of them."""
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
