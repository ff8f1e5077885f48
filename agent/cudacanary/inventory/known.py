"""Which environments to look after, and what an ENV argument stands for."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.locate import environment_at, locate
from cudacanary.system.host import Host, Variables
from cudacanary.system.settings import Settings
from cudacanary.text import listing

WHERE_LOOKED = "the settings, the active environment and each Python on PATH"


@dataclass(frozen=True)
class Known:
    id: str
    name: str
    prefix: Path
    named: bool
    """By the user, who then hears about it even while it does not exist or has no framework."""

    @classmethod
    def of(cls, environment: Environment, *, named: bool) -> "Known":
        return cls(environment.id, environment.name, environment.prefix, named)


def known_environments(host: Host, views: Iterable[Variables], settings: Settings) -> list[Known]:
    """`views` are the sets of variables in which to look for an active environment and for PATH."""
    known = [_from_settings(entry) for entry in settings.environments]
    known += [Known.of(found, named=False) for variables in views for found in _in_variables(host, variables)]
    return list({entry.id: entry for entry in reversed(known)}.values())[::-1]


def _from_settings(entry: str) -> Known:
    path = Path.home() / os.path.expanduser(entry)
    try:
        return Known.of(locate(path), named=True)
    except CanaryError:
        return Known(str(path), path.name, path, named=True)


def _in_variables(host: Host, variables: Variables) -> Iterator[Environment]:
    paths = [path for name in ("VIRTUAL_ENV", "CONDA_PREFIX") for path in host.folders(variables, name)]
    names = ("python.exe",) if host.windows else ("python3", "python")
    paths += [folder / name for folder in host.folders(variables, "PATH") for name in names]
    return (found for found in map(environment_at, paths) if found and found.windows == host.windows)


def resolve(word: str, *lists_of_ids: Callable[[], Iterable[str]]) -> Environment:
    """A path, or else a name from the first list that has it."""
    path = Path(os.path.expanduser(word)).absolute()
    try:
        return locate(path)
    except CanaryError:
        if Path(word).name != word:
            raise
        for ids in lists_of_ids:
            candidates = filter(None, (environment_at(Path(id)) for id in ids()))
            named = {found.id: found for found in candidates if found.name == word}
            if len(named) > 1:
                raise CanaryError(f"several environments are called {word}: {listing(named)}") from None
            if named:
                return named.popitem()[1]
        if not os.path.lexists(path):
            raise CanaryError(f"no environment is called {word}, and {path} does not exist") from None
        raise
