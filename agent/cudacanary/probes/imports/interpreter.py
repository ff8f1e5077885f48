"""Run the imports or the user's test command in the environment, and read what happened."""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import masked
from cudacanary.messages import Message, say, verbatim
from cudacanary.model.imports import TEST_KEY, ImportFailure, Setup
from cudacanary.probes.imports.results import Results
from cudacanary.probes.script_run import run_script, why_guarded
from cudacanary.probes.session import ProbeSession
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, orphans_ended, run_child
from cudacanary.tracebacks.chains import Frame, chain_from_record, chains_in
from cudacanary.tracebacks.reading import exception_in, frames_of
from cudacanary.tracebacks.wording import has_symptom

# An import hangs once it has asked for no new module for this long. One library from a network disk takes less.
IMPORT_LIMIT_S, _RUN_LIMIT_S = 60, 600
_COMPILERS = re.compile(r"cpp_extension|distutils|setuptools")
_UNATTENDED = {
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "YOLO_OFFLINE": "true",
    "WANDB_MODE": "disabled",
    "DO_NOT_TRACK": "1",
    "MPLBACKEND": "Agg",
    "QT_QPA_PLATFORM": "offscreen",
}
_OUTPUT_READ = 1 << 19
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


# MERGED Run scripts/try_imports.py once, and read its log.
class Job(Struct, frozen=True):
    keys: Sequence[str]
    stop_at: Sequence[str] = ()
    """The keys whose failure ends the run."""
    lazy: Sequence[str] = ()
    """The modules whose lazy names to try afterwards."""
    known: Sequence[str] = ()
    """The keys that have worked."""
    done: Sequence[str] = ()
    """The keys of the names that an earlier run has tried."""
    setups: Mapping[str, Setup] = field(default_factory=dict)
    """What to prepare before a key or a module. Each of them is the start of the longest."""
    seconds: float | None = None
    """A limit other than the usual one."""
    framework: str | None = None
    """The module at whose import the run ends, unless one of the `rivals` is loaded by then."""
    rivals: Sequence[str] = ()
    """The paths of DLLs."""
    searched: Sequence[str] = ()
    """The names among them that the framework leaves to Python's search."""


class Run(Struct, frozen=True):
    results: Results
    ended_at: str | None
    """The key at which it stopped or died, or None where it got through or never began."""
    rivals: dict[str, str | None]
    """Those that were loaded before the framework, each with the key of the import that did it."""
    has_hung: bool = False


def run_job(job: Job, session: ProbeSession, variables: Variables) -> Run:
    inventory, variables = session.inventory, {**variables, **_UNATTENDED}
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
            case {"failed": key}:
                _add_failure(results, key, event, inventory, has_worked=key in job.known)
            case {"rivals": loaded}:
                rivals = loaded
            case {"finished": True}:
                last = None
    if not events:
        results.unchecked = dict.fromkeys(job.keys, done.ending("Python"))
    elif last and last not in results.tried:
        _add_death(results, last, done, inventory, has_worked=last in job.known)
    return Run(results, last, rivals, _has_hung(done))


def _add_failure(results: Results, key: str, event: dict[str, Any], inventory: Inventory, *, has_worked: bool) -> None:
    root, *others = chain = chain_from_record(event["error"])
    error, more = (masked(text)[:500] for text in (root.in_one_line, others[-1].in_one_line if others else ""))
    if (reason := why_guarded(event)) and has_worked and event["guarded"][0] == "write":  # it may hide a regression
        results.unchecked[key] = reason
    elif reason := reason or _why_unlike_a_run(error, inventory):
        results.left_out[key] = reason
    elif has_symptom(error, "out-of-memory"):
        results.unchecked[key] = verbatim(error)
    else:
        frames = [*([Frame(root.file, None, None)] if root.file else []), *frames_of(chain)]
        results.failed[key] = failure_of(error, frames, inventory, root.missing, more)


def _why_unlike_a_run(error: str, inventory: Inventory) -> Message | None:
    """Why the project would not get an error that the test has got."""
    if error.startswith("EOFError: EOF when reading a line"):
        return say("it waits for an answer from the keyboard")
    missed = re.search(r"(?:No module named|cannot import name|has no attribute) '([\w.]+)'", error)
    if missed and missed[1] in inventory.project.supplied_names:
        return say("it lacks {name}, which your code supplies before the import", name=missed[1])
    return None


