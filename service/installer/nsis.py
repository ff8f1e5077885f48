"""Turns a folder of files into the installer."""

from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version
from PIL import Image

from .tools import CHECKOUT, run

_ICON = CHECKOUT / "icons/ok.png"
_PANEL_SIZE, _PANEL_COLOUR = (164, 314), "#e8f3ea"


def compile_setup(files: Path, version: str, output: Path, scratch: Path, *, quick: bool) -> None:
    _draw(files / "cudacanary.ico", scratch / "panel.bmp")
    (scratch / "removals.nsh").write_text("\n".join(_removals(files)), encoding="utf-8")
    values = {
        "FILES": files,
        "SCRATCH": scratch,
        "OUTPUT": output,
        "VERSION": version,
        "FOUR_NUMBERS": ".".join(map(str, (*Version(version).release, 0, 0, 0)[:4])),
        "SIZE_KB": sum(file.stat().st_size for file in files.rglob("*")) // 1024,
        **({"QUICK": 1} if quick else {}),
    }
    output.parent.mkdir(parents=True, exist_ok=True)
    defines = [f"-D{name}={value}" for name, value in values.items()]
    # -WX: a string that lacks one of the languages is only a warning otherwise.
    run("makensis", "-V2", "-WX", "-INPUTCHARSET", "UTF8", *defines, Path(__file__).with_name("setup.nsi"))


def _draw(icon: Path, panel: Path) -> None:
    with Image.open(_ICON) as canary:
        canary.save(icon, sizes=[(side, side) for side in (16, 24, 32, 48, 64, 128)], bitmap_format="bmp")
        picture = Image.new("RGB", _PANEL_SIZE, _PANEL_COLOUR)
        picture.paste(canary, ((picture.width - canary.width) // 2, 60), canary)
        picture.save(panel)


def _removals(files: Path) -> Iterator[str]:
    """Each file by its name, and then its folder if that is empty. So what others have put there stays."""
    for path in sorted(files.rglob("*"), reverse=True):
        target = "$INSTDIR\\" + str(path.relative_to(files)).replace("/", "\\").replace("$", "$$")
        if path.name == "__pycache__":  # under PYTHONOPTIMIZE, Python adds files of its own
            yield f'Delete "{target}\\*.pyc"'
        if path.parent.name != "__pycache__":
            yield f'{"RMDir" if path.is_dir() else "Delete"} "{target}"'
