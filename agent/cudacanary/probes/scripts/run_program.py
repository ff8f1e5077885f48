"""Run one of the user's programs, and log what it imports, reads, prints and writes, and how far it gets.

    run_program.py LOG JOB

JOB is a JSON file with the fields of `Job` in probes/smoke/running.py. The program may be killed at any moment, so
everything is logged as it happens. This file must run on Python 3.5 with no other package. Before 3.8 there are no
audit hooks, so it does not see which files are opened.
"""

import _thread
import builtins
import contextlib
import ctypes
import faulthandler
import json
import linecache
import os
import random
import runpy
import subprocess
import sys
import time
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, Iterable, List, Optional, Set, Tuple  # noqa: F401

MOST_VALUES, LONGEST_VALUE, MOST_FILES = 50, 2000, 500
WATCH_EVERY_S = 0.25
SEEDERS = {
    "numpy.random": lambda module, seed: module.seed(seed),
    "torch": lambda module, seed: module.manual_seed(seed),
    "tensorflow": lambda module, seed: module.random.set_seed(seed),
}  # type: Dict[str, Callable[[Any, int], object]]
STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn")
# These start a new Python without any of those events.
STARTS_WORKERS = ("multiprocessing.popen_spawn", "multiprocessing.popen_forkserver")
STANDARD_LIBRARY = os.path.dirname(os.__file__)


class Observer:
    def __init__(self, log: str, job: "Dict[str, Any]") -> None:
        self.file, self.job, self.process = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), job, os.getpid()
        self.modules = set()  # type: Set[str]
        self.opened = set()  # type: Set[str]
        self.printed = {}  # type: Dict[str, int]

    def log(self, **event: "Any") -> None:
        with contextlib.suppress(OSError):  # a daemon closes every file
            os.write(self.file, (json.dumps(event) + "\n").encode())

    def in_project(self, path: str) -> "Optional[str]":
        """Return the path of a project file from the project's folder, or None for any other file."""
        if "-packages" in path or path.startswith((sys.prefix + os.sep, "<")):
            return None
        path = os.path.abspath(path)
        roots = [root for root in (self.job["mirror"], self.job["project"]) if path.startswith(root + os.sep)]
        return path[len(roots[0]) + 1 :].replace(os.sep, "/") if roots else None

    def position(self, frames: "Iterable[Tuple[types.FrameType, int]]") -> "List[Tuple[str, int]]":
        places = ((self.in_project(frame.f_code.co_filename), line) for frame, line in frames)
        return [(name, line or 0) for name, line in places if name]

    def own_caller(self, frame: "Optional[types.FrameType]") -> "Optional[types.FrameType]":
        """Return the frame of the project's code that made a call, directly or through Python's own library."""
        while frame and is_standard(frame.f_code.co_filename):
            frame = frame.f_back
        return frame if frame and self.in_project(frame.f_code.co_filename) else None

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        """An import hook that logs each module, and seeds the generators of those that have one."""
        if name in self.modules:
            return None
        if path is None:
            self.log(sought=name)
        elif name.startswith(STARTS_WORKERS):
            self.log(started_python=True)
        if name not in SEEDERS:
            self.modules.add(name)
            return None
        specs = (
            each.find_spec(name, path) for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        spec = next(filter(None, specs), None)  # type: Any
        execute = getattr(getattr(spec, "loader", None), "exec_module", None)

        def execute_and_seed(module: types.ModuleType) -> None:
            execute(module)  # type: ignore[misc]
            with contextlib.suppress(Exception):
                SEEDERS[module.__name__](module, self.job["seed"])

        if execute:
            spec.loader.exec_module = execute_and_seed
        return spec

    def on_event(self, event: str, arguments: "Tuple[Any, ...]") -> None:
        if event == "open" and not isinstance(arguments[0], int) and len(self.opened) < MOST_FILES:
            name = self.in_project(os.fsdecode(arguments[0]))
            if name and name not in self.opened and "__pycache__" not in name:
                self.opened.add(name)
                if not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                    self.log(read=name)
                elif self.own_caller(sys._getframe(1)):
                    self.log(wrote=name)
        elif event in STARTS_A_PROGRAM and any(word in str(arguments[:2]) for word in ("python", sys.prefix)):
            self.log(started_python=True)

    def watch_output(self) -> None:
        write = sys.stdout.write

        def write_and_log(text: str) -> int:
            frame = self.own_caller(sys._getframe(1)) if os.getpid() == self.process else None
            if frame and isinstance(text, str):
                self.log_printed(frame, text)
            return write(text)

        sys.stdout.write = write_and_log  # type: ignore[method-assign]

    def log_printed(self, frame: types.FrameType, text: str) -> None:
        file, line = frame.f_code.co_filename, frame.f_lineno
        source = "{}:{}".format(self.in_project(file), line)
        if source not in self.printed and len(self.printed) < MOST_VALUES:
            self.printed[source] = LONGEST_VALUE if "version" in linecache.getline(file, line).lower() else 0
        room = LONGEST_VALUE - self.printed.get(source, LONGEST_VALUE)
        if room > 0:
            self.printed[source] += len(text)
            self.log(printed=source, text=text[:room])

    def watch(self, thread: int) -> None:
        """Log where the main thread is whenever that changes, and the first use of the GPU."""
        started, last, has_used_gpu = time.monotonic(), None, False
        while True:
            time.sleep(WATCH_EVERY_S)
            if not has_used_gpu and uses_gpu():
                has_used_gpu = True
                self.log(gpu_after=time.monotonic() - started)
            frames = list(traceback.walk_stack(sys._current_frames().get(thread)))[::-1]
            now = self.position(frames), any("importlib._bootstrap" in f.f_code.co_filename for f, _ in frames)
            if now != last:
                last = now
                self.log(position=now[0], importing=now[1])


def is_standard(file: str) -> bool:
    return (file.startswith(STANDARD_LIBRARY) and "-packages" not in file) or file == __file__


def uses_gpu() -> bool:
    """Return whether this process has a CUDA context. Asking neither loads nor starts the driver."""
    try:
        if sys.platform == "win32":
            if not ctypes.WinDLL("kernel32").GetModuleHandleW("nvcuda.dll"):
                return False
            driver = ctypes.WinDLL("nvcuda.dll")
        else:
            with open("/proc/self/maps", "rb") as maps:  # dlopen would wait for a library that is being loaded
                if b"/libcuda.so" not in maps.read():
                    return False
            driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
        device, flags, is_active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
        status = driver.cuDeviceGet(ctypes.byref(device), 0)
        status = status or driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(is_active))
    except (OSError, AttributeError):
        return False
    return status == 0 and bool(is_active.value)


