"""CuPy's GPU test."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

    from cudacanary.frameworks.known_answers import KnownAnswers


def steps(device: str, answers: "KnownAnswers", prelude: str) -> "Iterator[str]":
    yield "import"
    import cupy

    if device == "none":
        return
    yield "gpu"
    product = cupy.array(answers.left, "float32") @ cupy.array(answers.right, "float32")
    answers.check_matmul(product.tolist())
    answers.check_own_kernel((product + 1).tolist())  # through the run-time compiler
