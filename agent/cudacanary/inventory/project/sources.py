"""Find an environment's project, and search it for scripts and notebooks within fixed limits."""

import contextlib
import json
import os
import re
import tokenize
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

from msgspec import Struct, field

from cudacanary.inventory.environment import Environment, pixi_project
from cudacanary.inventory.environment.syspath import site_folders
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED, is_online_only, real_path

_MARKERS = re.compile(r"pyproject\.toml|requirements\.txt|setup\.py|Pipfile|environment\.ya?ml|\.git|.*\.(pyw?|ipynb)")
# These folders hold unrelated files, so they are never a project.
_SHARED_FOLDERS = ("", "opt", "usr", "local", "tmp", "srv", "mnt", "home", "Users", "Downloads")
FILE_LIMIT, FOLDER_LIMIT = 1000, 2000
# Notebooks are larger because they embed images.
SIZE_LIMITS = {".py": 1 << 20, ".pyw": 1 << 20, ".ipynb": 50 << 20}
# A folder with more entries is a data set. Listing this many takes a third of a second.
ENTRY_LIMIT = 500_000
_SKIPPED = ("__pycache__", "node_modules", "site-packages", "build", "dist", "wandb", "mlruns")
_INSTALLED_CODE = re.compile(r"pyvenv\.cfg|conda-meta|python\.exe|.*\.dist-info")
_SETS_VARIABLE = re.compile(r"(?m)^([ \t]*)%(?:set_)?env +(\w+)[= ] *([^$\n{]*?) *$")
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*(?:from (\w[\w.]*) import\b|import (\w[\w., ]*))")
_TIMED = re.compile(r"(?m)^([ \t]*)%time +")
_MAGIC = re.compile(r"(?m)^([ \t]*)[%!].*")


class Sources(Struct, dict=True):
    folder: Path = field(default_factory=Path)
    code: dict[Path, str] = field(default_factory=dict)
    """The Python code of each file, shallowest file first."""
    own_modules: defaultdict[Path, set[str]] = field(default_factory=lambda: defaultdict(set))
    """The names that can be imported from each folder."""
    cell_starts: dict[Path, list[tuple[int, int]]] = field(default_factory=dict)
    """For each notebook, the line of `code` at which each cell starts, with the cell's number."""
    unread: list[Path] = field(default_factory=list)
    """The files and folders that lie beyond a limit or cannot be read."""

    def folders_above(self, file: Path) -> Sequence[Path]:
        """Return a file's folders, from its own up to the project's."""
        return file.parents[: len(file.parts) - len(self.folder.parts)]

    @cached_property
    def names_on_paths(self) -> set[str]:
        return {name for file in self.code for name in (*file.parts[:-1], file.stem)}

    @cached_property
    def imported_modules(self) -> list[str]:
        """The modules that import lines name, other than the project's own. A quick search finds them, not a parser."""
        lists = (line[1] or line[2] for code in self.code.values() for line in _IMPORT_LINE.finditer(code))
        modules = dict.fromkeys(each.strip().partition(" ")[0] for names in lists for each in names.split(","))
        return [module for module in modules if module.partition(".")[0] not in self.top_modules]

    def place(self, file: Path, line: int) -> Message:
        """Say where a line of `code` is, as an editor would show it."""
        if cells := [number for start, number in self.cell_starts.get(file, ()) if start <= line]:
            return say("{file}, cell {number}", file=file.name, number=cells[-1])
        return say("{file}, line {number}", file=file.name, number=line)

    @property
    def top_modules(self) -> set[str]:
        """The names under which the project could itself be installed."""
        return self.own_modules[self.folder] | self.own_modules[self.folder / "src"]


def project_folder(environment: Environment, home: Path) -> Path | None:
    """Return the project folder that the environment's manager names, or else the one that holds the environment."""
    prefix, parent = environment.prefix, environment.prefix.parent
    if named := UNWATCHED.text_of(prefix / ".project").strip():  # by Pipenv and virtualenvwrapper
        return Path(named) if os.path.isabs(named) and os.path.isdir(named) else None
    if project := pixi_project(prefix):
        parent = project
    elif "pypoetry" in prefix.parts:
        return _installed_by_poetry(environment)
    elif not environment.has_generic_name and not _is_in_a_project(environment):
        return None
    return None if parent.name in _SHARED_FOLDERS or real_path(home).is_relative_to(parent) else parent


