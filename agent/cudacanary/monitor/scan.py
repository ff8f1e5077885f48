"""Run one diagnosis in a short-lived child, so that the agent stays small and holds no file open."""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.messages import say
from cudacanary.model.baselines import Baselines
from cudacanary.model.policy import Policy
from cudacanary.system.files.folders import PRIVATE, user_folders
from cudacanary.system.files.mounts import is_on_a_share
from cudacanary.system.processes.children import Child, Finished

# Each probe has its own time limit. These end a scan that is stuck elsewhere, such as on an unresponsive drive.
_CHECKS_LIMIT_S, _PROBES_LIMIT_S = 900, 3600


class ScanRequest(Struct, frozen=True):
    environment: str
    variables: dict[str, str]
    baselines: Baselines
    policy: Policy
    quiet_s: float
    """How long the environment must have been unchanged."""


class _Answer(Struct, frozen=True):
    diagnosis: Diagnosis | None


class Scan:
    def __init__(self, request: ScanRequest) -> None:
        self._deadline = time.monotonic() + (_CHECKS_LIMIT_S if request.policy.no_probe_because else _PROBES_LIMIT_S)
        # A killed child cannot clean up, so all its temporary files go in one folder that the parent deletes.
        self._scratch, tempfile.tempdir = "", None  # the folder that was chosen before may have filled up
        with contextlib.suppress(OSError):  # on a full disk the probes do not run
            self._scratch = os.path.join(tempfile.gettempdir(), f"cudacanary-{os.urandom(8).hex()}")
        argv = [sys.executable, "-P", "-m", __name__, self._scratch]
        self._child = Child(argv, stdin=to_json(request).encode())

    @property
    def done(self) -> bool:
        return not self._child.running or time.monotonic() > self._deadline

    def cancel(self) -> None:
        self._finish()

    def result(self) -> Diagnosis | None:
        """Return the diagnosis, or None if the environment was being changed. Raise CanaryError if the scan failed."""
        finished = self._finish()
        with contextlib.suppress(ValueError):
            return from_json(_Answer, finished.stdout).diagnosis
        ending = finished.ending(say("the scan"))
        raise CanaryError(say("{ending}: {last_words}", ending=ending, last_words=finished.last_words))

    def _finish(self) -> Finished:
        finished = self._child.finish(0)
        shutil.rmtree(self._scratch, ignore_errors=True)
        return finished


@contextlib.contextmanager
def _temporary_files_in(folder: str) -> Iterator[None]:
    with contextlib.suppress(OSError):
        os.mkdir(folder, PRIVATE)
        tempfile.tempdir = folder
    try:
        yield
    finally:  # the agent, which also deletes the folder, may have been killed
        shutil.rmtree(folder, ignore_errors=True)


def _scan(request: ScanRequest) -> Diagnosis | None:
    from cudacanary.diagnosis.pipeline import diagnose, diagnose_absent
    from cudacanary.installers.activity import changed_within
    from cudacanary.inventory.environment.locate import environment_at, is_in_the_cloud
    from cudacanary.repair.trials.earlier import with_earlier_packages
    from cudacanary.repair.trials.trial_copy import Original, remove_leftovers
    from cudacanary.system.host import this_host

    probes = request.policy.no_probe_because is None
    if probes and sys.platform != "win32":
        os.nice(5)
    for journal in user_folders().journals():
        from cudacanary.repair.undo.journal import finish_interrupted

        with contextlib.suppress(CanaryError):  # the diagnosis then shows what state it is in
            finish_interrupted(journal, user_folders())
    absent = diagnose_absent(request.environment)  # first, so that a reappearance in between is noticed
    place = Path(request.environment)
    if is_in_the_cloud(place) or not (environment := environment_at(place)):
        return absent
    if not probes and changed_within(request.quiet_s, environment):
        return None
    remove_leftovers(user_folders())  # of a scan that was cancelled
    original = Original(environment, request.variables, this_host(), request.policy)
    earlier = functools.partial(with_earlier_packages, original, user_folders())
    diagnosis = diagnose(
        environment, request.variables, this_host(), request.baselines, request.policy, earlier=earlier
    )
    if environment.windows and not is_on_a_share(place):
        # The agent polls the whole footprint, and reading a share that is down blocks it for 20 s or more.
        for path in [path for path in diagnosis.footprint.stamps if is_on_a_share(Path(path))]:
            del diagnosis.footprint.stamps[path]
    # The probes take long enough for someone to start deleting the environment meanwhile.
    return None if probes and diagnosis.report.errors and changed_within(request.quiet_s, environment) else diagnosis


if __name__ == "__main__":
    with _temporary_files_in(sys.argv[1]):
        print(to_json(_Answer(_scan(from_json(ScanRequest, sys.stdin.buffer.read())))))
