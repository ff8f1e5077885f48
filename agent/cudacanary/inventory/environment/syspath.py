"""Compute an environment's sys.path as `site` would, without the standard library."""

import os
from pathlib import Path
from typing import Literal

from msgspec import Struct

from cudacanary.inventory.environment import Environment
from cudacanary.system.files.disk import Disk, real_path
from cudacanary.system.host import Host, Variables

Origin = Literal["PYTHONPATH", "environment", "user", "base", "pth"]


class SiteFolder(Struct, frozen=True):
    path: Path
    origin: Origin


def search_path(environment: Environment, variables: Variables, host: Host, disk: Disk) -> list[SiteFolder]:
    own: list[tuple[Path, Origin]] = [(path, "environment") for path in site_folders(environment, environment.prefix)]
    user: list[tuple[Path, Origin]] = []
    if not python_flags(variables):
        user = [(_user_site(environment, variables, host), "user")]
    if environment.kind != "venv":
        sites = user + own
    elif environment.config.get("include-system-site-packages", "true").lower() == "true":
        sites = own + user + [(path, "base") for path in site_folders(environment, environment.base_prefix)]
    else:
        sites = own

    listed: list[tuple[Path, Origin]] = [(path, "PYTHONPATH") for path in host.folders(variables, "PYTHONPATH")]
    if (lines := _pinned_path(environment, disk)) is not None:
        listed = [(environment.prefix / line, "environment") for line in lines if not line.startswith("import ")]
        sites = sites if "import site" in lines else []
    folders: dict[Path, Origin] = {}

    def add(path: Path, origin: Origin) -> None:
        # Project folders change often, and an editable install rarely holds a framework.
        if origin == "PYTHONPATH" and not path.name.endswith("-packages"):
            disk.note_code_in(real_path(path))
            disk.note_code_in(path)
        elif origin != "pth":
            disk.note(path)
        if os.path.isdir(path):
            folders.setdefault(real_path(path), origin)

    for path, origin in listed:
        add(path, origin)
    for site, origin in sites:
        add(site, origin)
        for name in disk.names_in(site):
            if name.endswith(".pth") and not name.startswith("."):
                for line in disk.text_of(site / name).splitlines():
                    if line.strip() and "\0" not in line and not line.startswith(("#", "import ", "import\t")):
                        add(site / line.rstrip(), "pth")
    return [SiteFolder(path, origin) for path, origin in folders.items()]


def site_folders(environment: Environment, prefix: Path) -> list[Path]:
    if environment.windows:
        return [prefix, prefix / "Lib/site-packages"]
    versioned = f"python{environment.tag}"
    plain = prefix / "lib" / versioned / "site-packages"
    if os.path.isfile(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta"):
        candidates = [prefix / "lib64" / versioned / "site-packages", plain]
    elif os.path.isdir(prefix / "lib/python3/dist-packages"):  # Debian's own Python
        return [prefix / lib / "dist-packages" for lib in (f"local/lib/{versioned}", "lib/python3", f"lib/{versioned}")]
    else:  # Fedora keeps pip's installs separate too, under local/
        roots = [prefix / "local", prefix] if os.path.isdir(prefix / "lib/rpm") else [prefix]
        candidates = [root / lib / versioned / "site-packages" for root in roots for lib in ("lib64", "lib")]
    return [path for path in candidates if path == plain or os.path.isdir(path)]


def python_flags(variables: Variables) -> list[str]:
    """Return ["-s"] if the user site is disabled. An embedded Python obeys the flag but ignores the variable."""
    return [] if variables.get("PYTHONNOUSERSITE", "") in ("", "0") else ["-s"]


def _user_site(environment: Environment, variables: Variables, host: Host) -> Path:
    if environment.windows:
        base = Path(variables.get("PYTHONUSERBASE") or host.app_data(variables) / "Python")
        return base / f"Python{environment.short_tag}/site-packages"
    base = Path(variables.get("PYTHONUSERBASE") or host.home(variables) / ".local")
    return base / f"lib/python{environment.tag}/site-packages"


def _pinned_path(environment: Environment, disk: Disk) -> list[str] | None:
    """Return the lines of an embedded Python's ._pth file, which replace PYTHONPATH and turn `site` off."""
    if not environment.windows:
        return None
    for name in (f"python{environment.short_tag}._pth", "python._pth"):
        if os.path.isfile(environment.prefix / name):
            lines = (line.partition("#")[0].strip() for line in disk.text_of(environment.prefix / name).splitlines())
            return [line.replace("\\", "/") for line in lines if line]
    return None
