"""PyTorch's GPU test."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from cudacanary.frameworks.known_answers import KnownAnswers


def steps(device: str, answers: "KnownAnswers", prelude: str) -> "Iterator[str]":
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

    product = on_device(answers.left) @ on_device(answers.right)
    image = on_device(answers.image)
    if kind == "cuda" and torch.backends.cudnn.is_available() and not torch.backends.cudnn.is_acceptable(image):
        raise RuntimeError("PyTorch would not use cuDNN for a convolution")
    convolution = torch.nn.functional.conv2d(image, on_device(answers.weights))
    if product.device.type != kind or convolution.device.type != kind:
        raise RuntimeError("PyTorch computed on another device than " + kind)
    answers.check_matmul(product.tolist())
    answers.check_own_kernel((product + 1).tolist())
    answers.check_convolution(convolution.tolist())
