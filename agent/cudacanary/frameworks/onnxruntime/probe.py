"""ONNX Runtime's GPU test."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from cudacanary.frameworks.known_answers import KnownAnswers


def steps(device: str, answers: "KnownAnswers", prelude: str) -> "Iterator[str]":
    yield "import"
    import numpy
    import onnxruntime

    if device == "none":
        return
    yield "gpu"
    if prelude == "onnxruntime.preload_dlls()":
        onnxruntime.preload_dlls()
    provider = "CUDAExecutionProvider" if device == "gpu" else "CPUExecutionProvider"
    # Otherwise ONNX Runtime retries on the CPU, and reports that attempt's error.
    no_retry = {"enable_fallback": 0} if "kwargs" in onnxruntime.InferenceSession.__init__.__code__.co_varnames else {}

    def run_one(operator: str, a: "Any", b: "Any") -> "Any":
        options = onnxruntime.SessionOptions()
        session = onnxruntime.InferenceSession(_model(operator), options, [provider], **no_retry)
        if session.get_providers()[0] != provider:
            raise RuntimeError(provider + " did not start, so sessions run on the CPU")
        if device == "gpu" and hasattr(options, "add_session_config_entry"):  # no node may fall back either
            options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
            session = onnxruntime.InferenceSession(_model(operator), options, [provider], **no_retry)
        session.disable_fallback()
        return session.run(None, {"a": numpy.array(a, "float32"), "b": numpy.array(b, "float32")})[0].tolist()

    product = run_one("MatMul", answers.left, answers.right)
    answers.check_matmul(product)
    answers.check_own_kernel(run_one("Add", product, [1]))
    answers.check_convolution(run_one("Conv", answers.image, answers.weights))


def _model(operator: str) -> bytes:
    """Return the model y = operator(a, b) on floats, in ONNX's protobuf encoding."""

    def field(number: int, *parts: bytes) -> bytes:
        body = b"".join(parts)
        return bytes([number << 3 | 2, len(body)]) + body  # every field here is under 128 bytes

    def tensor(number: int, name: bytes) -> bytes:
        return field(number, field(1, name), field(2, field(1, b"\x08\x01")))

    node = field(1, field(1, b"a"), field(1, b"b"), field(2, b"y"), field(4, operator.encode()))
    graph = field(7, node, field(2, b"probe"), tensor(11, b"a"), tensor(11, b"b"), tensor(12, b"y"))
    return b"\x08\x06" + graph + field(8, b"\x10\x0b")  # IR version 6, operator set 11
