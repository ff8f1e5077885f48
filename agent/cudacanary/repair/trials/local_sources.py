"""Copy the local folders that an install would build, and point its arguments and requirement files at the copies."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import is_isolated
from cudacanary.inventory.project.lock import Manager
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.repair.trials.clone import relocated
from cudacanary.system.files.disk import BINARY_NAME, UNWATCHED, real_path
from cudacanary.system.host import Variables
from cudacanary.text import decoded

_MANIFESTS = (
    *("pyproject.toml", ".python-version", ".pixi/config.toml"),
    *(f"{manager}.{ending}" for manager in Manager for ending in ("lock", "toml")),
)
# A larger file is data or a checkpoint, which no build reads.
_LARGEST_FILE = 64 << 20
_MOST_FILES = 200_000
_DISTRIBUTIONS = (".whl", ".tar.gz", ".zip", ".html")
_NOT_SOURCE = re.compile(r"__pycache__|node_modules|\.pixi|\.cudacanary-.*")
_FILE_URL = re.compile(r"(?<![\w+])file:/[^\s\"'#;\[]*")
_PATH_KEYS = ("path", "editable", "directory", "virtual", "registry", "url", "find-links", "channels", "conda-pypi-map")
# An option that takes a path, with its value if attached. pip also accepts abbreviated and combined options.
_OPTION = re.compile(
    r"(?P<option>(?P<file>-[UIqvnh]*[rcb]|--(?:requirem|constr|overr|build-constr)[a-z]*)"
    r"|(?P<editable>-[UIqvnh]*e|--ed[a-z]*)|(?P<links>-[UIqvnh]*f|--find[a-z-]*))[=\s]*(?P<value>.*)"
)
# As in `./lib`, `.[dev]`, `lib @ file:///src/lib` or `../lib ; python_version < "3.13"`.
_REQUIREMENT = re.compile(
    r"(?P<name>[\w.-]+\s*(?:\[[^]]*\])?\s*@\s*)?(?P<place>.+?)(?P<extras>\[[^]/]*\])?(?P<rest>(?:\s*;|\s+--|#).*)?"
)
_OPTION_VARIABLE = re.compile(r"(?:PIP|UV)_(REQUIREMENT|EDITABLE|CONSTRAINT|BUILD_CONSTRAINT|OVERRIDE)")
_REMOTE = re.compile(r"(?i)https?://")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def is_buildable(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ("pyproject.toml", "setup.py"))


def path_of_url(text: str) -> str | None:
    return url2pathname(urlsplit(text).path) if text.startswith("file:") else None


class LocalSources:
    """Copies of local projects. Methods raise CanaryError and OSError.

    Each copy has its original's full path under one root, so relative paths between projects still work.
    """

    def __init__(self, root: Path, progress: Callable[[Message], None]) -> None:
        self._root, self._progress = root, progress
        self._copied_trees: list[Path] = []
        self._seen: set[Path] = set()

    def spare_file(self, name: str) -> Path:
        """Return an unused path for a new file with this name."""
        parent = self._root.with_name("requirements")
        folder = parent / str(len(UNWATCHED.names_in(parent)))
        folder.mkdir(parents=True)
        return folder / name

    def buildable(self, folder: Path) -> Path:
        """Copy a folder that will be built, and return the copy."""
        folder = real_path(folder)
        if not any(map(folder.is_relative_to, self._copied_trees)):
            self._progress(say("copying {folder}, so that nothing is built in it", folder=folder))
            self._copy_tree(folder)
            self._copied_trees.append(folder)
        self._copy_manifests(folder, _MANIFESTS)
        return self._path_of_copy(folder)

    def project(self, folder: Path, also: str = "") -> Path:
        """Copy a project, and return the copy. If it is not a package, copy only the files that declare its needs."""
        folder = real_path(folder)
        settings = _toml(folder / "pyproject.toml")
        is_package = _lookup(settings, "tool", "uv", "package") or "build-system" in settings
        if is_package or _lookup(settings, "project", "dynamic") or (folder / "setup.py").is_file():
            self.buildable(folder)
        self._path_of_copy(folder).mkdir(parents=True, exist_ok=True)
        self._copy_manifests(folder, (*_MANIFESTS, also))
        return self._path_of_copy(folder)

    def uv_project(self, folder: Path) -> Path:
        """Copy a project and its uv workspace, and return the project's copy."""
        for above in real_path(folder).parents:
            if _lookup(_toml(above / "pyproject.toml"), "tool", "uv", "workspace") is not None:
                self.project(above)
                break
        return self.project(folder)

    def with_real_paths(self, text: str) -> str:
        """Return the text of a file that an installer has written, with each copy's path changed to its original's."""
        for anchor in {file.anchor for file in self._seen}:
            text = text.replace(f"{self._path_of_copy(Path(anchor)).as_posix()}/", Path(anchor).as_posix())
        return text

    def _path_of_copy(self, path: Path) -> Path:
        return self._root.joinpath(re.sub(r"\W", "", path.drive), *path.parts[1:])

    def _copy_manifests(self, folder: Path, names: tuple[str, ...]) -> None:
        """Copy these files of a project, and every local path that they refer to."""
        for file in (folder / name for name in (*names, "setup.py", "setup.cfg")):
            if file in self._seen or not file.is_file():
                continue
            self._seen.add(file)
            text, settings = file.read_bytes().decode(errors="surrogateescape"), _toml(file)
            for url in set(_FILE_URL.findall(text)):
                if is_buildable(path := Path(path_of_url(url) or "")):
                    text = re.sub(rf"{re.escape(url)}(?![^\s\"'#;\[])", self.buildable(path).as_uri(), text)
            tables = (
                [_lookup(settings, "tool", each) for each in Manager] if file.name == "pyproject.toml" else settings
            )
            for place in dict.fromkeys(_paths_in(tables)):
                copy = self._copy_reference(folder / place) if os.path.exists(folder / place) else None
                if copy and os.path.isabs(place):
                    for spelling in {place, place.replace("\\", "\\\\")}:
                        text = relocated(text, spelling, copy.as_posix())
            for pattern in _lookup(settings, "tool", "uv", "workspace", "members") or ():
                for member in filter(is_buildable, folder.glob(pattern) if pattern.strip("./") else ()):
                    self.project(member)
            (copy := self._path_of_copy(file)).unlink(missing_ok=True)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text.encode(errors="surrogateescape"))

    def _copy_reference(self, path: Path) -> Path:
        """Copy or link a path that a project refers to, and return its location among the copies."""
        real, place = real_path(path), self._path_of_copy(Path(os.path.normpath(path)))
        if is_buildable(real):
            is_own_project = any(file.parent == real for file in self._seen)
            copy = self._path_of_copy(real) if is_own_project else self.buildable(real)
            if not os.path.lexists(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(copy, target_is_directory=True)
        elif real.is_file():
            _copy_if_absent(real, place)
        else:  # a folder or index of wheels. With a link, a build in a subfolder would write to the original
            place.mkdir(parents=True, exist_ok=True)
            for file in (*real.glob("*"), *real.glob("*/*")):
                if file.name.endswith(_DISTRIBUTIONS) and file.is_file():
                    _copy_if_absent(file, place / file.relative_to(real))
        return place

    def _copy_tree(self, source: Path) -> None:
        """Copy a folder, leaving no link to the original, since a build would write through it."""
        files, left_out = [], []
        for folder, subfolders, names in os.walk(source):
            paths = [Path(folder, name) for name in subfolders if not _NOT_SOURCE.fullmatch(name)]
            subfolders[:] = [path.name for path in paths if not is_isolated(path) and path != self._root.parent]
            links = [path for path in paths if path.is_symlink()]
            files += [Path(folder), *links, *(Path(folder, name) for name in names)]
            if len(files) > _MOST_FILES:
                too_many = Sentence("{folder} would be built, and has over {limit} files to copy for that")
                raise CanaryError(too_many(folder=source, limit=f"{_MOST_FILES:,}"))
        for path in files:
            copy, real = self._path_of_copy(path), real_path(path)
            if os.path.lexists(copy):  # the project's manifests may have been copied already
                continue
            if path.is_symlink() and real.is_relative_to(source):
                copy.symlink_to(self._path_of_copy(real), target_is_directory=real.is_dir())
            elif real.is_dir() and not path.is_symlink():
                copy.mkdir(parents=True)
            elif real.is_file() and (real.stat().st_size <= _LARGEST_FILE or _is_for_builds(path)):
                shutil.copy2(real, copy)
            elif real.is_file() or real.is_dir():
                left_out.append(path.relative_to(source))
        if left_out:
            incomplete = Sentence("the copy of {folder} lacks {paths}: a large file, or a link to a folder elsewhere")
            self._progress(incomplete(folder=source, paths=listing(left_out)))


def _copy_if_absent(file: Path, copy: Path) -> None:
    if not os.path.lexists(copy):
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy)


