"""Run the test command from the settings."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.imports import TEST_KEY, ImportFailure
from cudacanary.probes.imports.interpreter import failure_of
from cudacanary.probes.imports.results import Results
from cudacanary.probes.symptoms import lacks_memory
from cudacanary.sentences import common
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message
from cudacanary.system.children import Finished, run_child
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.host import Variables
from cudacanary.system.orphans import orphans_ended

_FRAME = re.compile(r'(?m)File "(.+)", line \d+, in (\S+)|^(\S+\.py):\d+: ')
# pytest puts an E before it.
_EXCEPTION = re.compile(r"(?m)^(?:E +)?([A-Za-z_][\w.]*(?:Error|Exception)\b.*)")
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")


def run_own_test(command: Sequence[str], seconds: int, inventory: Inventory, variables: Variables) -> Results:
    folder = inventory.project.folder or inventory.host.home(variables)
    if not UNWATCHED.is_folder(folder):
        return _failed(say.NO_PROJECT_FOLDER(folder=folder))
    if not (program := _program(command[0], folder, inventory)):
        return _failed(say.NO_SUCH_PROGRAM(program=command[0]))
    variables = {**variables, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONIOENCODING": "utf-8"}
    flags = python_flags(variables) if program == str(inventory.environment.python) else []
    with orphans_ended():
        done = run_child([program, *flags, *command[1:]], seconds, variables=variables, folder=folder)
    if done.status == 0:
        return Results(worked={TEST_KEY})
    if done.status is None:
        return _failed(done.ending(say.IT()) if done.flooded else say.TEST_HUNG(seconds=seconds))
    failure = _read_failure(done, folder, inventory)
    if done.was_killed or lacks_memory(failure.error):
        return Results(unchecked={TEST_KEY: failure.message})
    return Results(failed={TEST_KEY: failure})


def _program(word: str, folder: Path, inventory: Inventory) -> str | None:
    if word in ("python", "python3"):
        return str(inventory.environment.python)
    path = os.pathsep.join(map(str, inventory.host.folders(inventory.variables, "PATH")))
    return shutil.which(str(folder / os.path.expanduser(word)) if os.path.dirname(word) else word, path=path)


def _failed(why: Message) -> Results:
    return Results(failed={TEST_KEY: ImportFailure(str(why), in_our_words=why)})


def _read_failure(done: Finished, folder: Path, inventory: Inventory) -> ImportFailure:
    output = "\n".join(stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
    ending = done.ending(say.IT())
    if not (errors := _EXCEPTION.findall(output)) or done.crashed:
        said = common.WITH_LAST_WORDS(ending=ending, last_words=done.last_words) if done.last_words else ending
        return ImportFailure(str(said), in_our_words=said)
    error = errors[0 if "was the direct cause" in output else -1].strip()[:500]
    frames = [(str(folder / (file or other)), function) for file, function, other in reversed(_FRAME.findall(output))]
    missing = _NO_MODULE.search(error)
    return failure_of(error, frames, inventory, missing[1] if missing else None)
