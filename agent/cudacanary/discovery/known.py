"""The environments that cudacanary knows about, and how an ENV argument resolves to one."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import to_json
from cudacanary.errors import CanaryError
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import environment_at, identity_of, locate
from cudacanary.messages import listing, say
from cudacanary.model.policy import SMOKE_SECONDS, TEST_SECONDS, Policy
from cudacanary.model.report import Source
from cudacanary.system.processes.quoting import command_line
from cudacanary.system.settings import Settings, as_path, covers


class KnownEnvironment(Struct, frozen=True):
    id: str
    name: str
    prefix: Path
    source: Source

    @classmethod
    def of(cls, environment: Environment, source: Source) -> "KnownEnvironment":
        return cls(environment.id, environment.name, environment.prefix, source)

    @property
    def named(self) -> bool:
        """Whether the user named the environment. If so, it is reported even while missing or without a framework."""
        return self.source in (Source.COMMAND_LINE, Source.SETTINGS)

    def needs_adding(self, settings: Settings) -> bool:
        """Return whether the environment's probes stay off until the user runs `cudacanary add`."""
        if self.named or settings.probe == "never":
            return False
        return self.source is Source.PROJECT or settings.probe == "named"

    def policy(self, settings: Settings) -> Policy:
        reason = None
        if self.needs_adding(settings):
            command = command_line(["cudacanary", "add", self.id])
            reason = say("that would run its code, which `{command}` allows", command=command)
        elif settings.probe == "never" and self.source is not Source.COMMAND_LINE:
            reason = say("the settings turn the tests off")
        tables = [own for key, own in settings.environment.items() if covers(key, self.name, self.id)]
        projects, tests = [own.project for own in tables if own.project], [own.test for own in tables if own.test]
        return Policy(
            may_run_code=reason is None,
            no_probe_because=reason,
            muted=(*settings.mute, *(kind for own in tables for kind in own.mute)),
            variables={name: value for own in tables for name, value in own.variables.items()},
            project=str(as_path(projects[-1])) if projects else None,
            imports=tuple(name for own in tables for name in own.imports),
            test=tests[-1] if tests else (),
            test_seconds=max((own.test_seconds for own in tables), default=0) or TEST_SECONDS,
            smoke=next((own.smoke for own in reversed(tables) if own.smoke is not None), None),
            smoke_seconds=max((own.smoke_seconds for own in tables), default=0) or SMOKE_SECONDS,
            mirrors=settings.mirrors,
        )


def resolve(word: str, *lists_of_ids: Callable[[], Iterable[str]]) -> Environment:
    """Find an environment by path, or else by name in the first list that has it. Raise CanaryError on failure."""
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
                message = say("several environments are called {name}: {ids}", name=word, ids=listing(named))
                raise CanaryError(message) from None
            if named:
                return named.popitem()[1]
        if not os.path.lexists(path):
            message = say("no environment is called {name}, and {path} does not exist", name=word, path=path)
            raise CanaryError(message) from None
        raise


def trust_milestone(environment: Environment) -> str:
    """Return the history key which records that the user's own installer was seen working in this environment.

    That makes an environment in a project folder trusted. A new environment at the same path gets a different key.
    """
    return f"installer seen in {to_json([environment.id, identity_of(environment)[:1]])}"