def run_notebook(path: str, code: str) -> None:
    linecache.cache[path] = (len(code), None, code.splitlines(True), path)
    sys.modules["__main__"] = module = types.ModuleType("__main__")
    vars(builtins).setdefault("display", lambda *values, **options: None)
    exec(compile(code, path, "exec"), vars(module))


def run(job: "Dict[str, Any]") -> None:
    kind, (target, *arguments) = job["kind"], job["words"]
    sys.argv[:] = [target] + arguments
    # An editable install leads to the real project, where nothing can be written.
    real, mirror = job["project"] + os.sep, job["mirror"] + os.sep
    is_own = [(each + os.sep).startswith(real) and not each.startswith(sys.prefix) for each in sys.path]
    sys.path[:] = [os.path.join(mirror, each[len(real) :]) if own else each for each, own in zip(sys.path, is_own)]
    sys.path.insert(0, os.path.dirname(os.path.abspath(target)) if kind == "script" else os.getcwd())
    if kind == "script":
        runpy.run_path(os.path.abspath(target), run_name="__main__")
    elif kind == "module":
        sys.path.append(os.path.join(mirror, "src"))
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    elif kind == "notebook":
        run_notebook(os.path.abspath(target), job["code"])
    else:
        sys.exit(subprocess.call(sys.argv))


def errors_behind(error: BaseException) -> "List[str]":
    """Return the types and messages of every error that led to this one, including those that were handled."""
    chain = [error]
    for each in chain:
        chain += [earlier for earlier in (each.__cause__, each.__context__) if earlier and earlier not in chain]
    return ["{}: {}".format(type(each).__name__, each)[:2000] for each in chain]


def main(describe: "Callable[[BaseException], Dict[str, Any]]", log: str, job_file: str) -> None:
    with open(job_file) as file:
        job = json.load(file)
    observer, started = Observer(log, job), time.monotonic()
    faulthandler.enable()
    random.seed(job["seed"])
    sys.meta_path.insert(0, observer)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(observer.on_event)
    observer.watch_output()
    _thread.start_new_thread(observer.watch, (_thread.get_ident(),))
    observer.log(started=True)
    if job["kind"] == "other":  # a shell script may start Python
        observer.log(started_python=True)
    try:
        run(job)
    except BaseException as error:
        if os.getpid() == observer.process:
            observer.log(position=observer.position(traceback.walk_tb(error.__traceback__)), importing=False)
            observer.log(behind=errors_behind(error), **({} if isinstance(error, SystemExit) else describe(error)))
        raise
    finally:
        if uses_gpu():
            observer.log(gpu_after=time.monotonic() - started)
