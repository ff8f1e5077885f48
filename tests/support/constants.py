"""The only place where the tests name a constant of the agent."""

import sys

from support.tools import CUDACANARY

_CONSTANTS = {
    "busy_retry_s": "cudacanary.monitor.scheduling.environment.BUSY_RETRY_S",
    "import_limit_s": "cudacanary.probes.imports.interpreter.IMPORT_LIMIT_S",
    "notify_limit_s": "cudacanary.monitor.delivery.remote.TIME_LIMIT_S",
    "quiet_s": "cudacanary.monitor.timers.QUIET_S",
    "stall_limit_s": "cudacanary.monitor.self_checks.LIMIT_S",
    "timer_s": "cudacanary.monitor.watching.changes.TIMER_S",
    "watch_limit": "cudacanary.monitor.watching.watcher.WATCH_LIMIT",
}


def cudacanary_with(constants):
    """The command that starts cudacanary with those values."""
    if not constants:
        return CUDACANARY
    lines = []
    for key, value in constants.items():
        module, _, name = _CONSTANTS[key].rpartition(".")
        # The `del` fails if the constant has been renamed, where an assignment alone would do nothing.
        lines += [f"import {module} as module", f"del module.{name}", f"module.{name} = {value!r}"]
    return [sys.executable, "-c", "\n".join([*lines, "import cudacanary.__main__"])]
