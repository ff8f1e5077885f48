"""Find the environment in which a pasted error happened. This only reads files, and never on the network."""

import os
import re
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at, is_in_the_cloud
from cudacanary.inventory.environment.syspath import search_path
from cudacanary.system.files.disk import UNWATCHED, Disk, real_path
from cudacanary.system.files.mounts import is_on_a_share, mounts
from cudacanary.system.host import Host, Variables
from cudacanary.tracebacks.chains import is_for_windows, letters, split_at_site
from cudacanary.tracebacks.reading import PastedError

_MAX_PATHS = 40
# Paths that many machines share: the defaults of images, installers and cloud machines, and relative paths.
_GENERIC_PATH = re.compile(
    r"(?i)/(usr|opt|root|app|workspace|\.?venv|home/(ubuntu|user|jovyan|ec2-user))/"
    r"|[a-z]:(?![/\\]*Users(?![/\\]*(Admin|User)))|(?![a-z]:)[^/]"
)
_TEMPORARY = re.compile(r"(?i)[/\\]te?mp[/\\]")


class Place(StrEnum):
    HERE = "here"
    NAMED = "named"
    """The user named the environment, whatever the paths say."""
    ELSEWHERE = "elsewhere"
    LOOK_ALIKE = "look-alike"
    """An environment here has the same path, but not the traceback's files."""
    NETWORK = "network"
    UNKNOWN = "unknown"
    """The paths name no environment, or fit several."""


class Whereabouts(Struct, frozen=True):
    place: Place
    environment: Environment | None = None
    is_doubtful: bool = False
    """With HERE, other machines have this path too. With NAMED, the error's paths belong to another environment."""


