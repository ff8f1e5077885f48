"""Take a framework through its GPU test, or import an add-on, in the watched environment's own interpreter.

    guard.py SETTINGS run_steps.py LOG framework NAME DEVICE [PRELUDE]
    guard.py SETTINGS run_steps.py LOG add-on MODULE,MODULE [FILE...]

DEVICE is "gpu", "cpu" or "none". A test is a generator that yields the name of each step before it takes it. Each is
appended to LOG at once, so that a crash shows where it happened.
This file must run on Python 3.5 with no other package.
"""

import contextlib
import importlib.util
import json
import os
import re
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator

FRAMEWORKS_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), os.pardir, os.pardir, "frameworks")
# Where frameworks bury the cause in a long message.
BURIED_CAUSES = (r"((?:CUDA|CUDNN|CUBLAS) failure[^;\n]*)", r"Original error:\s*(.+)", r"\nNode: '.*'\n(.+)")
OUT_OF_MEMORY = r"out.?of.?memory|_alloc_failed|busy or unavailable|resource.?exhausted|failed to allocate"


def load(*parts: str) -> "Any":
    """A module of frameworks/, by its path: cudacanary is not installed in this interpreter."""
    path = os.path.join(FRAMEWORKS_FOLDER, *parts)
    spec = importlib.util.spec_from_file_location("cudacanary_probe", path)  # type: Any
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def framework_steps(answers: "Any", name: str, device: str, prelude: str = "") -> "Iterator[str]":
    if prelude.startswith("import "):
        with contextlib.suppress(Exception):  # that framework's own test reports it
            exec(prelude)
    yield from load(name, "probe.py").steps(device, answers, prelude)


def add_on_steps(modules: str, *files: str) -> "Iterator[str]":
    """Import an add-on, then open its suspect files: some add-ons hide a failure to load their extension."""
    yield "import"
    import ctypes

    for module in modules.split(","):
        __import__(module)
    if files:
        yield "later"
    for file in files:
        ctypes.CDLL(file)


def first_cause(error: BaseException) -> BaseException:
    """The error that started it, where the message is a whole traceback, as it is when TensorFlow's import fails."""
    if "Traceback (most recent call last)" in str(error):
        while error.__context__:
            error = error.__context__
    return error


def described(error: BaseException) -> "Dict[str, Any]":
    """An error as an event for the log, with its cause dug out from under banners and C++ signatures."""
    text = "".join(traceback.format_exception_only(type(error), error)).strip()
    lines = [line.strip() for line in text.splitlines() if line.strip("= ")]
    cause = next(filter(None, (re.search(pattern, text) for pattern in BURIED_CAUSES)), None)
    headline = "{}: {}".format(type(error).__name__, cause.group(1).strip()) if cause else lines.pop(0)
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "error": headline[:500],
        "more": "\n".join(lines)[:2000],
        "raised_in": frames[-1][0] if frames else None,
        "crowded_out": bool(re.search(OUT_OF_MEMORY, text, re.IGNORECASE)),
    }


def main(refusal_behind: "Callable[[BaseException], object]", log_path: str, mode: str, *arguments: str) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def log(event: "Any") -> None:
        with open(log_path, "a") as file:
            file.write(json.dumps(event) + "\n")

    answers = load("known_answers.py").KnownAnswers()
    steps = add_on_steps(*arguments) if mode == "add-on" else framework_steps(answers, *arguments)
    try:
        for step in steps:
            log({"started": step})
    except BaseException as error:
        log(dict(described(first_cause(error)), guarded=refusal_behind(error)))
    else:
        log({"finished": True, "computed": answers.confirmed})
    os._exit(0)  # tearing a framework down takes seconds and proves nothing
