"""The `rescued` folder, for the last copies of the user's own work: edited files, and builds that no index has.

The files keep their names there, and cudacanary never deletes them.
"""

import contextlib
import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import Owner
from cudacanary.history.kept.pool import copy_whole, link_or_copy
from cudacanary.messages import Message, Sentence, listing, say, say_plural
from cudacanary.system.files.folders import Folders

SMALL_FILE = 1 << 20


class Rescued(Struct, frozen=True):
    """Files of one package that were copied to the `rescued` folder."""

    package: str
    folder: Path
    paths: tuple[str, ...]
    """Relative to `folder`, and the same as they were relative to the environment."""
    is_build: bool
    is_new: bool
    """False if the folder already had identical files."""

    @property
    def message(self) -> Message:
        if self.is_build:
            moved = Sentence("The files of {package} may exist nowhere else, and are now in {folder}")
            return moved(package=self.package, folder=self.folder)
        return say_plural(
            "Your file in {package} is now {paths}",
            "Your files in {package} are now {paths}",
            len(self.paths),
            package=self.package,
            paths=listing(self.folder / path for path in self.paths),
        )

    def drop_unneeded_copies(self, prefix: Path) -> Self | None:
        """Delete the copies of files that are still in the environment. A build is kept or deleted as a whole."""

        def is_in_place(path: str) -> bool:
            return (prefix / path).is_file() and filecmp.cmp(prefix / path, self.folder / path)

        gone = tuple(path for path in self.paths if not is_in_place(path))
        if self.is_new and not gone:
            shutil.rmtree(self.folder, ignore_errors=True)
        for path in {*self.paths} - {*gone} if self.is_new and gone and not self.is_build else ():
            (self.folder / path).unlink()
        return replace(self, paths=gone) if gone else None


def rescue(folders: Folders, package: Owner | str, files: Mapping[str, str], *, is_build: bool = False) -> Rescued:
    """Copy files to a folder named after their package. `files` maps each path to its source. Raises OSError."""
    label = re.sub(r"[^\w.+]+", "-", str(package)).strip(".")
    for number in itertools.count(1):
        folder = folders.rescued / (label if number == 1 else f"{label}_{number}")
        if not folder.exists():
            break
        if all((folder / path).is_file() and filecmp.cmp(folder / path, file, False) for path, file in files.items()):
            return Rescued(str(package), folder, tuple(files), is_build, is_new=False)
    for path, file in files.items():
        os.makedirs((folder / path).parent, exist_ok=True)
        # Copy small files, since a later edit would change a link too. Builds and weights can take gigabytes.
        keep = link_or_copy if is_build or os.path.getsize(file) > SMALL_FILE else copy_whole
        keep(file, folder / path)
    return Rescued(str(package), folder, tuple(files), is_build, is_new=True)


@contextlib.contextmanager
def raising_cannot_keep(default_path: Path | None = None) -> Iterator[None]:
    """Turn an OSError into a CanaryError that names the file which could not be kept."""
    try:
        yield
    except OSError as error:
        path = error.filename or default_path
        raise CanaryError(say("cannot keep {path}: {reason}", path=path, reason=error.strerror)) from error
