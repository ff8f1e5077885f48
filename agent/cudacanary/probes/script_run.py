"""Run one of our scripts in an environment's own Python, leaving no trace in it."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cudacanary.codec import to_json
from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.probes.guard import Guard
from cudacanary.system.children import Finished, run_child
from cudacanary.system.disk import UNWATCHED, real_path
from cudacanary.system.host import Variables
from cudacanary.system.orphans import orphans_ended

_ROOM_NEEDED = 8 << 20
# Compilers write these, and no guard in Python sees that.
_CACHE_VARIABLES = (
    "TMPDIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "NUMBA_CACHE_DIR",
)
_SCRIPTS = Path(__file__).with_name("scripts")
# By path, the script's own folder would come first on sys.path.
_BOOTSTRAP = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def has_room() -> bool:
    """Whether there is room for temporary files. A probe without it would fail through no fault of the stack."""
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= _ROOM_NEEDED
    except OSError:
        return False


def run_script(
    name: str,
    arguments: Sequence[str],
    python: Path,
    variables: Variables,
    guard: Guard,
    seconds: float,
    stdin: str = "",
) -> tuple[list[dict[str, Any]], Finished]:
    """The events that a file of scripts/ logged, and how it ended. Its first argument is the log."""
    with tempfile.TemporaryDirectory(prefix="cudacanary-", ignore_cleanup_errors=True) as folder:
        scratch = real_path(folder)
        log, settings, empty, caches = (scratch / name for name in ("log", "guard.json", "empty", "tmp"))
        empty.mkdir()
        caches.mkdir()
        settings.write_text(to_json(guard))
        variables = {**variables, **dict.fromkeys(_CACHE_VARIABLES, str(caches)), "PYTHONIOENCODING": "utf-8"}
        if guard.hidden_path:
            entries = variables.get("PYTHONPATH", "").split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(e for e in entries if str(real_path(e)) not in guard.hidden_path)
        start: list[str | Path] = [python, *python_flags(variables), "-B", "-c", _BOOTSTRAP, _SCRIPTS / "guard.py"]
        with orphans_ended():
            argv = [*start, settings, _SCRIPTS / name, log, *arguments]
            done = run_child(argv, seconds, variables=variables, folder=empty, stdin=stdin.encode())
        text = UNWATCHED.text_of(log, limit=64 << 20)
    for mirror, real in (
        ("home", guard.home),
        ("around", guard.project and os.path.dirname(guard.project)),
    ):  # an error names the real place
        text = text.replace(to_json(str(scratch / mirror))[1:-1], to_json(real or "")[1:-1])
    return [json.loads(line) for line in text.splitlines() if line.endswith("}")], done
