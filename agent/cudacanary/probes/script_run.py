"""Run one of our scripts in an environment's own Python, leaving no trace in it."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cudacanary.inventory.environment.syspath import python_flags
from cudacanary.system.children import Finished, run_child
from cudacanary.system.disk import UNWATCHED
from cudacanary.system.host import Variables

_ROOM_NEEDED = 8 << 20
# The driver's own cache is left to the user: without it, each test would compile a framework's PTX for minutes.
_CACHE_VARIABLES = (
    "TMPDIR",
    "XDG_CACHE_HOME",
    "TORCH_HOME",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "KERAS_HOME",
    "CUPY_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "HF_HOME",
    "MPLCONFIGDIR",
    "NUMBA_CACHE_DIR",
)
# By path, the script's own folder would come first on sys.path.
_BOOTSTRAP = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def has_room() -> bool:
    """Whether there is room for temporary files. A probe without it would fail through no fault of the stack."""
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= _ROOM_NEEDED
    except OSError:
        return False


def run_script(
    name: str, arguments: Sequence[str], python: Path, variables: Variables, seconds: float, stdin: str = ""
) -> tuple[list[dict[str, Any]], Finished]:
    """The events that a file of scripts/ logged, and how it ended. Its first argument is the log."""
    with tempfile.TemporaryDirectory(prefix="cudacanary-", ignore_cleanup_errors=True) as scratch:
        log, empty = Path(scratch, "log"), Path(scratch, "empty")
        empty.mkdir()
        variables = {**variables, **dict.fromkeys(_CACHE_VARIABLES, scratch), "PYTHONIOENCODING": "utf-8"}
        script = Path(__file__).with_name("scripts") / name
        argv: list[str | Path] = [python, *python_flags(variables), "-B", "-c", _BOOTSTRAP, script, log, *arguments]
        done = run_child(argv, seconds, variables=variables, folder=empty, stdin=stdin.encode())
        lines = UNWATCHED.text_of(log, limit=64 << 20).splitlines()
    return [json.loads(line) for line in lines if line.endswith("}")], done
