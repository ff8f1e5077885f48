"""How an import, a use, the user's test or a smoke run failed."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from cudacanary.masking import masked
from cudacanary.messages import Message, verbatim


class Lack(Struct, frozen=True):
    """What a release lacks that a use needs."""

    kind: Literal["attribute", "keyword", "count", "required", "parameter", "refusal"]
    name: str
    new_name: str | None = None
    said: str = ""
    """The library's own error, or for a `parameter` the name of the overriding method."""


class ImportFailure(Struct, frozen=True):
    error: str
    """The original exception in one line, or how Python exited."""
    modules: tuple[str, ...] = ()
    """The installed modules that the traceback passes through, the innermost first."""
    under_way: tuple[str, ...] = ()
    """The ones among `modules` that were still being imported."""
    missing: str | None = None
    """The module that was not found, or that lacked a name."""
    raised_in: str | None = None
    more: str = ""
    """The rest of the error's text."""
    sought: tuple[str, ...] = ()
    """The top-level modules that the import asked for before it failed when run alone."""
    blamed: tuple[str, ...] = ()
    """The packages blamed for the failure. While the failure lasts, later changes are not blamed for it."""
    reach_digest: str = ""
    """Like `ImportRecord.reach_digest`, but only for the packages that this failure involves."""
    in_our_words: Message | None = None
    """The translatable form of `error`, if cudacanary wrote that text and not the failing program."""
    lack: Lack | None = None
    """Set if a use failed."""
    files: tuple[str, ...] = ()
    """For the test, the project's files in its traceback. Saving one of them has it run again."""
    failed_before: bool = False
    """Whether the test fails in the same way on the packages that it last passed with."""

    def __post_init__(self) -> None:
        force_setattr(self, "error", masked(self.error))
        force_setattr(self, "more", masked(self.more))

    @property
    def message(self) -> Message:
        return self.in_our_words or verbatim(self.error)
