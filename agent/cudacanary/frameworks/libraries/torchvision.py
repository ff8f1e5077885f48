"""torchvision's GPU test: non-maximum suppression, a kernel of its own that a CPU-only build lacks for the GPU."""

import torch
import torchvision

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = False


def compute(device: str, answers: "KnownAnswers") -> None:
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]], device=device)
    kept = torchvision.ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7], device=device), 0.5)
    answers.check_device(kept.device, device)
    answers.check("suppression", kept.tolist(), [1, 2])
