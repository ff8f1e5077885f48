"""OpenCV's GPU test, for builds with its CUDA modules."""

import cv2
import numpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    product = numpy.array(answers.product(), "float32")
    ones = numpy.ones_like(product)
    if device == "cpu":
        total = cv2.add(product, ones)
    else:  # a GpuMat has no path for the CPU
        first, second = cv2.cuda_GpuMat(), cv2.cuda_GpuMat()
        first.upload(product)
        second.upload(ones)
        total = cv2.cuda.add(first, second).download()
    answers.check_own_kernel(total.tolist())
