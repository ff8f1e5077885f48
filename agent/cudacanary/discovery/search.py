"""Find the user's environments without running any interpreter."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from cudacanary.discovery.known import KnownEnvironment
from cudacanary.discovery.managers import Managers
from cudacanary.discovery.projects import search_projects
from cudacanary.discovery.signs import seems_for_gpu
from cudacanary.discovery.trust import trust_milestone
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment, is_isolated
from cudacanary.inventory.environment.locate import environment_at, is_in_the_cloud, locate
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.model.report import Source
from cudacanary.sentences import environments as say
from cudacanary.sentences.message import Message
from cudacanary.system.bundle import is_bundled
from cudacanary.system.disk import Disk, real_path
from cudacanary.system.host import Host, Variables
from cudacanary.system.mounts import fixed_drives
from cudacanary.system.settings import Settings, as_path, covers

_HOME_DEPTH, _ROOT_DEPTH, _DRIVE_DEPTH = 4, 5, 4


class Memory(Struct, frozen=True):
    """What earlier runs have seen."""

    milestones: Collection[str] = ()
    """History's, which say in which environments the user's installer has been at work."""
    environments: Collection[str] = ()


class Discovery(Struct):
    wanted: list[KnownEnvironment] = field(default_factory=list)
    """Those that are named, and those that seem to have a framework."""
    others: list[KnownEnvironment] = field(default_factory=list)
    ignored: list[KnownEnvironment] = field(default_factory=list)
    near: Disk = field(default_factory=Disk)
    """Where a new environment or framework is likely to show."""
    wide: Disk = field(default_factory=Disk)
    """Every project folder that was searched."""
    notes: list[Message] = field(default_factory=list)
    """A sentence for each search that hit its limit."""


def discover(host: Host, views: Iterable[Variables], settings: Settings, memory: Memory) -> Discovery:
    """Search for environments. `views` are sets of variables that may point elsewhere; the last counts most."""
    found, views = Discovery(), list(views)
    found.wanted = list({known.id: known for known in map(from_settings, settings.environments)}.values())
    seen = {known.id for known in found.wanted}
    for source, path in dict.fromkeys(_places(host, views, settings, memory, found)):
        if host.windows and is_in_the_cloud(path):
            continue
        environment = environment_at(path) if path.is_absolute() else None
        if not environment or environment.windows != host.windows:
            if path.is_absolute() and is_isolated(path):  # it may be half made
                for part in (path, path / "lib", path / "conda-meta"):
                    found.near.note(part)
        elif environment.id not in seen and not is_bundled(environment.prefix):
            seen.add(environment.id)
            is_vouched_for = source is Source.PROJECT and trust_milestone(environment) in memory.milestones
            known = KnownEnvironment.of(environment, Source.INSTALLER if is_vouched_for else source)
            _sort_in(known, environment, host, views[-1], settings, found)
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
        folders, hit_limit = search_projects(root, depth, host, found.wide)
        if hit_limit:  # what was found before must not be crowded out
            real = real_path(root)
            found.notes.append(say.SEARCH_WAS_CUT(folder=root))
            folders += [path for path in map(Path, sorted(memory.environments)) if path.is_relative_to(real)]
        yield from ((Source.PROJECT, path) for path in folders)


def _sort_in(
    known: KnownEnvironment,
    environment: Environment,
    host: Host,
    variables: Variables,
    settings: Settings,
    found: Discovery,
) -> None:
    if any(covers(entry, known.name, known.id) for entry in settings.ignore):
        found.ignored.append(known)
        return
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
