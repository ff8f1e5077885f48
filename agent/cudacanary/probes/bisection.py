"""Find the few among many changed packages that matter, and tell the user how the search is going."""

import math
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from cudacanary.messages import Message, say

T = TypeVar("T")


class Bisection(Generic[T]):
    def __init__(
        self,
        test: Callable[[Sequence[T]], bool],
        describe: Callable[[Sequence[T]], Message],
        tell: Callable[[Message], None],
    ) -> None:
        """`test` says whether the problem is gone when some items are taken back. `describe` names such a trial."""
        self._test, self._describe, self._tell = test, describe, tell
        self._outcomes: dict[frozenset[T], bool] = {}

    @property
    def trials(self) -> int:
        return len(self._outcomes)

    def smallest_part(self, items: Sequence[T], likeliest: Sequence[int] = ()) -> list[T] | None:
        """Return a minimal part of `items` that is enough, or None if even all of them are not.

        It takes about log2 of their number in trials for each item that it returns. `likeliest` are the sizes of the
        leading groups to try first.
        """
        needed: list[T] = []
        rest = list(items)
        while rest and not (needed and self._is_enough(needed, 1)):
            # Together with `needed`, the first `high` items are enough, and the first `low` are not.
            low, high = 0, len(rest)
            while high - low > 1:
                middle = next((size for size in likeliest if low < size < high), (low + high) // 2)
                is_enough = self._is_enough([*needed, *rest[:middle]], math.ceil(math.log2(high - low)) + 1)
                low, high = (low, middle) if is_enough else (middle, high)
            needed, rest = [*needed, rest[low]], rest[:low]
        return needed[::-1] if needed and self._is_enough(needed, 1) else None

    def _is_enough(self, part: Sequence[T], trials_left: int) -> bool:
        if (key := frozenset(part)) not in self._outcomes:
            number, total = self.trials + 1, self.trials + trials_left
            self._tell(
                say("trial {number} of about {total}: {what}", number=number, total=total, what=self._describe(part))
            )
            self._outcomes[key] = self._test(part)
            self._tell(say("that works") if self._outcomes[key] else say("that still fails"))
        return self._outcomes[key]
