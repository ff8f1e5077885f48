"""Fixes that change no package: a download to unpack, the kernel's module, and the link to the base Python."""

from collections.abc import Iterator
from pathlib import Path

from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.fix import Command, Fix
from cudacanary.sentences import remedies as say
from cudacanary.system.disk import UNWATCHED


def unpack(inventory: Inventory, archive: str, folder: str) -> Fix:
    command = Command((str(inventory.environment.python), "-I", "-m", "zipfile", "-e", archive, folder))
    return Fix(say.UNPACK(archive=archive, folder=folder), (command,))


def build_kernel_module(inventory: Inventory, release: str) -> Fix:
    if inventory.kernel.has_headers(release):
        return Fix(say.RUN_DKMS(release=release))
    return Fix(say.HEADERS_THEN_DKMS(release=release))


def reconnect_python(inventory: Inventory) -> Fix:
    environment = inventory.environment
    if environment.kind != "venv":
        return Fix(say.REINSTALL_PYTHON(tag=environment.tag, prefix=environment.prefix))
    if not (twin := next(_pythons_of_its_version(inventory), None)):
        return Fix(say.INSTALL_PYTHON_AGAIN(tag=environment.tag))
    commands = []
    if not environment.windows:  # `venv --upgrade` leaves a link that already exists as it is, dangling or not
        links = (environment.python.with_name(name) for name in ("python", "python3", f"python{environment.tag}"))
        commands.append(Command(("rm", "-f", *map(str, links))))
    shared = ["--system-site-packages"] if environment.config.get("include-system-site-packages") == "true" else []
    commands.append(Command((str(twin), "-m", "venv", "--upgrade", "--without-pip", *shared, str(environment.prefix))))
    return Fix(say.RECONNECT(python=twin), tuple(commands))


def _pythons_of_its_version(inventory: Inventory) -> Iterator[Path]:
    environment, host = inventory.environment, inventory.host
    folders = host.folders(inventory.variables, "PATH")
    # Version managers keep their Pythons side by side.
    for manager in (environment.base_prefix.parent, host.home(inventory.variables) / ".pyenv/versions"):
        folders += [manager / name / ("" if host.windows else "bin") for name in reversed(UNWATCHED.names_in(manager))]
    for folder in folders:
        found = environment_at(folder / ("python.exe" if host.windows else f"python{environment.tag}"))
        if found and found.kind == "system" and found.tag == environment.tag:
            yield found.python