def _has_hung(done: Finished) -> bool:
    return done.status == 1 and b"Timeout (" in done.stderr


def _add_death(results: Results, key: str, done: Finished, inventory: Inventory, *, has_worked: bool) -> None:
    output = done.stderr.decode(errors="replace")
    if done.was_killed or done.status is None:
        results.unchecked[key] = done.ending("Python")
    elif _has_hung(done):
        _, frames = chains_in(output.rpartition("Timeout (")[2].rpartition("\nThread 0x")[2])  # the main thread's
        if has_worked and not any(_COMPILERS.search(frame.path) for frame in frames):
            results.failed[key] = replace(
                failure_of(str(say("the import hangs")), frames, inventory), in_our_words=say("the import hangs")
            )
        else:
            results.unchecked[key] = say("The import hung.")
    else:
        said, _, dump = output.partition("Fatal Python error")
        last_words = "".join(said.strip().splitlines()[-1:])[:500]
        _, frames = chains_in(dump or output)  # faulthandler prints the innermost first
        ending = done.ending("Python")
        results.failed[key] = replace(failure_of(str(ending), frames, inventory, more=last_words), in_our_words=ending)


def failure_of(
    error: str, frames: Sequence[Frame], inventory: Inventory, missing: str | None = None, more: str = ""
) -> ImportFailure:
    """An error with the installed modules that it passed through. `frames` has the innermost first."""
    names = {file: inventory.modules.name_of(file) for file in dict.fromkeys(frame.path for frame in frames)}
    installed = {file: name for file, name in names.items() if name}
    under_way = (installed[each.path] for each in frames if each.function == "<module>" and each.path in installed)
    modules, raised_in = tuple(dict.fromkeys(installed.values())), next(iter(installed), None)
    if raised_in:  # Python adds it to "cannot import name", and a title has no room for it
        error = error.replace(f" ({raised_in})", "")
    return ImportFailure(error, modules, tuple(dict.fromkeys(under_way)), missing, raised_in, more)


# MERGED Run the test command from the settings.
def run_own_test(command: Sequence[str], seconds: int, inventory: Inventory, variables: Variables) -> Results:
    folder = inventory.project.folder or inventory.host.home(variables)
    if not UNWATCHED.is_folder(folder):
        return _failed(say("its project {folder} does not exist", folder=folder))
    if not (program := _program(command[0], folder, inventory)):
        return _failed(say("there is no program {program}", program=command[0]))
    variables = {**variables, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"}
    flags = python_flags(variables) if program == str(inventory.environment.python) else []
    with orphans_ended():
        done = run_child([program, *flags, *command[1:]], seconds, variables=variables, folder=folder)
    if done.status == 0:
        return Results(worked={TEST_KEY})
    if done.status is None:
        return _failed(
            done.ending(say("it"))
            if done.flooded
            else say("it had not ended after {seconds} s; `test_seconds` allows it longer", seconds=seconds)
        )
    failure = _failure(done, folder, inventory)
    if done.was_killed or has_symptom(failure.error, "out-of-memory"):
        return Results(unchecked={TEST_KEY: failure.message})
    return Results(failed={TEST_KEY: failure})


def _program(word: str, folder: Path, inventory: Inventory) -> str | None:
    if word in ("python", "python3"):
        return str(inventory.environment.python)
    path = os.pathsep.join(map(str, inventory.host.folders(inventory.variables, "PATH")))
    return shutil.which(str(folder / os.path.expanduser(word)) if os.path.dirname(word) else word, path=path)


def _failed(why: Message) -> Results:
    return Results(failed={TEST_KEY: ImportFailure(str(why), in_our_words=why)})


def _failure(done: Finished, folder: Path, inventory: Inventory) -> ImportFailure:
    found = exception_in(
        "\n".join(each[-_OUTPUT_READ:].decode(errors="replace") for each in (done.stdout, done.stderr))
    )
    if not found or done.crashed:
        ending = done.ending(say("it"))
        said = say("{ending}: {last_words}", ending=ending, last_words=done.last_words) if done.last_words else ending
        return ImportFailure(str(said), in_our_words=said)
    error, missing = masked(found[0].headline)[:500], _NO_MODULE.search(found[0].headline)
    frames = [replace(frame, path=str(folder / frame.path)) for frame in found[1]]
    return failure_of(error, frames, inventory, missing[1] if missing else None)
