"""One diagnosis in a short-lived child, so that the agent itself stays small and holds no file open."""

import contextlib
import os
import sys
import time
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.sentences import agent as say
from cudacanary.sentences import common
from cudacanary.system.children import Child

# Each probe has a limit of its own. These only end a scan that is stuck elsewhere, as on a drive that does not answer.
_CHECKS_LIMIT_S, _PROBES_LIMIT_S = 900, 3600


class ScanRequest(Struct, frozen=True):
    environment: str
    variables: dict[str, str]
    past: Past
    policy: Policy
    quiet_s: float
    """For how long the environment must have been left alone."""


class _Answer(Struct, frozen=True):
    diagnosis: Diagnosis | None


class Scan:
    def __init__(self, request: ScanRequest) -> None:
        self._deadline = time.monotonic() + (_CHECKS_LIMIT_S if request.policy.no_probe_because else _PROBES_LIMIT_S)
        argv = [sys.executable, "-P", "-m", __name__]
        self._child = Child(argv, stdin=to_json(request).encode())

    @property
    def done(self) -> bool:
        return not self._child.running or time.monotonic() > self._deadline

    def cancel(self) -> None:
        self._child.finish(0)

    def result(self) -> Diagnosis | None:
        """Its diagnosis, or None if it found the environment being changed. Raises CanaryError."""
        finished = self._child.finish(0)
        with contextlib.suppress(ValueError):
            return from_json(_Answer, finished.stdout).diagnosis
        raise CanaryError(
            common.WITH_LAST_WORDS(ending=finished.ending(say.THE_SCAN()), last_words=finished.last_words)
        )


def _scan(request: ScanRequest) -> Diagnosis | None:
    from cudacanary.diagnosis.pipeline import diagnose, diagnose_absent
    from cudacanary.installers.recent_writes import changed_within
    from cudacanary.inventory.environment.locate import environment_at
    from cudacanary.system.folders import user_folders
    from cudacanary.system.host import this_host

    probes = request.policy.no_probe_because is None
    if probes and sys.platform != "win32":
        os.nice(5)
    for journal in user_folders().journals():
        from cudacanary.repair.undo.journal import finish_interrupted

        with contextlib.suppress(CanaryError):  # the diagnosis then shows what state it is in
            finish_interrupted(journal, user_folders())
    absent = diagnose_absent(request.environment)  # before the look, so that a return in between is seen
    if not (environment := environment_at(Path(request.environment))):
        return absent
    if not probes and changed_within(request.quiet_s, environment):
        return None
    diagnosis = diagnose(environment, request.variables, this_host(), request.past, request.policy)
    # The probes take long enough for a deletion to begin under them.
    return None if probes and diagnosis.report.errors and changed_within(request.quiet_s, environment) else diagnosis


if __name__ == "__main__":
    print(to_json(_Answer(_scan(from_json(ScanRequest, sys.stdin.buffer.read())))))
