"""TensorFlow's GPU test."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

    from cudacanary.frameworks.known_answers import KnownAnswers

# From this release Keras compiles its optimizers with XLA, so training needs that too.
FIRST_WITH_XLA = (2, 11)


def steps(device: str, answers: "KnownAnswers", prelude: str) -> "Iterator[str]":
    yield "import"
    import tensorflow

    if device == "none":
        return
    yield "gpu"
    import numpy

    # Graphs and sessions work in every release. Fed values cannot be folded into constants on the CPU.
    tf = getattr(getattr(tensorflow, "compat", None), "v1", tensorflow)
    data = (answers.left, answers.right, answers.image, answers.weights)
    arrays = [numpy.array(values, "float32") for values in data]
    arrays[2:] = [arrays[2].transpose(0, 2, 3, 1), arrays[3].transpose(2, 3, 1, 0)]
    config = tf.ConfigProto(allow_soft_placement=False)
    config.gpu_options.allow_growth = True
    with tf.Graph().as_default(), tf.device("/{}:0".format(device)), tf.Session(config=config) as session:
        inputs = [tf.placeholder(tf.float32, array.shape) for array in arrays]
        matmul = tf.matmul(*inputs[:2])
        results = [matmul, tf.nn.conv2d(inputs[2], inputs[3], [1, 1, 1, 1], "VALID"), matmul + 1]
        if tuple(map(int, tensorflow.__version__.split(".")[:2])) >= FIRST_WITH_XLA:
            results.append(tensorflow.function(lambda x: x + 1, jit_compile=True, autograph=False)(matmul))
        product, convolution, *additions = session.run(results, dict(zip(inputs, arrays)))
    answers.check_matmul(product.tolist())
    for addition in additions:
        answers.check_own_kernel(addition.tolist())
    answers.check_convolution(convolution.transpose(0, 3, 1, 2).tolist())
