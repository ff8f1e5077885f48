"""An environment that is looked after, and what an ENV argument stands for."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at, locate
from cudacanary.model.policy import Policy
from cudacanary.system.quoting import command_line
from cudacanary.system.settings import Settings, covers
from cudacanary.text import listing

COMMAND_LINE, SETTINGS, PROJECT = "command line", "settings", "project folder"


@dataclass(frozen=True)
class KnownEnvironment:
    id: str
    name: str
    prefix: Path
    source: str
    """Where it was found: one of the three above, or the tool that lists it."""

    @classmethod
    def of(cls, environment: Environment, source: str) -> "KnownEnvironment":
        return cls(environment.id, environment.name, environment.prefix, source)

    @property
    def named(self) -> bool:
        """By the user, who then hears about it even while it does not exist or has no framework."""
        return self.source in (COMMAND_LINE, SETTINGS)

    def needs_adding(self, settings: Settings) -> bool:
        """Whether its GPU tests wait only for `add`."""
        return not self.named and settings.probe != "never" and (self.source == PROJECT or settings.probe == "named")

    def policy(self, settings: Settings) -> Policy:
        reason = None
        if self.needs_adding(settings):
            reason = f"that would run its code, which `{command_line(['cudacanary', 'add', self.name])}` allows"
        elif settings.probe == "never" and self.source != COMMAND_LINE:
            reason = "the settings turn GPU tests off"
        own = [own for key, own in settings.environment.items() if covers(key, self.name, self.id)]
        return Policy(
            run_scripts=reason is None,
            no_probe_because=reason,
            muted=(*settings.mute, *(id for table in own for id in table.mute)),
            variables={name: value for table in own for name, value in table.variables.items()},
            trusted=self.source != PROJECT,
        )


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
