"""Run a file of scripts/ in an environment's own Python, under guard.py, so that it changes no user files."""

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
from cudacanary.inventory.project import is_source_folder
from cudacanary.messages import Message, say
from cudacanary.system.files.disk import UNWATCHED, real_path
from cudacanary.system.host import Variables
from cudacanary.system.processes.children import Finished, killing_orphans, run_child

_ROOM_NEEDED = 8 << 20
# Compilers write to these folders from outside Python, where the guard cannot see it.
_CACHE_VARIABLES = (
    "TMPDIR",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "NUMBA_CACHE_DIR",
)
UNATTENDED = {
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "YOLO_OFFLINE": "true",
    "WANDB_MODE": "disabled",
    "DO_NOT_TRACK": "1",
    "MPLBACKEND": "Agg",
    "QT_QPA_PLATFORM": "offscreen",
}
_SCRIPTS = Path(__file__).with_name("scripts")
# Running a script by its path would put the script's folder first on sys.path.
_BOOTSTRAP = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
# Variables such as HF_HOME and YOLO_CONFIG_DIR move a package's settings out of the home folder.
_NAMES_A_FOLDER = re.compile(r"(?!XDG_RUNTIME_DIR)(\w+_(HOME|DIR|CACHE)|(LOCAL)?APPDATA|MPLCONFIGDIR)")
_FOR_SETTINGS = re.compile(r"(XDG_\w+|HF|KERAS|TORCH)_HOME|\w+_(CONFIG_DIR|CACHE|CACHE_DIR)|MPLCONFIGDIR")


class Guard(Struct, frozen=True):
    """The settings for scripts/guard.py: which files an import must not write or run."""

    home: str | None = None
    project: str | None = None
    protected: tuple[str, ...] = ()
    """The folders in which nothing may be written."""
    own: tuple[str, ...] = ()
    """The folders and files whose code must not run."""
    installed: tuple[str, ...] = ()
    """The folders within `own` that hold third-party code."""
    mirrored: tuple[str, ...] = ()
    """The variables that name a settings or cache folder. Each folder is mirrored, like the home folder."""
    hidden_path: tuple[str, ...] = ()
    """The PYTHONPATH entries to hide while Python starts, since it would run a sitecustomize.py there."""
    is_fenced: bool = False
    """Whether the fence stops a write that the guard lets through."""

    @classmethod
    def of(cls, inventory: Inventory, launch_variables: Iterable[Variables]) -> Self:
        """Build the settings. `launch_variables` come from each kernel.json and .env, which a probe may also use."""
        added = (folder for each in launch_variables for folder in inventory.host.folders(each, "PYTHONPATH"))
        sites = [*inventory.sites, *(SiteFolder(real_path(folder), "PYTHONPATH") for folder in added)]
        variables, project, prefix = inventory.variables, inventory.project.folder, inventory.environment.prefix
        home, wheels = inventory.host.home(variables), list(inventory.packages.wheels.values())
        own = list(inventory.own_code.paths(wheels))
        installed = [prefix, *(site.path for site in sites if not is_source_folder(site))]
        installed += [wheel.site.path for wheel in wheels if is_framework(wheel.name)]  # which may be built in place
        folders = {name: value for name, value in variables.items() if os.path.isabs(value)}
        named = (Path(value) for name, value in folders.items() if _NAMES_A_FOLDER.fullmatch(name))
        protected = map(real_path, [home, *installed, *own, *named, *(site.path for site in sites)])
        on_path = (site.path for site in sites if site.origin == "PYTHONPATH" and site.path not in installed)
        return cls(
            str(home),
            str(real_path(project)) if project else None,
            tuple(dict.fromkeys(str(folder) for folder in protected if folder != folder.parent)),
            tuple(map(str, own)),
            tuple(map(str, installed)),
            tuple(filter(_FOR_SETTINGS.fullmatch, folders)),
            tuple(str(folder) for folder in on_path if any(map(folder.is_relative_to, own))),
        )


def has_room() -> bool:
    """Check for room for temporary files. Without it, a probe would fail through no fault of the stack."""
    try:
        return shutil.disk_usage(tempfile.gettempdir()).free >= _ROOM_NEEDED
    except OSError:
        return False


class Script(Struct, frozen=True):
    """A file of scripts/, ready to run in its scratch folder."""

    argv: list[str]
    variables: dict[str, str]
    scratch: Path
    guard: Guard

    @classmethod
    def prepare(cls, name: str, python: Path, variables: Variables, guard: Guard, scratch: Path) -> Self:
        """Fill the scratch folder. The script gets a log as its first argument."""
        settings, caches = scratch / "guard.json", scratch / "tmp"
        caches.mkdir()
        settings.write_text(to_json(guard))
        variables = {**variables, **dict.fromkeys(_CACHE_VARIABLES, str(caches)), "PYTHONIOENCODING": "utf-8"}
        if guard.hidden_path:
            entries = variables.get("PYTHONPATH", "").split(os.pathsep)
            variables["PYTHONPATH"] = os.pathsep.join(e for e in entries if str(real_path(e)) not in guard.hidden_path)
        start = [python, *python_flags(variables), "-B", "-c", _BOOTSTRAP, _SCRIPTS / "guard.py"]
        return cls(list(map(str, [*start, settings, _SCRIPTS / name, scratch / "log"])), variables, scratch, guard)

    def events(self, project: str | None) -> list[dict[str, Any]]:
        """Return what the script has logged."""
        text = UNWATCHED.text_of(self.scratch / "log", limit=64 << 20)
        for mirror, real in self.mirrors(project).items():  # errors should name the real folders
            text = text.replace(to_json(mirror)[1:-1], to_json(real)[1:-1])
        return [json.loads(line) for line in text.splitlines() if line.endswith("}")]

    def mirrors(self, project: str | None) -> dict[str, str]:
        """Map the mirrors of the home folder and of the project's parent to the real folders."""
        reals = {"home": self.guard.home, "around": project and os.path.dirname(project).rstrip(os.sep)}
        return {str(self.scratch / name): real or "" for name, real in reals.items()}


def run_script(
    name: str,
    arguments: Sequence[str],
    python: Path,
    variables: Variables,
    guard: Guard,
    seconds: float,
    stdin: str = "",
) -> tuple[list[dict[str, Any]], Finished]:
    """Run a file of scripts/ with a log as its first argument. Return the logged events and how the process ended."""
    with tempfile.TemporaryDirectory(prefix="cudacanary-", ignore_cleanup_errors=True) as folder:
        script = Script.prepare(name, python, variables, guard, real_path(folder))
        (empty := script.scratch / "empty").mkdir()
        with killing_orphans():
            argv = [*script.argv, *arguments]
            done = run_child(argv, seconds, variables=script.variables, folder=empty, stdin=stdin.encode())
        return script.events(guard.project), done


def why_guarded(event: dict[str, Any]) -> Message | None:
    """Return why the guard stopped the import in this event, or None if it did not."""
    match event.get("guarded"):
        case ["write", path]:
            return say("it must write {path}, and the tests change none of your files", path=path)
        case ["own code", path]:
            return say("it imports {path}, and the tests run none of your own code", path=path)
    return None
