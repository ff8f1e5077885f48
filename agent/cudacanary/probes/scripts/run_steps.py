"""Import a framework and compute with it, in the watched environment's own interpreter.

    run_steps.py NAME DEVICE LOG [PRELUDE]
    run_steps.py add-on MODULE,MODULE LOG [FILE...]

DEVICE is "gpu", "cpu" or "none". Each step is appended to LOG as it starts and as it ends, so that
a crash shows where it happened. This file must run on Python 3.5 with no other package.
"""

import contextlib
import json
import logging.handlers
import os
import re
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, List

SIZE, CHANNELS, FILTERS, WIDTH, KERNEL = 32, 3, 4, 8, 3
# The answers are integers, but cuDNN may choose an algorithm that rounds on the way.
TOLERANCE = 0.25
# Of ONNX Runtime, CuPy and TensorFlow.
BURIED_CAUSES = (r"((?:CUDA|CUDNN|CUBLAS) failure[^;\n]*)", r"Original error:\s*(.+)", r"\nNode: '.*'\n(.+)")
OUT_OF_MEMORY = r"out.?of.?memory|_alloc_failed|busy or unavailable|resource.?exhausted|failed to allocate"


def numbers(shape: "List[int]", start: int = 0) -> "Any":
    """Nested lists of small integers, exact even in the TF32 that newer GPUs use."""
    if not shape:
        return float(start * start % 11 % 7 - 3)
    return [numbers(shape[1:], start * 5 + index + 1) for index in range(shape[0])]


LEFT, RIGHT = numbers([SIZE, SIZE]), numbers([SIZE, SIZE], 3)
IMAGE, WEIGHTS = numbers([1, CHANNELS, WIDTH, WIDTH]), numbers([FILTERS, CHANNELS, KERNEL, KERNEL], 2)
COMPUTED = []  # type: List[str]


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
    COMPUTED.append(what)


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
    compare("matmul", product.tolist(), exact_product())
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
    compare("matmul", product.tolist(), exact_product())
    compare("convolution", convolution.transpose(0, 3, 1, 2).tolist(), exact_convolution())


def jax_steps(device: str) -> "Iterator[str]":
    yield "import"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.pop("JAX_PLATFORMS", None)  # the checks warn of it
    import jax
    import numpy

    if device == "none":
        return
    yield "gpu"
    logged = logging.handlers.BufferingHandler(1000)
    logging.getLogger("jax").addHandler(logged)
    try:
        target = jax.devices(device)[0]  # what is put on a device is computed there, or not at all
    except RuntimeError as error:  # it says only that there is no such device, and has logged why
        causes = [record.exc_info[1] for record in logged.buffer if record.exc_info]
        raise next(filter(None, causes), error) from None
    left, right, image, weights = (
        jax.device_put(numpy.array(v, "float32"), target) for v in (LEFT, RIGHT, IMAGE, WEIGHTS)
    )
    compare("matmul", numpy.asarray(left @ right).tolist(), exact_product())
    compare("convolution", numpy.asarray(jax.lax.conv(image, weights, (1, 1), "VALID")).tolist(), exact_convolution())


def cupy_steps(device: str) -> "Iterator[str]":
    yield "import"
    import cupy

    if device == "none":
        return
    yield "gpu"
    product = cupy.array(LEFT, "float32") @ cupy.array(RIGHT, "float32")
    compare("matmul", (product + 0).tolist(), exact_product())  # the sum goes through the run-time compiler


def onnx_model(operator: str) -> bytes:
    """y = operator(a, b) on floats, in ONNX's protobuf encoding."""

    def field(number: int, *parts: bytes) -> bytes:
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body  # every field here is under 128 bytes

    def tensor(number: int, name: bytes) -> bytes:
        return field(number, field(1, name), field(2, field(1, b"\x08\x01")))

    node = field(1, field(1, b"a"), field(1, b"b"), field(2, b"y"), field(4, operator.encode()))
    graph = field(7, node, field(2, b"probe"), tensor(11, b"a"), tensor(11, b"b"), tensor(12, b"y"))
    return b"\x08\x06" + graph + field(8, b"\x10\x0b")  # IR version 6, operator set 11


