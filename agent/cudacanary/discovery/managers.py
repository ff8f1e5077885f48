"""Find where environment managers keep their environments, without running any of those tools."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cudacanary.codec import from_plain
from cudacanary.inventory.variables.activation import kernel_folders
from cudacanary.model.report import Source
from cudacanary.system import registry
from cudacanary.system.files.disk import UNWATCHED, Disk
from cudacanary.system.files.mounts import is_on_a_share
from cudacanary.system.host import Host, Variables

_CONDA_ROOT = re.compile(r"\.?((ana|mini)?conda\d?|(mini|mamba)forge\d?|(micro)?mamba)", re.IGNORECASE)
_VERSIONED_PYTHON = re.compile(r"python3\.\d+t?")


class Managers:
    """The managers' folders. Each method yields possible environments, and watches where new ones would appear."""

    def __init__(self, host: Host, variables: Variables, disk: Disk) -> None:
        self._host, self._variables, self._disk = host, variables, disk
        self._home = home = host.home(variables)
        if host.windows:
            local, roaming = self._at("LOCALAPPDATA", home / "AppData/Local"), host.app_data(variables)
            self._data, self._configs, self._cache = [local, roaming], [roaming, local], local
        else:
            self._data = [self._at("XDG_DATA_HOME", home / ".local/share")]
            self._configs = [self._at("XDG_CONFIG_HOME", home / ".config")]
            self._cache = self._at("XDG_CACHE_HOME", home / ".cache")

    def places(self) -> Iterator[tuple[Source, Path]]:
        """Return every possible environment, with the source that lists it."""
        sources = {
            Source.ACTIVE: self._folders("VIRTUAL_ENV", "CONDA_PREFIX"),
            Source.PIXI: self._pixi(),
            Source.CONDA: self._conda(),
            Source.PYENV: self._pyenv(),
            Source.UV: self._uv(),
            Source.PIPX: self._pipx(),
            Source.POETRY: self._poetry(),
            Source.HATCH: self._hatch(),
            Source.PIPENV: self._inside(data / "virtualenvs" for data in self._data),
            Source.PDM: self._inside(data / name for data in self._data for name in ("pdm/venvs", "pdm/pdm/venvs")),
            Source.VIRTUALENVWRAPPER: self._virtualenvwrapper(),
            Source.PATH: self._on_path(),
            Source.REGISTRY: self._registered(),
            Source.JUPYTER: self._kernels(),
        }
        return ((source, path) for source, paths in sources.items() for path in paths)

    def guesses(self) -> Iterator[Path]:
        """Yield paths that only have a typical name, which a download or a clone could have too."""
        home = self._home
        roots = _conda_roots_in([home, home / "opt", *([self._host.root] if self._host.windows else [])])
        yield from roots
        yield from self._inside(root / "envs" for root in roots)
        yield from self._inside(home / name for name in ("pipx/venvs", "Envs", "envs", "virtualenvs"))

    def _conda(self) -> Iterator[Path]:
        home, root = self._home, self._host.root
        listed = [Path(line.strip()) for line in self._disk.text_of(home / ".conda/environments.txt").splitlines()]
        parents = [home / ".local", *self._data, root / "opt", root / "usr/local", root / "ProgramData"]
        parents.append(self._host.program_files(self._variables) if self._host.windows else root)
        roots = _conda_roots_in(parents) + [path for path in _conda_roots_in([home]) if path.name.startswith(".")]
        roots += self._folders("CONDA_ROOT", "CONDA_DIR", "CONDA", "MAMBA_ROOT_PREFIX")
        roots += [program.parent.parent for program in self._folders("CONDA_EXE")]
        prefixes = [*filter(Path.is_absolute, listed), *self._folders("CONDA_PREFIX")]
        roots += [prefix.parents[1] if prefix.parent.name == "envs" else prefix for prefix in prefixes]
        folders = [home / ".conda/envs", *(root / "envs" for root in roots), *self._folders("CONDA_ENVS_PATH")]
        folders += [data / name for data in self._data for name in ("mamba/envs", "conda/conda/envs")]
        settings = [self._configs[0] / "conda", home / ".conda", home, root / "etc/conda", *roots]
        files = [folder / name for folder in settings for name in (".condarc", "condarc", ".mambarc")]
        drop_ins = (folder / "condarc.d" for folder in settings)
        files += [folder / name for folder in drop_ins for name in UNWATCHED.names_in(folder)]
        self._disk.note(home / ".condarc")
        for file in (*files, *self._folders("CONDARC", "MAMBARC")):
            folders += map(self._expanded, _envs_dirs(file))
        yield from filter(self._disk.exists, prefixes)
        yield from roots
        yield from self._inside(folders)

    def _pixi(self) -> Iterator[Path]:
        yield from self._inside([self._at("PIXI_HOME", self._home / ".pixi") / "envs"])
        yield from self._inside(project / "envs" for project in self._inside([self._cache / "rattler/cache/envs"]))

    def _pyenv(self) -> Iterator[Path]:
        roots = [*self._folders("PYENV_ROOT", "PYENV"), self._home / ".pyenv", self._home / ".pyenv/pyenv-win"]
        return self._inside(root / "versions" for root in roots)

    def _uv(self) -> Iterator[Path]:
        usual = [data / "uv" / part for data in self._data for part in ("tools", "python", "data/tools", "data/python")]
        return self._inside([*self._folders("UV_TOOL_DIR", "UV_PYTHON_INSTALL_DIR"), *usual])

    def _pipx(self) -> Iterator[Path]:
        roots = [*self._folders("PIPX_HOME"), self._home / ".local/pipx"]
        roots += [data / name for data in self._data for name in ("pipx", "pipx/pipx")]
        return self._inside(root / "venvs" for root in roots)

    def _poetry(self) -> Iterator[Path]:
        config = UNWATCHED.toml_of(self._at("POETRY_CONFIG_DIR", self._configs[0] / "pypoetry") / "config.toml")
        usual = self._cache / ("pypoetry/Cache" if self._host.windows else "pypoetry")
        cache = self._at("POETRY_CACHE_DIR", self._expanded(_entry(config, "cache-dir") or str(usual)))
        chosen = _entry(config, "virtualenvs", "path") or "{cache-dir}/virtualenvs"
        folder = self._expanded(chosen.replace("{cache-dir}", str(cache)))
        return self._inside([self._at("POETRY_VIRTUALENVS_PATH", folder)])

    def _hatch(self) -> Iterator[Path]:
        configs = [UNWATCHED.toml_of(folder / "hatch/config.toml") for folder in self._configs]
        chosen = (_entry(config, "dirs", "env", "virtual") for config in configs)
        usual = self._at("HATCH_DATA_DIR", self._data[0] / "hatch") / "env/virtual"
        folders = [usual, *map(self._expanded, filter(None, chosen))]
        return self._inside(self._inside(self._inside(folders)))  # the project's name, its hash, the environment

    def _virtualenvwrapper(self) -> Iterator[Path]:
        return self._inside([*self._folders("WORKON_HOME"), self._home / ".virtualenvs", self._home / ".venvs"])

    def _on_path(self) -> Iterator[Path]:
        for folder in self._folders("PATH"):
            if is_on_a_share(folder):  # a share that is down would block the agent
                continue
            listed = UNWATCHED.names_in(folder) if "/mnt/" not in str(folder) else []
            versioned = filter(_VERSIONED_PYTHON.fullmatch, listed)
            names = ["python.exe"] if self._host.windows else ["python3", "python", *versioned]
            yield from (folder / name for name in names)

    def _registered(self) -> Iterator[Path]:
        """Yield the Pythons in the registry, as PEP 514 lays them out."""
        hives: list[tuple[registry.Hive, str]] = [
            ("HKEY_CURRENT_USER", r"Software\Python"),
            ("HKEY_LOCAL_MACHINE", r"Software\Python"),
            ("HKEY_LOCAL_MACHINE", r"Software\WOW6432Node\Python"),
        ]
        for hive, key in hives:
            for company in registry.subkeys(hive, key):
                for tag in registry.subkeys(hive, rf"{key}\{company}"):
                    values = registry.values(hive, rf"{key}\{company}\{tag}\InstallPath")
                    if value := values.get("EXECUTABLEPATH") or values.get(""):
                        yield Path(value.text)
        if self._host.windows:  # where the next per-user install will appear
            yield from self._inside([self._cache / "Programs/Python"])

    def _kernels(self) -> Iterator[Path]:
        for kernel in self._inside(kernel_folders(self._host, self._variables)):
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                yield Path(json.loads(self._disk.text_of(kernel / "kernel.json"))["argv"][0])

    def _inside(self, folders: Iterable[Path]) -> Iterator[Path]:
        for folder in dict.fromkeys(folders):
            yield from filter(os.path.isdir, (folder / name for name in self._disk.names_in(folder)))

    def _folders(self, *names: str) -> list[Path]:
        return [folder for name in names for folder in self._host.folders(self._variables, name)]

    def _at(self, variable: str, default: Path) -> Path:
        return next(iter(self._folders(variable)), default)

    def _expanded(self, text: str) -> Path:
        text = re.sub(r"\$\{?(\w+)\}?", lambda match: self._variables.get(match[1], match[0]), text)
        return self._home / re.sub(r"^~[\\/]?", "", text)


def _conda_roots_in(parents: Iterable[Path]) -> list[Path]:
    return [parent / name for parent in parents for name in UNWATCHED.names_in(parent) if _CONDA_ROOT.fullmatch(name)]


def _envs_dirs(condarc: Path) -> list[str]:
    if "envs_" not in (text := UNWATCHED.text_of(condarc)):
        return []
    import yaml  # imported late: few users have this setting, and the module would stay in the agent's memory

    try:
        settings = yaml.load(text, yaml.BaseLoader)
        return from_plain(list[str], settings.get("envs_dirs") or settings.get("envs_path") or [])
    except (yaml.YAMLError, ValueError, AttributeError, RecursionError):
        return []


def _entry(table: Any, *keys: str) -> str | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, str) else None
