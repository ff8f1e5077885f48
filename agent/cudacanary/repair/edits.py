"""Changes to a project's own files, which a repair shows before it asks, and then writes."""

import difflib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct

from cudacanary.errors import CanaryError
from cudacanary.history.kept.project_files import exact_text
from cudacanary.installers.manifests import with_conda_pins, with_holds
from cudacanary.installers.tools import Pip, pip_or_uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.holds import Style, read_holds
from cudacanary.messages import say
from cudacanary.model.fix import Command
from cudacanary.model.locks import Hold
from cudacanary.system.files.disk import real_path
from cudacanary.system.files.folders import retry_on_sharing_violation
from cudacanary.system.processes.children import run_child


class FileEdit(Struct, frozen=True):
    path: Path
    before: str | None
    """None if the file does not exist yet."""
    after: str

    @classmethod
    def to(cls, path: Path, text: str) -> list[Self]:
        """Return the edit that gives a file this text, unless it has it."""
        return [] if (before := text_of(path)) == text or not (before or text) else [cls(path, before, text)]

    def differences(self) -> Iterator[str]:
        """Yield the lines that go and come, each after a - or a +."""
        lines = difflib.unified_diff((self.before or "").splitlines(), self.after.splitlines(), n=0)
        return (f"{line[0]} {line[1:]}" for line in list(lines)[2:] if line[0] != "@" and line[1:].strip())

    def require_unchanged(self) -> None:
        if text_of(self.path) != self.before:
            raise CanaryError(say("{path} has been changed meanwhile", path=self.path))

    def write(self) -> None:
        """Replace the file in one step. It keeps its permissions, and stays behind any link. Raises CanaryError."""
        target = real_path(self.path)
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            draft.write_bytes(self.after.encode(errors="surrogateescape"))
            if self.before is not None:
                shutil.copymode(target, draft)
            retry_on_sharing_violation(lambda: draft.replace(target))
        except OSError as error:
            raise CanaryError(say("cannot write {path}: {reason}", path=self.path, reason=error.strerror)) from error
        finally:
            draft.unlink(missing_ok=True)


def text_of(path: Path) -> str | None:
    try:
        return exact_text(path)
    except OSError as error:
        raise CanaryError(say("cannot read {path}: {reason}", path=path, reason=error.strerror)) from error


def with_more_holds(inventory: Inventory, new: Iterable[Hold]) -> list[Hold]:
    """Return an environment's holds after these are added, or take the place of older ones on the same packages."""
    return list({hold.name: hold for hold in (*read_holds(inventory.hold_files), *new)}.values())


def holding(inventory: Inventory, holds: Sequence[Hold]) -> tuple[list[FileEdit], list[Command]]:
    """Return what gives an environment without a lock file exactly these holds. Raises CanaryError."""
    edits, commands = [], []
    for file in inventory.hold_files:
        edits += (own := FileEdit.to(file.path, with_holds(file, text_of(file.path) or "", holds)))
        if file.style is Style.CONDA:
            pinned = file.path.with_name("pinned")
            edits += FileEdit.to(pinned, with_conda_pins(text_of(pinned) or "", file.read(), holds))
        if own and file.style is Style.PIP and isinstance(pip := pip_or_uv(inventory), Pip):
            # A URL, because pip splits the setting at spaces.
            named, ours = pips_constraints(pip, inventory), file.path.as_uri()
            setting = (pip.python, "-m", "pip", "config", "--site", "set", "install.constraint")
            commands += [] if ours in named else [Command((*setting, " ".join([*named, ours])))]
    return edits, commands


def pips_constraints(pip: Pip, inventory: Inventory) -> list[str]:
    """Return the constraint files that pip's settings name."""
    for key in ("install.constraint", "global.constraint"):
        done = run_child([pip.python, "-m", "pip", "config", "get", key], 60, variables=inventory.variables)
        if done.status == 0:
            return os.fsdecode(done.stdout).split()
    return []
