"""The Python that the environment was made from is gone. It is checked before any replay, which would need it."""

from pathlib import Path

from cudacanary.inventory.environment.posix_layout import interpreter_tag
from cudacanary.inventory.environment.windows_layout import tag_in
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.culprits import FileRef
from cudacanary.model.finding import Finding, Severity, Step
from cudacanary.model.kinds import Kind
from cudacanary.model.remedies import ReconnectPython
from cudacanary.sentences import packages as say
from cudacanary.sentences.message import Message
from cudacanary.system.disk import real_path


def check_interpreter(inventory: Inventory) -> Finding | None:
    return _on_windows(inventory) if inventory.environment.windows else _on_linux(inventory)


def _on_linux(inventory: Inventory) -> Finding | None:
    environment, disk = inventory.environment, inventory.disk
    python, tag, home = environment.python, environment.tag, environment.config.get("home")
    real = real_path(python)
    if not disk.is_file(real):
        message = say.PYTHON_GONE(tag=tag)
        detail = say.DOES_NOT_EXIST(file=python) if real == python else say.LEADS_NOWHERE(link=python, file=real)
    elif (now := interpreter_tag(python)) and now.rstrip("t") != tag.rstrip("t"):
        message = say.PYTHON_CHANGED(tag=tag, now=now)
        detail = say.LOOKS_ELSEWHERE(link=python, file=real, tag=tag)
    elif home and real.parent == python.parent and not disk.exists(Path(home, "..", "lib")):
        message = say.BASE_PYTHON_GONE(tag=tag)
        detail = say.COPY_NEEDS_LIBRARY(home=home)
    else:
        return None
    return _finding(message, detail, home or real)


def _on_windows(inventory: Inventory) -> Finding | None:
    environment = inventory.environment
    base, tag = environment.base_prefix / "python.exe", environment.tag
    inventory.disk.note(base)
    for path in (environment.python, base):
        # The Microsoft Store's Python is an alias that is listed, but cannot be opened.
        if path.name not in map(str.lower, inventory.disk.names_in(path.parent)):
            return _finding(say.PYTHON_GONE(tag=tag), say.DOES_NOT_EXIST(file=path), base)
    if (now := tag_in(base.parent)) and now != tag:
        return _finding(say.PYTHON_CHANGED(tag=tag, now=now), say.RUNS_ON(file=base), base)
    return None


def _finding(message: Message, detail: Message, culprit: str | Path) -> Finding:
    culprits = (FileRef(str(culprit)),)
    return Finding(
        Kind.PYTHON_MISSING, Severity.ERROR, message, culprits, ReconnectPython(), (detail,), step=Step.IMPORT
    )
