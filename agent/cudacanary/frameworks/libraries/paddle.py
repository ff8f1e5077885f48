"""PaddlePaddle's GPU test."""

import paddle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    place = paddle.set_device("gpu:0" if device == "cuda" else "cpu")
    data = (answers.left, answers.right, answers.image, answers.weights)
    left, right, image, weights = (paddle.to_tensor(values, "float32", place) for values in data)
    product, convolution = paddle.matmul(left, right), paddle.nn.functional.conv2d(image, weights)
    for result in (product, convolution):
        answers.check_device(result.place, device)
    answers.check_matmul(product.tolist())
    answers.check_own_kernel((product + 1).tolist())
    answers.check_convolution(convolution.tolist())