def read_sources(root: Path) -> Sources:
    sources, queue = Sources(root), [root]
    for number, folder in enumerate(queue):
        if number >= FOLDER_LIMIT:
            sources.unread += queue[number:]
            break
        entries, is_whole = _entries(folder)
        if folder != root and any(_INSTALLED_CODE.fullmatch(entry.name) for entry in entries):
            continue
        sources.unread += [] if is_whole else [folder]
        for entry in entries:
            path = Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                queue.append(path)
            elif path.suffix in SIZE_LIMITS:
                _add(sources, path)
    return sources


def read_one(path: Path) -> Sources:
    """Read a single script or notebook, wherever it is."""
    _add(sources := Sources(path.parent), path)
    return sources


def _is_in_a_project(environment: Environment) -> bool:
    return environment.kind != "system" and any(map(_MARKERS.fullmatch, UNWATCHED.names_in(environment.prefix.parent)))


def _installed_by_poetry(environment: Environment) -> Path | None:
    """Find the project through the .pth file that Poetry installs, since Poetry keeps environments elsewhere."""
    for site in site_folders(environment, environment.prefix):
        for name in (name for name in UNWATCHED.names_in(site) if name.endswith(".pth")):
            source = Path(UNWATCHED.text_of(site / name).partition("\n")[0])
            for folder in (source, source.parent) if source.is_absolute() else ():
                if os.path.isfile(folder / "poetry.lock"):
                    return folder
    return None


def _entries(folder: Path) -> tuple[list[os.DirEntry[str]], bool]:
    """Return the entries that may be code or contain some, and whether the whole folder could be listed."""

    def matters(entry: os.DirEntry[str]) -> bool:
        if entry.name.startswith(".") or entry.name in _SKIPPED:
            return False
        return entry.name.endswith((*SIZE_LIMITS, ".cfg", ".exe")) or entry.is_dir(follow_symlinks=False)

    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as listing:
        wanted = sorted(filter(matters, islice(listing, ENTRY_LIMIT)), key=lambda entry: entry.name)
        return wanted, next(listing, None) is None
    return [], not os.path.exists(folder)


def _add(sources: Sources, path: Path) -> None:
    if path.suffix != ".ipynb":  # a folder without an __init__.py loses to an installed package of the same name
        module = path.parent if path.stem == "__init__" else path.with_suffix("")
        sources.own_modules[module.parent].add(module.name)
    limit, stamp = SIZE_LIMITS[path.suffix], UNWATCHED.stamp(path)
    if not UNWATCHED.is_file(path):  # opening a pipe would block
        return
    if len(sources.code) >= FILE_LIMIT or (stamp and stamp.size > limit) or is_online_only(path):
        sources.unread.append(path)
        return
    try:
        sources.code[path] = _code_cells(path, sources) if path.suffix == ".ipynb" else _script(path)
    except (OSError, SyntaxError, ValueError, LookupError, TypeError, RecursionError):
        sources.unread.append(path)


def _script(path: Path) -> str:
    with tokenize.open(path) as file:
        return file.read()


def _code_cells(path: Path, sources: Sources) -> str:
    """Return a notebook's code without IPython's magics. A cell that starts with %% is in another language."""
    notebook = json.loads(path.read_bytes() or b'{"cells": []}')
    cells = {n: "".join(cell["source"]) for n, cell in enumerate(notebook["cells"], 1) if cell["cell_type"] == "code"}
    python = {number: cell for number, cell in cells.items() if not re.match(r"\s*%%(?!time|capture)", cell)}
    starts = accumulate((cell.count("\n") + 1 for cell in python.values()), initial=1)
    sources.cell_starts[path] = list(zip(starts, python, strict=False))
    text = "\n".join(python.values())
    code = _SETS_VARIABLE.sub(lambda match: f"{match[1]}os.environ[{match[2]!r}] = {match[3]!r}", text)
    return _MAGIC.sub(r"\1pass", _TIMED.sub(r"\1", code))
