"""The variables that the `activation` tables of a pixi project's manifest set."""

import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from cudacanary.codec import from_plain
from cudacanary.inventory.environment import Environment, pixi_project
from cudacanary.system.files.disk import Disk


class Activation(Struct):
    scripts: list[str] | None = None
    env: dict[str, str] = field(default_factory=dict)


class _Target(Struct):
    activation: Activation = field(default_factory=Activation)


class _Feature(_Target):
    target: dict[str, _Target] = field(default_factory=dict)


class _Features(Struct, rename="kebab"):
    features: list[str] = field(default_factory=list)
    no_default_feature: bool = False


class _Manifest(_Feature):
    feature: dict[str, _Feature] = field(default_factory=dict)
    environments: dict[str, list[str] | _Features] = field(default_factory=dict)


def manifest_of(environment: Environment, disk: Disk) -> Path | None:
    project = pixi_project(environment.prefix)
    files = [project / "pixi.toml", project / "pyproject.toml"] if project else []
    return next(filter(disk.is_file, files), None)


def pixi_activation(environment: Environment, manifest: Path, disk: Disk) -> Activation:
    """Merge the tables that apply to an environment, as pixi does. A manifest that pixi would refuse gives nothing."""
    data: Any = disk.toml_of(manifest)
    try:
        read = from_plain(_Manifest, data if manifest.name == "pixi.toml" else data["tool"]["pixi"])
    except (ValueError, KeyError, TypeError):
        return Activation()
    scripts: list[str] = []
    env: dict[str, str] = {}
    machine = {"x86_64": "64", "AMD64": "64"}.get(platform.machine(), platform.machine().lower())
    platforms = ("win", f"win-{machine}") if environment.windows else ("unix", "linux", f"linux-{machine}")
    for feature in _features(read, environment.prefix.name):
        tables = [feature.activation, *(each.activation for name, each in feature.target.items() if name in platforms)]
        # Within a feature the last table wins, and among the features the first.
        scripts += next((table.scripts for table in reversed(tables) if table.scripts is not None), [])
        env = {name: value for table in tables for name, value in table.env.items()} | env
    return Activation(scripts, env)


def _features(manifest: _Manifest, environment: str) -> Iterator[_Feature]:
    chosen = manifest.environments.get(environment, [])
    chosen = _Features(chosen) if isinstance(chosen, list) else chosen
    yield from (manifest.feature[name] for name in chosen.features if name in manifest.feature)
    if not chosen.no_default_feature:
        yield manifest