def _is_for_builds(path: Path) -> bool:
    return bool(BINARY_NAME.search(path.name)) or path.suffix in (".a", ".lib", ".whl") or ".git" in path.parts


def _toml(file: Path) -> dict[str, Any]:
    return UNWATCHED.toml_of(file, _LARGEST_FILE)


def _lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _paths_in(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _paths_in(item, key if key == "conda-pypi-map" else name)
    elif isinstance(value, list):
        for item in value:
            yield from _paths_in(item, key)
    elif isinstance(value, str) and key in _PATH_KEYS and "://" not in value:
        yield value


class Requirements:
    """Redirects local requirements to their copies. Methods raise CanaryError and OSError."""

    def __init__(self, sources: LocalSources, variables: Variables) -> None:
        self._sources, self._variables = sources, {"PROJECT_ROOT": os.getcwd(), **variables}  # uv sets that itself
        self._rewritten: dict[Path, Path] = {}
        self.has_remote_file = False
        """Whether the installer downloads a requirement file, which cannot be rewritten."""

    def in_arguments(self, arguments: Sequence[str]) -> Iterator[str]:
        words = iter(arguments)
        for word in words:
            if match := _OPTION.fullmatch(word):
                value = match["value"] or next(words, "")
                # For `uv add`, --editable is a switch, and another option may follow it.
                yield from (match["option"], value if value.startswith("-") else self._value(match, value, Path.cwd()))
            else:
                yield word if word.startswith("-") else self._requirement(word)

    def in_variables(self, variables: Variables) -> Iterator[tuple[str, str]]:
        """Yield the rewritten variables that act as such options. Each holds a space-separated list."""
        for name, value in variables.items():
            if match := _OPTION_VARIABLE.fullmatch(name):
                option = "--" + match[1].lower().replace("_", "-")
                moved = (list(self.in_arguments([option, word]))[1] for word in value.split())
                words = (Path(word).as_uri() if os.path.isabs(word) and " " in word else word for word in moved)
                yield name, " ".join(words)

    def _value(self, option: re.Match[str], value: str, base: Path) -> str:
        """Rewrite an option's value. Files are relative to `base`, and packages always to the working folder."""
        if option["editable"]:
            return self._requirement(value, editable=True)
        if _REMOTE.match(value):
            self.has_remote_file |= bool(option["file"])
            return value
        path = Path(os.path.abspath(base / (path_of_url(value) or os.path.expanduser(value))))
        if option["links"]:
            return str(path) if path.exists() else value
        return str(self._file(path)) if path.exists() else str(path)

    def _file(self, path: Path) -> Path:
        if path.name in _PROJECT_FILES or (path.name.startswith("pylock.") and path.suffix == ".toml"):
            return self._sources.project(path.parent, also=path.name) / path.name
        if path not in self._rewritten:
            copy = self._rewritten[path] = self._sources.spare_file(path.name)
            lines = (re.sub(r"(^|\s)#.*", "", line) for line in decoded(path.read_bytes()).splitlines())
            joined = "\n".join(lines).replace("\\\n", " ").splitlines()
            text = "".join(f"{self._line(line.strip(), path.parent)}\n" for line in joined)
            copy.write_text(text, encoding="utf-8-sig")
        return self._rewritten[path]

    def _line(self, line: str, base: Path) -> str:
        """Rewrite a line that names a path. Leave others unexpanded, since their variables may hold a password."""
        expanded = re.sub(r"\$\{(\w+)\}", lambda match: self._variables.get(match[1], match[0]), line)
        if match := _OPTION.fullmatch(expanded):
            value = match["value"].strip("\"'")
            moved = self._value(match, value, base)
            # The installer splits an option's value like a shell does, so an absolute path is written as a URL.
            target = Path(moved).as_uri() if os.path.isabs(moved) else moved
            return line if moved == value else f"{match['option']} {target}"
        moved = expanded if line.startswith("-") else self._requirement(expanded)
        return line if moved == expanded else moved

    def _requirement(self, text: str, *, editable: bool = False) -> str:
        if not (match := _REQUIREMENT.fullmatch(text)):
            return text
        place = match["place"].strip()
        from_url = path_of_url(place)
        looks_like_path = place.startswith((".", "~")) or re.search(r"[\\/]|\.(whl|zip|gz)$", place)
        is_path = from_url or editable or match["name"] or looks_like_path
        path = Path(os.path.abspath(from_url or os.path.expanduser(place)))
        if not (is_path and os.path.exists(path)):
            return text
        subfolder = re.search(r"subdirectory=([^&\s]+)", match["rest"] or "")
        if is_buildable(path) or (subfolder and is_buildable(path / subfolder[1])):
            path = self._sources.buildable(path)
        moved = path.as_uri() if editable or from_url or match["name"] else str(path)
        return f"{match['name'] or ''}{moved}{match['extras'] or ''}{match['rest'] or ''}"
