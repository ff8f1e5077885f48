"""One diagnosis in a short-lived child, so that the agent itself stays small and holds no file open."""

import contextlib
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from cudacanary.codec import from_json, to_json
from cudacanary.diagnosis import Diagnosis, Past, Policy
from cudacanary.errors import CanaryError
from cudacanary.system.children import Child

# Above the sum of the probes' own limits for a machine with several GPUs.
_TIME_LIMIT_S = 900


@dataclass(frozen=True)
class ScanRequest:
    environment: str
    variables: dict[str, str]
    past: Past
    policy: Policy


class Scan:
    def __init__(self, request: ScanRequest) -> None:
        self.request = request
        self._deadline = time.monotonic() + _TIME_LIMIT_S
        argv = [sys.executable, "-P", "-m", __name__]
        self._child = Child(argv, stdin=to_json(request).encode())

    @property
    def done(self) -> bool:
        return not self._child.running or time.monotonic() > self._deadline

    def cancel(self) -> None:
        self._child.finish(0)

    def result(self) -> Diagnosis:
        """Raises CanaryError."""
        finished = self._child.finish(0)
        with contextlib.suppress(ValueError):
            return from_json(Diagnosis, finished.stdout)
        raise CanaryError(f"the scan {finished.ending}: {finished.last_words}")


def _main() -> None:
    from cudacanary.diagnose import diagnose, diagnose_absent
    from cudacanary.inventory.locate import environment_at
    from cudacanary.system.host import this_host

    request = from_json(ScanRequest, sys.stdin.buffer.read())
    if request.policy.no_probe_because is None and sys.platform != "win32":
        os.nice(5)
    absent = diagnose_absent(request.environment)  # before the look, so that a return in between is seen
    environment = environment_at(Path(request.environment))
    if environment:
        print(to_json(diagnose(environment, request.variables, this_host(), request.past, request.policy)))
    else:
        print(to_json(absent))


if __name__ == "__main__":
    _main()
