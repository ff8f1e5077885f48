"""Search folders for environments, and guess from file names which of them have GPU packages."""

import functools
import heapq
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from cudacanary.discovery.known import KnownEnvironment, trust_milestone
from cudacanary.discovery.managers import Managers
from cudacanary.errors import CanaryError
from cudacanary.frameworks import FRAMEWORKS
from cudacanary.frameworks.standalone import rows
from cudacanary.inventory.environment import Environment, is_isolated
from cudacanary.inventory.environment.locate import environment_at, is_in_the_cloud, locate
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.messages import Message, Sentence
from cudacanary.model.report import Source
from cudacanary.system.files.disk import ENTRY_LIMIT, UNWATCHED, Disk, Stamp, is_online_only, real_path
from cudacanary.system.files.mounts import fixed_drives, mounts
from cudacanary.system.host import Host, Variables
from cudacanary.system.processes.own_process import is_bundled
from cudacanary.system.settings import Settings, as_path, covers

# pip replaces the first letter with ~ in a folder that it is about to replace.
_FRAMEWORK_NAMES = "|".join(f"[{name[0]}~]{name[1:]}" for name in FRAMEWORKS)
_GPU_NAME = re.compile(rf"({_FRAMEWORK_NAMES})(_gpu|_cuda\w+)?(-.*-info)?|(nvidia|cuda)_.*-info")
# Matches a binary in RECORD that is named after CUDA, or is 100 MB or more, as those with CUDA kernels are.
_GPU_BINARY = re.compile(r"\.(?:so[.\d]*|dll|pyd),[^,\n]*,\d{9}|(?:cuda|cublas|cudnn)[^/,\n]*\.(?:so|dll|pyd)\b")
_HOME_DEPTH, _ROOT_DEPTH, _DRIVE_DEPTH = 4, 5, 4
FOLDER_LIMIT = 4000
# Once this many entries have been read, as in a data set, only the first few of each further folder are read.
_ENTRY_BUDGET, _REDUCED_LIMIT = 200_000, 1000
_MARKERS = {"pyvenv.cfg", "conda-meta", "python.exe", "Scripts"}
_USUAL_NAMES = (".venv", "venv", ".env", "env", ".conda", ".pixi", "envs")
_HIDDEN_BUT_WANTED = re.compile(r"\.((?!pyenv).*env.*|conda|pixi)")
_SKIPPED = {
    *("node_modules", "__pycache__", "site-packages", "pkgs", "snap", "AppData", "Music", "Pictures", "Videos"),
    *("Windows", "Users", "ProgramData", "Program Files", "Program Files (x86)", "$Recycle.Bin", "$RECYCLE.BIN"),
}
_TOO_LARGE = Sentence(
    "{folder} is too large to search in full, so a new environment there may be missed. Add it with `cudacanary add`."
)


def seems_for_gpu(site: Path) -> bool:
    stamp = UNWATCHED.stamp(site)
    return stamp is not None and _seems_for_gpu(site, stamp)


@functools.lru_cache(maxsize=1024)
def _seems_for_gpu(site: Path, stamp: Stamp) -> bool:
    """Inspect the folder. `stamp` is only a cache key, which changes with every install."""
    names = UNWATCHED.names_in(site)
    records = [name for name in names if name.endswith(".dist-info")]
    if any(map(_GPU_NAME.fullmatch, names)):
        return True
    if any(record.partition("-")[0].replace("_", "-").lower() in rows() for record in records):
        return True
    return any(_may_use_cuda(site / record) for record in records)


def _may_use_cuda(info: Path) -> bool:
    tags = UNWATCHED.text_of(info / "WHEEL")
    if "-linux_" in tags and UNWATCHED.text_of(info / "INSTALLER").strip() in ("pip", "uv"):
        return True  # it was compiled here, and may link CUDA under any name
    return "-none-any" not in tags and bool(_GPU_BINARY.search(UNWATCHED.text_of(info / "RECORD")))


class Memory(Struct, frozen=True):
    """What earlier runs have seen."""

    milestones: Collection[str] = ()
    """The history's milestones, which record the environments that the user's installer has worked in."""
    environments: Collection[str] = ()


class Discovery(Struct):
    wanted: list[KnownEnvironment] = field(default_factory=list)
    """The environments that the user named, and those that seem to have a framework."""
    others: list[KnownEnvironment] = field(default_factory=list)
    ignored: list[KnownEnvironment] = field(default_factory=list)
    near: Disk = field(default_factory=Disk)
    """The places where a new environment or framework is likely to appear."""
    wide: Disk = field(default_factory=Disk)
    """Every project folder that was searched."""
    notes: list[Message] = field(default_factory=list)
    """A sentence for each search that hit its limit."""


