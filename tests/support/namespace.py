"""Mounts and limits that a test can change without touching the machine's own."""

import os

from support.tools import require, run, unavailable


def in_a_namespace(script):
    """Its mounts and limits are its own, and end with it."""
    require("unshare", "mount", "nsenter")
    command = ["unshare", "--user", "--map-current-user", "--keep-caps", "--mount"]
    if run([*command, "true"]).returncode:
        unavailable("needs user namespaces")
    return [*command, "sh", "-ec", f'{script}; exec "$@"', "sh"]


def beside(process):
    """Runs a command in that process's namespace."""
    options = ["--user", "--mount", "--preserve-credentials", *(["--keep-caps"] if os.geteuid() else [])]
    return ["nsenter", "--target", process.pid, *options]
