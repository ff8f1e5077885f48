"""Copies of the user's own projects. An installer builds in a project's folder, and writes its lock file there."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import is_isolated
from cudacanary.inventory.packages import BINARY_NAME
from cudacanary.messages import Message, listing, say
from cudacanary.repair.trials.clone import relocated
from cudacanary.system.files.disk import UNWATCHED, real_path

_MANIFESTS = ("pyproject.toml", "uv.lock", "uv.toml", ".python-version")
# Above this it is data or a checkpoint, which no build reads.
_LARGEST_FILE = 64 << 20
_MOST_FILES = 200_000
_DISTRIBUTIONS = (".whl", ".tar.gz", ".zip", ".html")
_NOT_SOURCE = re.compile(r"__pycache__|node_modules|\.pixi|\.cudacanary-.*")
_FILE_URL = re.compile(r"(?<![\w+])file:/[^\s\"'#;\[]*")
_KEYS_OF_PLACES = ("path", "editable", "directory", "virtual", "registry", "url", "find-links")


def is_buildable(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py"))


def path_of_url(text: str) -> str | None:
    return url2pathname(urlsplit(text).path) if text.startswith("file:") else None


class LocalSources:
    """Each copy lies under one root at its original's whole path, so relative paths between them still hold.

    Its methods raise CanaryError and OSError.
    """

    def __init__(self, root: Path, progress: Callable[[Message], None]) -> None:
        self._root, self._progress = root, progress
        self._whole: list[Path] = []
        self._seen: set[Path] = set()

    def spare_file(self, name: str) -> Path:
        """A path for a new file of that name."""
        parent = self._root.with_name("requirements")
        folder = parent / str(len(UNWATCHED.names_in(parent)))
        folder.mkdir(parents=True)
        return folder / name

    def buildable(self, folder: Path) -> Path:
        """The copy of a folder that is going to be built."""
        folder = real_path(folder)
        if not any(map(folder.is_relative_to, self._whole)):
            self._progress(say("copying {folder}, so that nothing is built in it", folder=folder))
            self._copy_tree(folder)
            self._whole.append(folder)
        self._follow(folder, _MANIFESTS)
        return self._place_of(folder)

    def project(self, folder: Path, also: str = "") -> Path:
        """The copy of a project. Of one that is no package, only the files that declare what it needs are copied."""
        folder = real_path(folder)
        settings = _toml(folder / "pyproject.toml")
        is_package = (
            _at(settings, "tool", "uv", "package") or "build-system" in settings or _at(settings, "project", "dynamic")
        )
        if is_package or (folder / "setup.py").is_file():
            self.buildable(folder)
        self._place_of(folder).mkdir(parents=True, exist_ok=True)
        self._follow(folder, (*_MANIFESTS, also))
        return self._place_of(folder)

    def uv_project(self, folder: Path) -> Path:
        """The copy of a project, within a copy of its workspace."""
        for above in real_path(folder).parents:
            if _at(_toml(above / "pyproject.toml"), "tool", "uv", "workspace") is not None:
                self.project(above)
                break
        return self.project(folder)

    def _place_of(self, path: Path) -> Path:
        return self._root.joinpath(re.sub(r"\W", "", path.drive), *path.parts[1:])

    def _follow(self, folder: Path, names: tuple[str, ...]) -> None:
        """Copy these files of a project, and every local thing that they name."""
        for file in (folder / name for name in (*names, "setup.py", "setup.cfg")):
            if file in self._seen or not file.is_file():
                continue
            self._seen.add(file)
            text, settings = file.read_bytes().decode(errors="surrogateescape"), _toml(file)
            for url in set(_FILE_URL.findall(text)):
                if is_buildable(path := Path(path_of_url(url) or "")):
                    text = re.sub(rf"{re.escape(url)}(?![^\s\"'#;\[])", self.buildable(path).as_uri(), text)
            for place in dict.fromkeys(
                _places_in(_at(settings, "tool", "uv") if file.name == "pyproject.toml" else settings)
            ):
                copy = self._bring(folder / place) if os.path.exists(folder / place) else None
                if copy and os.path.isabs(place):
                    for spelling in {place, place.replace("\\", "\\\\")}:
                        text = relocated(text, spelling, copy.as_posix())
            for pattern in _at(settings, "tool", "uv", "workspace", "members") or ():
                for member in filter(is_buildable, folder.glob(pattern) if pattern.strip("./") else ()):
                    self.project(member)
            (copy := self._place_of(file)).unlink(missing_ok=True)
            copy.write_bytes(text.encode(errors="surrogateescape"))

    def _bring(self, path: Path) -> Path:
        """Make something that a project names stand at its place among the copies."""
        real, place = real_path(path), self._place_of(Path(os.path.normpath(path)))
        if is_buildable(real):
            is_own_project = any(file.parent == real for file in self._seen)
            copy = self._place_of(real) if is_own_project else self.buildable(real)
            if not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(copy, target_is_directory=True)
        elif real.is_file():
            _copy_if_absent(real, place)
        else:  # wheels, or an index of them. A link to it would lead a build in one of its folders to the original
            place.mkdir(parents=True, exist_ok=True)
            for file in (*real.glob("*"), *real.glob("*/*")):
                if file.name.endswith(_DISTRIBUTIONS) and file.is_file():
                    _copy_if_absent(file, place / file.relative_to(real))
        return place

    def _copy_tree(self, source: Path) -> None:
        """No link to the original is left, since a build would write through it."""
        files, left_out = [], []
        for folder, subfolders, names in os.walk(source):
            paths = [Path(folder, name) for name in subfolders if not _NOT_SOURCE.fullmatch(name)]
            subfolders[:] = [path.name for path in paths if not is_isolated(path) and path != self._root.parent]
            files += [
                Path(folder),
                *(path for path in paths if path.is_symlink()),
                *(Path(folder, name) for name in names),
            ]
            if len(files) > _MOST_FILES:
                raise CanaryError(
                    say(
                        "{folder} would be built, and has over {limit} files to copy for that",
                        folder=source,
                        limit=f"{_MOST_FILES:,}",
                    )
                )
        for path in files:
            copy, real = self._place_of(path), real_path(path)
            if os.path.lexists(copy):  # a project's own files may have come first
                continue
            if path.is_symlink() and real.is_relative_to(source):
                copy.symlink_to(self._place_of(real), target_is_directory=real.is_dir())
            elif real.is_dir() and not path.is_symlink():
                copy.mkdir(parents=True)
            elif real.is_file() and (real.stat().st_size <= _LARGEST_FILE or _is_for_builds(path)):
                shutil.copy2(real, copy)
            elif real.is_file() or real.is_dir():
                left_out.append(path.relative_to(source))
        if left_out:
            self._progress(
                say(
                    "the copy of {folder} lacks {paths}: a large file, or a link to a folder elsewhere",
                    folder=source,
                    paths=listing(left_out),
                )
            )


def _copy_if_absent(file: Path, copy: Path) -> None:
    if not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def _is_for_builds(path: Path) -> bool:
    return bool(BINARY_NAME.search(path.name)) or path.suffix in (".a", ".lib", ".whl") or ".git" in path.parts


def _toml(file: Path) -> dict[str, Any]:
    return UNWATCHED.toml_of(file, _LARGEST_FILE)


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _places_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _places_in(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _places_in(item, key)
    elif isinstance(value, str) and key in _KEYS_OF_PLACES and "://" not in value:
        yield value
