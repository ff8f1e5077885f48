"""Run the imports or the user's test command in the environment, and read what happened."""

import os
import re
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.failure import ImportFailure, Lack
from cudacanary.model.imports import TEST_KEY, Setup, is_use
from cudacanary.probes.script_run import UNATTENDED, run_script, why_guarded
from cudacanary.probes.session import ProbeSession
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, killing_orphans, run_child
from cudacanary.tracebacks.chains import Frame, chain_from_record, chains_in
from cudacanary.tracebacks.reading import exception_in, frames_of, has_symptom

# An import counts as hung after this long without a new module. Even on a network disk, one library loads faster.
IMPORT_LIMIT_S, _RUN_LIMIT_S = 60, 600
_COMPILERS = re.compile(r"cpp_extension|distutils|setuptools")
_OUTPUT_READ = 1 << 19
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


class Results(Struct):
    """Results by import key. An import that was tried is in exactly one of the first five fields."""

    worked: set[str] = field(default_factory=set)
    failed: dict[str, ImportFailure] = field(default_factory=dict)
    unchecked: dict[str, Message] = field(default_factory=dict)
    """The imports that gave no answer, each with the reason."""
    left_out: dict[str, Message] = field(default_factory=dict)
    """The imports that cannot be tested faithfully, each with the reason, such as a write to the user's files."""
    unsure: set[str] = field(default_factory=set)
    """The uses that give no verdict. Nothing is said about them."""
    hints: dict[str, str] = field(default_factory=dict)
    sought: set[str] = field(default_factory=set)
    """The top-level modules that the imports requested."""
    listed: set[str] = field(default_factory=set)
    """The modules whose lazy names have all been handled."""

    @property
    def tried(self) -> set[str]:
        return {*self.worked, *self.failed, *self.unchecked, *self.left_out, *self.unsure}

    def fails_in(self, key: str, modules: Collection[str]) -> bool:
        """Check whether a failed import is one of these modules, or failed while importing one of them."""
        return any(module in modules for module in (key, *self.failed[key].under_way))

    def forget(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self.worked.discard(key)
            self.unsure.discard(key)
            self.failed.pop(key, None)
            self.unchecked.pop(key, None)
            self.left_out.pop(key, None)

    def update(self, later: "Results") -> None:
        self.forget(later.tried)
        self.worked |= later.worked
        self.failed |= later.failed
        self.unchecked |= later.unchecked
        self.left_out |= later.left_out
        self.unsure |= later.unsure
        self.hints |= later.hints
        self.sought |= later.sought
        self.listed |= later.listed


class Job(Struct, frozen=True):
    """The input for one run of scripts/try_imports.py."""

    keys: Sequence[str]
    stop_at: Sequence[str] = ()
    """The keys whose failure ends the run."""
    lazy: Sequence[str] = ()
    """The modules whose lazy names to try afterwards."""
    known: Sequence[str] = ()
    """The keys that have worked before."""
    done: Sequence[str] = ()
    """The keys of the names that an earlier run has tried."""
    setups: Mapping[str, Setup] = field(default_factory=dict)
    """The setup steps for each key or module. Every setup is a prefix of the longest."""
    hints: Mapping[str, str] = field(default_factory=dict)
    """The new names that earlier releases gave for deprecated uses."""
    called: Collection[str] = ()
    """The names of the methods that the project may call."""
    overridden: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The methods that the project overrides, by the key of their class."""
    seconds: float | None = None
    """The time limit for an import, in place of `IMPORT_LIMIT_S`."""
    framework: str | None = None
    """The module at whose import the run ends, unless one of the `rivals` is loaded by then."""
    rivals: Sequence[str] = ()
    """The paths of other packages' DLLs that have the same name as one of the framework's."""
    searched: Sequence[str] = ()
    """The names of those DLLs that the framework loads through Python's DLL search path."""


class Run(Struct, frozen=True):
    results: Results
    ended_at: str | None
    """The key at which the run stopped or crashed, or None if it finished or never started."""
    rivals: dict[str, str | None]
    """The `Job.rivals` that were loaded before the framework, each with the key of the import that loaded it."""
    has_hung: bool = False


def run_job(job: Job, session: ProbeSession, variables: Variables) -> Run:
    inventory, variables = session.inventory, {**variables, **UNATTENDED}
    python, job = inventory.environment.python, replace(job, seconds=job.seconds or IMPORT_LIMIT_S)
    events, done = run_script("try_imports.py", [], python, variables, session.guard, _RUN_LIMIT_S, to_json(job))
    results, last, rivals = Results(), None, {}
    for event in events:
        match event:
            case {"sought": module} if module not in sys.stdlib_module_names:
                results.sought.add(module)
            case {"listed": module}:
                results.listed.add(module)
            case {"started": key}:
                last = key
            case {"worked": key}:
                results.worked.add(key)
                results.hints |= {key: event["hint"]} if event.get("hint") else {}
            case {"unsure": key}:
                results.unsure.add(key)
            case {"lacks": key, "lack": lack}:
                results.failed[key] = _failure_of_use(lack)
            case {"failed": key}:
                _add_failure(results, key, event, inventory, has_worked=key in job.known)
            case {"rivals": loaded}:
                rivals = loaded
            case {"finished": True}:
                last = None
    if not events:
        results.unchecked = dict.fromkeys(job.keys, done.ending("Python"))
    elif last and is_use(last) and last not in results.tried:
        results.unsure.add(last)
    elif last and last not in results.tried:
        _add_crash(results, last, done, inventory, has_worked=last in job.known)
    return Run(results, last, rivals, _has_hung(done))


def failure_of(
    error: str, frames: Sequence[Frame], inventory: Inventory, missing: str | None = None, more: str = ""
) -> ImportFailure:
    """Build a failure that lists the installed modules in its traceback. `frames` has the innermost first."""
    names = {file: inventory.modules.name_of(file) for file in dict.fromkeys(frame.path for frame in frames)}
    installed = {file: name for file, name in names.items() if name}
    under_way = (installed[each.path] for each in frames if each.function == "<module>" and each.path in installed)
    modules, raised_in = tuple(dict.fromkeys(installed.values())), next(iter(installed), None)
    if raised_in:  # Python adds it to "cannot import name", and a title has no room for it
        error = error.replace(f" ({raised_in})", "")
    return ImportFailure(error, modules, tuple(dict.fromkeys(under_way)), missing, raised_in, more)


def run_own_test(command: Sequence[str], seconds: int, inventory: Inventory, variables: Variables) -> Results:
    folder = inventory.project.folder or inventory.host.home(variables)
    if not UNWATCHED.is_folder(folder):
        return _failed(say("its project {folder} does not exist", folder=folder))
    if not (program := find_program(command[0], folder, inventory)):
        return _failed(say("there is no program {program}", program=command[0]))
    variables = {**variables, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"}
    flags = python_flags(variables) if program == str(inventory.environment.python) else []
    with killing_orphans():
        done = run_child([program, *flags, *command[1:]], seconds, variables=variables, folder=folder)
    if done.status == 0:
        return Results(worked={TEST_KEY})
    if done.status is None:
        timed_out = say("it had not ended after {seconds} s; `test_seconds` allows it longer", seconds=seconds)
        return _failed(done.ending(say("it")) if done.flooded else timed_out)
    failure = failure_in_output(done, folder, inventory)
    if done.was_killed or has_symptom(failure.error, "out-of-memory"):
        return Results(unchecked={TEST_KEY: failure.message})
    return Results(failed={TEST_KEY: failure})


def _add_failure(results: Results, key: str, event: dict[str, Any], inventory: Inventory, *, has_worked: bool) -> None:
    root, *others = chain = chain_from_record(event["error"])
    error, more = (masked(text)[:500] for text in (root.in_one_line, others[-1].in_one_line if others else ""))
    if (reason := why_guarded(event)) and has_worked and event["guarded"][0] == "write":  # it may hide a regression
        results.unchecked[key] = reason
    elif reason := reason or _why_only_in_test(error, inventory):
        results.left_out[key] = reason
    elif has_symptom(error, "out-of-memory"):
        results.unchecked[key] = verbatim(error)
    else:
        frames = [*([Frame(root.file, None, None)] if root.file else []), *frames_of(chain)]
        results.failed[key] = failure_of(error, frames, inventory, root.missing, more)


def _failure_of_use(event: dict[str, Any]) -> ImportFailure:
    said = masked(" ".join(event["said"].split()))[:500]
    lack = Lack(event["kind"], event["name"], event["new_name"], said)
    return ImportFailure(f"{lack.kind} {lack.name}", tuple(filter(None, [event["module"]])), lack=lack)


def _why_only_in_test(error: str, inventory: Inventory) -> Message | None:
    """Return why only the test gets this error and the project would not, or None if both would."""
    if error.startswith("EOFError: EOF when reading a line"):
        return say("it waits for an answer from the keyboard")
    missed = re.search(r"(?:No module named|cannot import name|has no attribute) '([\w.]+)'", error)
    if missed and missed[1] in inventory.project.supplied_names:
        return say("it lacks {name}, which your code supplies before the import", name=missed[1])
    return None


def _has_hung(done: Finished) -> bool:
    return done.status == 1 and b"Timeout (" in done.stderr


def _add_crash(results: Results, key: str, done: Finished, inventory: Inventory, *, has_worked: bool) -> None:
    output = done.stderr.decode(errors="replace")
    if done.was_killed or done.status is None:
        results.unchecked[key] = done.ending("Python")
    elif _has_hung(done):
        _, frames = chains_in(output.rpartition("Timeout (")[2].rpartition("\nThread 0x")[2])  # the main thread's
        if has_worked and not any(_COMPILERS.search(frame.path) for frame in frames):
            hangs = say("the import hangs")
            results.failed[key] = replace(failure_of(str(hangs), frames, inventory), in_our_words=hangs)
        else:
            results.unchecked[key] = say("The import hung.")
    else:
        said, _, dump = output.partition("Fatal Python error")
        last_words = "".join(said.strip().splitlines()[-1:])[:500]
        _, frames = chains_in(dump or output)  # faulthandler prints the innermost first
        ending = done.ending("Python")
        results.failed[key] = replace(failure_of(str(ending), frames, inventory, more=last_words), in_our_words=ending)


def runs_environments_python(command: Sequence[str], inventory: Inventory) -> bool:
    """Return whether a test certainly runs in this environment. A script or `uv run` may choose another."""
    program = find_program(command[0], inventory.project.folder or Path(), inventory)
    python, prefix = inventory.environment.python, inventory.environment.prefix
    return program == str(python) or f"{prefix}{os.sep}" in UNWATCHED.text_of(Path(program or ""), 500)


def find_program(word: str, folder: Path, inventory: Inventory) -> str | None:
    if word in ("python", "python3"):
        return str(inventory.environment.python)
    path = os.pathsep.join(map(str, inventory.host.folders(inventory.variables, "PATH")))
    return shutil.which(str(folder / os.path.expanduser(word)) if os.path.dirname(word) else word, path=path)


def _failed(why: Message) -> Results:
    return Results(failed={TEST_KEY: ImportFailure(str(why), in_our_words=why)})


def failure_in_output(done: Finished, folder: Path, inventory: Inventory) -> ImportFailure:
    output = "\n".join(each[-_OUTPUT_READ:].decode(errors="replace") for each in (done.stdout, done.stderr))
    found = exception_in(output)
    if not found or done.crashed:
        ending = done.ending(say("it"))
        said = say("{ending}: {last_words}", ending=ending, last_words=done.last_words) if done.last_words else ending
        return ImportFailure(str(said), in_our_words=said)
    error, missing = masked(found[0].headline)[:500], _NO_MODULE.search(found[0].headline)
    frames = [replace(frame, path=str(folder / frame.path)) for frame in found[1]]
    paths = (real_path(frame.path) for frame in frames)
    own = (path for path in paths if path.is_relative_to(real_path(folder)))
    files = tuple(dict.fromkeys(str(path) for path in own if not path.is_relative_to(inventory.environment.prefix)))
    return replace(failure_of(error, frames, inventory, missing[1] if missing else None), files=files)
