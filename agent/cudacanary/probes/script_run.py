"""Run one of our scripts in an environment's own Python, under the guard that keeps it from leaving any trace."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from cudacanary.codec import to_json
from cudacanary.frameworks.registry import is_framework
from cudacanary.inventory.environment.syspath import SiteFolder, python_flags
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.project.own_code import is_source_folder
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, orphans_ended, run_child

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
# Variables such as HF_HOME and YOLO_CONFIG_DIR move a package's settings out of the home folder.
_NAMES_A_FOLDER = re.compile(r"(?!XDG_RUNTIME_DIR)(\w+_(HOME|DIR|CACHE)|(LOCAL)?APPDATA|MPLCONFIGDIR)")
_FOR_SETTINGS = re.compile(r"(XDG_\w+|HF|KERAS|TORCH)_HOME|\w+_(CONFIG_DIR|CACHE|CACHE_DIR)|MPLCONFIGDIR")


# MERGED What scripts/guard.py is to keep an import away from.
class Guard(Struct, frozen=True):
    home: str | None = None
    project: str | None = None
    protected: tuple[str, ...] = ()
    """The folders in which nothing may be written."""
    own: tuple[str, ...] = ()
    """The folders and files whose code must not run."""
    installed: tuple[str, ...] = ()
    """The folders among those that hold other people's code."""
    mirrored: tuple[str, ...] = ()
    """The variables that name a folder for settings or caches, which gets a mirror as the home folder does."""
    hidden_path: tuple[str, ...] = ()
    """The entries of PYTHONPATH that Python must start without, since it would run a sitecustomize.py there."""

    @classmethod
    def of(cls, inventory: Inventory, launch_variables: Iterable[Variables]) -> Self:
        """`launch_variables` are those of each kernel.json and .env, with which an import may be tried too."""
        added = (folder for each in launch_variables for folder in inventory.host.folders(each, "PYTHONPATH"))
        sites = [*inventory.sites, *(SiteFolder(real_path(folder), "PYTHONPATH") for folder in added)]
        variables, project, prefix = inventory.variables, inventory.project.folder, inventory.environment.prefix
        home, wheels = inventory.host.home(variables), list(inventory.packages.wheels.values())
        own = list(inventory.own_code.paths(wheels))
        installed = [prefix, *(site.path for site in sites if not is_source_folder(site))]
        installed += [wheel.site.path for wheel in wheels if is_framework(wheel.name)]  # as when it is built in place
        named = (
            Path(value) for name, value in variables.items() if _NAMES_A_FOLDER.fullmatch(name) and os.path.isabs(value)
        )
        protected = map(real_path, [home, *installed, *own, *named, *(site.path for site in sites)])
        on_path = (site.path for site in sites if site.origin == "PYTHONPATH" and site.path not in installed)
        return cls(
            str(home),
            str(real_path(project)) if project else None,
            tuple(dict.fromkeys(str(folder) for folder in protected if folder != folder.parent)),
            tuple(map(str, own)),
            tuple(map(str, installed)),
            tuple(name for name, value in variables.items() if _FOR_SETTINGS.fullmatch(name) and os.path.isabs(value)),
            tuple(str(folder) for folder in on_path if any(map(folder.is_relative_to, own))),
        )


# MERGED Run one of our scripts in an environment's own Python, leaving no trace in it.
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


def why_guarded(event: dict[str, Any]) -> Message | None:
    """Why a script's event is no failure of the import, where the guard has stopped that."""
    match event.get("guarded"):
        case ["write", path]:
            return say("it must write {path}, and the tests change none of your files", path=path)
        case ["own code", path]:
            return say("it imports {path}, and the tests run none of your own code", path=path)
    return None
