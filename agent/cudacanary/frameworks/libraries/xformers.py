"""xformers' GPU test. It only logs a failure to load its kernels, and may then use PyTorch's in their place."""

import torch
from xformers import _cpp_lib, ops

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    if _cpp_lib._cpp_library_load_exception:
        raise RuntimeError(str(_cpp_lib._cpp_library_load_exception))
    # Each token attends to itself alone, so the output equals the values.
    values = torch.tensor(answers.left, dtype=torch.float16, device=device)[None, :, None]
    keys = 16 * torch.eye(len(answers.left), dtype=torch.float16, device=device)[None, :, None]
    output = ops.memory_efficient_attention(keys, keys, values)
    answers.check_device(output.device, device)
    answers.check("attention", output.tolist(), answers.left)
