"""Compare what a program printed and wrote in two runs. Only a clear difference in its results counts."""

import math
import re
from collections.abc import Iterator

from cudacanary.model.smoke import Difference, Ending, Run
from cudacanary.probes.scripts.run_program import LONGEST_VALUE

# Rounding errors grow as training goes on, so only the first lines from each place are compared.
_LINES_COMPARED = 20
_RELATIVE, _ABSOLUTE = 1e-2, 1e-6
# How many times larger than another seed's effect a change must be.
_BEYOND_CHANCE = 20
# A line about time, memory or versions is no result, even if two runs happen to agree on it.
_NO_RESULT = re.compile(
    r"(?i)(?<![a-z])((run)?time|elapsed|took|duration|latency|speed|throughput|eta|sec(ond)?s?|fps|sps|mem(ory)?|version"
    r"|pid)(?![a-z])|\d ?([mµun]?s|[kmg]i?b)\b|/s\b|\d:\d\d|\d\.\d+\.\d|\b0x[\da-f]+|\d{4}-\d\d-\d\d|\w[/\\]\w+[/\\]"
)
_NUMBER = re.compile(r"(?i)(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)(?!\w)")
_WORD = re.compile(r"[^\W\d]\w*")
# A library is free to change how its objects print.
_OBJECT = re.compile(r"[(){}<>=]")


def differences(before: Run, now: Run) -> Iterator[Difference]:
    """Yield the first line that differs, for each value that does."""
    for source in before.values:
        old, new = _comparable(source, before, now)
        if _differ(old, new):
            pairs = ((a, b) for a, b in zip([*old, ""], [*new, ""], strict=False) if _differ([a], [b]))
            yield Difference(source, *next(pairs, (" ".join(old), " ".join(new))))


def is_beyond_chance(source: str, before: Run, now: Run, reference: Run, reseeded: Run) -> bool:
    """Return whether a value has changed by more than another seed changes it.

    A program that sets no seed gives other results each time anyway. A release may draw its random numbers in
    another order, which harms nobody.
    """
    one, other = _comparable(source, reference, reseeded)
    if not _differ(one, other):
        return True
    old, new = map(_numbers, _comparable(source, before, now))
    if old and _numbers(one) and _numbers(other) and (not new or _has_overflowed(new) > _has_overflowed(old)):
        return True
    spread = _distance(_numbers(one), _numbers(other))
    return len(old) == len(new) and _distance(old, new) > _BEYOND_CHANCE * spread > 0


def _comparable(source: str, first: Run, second: Run) -> tuple[list[str], list[str]]:
    """Return the lines of a value in two runs. If either is incomplete, both are cut to the same length."""
    texts = [run.values.get(source, "") for run in (first, second)]
    is_whole = all(run.ending is Ending.WELL for run in (first, second)) and max(map(len, texts)) < LONGEST_VALUE
    lines = [text.split("\n") if is_whole else text.split("\n")[:-1] for text in texts]
    one, other = ([line.strip() for line in each if line.strip() and not _NO_RESULT.search(line)] for each in lines)
    count = _LINES_COMPARED if is_whole else min(len(one), len(other), _LINES_COMPARED)
    return one[:count], other[:count]


def _differ(old: list[str], new: list[str]) -> bool:
    before, now = _numbers(old), _numbers(new)
    if not any(new):
        return bool(before)
    if len(before) == len(now) and not all(map(_is_close, before, now)):
        return True
    if _words(old) == _words(new):
        return len(before) != len(now)
    return any(old) and not any(map(_OBJECT.search, [*old, *new]))


def _numbers(lines: list[str]) -> list[str]:
    return [number for line in lines for number in _NUMBER.findall(line)]


def _words(lines: list[str]) -> set[str]:
    return {word for line in lines for word in _WORD.findall(_NUMBER.sub("", line))}


def _is_close(one: str, other: str) -> bool:
    """Return whether two printed numbers agree. Whole numbers must be equal, and others may differ by rounding."""
    if not any(re.search("[.e]", each) for each in (one, other)):
        return float(one) == float(other) or one == other
    decimals = min(len(each.partition(".")[2]) for each in (one, other))
    last_digit = 1.01 * 10**-decimals if decimals and "e" not in one + other else 0
    return math.isclose(float(one), float(other), rel_tol=_RELATIVE, abs_tol=max(_ABSOLUTE, last_digit))


def _has_overflowed(numbers: list[str]) -> bool:
    return not all(math.isfinite(float(each)) for each in numbers)


def _distance(one: list[str], other: list[str]) -> float:
    if len(one) != len(other):
        return math.inf
    return max((abs(float(a) - float(b)) for a, b in zip(one, other, strict=True)), default=0)
