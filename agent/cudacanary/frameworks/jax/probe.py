"""JAX's GPU test."""

import logging.handlers
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from cudacanary.frameworks.known_answers import KnownAnswers


def steps(device: str, answers: "KnownAnswers", prelude: str) -> "Iterator[str]":
    yield "import"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.pop("JAX_PLATFORMS", None)  # a check already warns about this variable
    import jax
    import numpy

    if device == "none":
        return
    yield "gpu"
    logged = logging.handlers.BufferingHandler(1000)
    logging.getLogger("jax").addHandler(logged)
    try:
        target = jax.devices(device)[0]
    except RuntimeError as error:  # the error says only that there is no such device; the cause is in the log
        causes = [record.exc_info[1] for record in logged.buffer if record.exc_info]
        raise next(filter(None, causes), error) from None

    def on_device(values: "Any") -> "Any":  # JAX computes on the device that holds the data, or fails
        return jax.device_put(numpy.array(values, "float32"), target)

    product = on_device(answers.left) @ on_device(answers.right)
    answers.check_matmul(numpy.asarray(product).tolist())
    answers.check_own_kernel(numpy.asarray(product + 1).tolist())
    convolution = jax.lax.conv(on_device(answers.image), on_device(answers.weights), (1, 1), "VALID")
    answers.check_convolution(numpy.asarray(convolution).tolist())
