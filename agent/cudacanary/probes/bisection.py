"""Find the few among many changes that matter."""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def smallest_part(items: Sequence[T], is_enough: Callable[[Sequence[T]], bool], given: Sequence[T] = ()) -> list[T]:
    """Return a minimal subset of `items` that is enough together with `given`. The whole of `items` must be enough.

    This bisects, so finding one culprit among n takes at most about 2 log n trials.
    """
    if len(items) == 1:
        return list(items)
    first, second = items[: len(items) // 2], items[len(items) // 2 :]
    for half in (first, second):
        if is_enough([*given, *half]):
            return smallest_part(half, is_enough, given)
    of_first = smallest_part(first, is_enough, [*given, *second])
    return [*of_first, *smallest_part(second, is_enough, [*given, *of_first])]
