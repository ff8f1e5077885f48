"""Import modules one after another in the watched environment's own interpreter.

    guard.py SETTINGS try_imports.py LOG < JOB

JOB is JSON with the fields of `Job` in probes/imports/interpreter.py. An import's key is "module" or
"module:name", and a use's is "module:.path", as look_up.py describes. Each event is appended to LOG at once, so that a
crash shows where it happened.

This file must run on Python 3.5 with no other package.
"""

import contextlib
import faulthandler
import gc
import importlib.util
import json
import os
import sys
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterator, List, Optional, Set  # noqa: F401

MOST_NAMES, NAMES_SECONDS, ALL_NAMES_SECONDS = 400, 8, 60
BELOW_NORMAL_PRIORITY_CLASS = 0x4000


class Listener:
    """An import hook that logs each top-level module requested, even an optional one.

    It also kills an import that hangs. An import that keeps requesting new modules counts as slow, not as hung.
    """

    def __init__(self, log: "Callable[..., None]", seconds: float) -> None:
        self.log, self.seconds, self.timer_started_at = log, seconds, 0.0
        self.process = os.getpid()  # a fork has no timer thread to wait for
        self.seen = set()  # type: Set[str]

    def restart_timer(self) -> None:
        self.timer_started_at = time.monotonic()
        faulthandler.dump_traceback_later(self.seconds, exit=True)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name not in self.seen and time.monotonic() > self.timer_started_at + 1 and os.getpid() == self.process:
            self.restart_timer()
        if path is None and name not in self.seen:
            self.log(sought=name)
        self.seen.add(name)


class RivalWatch:
    """An import hook that logs which conflicting DLLs Windows would use when the framework is imported."""

    def __init__(self, job: "Dict[str, Any]", log: "Callable[..., None]") -> None:
        self.job, self.log = job, log
        self.key = None  # type: Optional[str]
        self.loaded = {}  # type: Dict[str, Optional[str]]

    def start_import(self, key: "Optional[str]") -> None:
        """Attribute the DLLs loaded since the last call to the previous import, and start tracking `key`."""
        for path in filter(is_first_of_its_name, self.job["rivals"]):
            self.loaded.setdefault(path, self.key)
        self.key = key

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        if name != self.job["framework"]:
            return
        import ctypes

        self.start_import(None)
        for dll in self.job["searched"]:
            with contextlib.suppress(OSError):
                ctypes.CDLL(dll)
        self.start_import(None)
        self.log(rivals=self.loaded)
        if not self.loaded:
            self.log(finished=True)
            os._exit(0)
        self.job["framework"] = None


def is_first_of_its_name(path: str) -> bool:
    if sys.platform == "win32":
        import _winapi
        import ctypes

        find = ctypes.WinDLL("kernel32").GetModuleHandleW
        find.restype = ctypes.c_void_p
        handle = find(os.path.basename(path))
        with contextlib.suppress(OSError):
            return bool(handle) and os.path.samefile(_winapi.GetModuleFileName(handle), path)
    return False


def lazy_names(module: str) -> "List[str]":
    """Return a repeatable sample of the public names that a module loads lazily."""
    try:
        names = set(sys.modules[module].__all__) - set(vars(sys.modules[module]))
        public = [name for name in names if name.isidentifier() and not name.startswith(("_", "test"))]
    except Exception:  # it did not import, or has no such list
        return []
    return sorted(public, key=lambda name: zlib.crc32(name.encode()))[:MOST_NAMES]


def keys_to_try(job: "Dict[str, Any]", log: "Callable[..., None]") -> "Iterator[str]":
    yield from job["keys"]
    known, done, end_of_all = set(job["known"]), set(job["done"]), time.monotonic() + ALL_NAMES_SECONDS
    for module in job["lazy"]:
        if module not in sys.modules and module not in job["keys"]:  # a previous interpreter crashed
            yield module
        end = min(end_of_all, time.monotonic() + NAMES_SECONDS)
        keys = [module + ":" + name for name in lazy_names(module)]
        # Names that have worked before are tried regardless of the time limit.
        for key in sorted(keys, key=lambda key: key not in known):
            if key not in done and (key in known or time.monotonic() < end):
                yield key
        if module in sys.modules:
            log(listed=module)


def take_step(action: str, subject: str, value: str) -> None:
    """Repeat a step that the project takes before an import. See `Preparation` in model/imports.py."""
    if action == "set" or (action == "default" and subject not in os.environ):
        os.environ[subject] = value
    elif action in ("prepend", "append"):
        sys.path.insert(0 if action == "prepend" else len(sys.path), subject)


def load_look_up() -> "Any":
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), "look_up.py")
    spec = importlib.util.spec_from_file_location("cudacanary_look_up", path)  # type: Any
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def limit_resources() -> None:
    if sys.platform == "win32":
        import ctypes

        ctypes.windll.kernel32.SetPriorityClass(ctypes.c_void_p(-1), BELOW_NORMAL_PRIORITY_CLASS)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.nice(5)


def main(describe: "Callable[[BaseException], Dict[str, Any]]", log_path: str) -> None:
    limit_resources()
    job, own_id = json.load(sys.stdin), os.getpid()

    def log(**event: "Any") -> None:
        if os.getpid() == own_id:  # an import may fork
            with open(log_path, "a") as file:
                file.write(json.dumps(event, default=str) + "\n")

    gc.set_threshold(1000000)  # imports create long-lived objects, and collecting takes a tenth of their time
    del sys.argv[1:]  # some packages parse them
    listener, steps_taken = Listener(log, job["seconds"]), 0
    sys.meta_path.insert(0, listener)
    watch = RivalWatch(job, log)
    if job["rivals"]:
        sys.meta_path.insert(0, watch)
    stop_at = set(job["stop_at"])
    faulthandler.enable(all_threads=False)
    look_up, has_failed = load_look_up(), False
    for key in keys_to_try(job, log):
        module, _, name = key.partition(":")
        if has_failed and not name.startswith("."):  # the other uses take no time, and may have the same cause
            break
        log(started=key)
        watch.start_import(key)
        listener.restart_timer()
        for step in job["setups"].get(key, job["setups"].get(module, []))[steps_taken:]:
            take_step(*step)
            steps_taken += 1
        if name.startswith("."):
            event = look_up.event_for(key, job)
            has_failed |= "lacks" in event and key in stop_at
            log(**event)
            continue
        try:
            exec("from {} import {}".format(module, name) if name else "import " + module, {})
        except BaseException as error:
            log(failed=key, **describe(error))
            if key in stop_at:
                break
        else:
            log(worked=key)
    else:
        log(finished=True)
    os._exit(0)  # tearing a framework down takes seconds and proves nothing
