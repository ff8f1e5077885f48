"""The calculations that the GPU tests run, and their exact answers.

This file, each probe.py and the tests in libraries/ run in the watched environment's own interpreter, so they must
work on Python 3.5.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, List

SIZE, CHANNELS, FILTERS, WIDTH, KERNEL = 32, 3, 4, 8, 3
# The answers are integers, but cuDNN may choose an algorithm that rounds on the way.
TOLERANCE = 0.25


def numbers(shape: "List[int]", start: int = 0) -> "Any":
    """Return nested lists of small integers, which are exact even in the TF32 that newer GPUs use."""
    if not shape:
        return float(start * start % 11 % 7 - 3)
    return [numbers(shape[1:], start * 5 + index + 1) for index in range(shape[0])]


def flat(values: "Any") -> "List[float]":
    return [number for value in values for number in flat(value)] if isinstance(values, list) else [values]


class KnownAnswers:
    """The inputs as nested lists, and the checks of a framework's results."""

    def __init__(self) -> None:
        self.left, self.right = numbers([SIZE, SIZE]), numbers([SIZE, SIZE], 3)
        self.image = numbers([1, CHANNELS, WIDTH, WIDTH])
        self.weights = numbers([FILTERS, CHANNELS, KERNEL, KERNEL], 2)
        self.confirmed = []  # type: List[str]

    def product(self) -> "Any":
        return [[sum(a * b for a, b in zip(row, column)) for column in zip(*self.right)] for row in self.left]

    def convolution(self) -> "Any":
        taps = [(c, i, j) for c in range(CHANNELS) for i in range(KERNEL) for j in range(KERNEL)]
        side, image = range(WIDTH - KERNEL + 1), self.image[0]

        def plane(weights: "Any") -> "Any":
            return [[sum(image[c][y + i][x + j] * weights[c][i][j] for c, i, j in taps) for x in side] for y in side]

        return [[plane(weights) for weights in self.weights]]

    def check_matmul(self, found: "Any") -> None:
        self._compare("matmul", flat(found), flat(self.product()))

    def check_own_kernel(self, found: "Any") -> None:
        """Check that `found` is the product plus one.

        cuBLAS and cuDNN carry their own code, so only this shows that the framework has code for the GPU.
        """
        self._compare("addition", flat(found), [value + 1 for value in flat(self.product())])

    def check_convolution(self, found: "Any") -> None:
        self._compare("convolution", flat(found), flat(self.convolution()))

    def check(self, what: str, found: "Any", exact: "Any") -> None:
        """Check the result of a library's own kind of work."""
        self._compare(what, flat(found), flat(exact))

    def check_device(self, used: object, wanted: str) -> None:
        """Check the name of the device that did the work, such as "cuda:0". Many libraries fall back in silence."""
        if wanted not in str(used).lower().replace("gpu", "cuda"):
            raise RuntimeError("it computed on {} when it was asked for {}".format(used, wanted))

    def _compare(self, what: str, found: "List[float]", exact: "List[float]") -> None:
        right = sum(abs(a - b) <= TOLERANCE for a, b in zip(found, exact)) if len(found) == len(exact) else 0
        if right != len(exact):
            raise ArithmeticError("{} of the {}'s {} values are wrong".format(len(exact) - right, what, len(exact)))
        self.confirmed.append(what)