def discover(host: Host, views: Iterable[Variables], settings: Settings, memory: Memory) -> Discovery:
    """Search for environments with each set of variables in `views`. The last set takes precedence."""
    found, views = Discovery(), list(views)
    found.wanted = list({known.id: known for known in map(from_settings, settings.environments)}.values())
    seen = {known.id for known in found.wanted}
    for source, path in dict.fromkeys(_places(host, views, settings, memory, found)):
        if host.windows and is_in_the_cloud(path):
            continue
        environment = environment_at(path) if path.is_absolute() else None
        if not environment or environment.windows != host.windows:
            if path.is_absolute() and is_isolated(path):  # it may still be being created
                for part in (path, path / "lib", path / "conda-meta"):
                    found.near.note(part)
        elif environment.id not in seen and not is_bundled(environment.prefix):
            seen.add(environment.id)
            is_trusted = source is Source.PROJECT and trust_milestone(environment) in memory.milestones
            known = KnownEnvironment.of(environment, Source.INSTALLER if is_trusted else source)
            if any(covers(entry, known.name, known.id) for entry in settings.ignore):
                found.ignored.append(known)
            else:
                _classify(known, environment, host, views[-1], found)
    return found


def from_settings(entry: str) -> KnownEnvironment:
    path = as_path(entry)
    try:
        return KnownEnvironment.of(locate(path), Source.SETTINGS)
    except CanaryError:
        return KnownEnvironment(str(path), path.name, path, Source.SETTINGS)


def _places(
    host: Host, views: list[Variables], settings: Settings, memory: Memory, found: Discovery
) -> Iterator[tuple[Source, Path]]:
    managers = [Managers(host, variables, found.near) for variables in views]
    for each in managers:
        yield from each.places()
    yield from ((Source.PROJECT, path) for each in managers for path in each.guesses())
    roots = [(as_path(entry), _ROOT_DEPTH) for entry in settings.project_roots]
    if settings.search_home:
        roots.append((host.home(views[-1]), _HOME_DEPTH))
        if host.windows:  # portable apps are unpacked near the top of a drive
            roots += [(drive, _DRIVE_DEPTH) for drive in dict.fromkeys([host.root, *fixed_drives()])]
    for root, depth in roots:
        found.near.note_code_in(root)
        folders, hit_limit = _search_projects(root, depth, host, found.wide)
        if hit_limit:  # keep the environments that earlier searches found
            real = real_path(root)
            found.notes.append(_TOO_LARGE(folder=root))
            folders += [path for path in map(Path, sorted(memory.environments)) if path.is_relative_to(real)]
        yield from ((Source.PROJECT, path) for path in folders)


def _classify(
    known: KnownEnvironment, environment: Environment, host: Host, variables: Variables, found: Discovery
) -> None:
    """Add an environment to `found.wanted`, or else to `found.others` and watch it for a framework."""
    looked_at = Disk()
    sites = search_path(environment, variables, host, looked_at)
    if any(seems_for_gpu(site.path) for site in sites):
        found.wanted.append(known)
    else:
        found.others.append(known)
        found.near.footprint.code_listings.update(looked_at.footprint.code_listings)
        for path, stamp in looked_at.footprint.stamps.items():
            if not os.path.isfile(path):
                found.near.footprint.stamps.setdefault(path, stamp)


def _search_projects(root: Path, depth: int, host: Host, disk: Disk) -> tuple[list[Path], bool]:
    """Return the possible environments below `root`, and whether a limit was hit. Skip links and remote mounts."""
    # On Windows a remote folder is a drive or a link, and listing the drives would wake them.
    remote = {} if host.windows else mounts()
    found, is_cut, budget = [], False, _ENTRY_BUDGET
    # `crowd` is the product of the sibling counts on the way to a folder, so a data set's folders come last.
    queue = [(1, root, depth)]
    for _ in range(FOLDER_LIMIT):
        if not queue:
            break
        crowd, folder, remaining = heapq.heappop(queue)
        limit = ENTRY_LIMIT if budget > 0 else _REDUCED_LIMIT
        entries = disk.note_code_in(folder, limit)
        budget -= len(entries)
        inner = {entry.name for entry in entries if _is_worth_entering(entry)} if remaining else set()
        if remaining and len(entries) == limit:
            is_cut = True
            inner.update(name for name in _USUAL_NAMES if os.path.isdir(folder / name))
        if markers := _MARKERS & {entry.name for entry in entries}:
            found.append(folder)
            if markers != {"Scripts"}:
                inner &= {"envs"}
        for name in inner:
            # Tools create these folders to hold environments, so they do not count towards the depth.
            cost = 0 if name in (".pixi", ".direnv", "envs") else 1
            if not remote.get(str(folder / name)):
                siblings = 1 if name in _USUAL_NAMES else len(inner)
                heapq.heappush(queue, (crowd * siblings, folder / name, remaining - cost))
    return sorted(found, key=lambda folder: (len(folder.parts), folder)), is_cut or bool(queue)


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    if entry.name in _SKIPPED or (entry.name.startswith(".") and not _HIDDEN_BUT_WANTED.fullmatch(entry.name)):
        return False
    try:
        if not entry.is_dir(follow_symlinks=False):
            return False
        if sys.platform == "win32":
            is_junction = entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
            return not is_junction and not is_online_only(entry)
        return True
    except OSError:
        return False
