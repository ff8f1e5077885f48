"""Run the test command from the settings."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.masking import masked
from cudacanary.model.imports import TEST_KEY, ImportFailure
from cudacanary.probes.imports.interpreter import failure_of
from cudacanary.probes.imports.results import Results
from cudacanary.sentences import common
from cudacanary.sentences import imports as say
from cudacanary.sentences.message import Message
from cudacanary.system.children import Finished, run_child
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.host import Variables
from cudacanary.system.orphans import orphans_ended
from cudacanary.tracebacks.reading import exception_in
from cudacanary.tracebacks.wording import has_symptom

_OUTPUT_READ = 1 << 19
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
        ending = done.ending(say.IT())
        said = common.WITH_LAST_WORDS(ending=ending, last_words=done.last_words) if done.last_words else ending
        return ImportFailure(str(said), in_our_words=said)
    error, missing = masked(found[0].headline)[:500], _NO_MODULE.search(found[0].headline)
    frames = [replace(frame, path=str(folder / frame.path)) for frame in found[1]]
    return failure_of(error, frames, inventory, missing[1] if missing else None)
