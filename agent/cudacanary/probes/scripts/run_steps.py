"""Run a framework's or a library's GPU test, or import an add-on, in the watched environment's own interpreter.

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
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator

FRAMEWORKS_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), os.pardir, os.pardir, "frameworks")


def load(*parts: str) -> "Any":
    """Load a module of frameworks/ by its path, since cudacanary is not installed in this interpreter."""
    path = os.path.join(FRAMEWORKS_FOLDER, *parts)
    spec = importlib.util.spec_from_file_location("cudacanary_probe", path)  # type: Any
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def framework_steps(answers: "Any", name: str, device: str, prelude: str = "") -> "Iterator[str]":
    if prelude.startswith("import "):
        with contextlib.suppress(Exception):  # that framework's own test reports it
            exec(prelude)
    if os.path.isdir(os.path.join(FRAMEWORKS_FOLDER, name)):
        yield from load(name, "probe.py").steps(device, answers, prelude)
        return
    yield "import"
    __import__(name)
    if device == "none":
        return
    yield "gpu"
    test = load("libraries", name.replace(".", "_") + ".py")
    if test.REHEARSES:
        yield "rehearsal"
        test.compute("cpu", type(answers)())
        yield "gpu"
    test.compute("cuda" if device == "gpu" else "cpu", answers)


def misuses_interface(error: BaseException) -> bool:
    """Return whether the test asked for a name or an argument that this release of the package does not have."""
    *_, caller, raiser = [frame[0].startswith(FRAMEWORKS_FOLDER) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, AttributeError) and caller and str(error).startswith("module "):  # from its own __getattr__
        return True
    is_absent = str(error).startswith(("No module", "cannot import"))
    return raiser and (is_absent or isinstance(error, (TypeError, AttributeError, LookupError)))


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


def main(describe: "Callable[[BaseException], Dict[str, Any]]", log_path: str, mode: str, *arguments: str) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def log(event: "Any") -> None:
        with open(log_path, "a") as file:
            file.write(json.dumps(event, default=str) + "\n")

    answers = load("known_answers.py").KnownAnswers()
    steps = add_on_steps(*arguments) if mode == "add-on" else framework_steps(answers, *arguments)
    try:
        for step in steps:
            log({"started": step})
    except BaseException as error:
        log(dict(describe(error), misuses_interface=misuses_interface(error)))
    else:
        log({"finished": True, "computed": answers.confirmed})
    os._exit(0)  # tearing a framework down takes seconds and proves nothing
