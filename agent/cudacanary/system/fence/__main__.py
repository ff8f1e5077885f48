"""The helper process that puts up a fence, tests it, and runs one program in it. It reads an `Enclosure` on stdin."""

import subprocess
import sys
import time

from cudacanary.codec import from_json, to_json
from cudacanary.messages import say
from cudacanary.system.fence import Enclosure, NoFence, Result
from cudacanary.system.fence.limits import Limits
from cudacanary.system.fence.self_test import SelfTest
from cudacanary.system.processes.children import kill_tree, killing_orphans

_POLL_S = 0.1


def _run(enclosure: Enclosure) -> Result:
    if sys.platform == "win32":
        from cudacanary.system.fence.windows import fence_around
    else:
        from cudacanary.system.fence.linux import fence_around

    self_test = SelfTest(enclosure)
    with fence_around(enclosure) as start, killing_orphans():
        self_test.run(start)
        started, limits, process = time.monotonic(), Limits(enclosure), start(enclosure.argv)
        try:
            while not (limit := limits.reached()):
                try:
                    return Result(process.wait(_POLL_S), seconds=time.monotonic() - started)
                except subprocess.TimeoutExpired:
                    continue
            return Result(limit=limit, seconds=time.monotonic() - started)
        finally:
            if process.poll() is None:
                kill_tree(process)


def main() -> None:
    enclosure = from_json(Enclosure, sys.stdin.buffer.read())
    with enclosure.result_file.open("w") as file:  # on Windows, this process is fenced too from here on
        try:
            result = _run(enclosure)
        except NoFence as error:
            result = Result(no_fence_because=error.message)
        except OSError as error:
            result = Result(no_fence_because=say("it cannot be put up: {error}", error=error))
        file.write(to_json(result))


if __name__ == "__main__":
    main()
