"""bitsandbytes' GPU test: quantise to 4 bits and back. It only logs a failure to load its CUDA library."""

import torch
from bitsandbytes import cextension, functional

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    exact = [float(number % 3 - 1) for number in range(256)]  # NF4 has a level for each of these
    packed, state = functional.quantize_4bit(torch.tensor(exact, device=device), quant_type="nf4")
    restored = functional.dequantize_4bit(packed, state, quant_type="nf4")
    if device == "cuda" and not getattr(cextension.lib, "compiled_with_cuda", True):
        raise RuntimeError("bitsandbytes did not load its CUDA library")
    answers.check_device(restored.device, device)
    answers.check("quantisation", restored.flatten().tolist(), exact)
