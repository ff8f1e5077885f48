"""Run scripts/try_imports.py once, and read its log."""

import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.codec import to_json
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import masked
from cudacanary.model.imports import ImportFailure, Setup
from cudacanary.probes.guard import why_guarded
from cudacanary.probes.imports.results import Results
from cudacanary.probes.script_run import run_script
from cudacanary.probes.session import ProbeSession
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message, verbatim
from cudacanary.system.children import Finished
from cudacanary.system.host import Variables
from cudacanary.tracebacks.chains import Frame, chain_from_record, chains_in
from cudacanary.tracebacks.reading import frames_of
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
        return say.WANTS_THE_KEYBOARD()
    missed = re.search(r"(?:No module named|cannot import name|has no attribute) '([\w.]+)'", error)
    if missed and missed[1] in inventory.project.supplied_names:
        return say.SUPPLIED_BY_PROJECT(name=missed[1])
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
            results.failed[key] = replace(failure_of(str(say.HANGS()), frames, inventory), in_our_words=say.HANGS())
        else:
            results.unchecked[key] = say.IMPORT_HUNG()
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