class Finder(Struct, frozen=True):
    error: PastedError
    host: Host
    variables: Variables

    def named(self, environment: Environment) -> Whereabouts:
        fits = not self.error.sites or self._own_sites(environment)
        return Whereabouts(Place.NAMED, environment, is_doubtful=not fits)

    def find(self, known: Iterable[Environment]) -> Whereabouts:
        if not (sites := self.error.sites[:_MAX_PATHS]):
            return self._by_interpreter()
        at_paths = filter(None, map(self._environment_around, sites))
        candidates = {each.id: each for each in (*known, *at_paths)}.values()
        owners = [(each, own) for each in candidates if sites[0] in (own := self._own_sites(each))]
        if not owners:
            return Whereabouts(Place.NETWORK if self._is_on_the_network(sites[0]) else Place.ELSEWHERE)
        # Several environments can share a folder: the user site, or the packages of a venv's base.
        ranks = [(len(own), sum(site.is_relative_to(each.prefix) for site in own.values())) for each, own in owners]
        if ranks.count(max(ranks)) > 1:
            return Whereabouts(Place.UNKNOWN)
        environment, own = owners[ranks.index(max(ranks))]
        if not self._has_the_files(own):
            return Whereabouts(Place.LOOK_ALIKE, environment)
        return Whereabouts(Place.HERE, environment, is_doubtful=bool(_GENERIC_PATH.match(sites[0])))

    def _by_interpreter(self) -> Whereabouts:
        if not (spelt := self.error.interpreter):
            return Whereabouts(Place.UNKNOWN)
        if (path := self._local(spelt)) and not is_in_the_cloud(path) and (found := environment_at(path.parent.parent)):
            return Whereabouts(Place.HERE, found, is_doubtful=bool(_GENERIC_PATH.match(spelt)))
        return Whereabouts(Place.NETWORK if self._is_on_the_network(spelt) else Place.ELSEWHERE)

    def _own_sites(self, environment: Environment) -> dict[str, Path]:
        """Return the environment's sys.path folders that the error names, keyed by their spelling in the error."""
        folders = [site.path for site in search_path(environment, self.variables, self.host, Disk())]
        spelt = (site for site in self.error.sites[:_MAX_PATHS] if is_for_windows(site) == self.host.windows)
        return {site: folder for site in spelt for folder in folders if self._is_spelling_of(site, folder)}

    def _is_spelling_of(self, spelt: str, folder: Path) -> bool:
        if (local := self._local(spelt)) and real_path(local) == folder:
            return True
        spelt, real = self._with_home(spelt), str(folder)
        if "\ufffd" in spelt or "?" in spelt:
            # A code page garbled a non-ASCII name, and one of its bytes can look like a letter.
            cleaned = re.sub("(?<=\ufffd)[A-Za-z](?=[\ufffd/\\\\])", "", spelt)
            return not real.isascii() and letters(cleaned) == letters(real)
        # Python escapes what a pipe's code page lacks.
        return self._key(spelt) in (self._key(real), self._key(real.encode("ascii", "backslashreplace").decode()))

    def _key(self, path: str) -> str:
        return re.sub(r"[\s/\\]", "", path).casefold() if self.host.windows else path

    def _with_home(self, spelt: str) -> str:
        return f"{self.host.home(self.variables)}{spelt[1:]}" if spelt.startswith("~") else spelt

    def _is_on_the_network(self, spelt: str) -> bool:
        """Decide without opening the path, because any access would already contact the server."""
        if re.match(r"[/\\]{2}", spelt):
            return True
        path = Path(os.path.abspath(self._with_home(spelt)))
        if self.host.windows:
            return is_on_a_share(path)
        table = mounts()
        return next((table[str(folder)] for folder in (path, *path.parents) if str(folder) in table), False)

    def _local(self, spelt: str) -> Path | None:
        """Return the absolute path if it is valid on this system and safe to access."""
        is_whole = not self.host.windows or re.match(r"[A-Za-z]:[/\\]|[~.\w][^:]*$", spelt)
        if not is_whole or is_for_windows(spelt) != self.host.windows or self._is_on_the_network(spelt):
            return None
        return Path(os.path.abspath(self._with_home(spelt)))

    def _environment_around(self, site: str) -> Environment | None:
        """Return the environment that holds this Lib/site-packages or lib/python3.12/site-packages folder."""
        depth = 1 if self.host.windows else 2
        if not (path := self._local(site)) or len(path.parents) <= depth or not UNWATCHED.is_folder(path):
            return None
        prefix = path.parents[depth]
        if self.host.windows:
            return None if is_in_the_cloud(prefix) else environment_at(prefix)
        return environment_at(prefix / "bin" / path.parent.name) or environment_at(prefix)

    def _has_the_files(self, sites: dict[str, Path]) -> bool:
        """Check that the traceback's files are here, with the lines that it quotes. A path can match by chance."""
        quoted = letters(self.error.text)
        for frame in self.error.frames[:_MAX_PATHS]:
            if not (parts := split_at_site(frame.path)):
                script = None if frame.is_machinery or _TEMPORARY.search(frame.path) else self._script(frame.path)
                if script and not UNWATCHED.is_folder(script.parent):
                    return False
            elif parts[0] in sites:
                if not (file := _find_file(letters(parts[1]), sites[parts[0]])):
                    return False
                if number := frame.quoted_line:
                    line = UNWATCHED.text_of(file).split("\n")[number - 1 : number]
                    if not (line and line[0].strip() and letters(line[0]) in quoted):
                        return False
        nearest = split_at_site(self.error.installed_files[0])
        return bool(nearest and any(_matching_names(letters(nearest[1]), sites[nearest[0]])))

    def _script(self, spelt: str) -> Path | None:
        """Return the path of one of the user's own files, unless the path is relative or garbled."""
        is_plain = spelt.isascii() and not re.search(r"\?|\\[ux][0-9a-f]{2}", spelt)
        return self._local(spelt) if is_plain and re.match(r"/|~[/\\]|[A-Za-z]:[/\\]", spelt) else None


def _matching_names(spelling: str, folder: Path) -> list[str]:
    """Return the names in `folder` whose letters are a prefix of `spelling`."""
    return [name for name in UNWATCHED.names_in(folder) if letters(name) and spelling.startswith(letters(name))]


def _find_file(spelling: str, folder: Path) -> Path | None:
    """Return the file under `folder` whose relative path has these letters."""
    for name in _matching_names(spelling, folder):
        rest = spelling.removeprefix(letters(name))
        if found := _find_file(rest, folder / name) if rest else folder / name:
            return found
    return None
