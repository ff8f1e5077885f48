"""Triton's GPU test: a kernel that it compiles at run time, as `torch.compile` does.

On the CPU it needs TRITON_INTERPRET=1.
"""

import os

import torch
import triton
from triton import language

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    values = torch.tensor(answers.product(), device=device)
    answers.check_device("the CPU" if os.environ.get("TRITON_INTERPRET") == "1" else values.device, device)
    _add_one[(1,)](values)
    answers.check_own_kernel(values.tolist())


@triton.jit
def _add_one(values):  # type: ignore[no-untyped-def]  # Triton reads annotations as its own types
    places = values + language.arange(0, 1024)
    language.store(places, language.load(places) + 1)
