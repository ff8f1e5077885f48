"""The `rescued` folder, for the last copies of the user's own work: edited files, and builds that no index has.

They lie there under their own names, and cudacanary never deletes them.
"""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.history.kept.manifest import Owner
from cudacanary.history.kept.pool import copy_whole, link_or_copy
from cudacanary.messages import Message, listing, say, say_plural
from cudacanary.system.files.folders import Folders

SMALL_FILE = 1 << 20


class Rescued(Struct, frozen=True):
    """Some files of one package."""

    package: str
    folder: Path
    paths: tuple[str, ...]
    """Relative to the folder, as they were to the environment."""
    is_build: bool
    is_new: bool
    """False where the folder already had these very files."""

    @property
    def message(self) -> Message:
        if self.is_build:
            return say(
                "The files of {package} may exist nowhere else, and are now in {folder}",
                package=self.package,
                folder=self.folder,
            )
        paths = listing(self.folder / path for path in self.paths)
        return say_plural(
            "Your file in {package} is now {paths}",
            "Your files in {package} are now {paths}",
            len(self.paths),
            package=self.package,
            paths=paths,
        )

    def without_those_in(self, prefix: Path) -> Self | None:
        """Take back the rescue of the files that an environment still has. A build stays whole or goes whole."""

        def is_in_place(path: str) -> bool:
            return (prefix / path).is_file() and filecmp.cmp(prefix / path, self.folder / path)

        gone = tuple(path for path in self.paths if not is_in_place(path))
        if self.is_new and not gone:
            shutil.rmtree(self.folder, ignore_errors=True)
        for path in {*self.paths} - {*gone} if self.is_new and gone and not self.is_build else ():
            (self.folder / path).unlink()
        return replace(self, paths=gone) if gone else None


def rescue(folders: Folders, package: Owner | str, files: Mapping[str, str], *, is_build: bool = False) -> Rescued:
    """Put files in a folder named after their package. `files` says where each path's content is. Raises OSError."""
    label = re.sub(r"[^\w.+]+", "-", str(package)).strip(".")
    for number in itertools.count(1):
        folder = folders.rescued / (label if number == 1 else f"{label}_{number}")
        if not folder.exists():
            break
        if all((folder / path).is_file() and filecmp.cmp(folder / path, file, False) for path, file in files.items()):
            return Rescued(str(package), folder, tuple(files), is_build, is_new=False)
    for path, file in files.items():
        os.makedirs((folder / path).parent, exist_ok=True)
        # A small file is copied, since the next edit would go through a link. Builds and weights can take gigabytes.
        keep = link_or_copy if is_build or os.path.getsize(file) > SMALL_FILE else copy_whole
        keep(file, folder / path)
    return Rescued(str(package), folder, tuple(files), is_build, is_new=True)
