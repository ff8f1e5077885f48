"""FlashAttention's GPU test. transformers checks that it is installed, but not that its kernels run."""

import torch
from flash_attn import flash_attn_func

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    # Each token attends to itself alone, so the output equals the values.
    values = torch.tensor(answers.left, dtype=torch.float16, device=device)[None, :, None]
    keys = 16 * torch.eye(len(answers.left), dtype=torch.float16, device=device)[None, :, None]
    output = flash_attn_func(keys, keys, values)
    answers.check_device(output.device, device)
    answers.check("attention", output.tolist(), answers.left)
