"""Warp's GPU test: a kernel that it compiles at run time."""

import tempfile

import warp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    warp.config.kernel_cache_dir = tempfile.mkdtemp()
    warp.init()

    def add_one(values: "Any") -> None:
        values[warp.tid()] += 1.0

    add_one.__annotations__ = {"values": warp.array(dtype=float)}
    values = warp.array([value for row in answers.product() for value in row], dtype=float, device=device)
    warp.launch(warp.kernel(add_one), len(values), [values], device=device)
    answers.check_device(values.device, device)
    answers.check_own_kernel(values.numpy().tolist())