def onnxruntime_steps(device: str, preload_dlls: bool = False) -> "Iterator[str]":
    yield "import"
    import numpy
    import onnxruntime

    if device == "none":
        return
    yield "gpu"
    if preload_dlls:
        onnxruntime.preload_dlls()
    provider = "CUDAExecutionProvider" if device == "gpu" else "CPUExecutionProvider"

    # Otherwise it tries again on the CPU, and reports that attempt's error.
    no_retry = {"enable_fallback": 0} if "kwargs" in onnxruntime.InferenceSession.__init__.__code__.co_varnames else {}

    def run_one(operator: str, a: "Any", b: "Any") -> "Any":
        options = onnxruntime.SessionOptions()
        session = onnxruntime.InferenceSession(onnx_model(operator), options, [provider], **no_retry)
        if session.get_providers()[0] != provider:
            raise RuntimeError(provider + " did not start, so sessions run on the CPU")
        if device == "gpu" and hasattr(options, "add_session_config_entry"):  # nor may a single node
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            session = onnxruntime.InferenceSession(onnx_model(operator), options, [provider], **no_retry)
        session.disable_fallback()
        return session.run(None, {"a": numpy.array(a, "float32"), "b": numpy.array(b, "float32")})[0].tolist()

    compare("matmul", run_one("MatMul", LEFT, RIGHT), exact_product())
    compare("convolution", run_one("Conv", IMAGE, WEIGHTS), exact_convolution())


def add_on_steps(modules: str, *files: str) -> "Iterator[str]":
    """Some add-ons hide a failure to load their extension, so the suspect files are opened too."""
    yield "import"
    import ctypes

    for module in modules.split(","):
        __import__(module)
    for file in files:
        ctypes.CDLL(file)


def steps_of(name: str, subject: str, *more: str) -> "Iterator[str]":
    if name == "add-on":
        return add_on_steps(subject, *more)
    if "import torch" in more:
        with contextlib.suppress(Exception):  # torch's own probe reports that
            __import__("torch")
    if name == "onnxruntime":
        return onnxruntime_steps(subject, "onnxruntime.preload_dlls()" in more)
    return {"torch": torch_steps, "tensorflow": tensorflow_steps, "jax": jax_steps, "cupy": cupy_steps}[name](subject)


def first_cause(error: BaseException) -> BaseException:
    """TensorFlow wraps a failed import in an error whose message is the whole traceback."""
    if "Traceback (most recent call last)" in str(error):
        while error.__context__:
            error = error.__context__
    return error


def described(error: BaseException) -> "Dict[str, Any]":
    """Frameworks bury the cause under banners, tracebacks and C++ signatures. It goes first."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    lines = [line.strip() for line in text.splitlines() if line.strip("= ")]
    cause = next(filter(None, (re.search(pattern, text) for pattern in BURIED_CAUSES)), None)
    headline = "{}: {}".format(type(error).__name__, cause.group(1).strip()) if cause else lines.pop(0)
    where = ["Raised in " + frame[0] for frame in traceback.extract_tb(error.__traceback__)[-1:]]
    crowded_out = bool(re.search(OUT_OF_MEMORY, text, re.IGNORECASE))
    return {"error": headline[:500], "more": "\n".join(where + lines)[:2000], "crowded_out": crowded_out}


def run(steps: "Iterator[str]", log: "Callable[[Any], None]") -> None:
    try:
        for step in steps:
            log({"started": step})
    except BaseException as error:
        log(described(first_cause(error)))
    else:
        log({"finished": True, "computed": COMPUTED})


def main(name: str, subject: str, log_path: str, *more: str) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def log(event: "Any") -> None:
        with open(log_path, "a") as file:
            file.write(json.dumps(event) + "\n")

    run(steps_of(name, subject, *more), log)
    os._exit(0)  # tearing a framework down takes seconds and proves nothing


if __name__ == "__main__":
    main(*sys.argv[1:])
