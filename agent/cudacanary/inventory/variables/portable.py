"""How a portable app's launcher starts the Python that came with it."""

import re
from pathlib import Path

from cudacanary.inventory.environment import Environment
from cudacanary.inventory.variables.windows import apply_batch_file
from cudacanary.system.disk import UNWATCHED, Disk
from cudacanary.system.host import Variables

_NOT_FOR_GPU_WORK = re.compile(r"cpu|update|install", re.IGNORECASE)


def as_launched(environment: Environment, variables: Variables, disk: Disk) -> dict[str, str]:
    """The variables after the launcher's `set` lines, with PYTHONNOUSERSITE standing for its -s."""
    starts_it = re.compile(
        rf'(?im)^(?!\s*@?(?:rem\b|::)).*{re.escape(environment.prefix.name)}[\\/]pythonw?(?:\.exe)?"?((?: +-\w+)*) '
    )
    for launcher in _batch_files(environment.prefix):
        text = UNWATCHED.text_of(launcher)
        if start := starts_it.search(text):
            disk.note(launcher)
            result = apply_batch_file(text[: start.start()].replace("%~dp0", f"{launcher.parent}\\"), variables)
            if re.search(r" -[bBEOqu]*[sI]", start[1]):
                result["PYTHONNOUSERSITE"] = "1"
            return result
    return dict(variables)


def _batch_files(prefix: Path) -> list[Path]:
    files = (folder / name for folder in prefix.parents[:2] for name in UNWATCHED.names_in(folder))
    return [
        file for file in files if file.suffix.lower() in (".bat", ".cmd") and not _NOT_FOR_GPU_WORK.search(file.name)
    ]
