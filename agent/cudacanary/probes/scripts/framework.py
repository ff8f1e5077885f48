"""Import a framework and compute with it, in the watched environment's own interpreter.

    framework.py NAME DEVICE LOG

DEVICE is "gpu", "cpu" or "none". Each step is appended to LOG as it starts and as it ends, so that
a crash shows where it happened. This file must run on Python 3.5 with no other package.
"""

import json
import os
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator, List

SIZE, CHANNELS, FILTERS, WIDTH, KERNEL = 32, 3, 4, 8, 3
# The answers are integers, but cuDNN may choose an algorithm that rounds on the way.
TOLERANCE = 0.25


def numbers(shape: "List[int]", start: int = 0) -> "Any":
    """Nested lists of small integers, exact even in the TF32 that newer GPUs use."""
    if not shape:
        return float(start * start % 11 % 7 - 3)
    return [numbers(shape[1:], start * 5 + index + 1) for index in range(shape[0])]


LEFT, RIGHT = numbers([SIZE, SIZE]), numbers([SIZE, SIZE], 3)
IMAGE, WEIGHTS = numbers([1, CHANNELS, WIDTH, WIDTH]), numbers([FILTERS, CHANNELS, KERNEL, KERNEL], 2)


def exact_product() -> "Any":
    return [[sum(a * b for a, b in zip(row, column)) for column in zip(*RIGHT)] for row in LEFT]


def exact_convolution() -> "Any":
    taps = [(c, i, j) for c in range(CHANNELS) for i in range(KERNEL) for j in range(KERNEL)]
    side = range(WIDTH - KERNEL + 1)
    return [
        [
            [[sum(IMAGE[0][c][y + i][x + j] * weights[c][i][j] for c, i, j in taps) for x in side] for y in side]
            for weights in WEIGHTS
        ]
    ]


def flat(values: "Any") -> "List[float]":
    return [number for value in values for number in flat(value)] if isinstance(values, list) else [values]


def compare(what: str, found: "Any", exact: "Any") -> None:
    found, exact = flat(found), flat(exact)
    right = sum(abs(a - b) <= TOLERANCE for a, b in zip(found, exact)) if len(found) == len(exact) else 0
    if right != len(exact):
        raise ArithmeticError("{} of the {}'s {} values are wrong".format(len(exact) - right, what, len(exact)))


def torch_steps(device: str) -> "Iterator[str]":
    """Yields the name of each step before it takes it."""
    yield "import"
    import torch

    yield "libraries"
    if torch.version.cuda:
        torch.backends.cudnn.version()  # loads cuDNN and checks its version, with or without a GPU
    if device == "none":
        return

    yield "gpu"
    kind = "cuda" if device == "gpu" else "cpu"

    def on_device(values: "Any") -> "Any":
        return torch.tensor(values, dtype=torch.float32, device=kind)

    product = on_device(LEFT) @ on_device(RIGHT)
    image = on_device(IMAGE)
    if kind == "cuda" and torch.backends.cudnn.is_available() and not torch.backends.cudnn.is_acceptable(image):
        raise RuntimeError("PyTorch would not use cuDNN for a convolution")
    convolution = torch.nn.functional.conv2d(image, on_device(WEIGHTS))
    if product.device.type != kind or convolution.device.type != kind:
        raise RuntimeError("PyTorch computed on another device than " + kind)
    compare("matrix product", product.tolist(), exact_product())
    compare("convolution", convolution.tolist(), exact_convolution())


FRAMEWORKS = {"torch": torch_steps}


def run(steps: "Iterator[str]", log: "Callable[[Any], None]") -> None:
    try:
        for step in steps:
            log({"started": step})
    except BaseException as error:
        lines = "".join(traceback.format_exception_only(type(error), error)).strip().splitlines()
        log({"error": lines[0][:500], "more": "\n".join(lines[1:])[:2000]})
    else:
        log({"finished": True})


def main(name: str, device: str, log_path: str) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def log(event: "Any") -> None:
        with open(log_path, "a") as file:
            file.write(json.dumps(event) + "\n")

    run(FRAMEWORKS[name](device), log)
    os._exit(0)  # tearing a framework down takes seconds and proves nothing


if __name__ == "__main__":
    main(*sys.argv[1:])
