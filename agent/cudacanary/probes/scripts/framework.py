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


def tensorflow_steps(device: str) -> "Iterator[str]":
    yield "import"
    import tensorflow

    if device == "none":
        return
    yield "gpu"
    import numpy

    # Graphs and sessions work in every release. Fed values cannot be folded into constants on the CPU.
    tf = getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)
    arrays = [numpy.array(values, "float32") for values in (LEFT, RIGHT, IMAGE, WEIGHTS)]
    arrays[2:] = [arrays[2].transpose(0, 2, 3, 1), arrays[3].transpose(2, 3, 1, 0)]
    config = tf.ConfigProto(allow_soft_placement=False)
    config.gpu_options.allow_growth = True
    with tf.Graph().as_default(), tf.device("/{}:0".format(device)), tf.Session(config=config) as session:
        inputs = [tf.placeholder(tf.float32, array.shape) for array in arrays]
        results = [tf.matmul(*inputs[:2]), tf.nn.conv2d(inputs[2], inputs[3], [1, 1, 1, 1], "VALID")]
        product, convolution = session.run(results, dict(zip(inputs, arrays)))
    compare("matrix product", product.tolist(), exact_product())
    compare("convolution", convolution.transpose(0, 3, 1, 2).tolist(), exact_convolution())


FRAMEWORKS = {"torch": torch_steps, "tensorflow": tensorflow_steps}


def first_cause(error: BaseException) -> BaseException:
    """TensorFlow wraps a failed import in an error whose message is the whole traceback."""
    if "Traceback (most recent call last)" in str(error):
        while error.__context__:
            error = error.__context__
    return error


def run(steps: "Iterator[str]", log: "Callable[[Any], None]") -> None:
    try:
        for step in steps:
            log({"started": step})
    except BaseException as raised:
        error = first_cause(raised)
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
