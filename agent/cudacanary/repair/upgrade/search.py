"""Search for the newest set of packages that works. It asks only for upper bounds, and needs no list of releases."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import zip_longest
from typing import Protocol

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.inventory.packages.versions import without_label
from cudacanary.messages import Message, Sentence, listing, one_line, say
from cudacanary.probes.bisection import Bisection
from cudacanary.text import dotted, numbers_in

Limits = Mapping[str, str]
"""An upper bound for each of some packages, such as '<=1.5'."""

_WIDTH = 200


class Failure(Struct, frozen=True):
    reason: Message
    suspects: tuple[str, ...] = ()
    """The packages that the failure points at, the likeliest first."""
    advice: Message | None = None
    """How the user's code could change to suit the release."""


class Installed(Struct, frozen=True):
    versions: Mapping[str, str]
    """What the resolver chose. It may be unknown if the install failed."""
    failure: Failure | None = None


class Bench(Protocol):
    """A copy of the environment. Its methods raise CanaryError where no trial can give an answer."""

    def install(self, limits: Limits) -> Installed:
        """Install the newest versions within the limits."""

    def test(self) -> Failure | None:
        """Test what was installed last."""


class HeldBack(Struct, frozen=True):
    name: str
    version: str
    next_version: str | None
    """The earliest later release that was seen to fail."""
    failure: Failure


class Search:
    def __init__(
        self, bench: Bench, start: Mapping[str, str], direct: Collection[str], tell: Callable[[Message], None]
    ) -> None:
        """`start` has the present version, which works, of each package that can be held."""
        self._bench, self._start, self._direct, self._tell = bench, start, direct, tell
        self._installs: dict[frozenset[tuple[str, str]], Installed] = {}
        self._verdicts: dict[frozenset[tuple[str, str]], Failure | None] = {}
        self._in_place: Limits | None = None

    @property
    def trials(self) -> int:
        return len(self._verdicts)

    def run(self) -> list[HeldBack]:
        """Return what has to be held back, and leave the rest at its newest in the copy. Raises CanaryError."""
        limits: dict[str, str] = {}
        while failure := self._trial(limits, self._describe(limits)):
            limits |= self._at_start(self._culprits(limits, failure))
        held = []
        for name in list(limits):
            others = {other: limit for other, limit in limits.items() if other != name}
            found = self._newest_of(name, others)
            held += [found] if found else []
            limits = others | ({name: f"<={without_label(found.version)}"} if found else {})
        if failure := self._trial(limits, self._describe(limits)):
            raise CanaryError(say("the versions that passed one by one fail together: {reason}", reason=failure.reason))
        self._install(limits, in_place=True)
        return held

    def _culprits(self, limits: Limits, failure: Failure) -> list[str]:
        """Return the packages to hold next. A wrong guess only costs time, since each hold is tried again later."""
        installed = self._install(limits)
        is_known = bool(installed.versions) and not installed.failure
        moved = [name for name, was in self._start.items() if not is_known or installed.versions.get(name, was) != was]
        moved = [name for name in moved if name not in limits]
        pointed_at = [name for name in failure.suspects if name in moved]
        if len(pointed_at) == 1:
            return pointed_at
        suspects = list(dict.fromkeys([*pointed_at, *sorted(moved, key=lambda name: name not in self._direct)]))

        def is_enough(names: Sequence[str]) -> bool:
            return not self._trial({**limits, **self._at_start(names)}, None)

        def describe(names: Sequence[str]) -> Message:
            return say("with {packages} held back", packages=listing(names))

        # Where nothing can be installed, as without a network, there is nothing to search for.
        if suspects and not (installed.failure and not is_enough(suspects)):
            self._tell(say("finding which of {count} packages is the cause", count=len(suspects)))
            likeliest = len(pointed_at), len({*pointed_at, *(name for name in suspects if name in self._direct)})
            if found := Bisection(is_enough, describe, self._tell).smallest_part(suspects, likeliest):
                return found
        raise CanaryError(say("it fails even with the present versions: {reason}", reason=failure.reason))

    def _newest_of(self, name: str, others: Limits) -> HeldBack | None:
        """Find a package's newest release that works. Try the one before the newest, and then halve the range."""
        if not (failure := self._trial(others, self._describe(others))):
            return None
        good, bad = self._start[name], self._version_of(name, others)
        low, is_first = numbers_in(good), True  # no release before `low` is left to try
        while bad and (version := self._later_than(good, name, limits := {**others, name: f"<{without_label(bad)}"})):
            middle = None if is_first else halfway(low, numbers_in(version))
            if middle:
                limits = {**others, name: f"<{dotted(middle)}"}
                if not (version := self._later_than(good, name, limits)):
                    low = middle
                    continue
            what = Sentence("{name} {version}, between {good}, which works, and {bad}, which does not")
            if found := self._trial(limits, what(name=name, version=version, good=good, bad=bad)):
                if not numbers_in(version) <= numbers_in(bad) or version == bad:  # the installer ignores the limit
                    break
                bad, failure = version, found
            else:
                good, low = version, middle or numbers_in(version)
            is_first = False
        return HeldBack(name, good, bad, failure)

    def _later_than(self, good: str, name: str, limits: Limits) -> str | None:
        version = self._version_of(name, limits)
        return version if version and numbers_in(version) > numbers_in(good) else None

    def _version_of(self, name: str, limits: Limits) -> str | None:
        return self._install(limits).versions.get(name)

    def _trial(self, limits: Limits, what: Message | None) -> Failure | None:
        """Install and test the newest versions within the limits, unless that set has been tested."""
        installed = self._install(limits)
        key = frozenset(limits.items() if installed.failure else installed.versions.items())
        if key not in self._verdicts:
            if not installed.failure and installed.versions == self._start:
                return None
            if what:
                self._tell(say("trial {number}: {what}", number=self.trials + 1, what=what))
            failure = installed.failure or self._install(limits, in_place=True).failure or self._bench.test()
            self._verdicts[key] = failure
            if what and failure:
                self._tell(say("it fails: {error}", error=one_line(failure.reason, _WIDTH)))
            elif what:
                self._tell(say("that works"))
        return self._verdicts[key]

    def _install(self, limits: Limits, *, in_place: bool = False) -> Installed:
        """Return what the limits give. With `in_place`, the copy must also have it afterwards."""
        if (key := frozenset(limits.items())) not in self._installs or (in_place and limits != self._in_place):
            self._installs[key], self._in_place = self._bench.install(limits), dict(limits)
        return self._installs[key]

    def _at_start(self, names: Sequence[str]) -> dict[str, str]:
        return {name: f"<={without_label(self._start[name])}" for name in names}

    def _describe(self, limits: Limits) -> Message:
        if not limits:
            return say("the newest of everything")
        return say("the newest of everything but {packages}", packages=listing(limits))


def halfway(low: tuple[int, ...], high: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return a version after `low` and not after `high`, which halves the first number in which they differ."""
    pairs = list(zip_longest(low, high, fillvalue=0))
    for position, (one, other) in enumerate(pairs):
        if one != other:
            return (*(each for each, _ in pairs[:position]), (one + other + 1) // 2) if one < other else None
    return None


def versions_named_in(output: str, names: Collection[str]) -> dict[str, str]:
    """Return the last version that an installer's error gives for each of these packages."""
    found = re.findall(r"([A-Za-z][\w.-]*?)(?:==|-| \(| v| )(\d+(?:\.\d+)+)", output)
    return {name: version for word, version in found if (name := word.lower().replace("_", "-")) in names}
