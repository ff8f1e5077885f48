"""Faiss's GPU test: a search by inner product for every vector, which gives a matrix product."""

import faiss
import numpy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from cudacanary.frameworks.known_answers import KnownAnswers

REHEARSES = True


def compute(device: str, answers: "KnownAnswers") -> None:
    size = len(answers.left)
    if device == "cpu":
        index = faiss.IndexFlatIP(size)
    elif not hasattr(faiss, "StandardGpuResources"):
        raise RuntimeError("the build of Faiss that was loaded has no GPU support")
    else:
        resources = faiss.StandardGpuResources()
        resources.noTempMemory()  # it would reserve over a gigabyte
        index = faiss.GpuIndexFlatIP(resources, size)  # this class has no path for the CPU
    index.add(numpy.array(answers.right, "float32").T.copy())
    scores, columns = index.search(numpy.array(answers.left, "float32"), size)
    answers.check_matmul(numpy.take_along_axis(scores, columns.argsort(), 1).tolist())
