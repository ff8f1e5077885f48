"""The Python that the environment was made from is gone. No other check means anything then."""

import os
from collections.abc import Iterator
from pathlib import Path

from cudacanary.inventory.environment.locate import environment_at
from cudacanary.inventory.environment.posix_layout import interpreter_tag
from cudacanary.inventory.environment.windows_layout import tag_in
from cudacanary.inventory.inventory import Inventory
from cudacanary.model.report import Finding, Fix, Severity, Step
from cudacanary.system.footprint import names_in


def check_interpreter(inventory: Inventory) -> Finding | None:
    environment = inventory.environment
    python, tag = environment.python, environment.tag
    real = Path(os.path.realpath(python))
    home = environment.config.get("home")
    if environment.windows:
        return _check_on_windows(inventory)
    if not os.path.isfile(real):
        title = f"This environment's Python {tag} is gone"
        detail = f"{python} leads to {real}, which does not exist." if real != python else f"{python} does not exist."
    elif (now := interpreter_tag(python)) and now.rstrip("t") != tag.rstrip("t"):
        title = f"This environment was made for Python {tag}, but its base is now Python {now}"
        detail = f"{python} leads to {real}, which does not look in lib/python{tag}."
    elif home and real.parent == python.parent and not inventory.footprint.note(Path(home, os.pardir, "lib")):
        title = f"This environment's base Python {tag} is gone"
        detail = f"Its interpreter is a copy, and needs the standard library that was installed with {home}."
    else:
        return None
    culprit = home or str(real)
    return Finding("python-missing", Severity.ERROR, title, detail, (culprit,), _fix(inventory), step=Step.IMPORT)


def _check_on_windows(inventory: Inventory) -> Finding | None:
    environment = inventory.environment
    base, tag = environment.base_prefix / "python.exe", environment.tag
    inventory.footprint.note(base)
    if gone := next((path for path in (environment.python, base) if not os.path.lexists(path)), None):
        title, detail = f"This environment's Python {tag} is gone", f"{gone} does not exist."
    elif (now := tag_in(base.parent)) and now != tag:
        title = f"This environment was made for Python {tag}, but its base is now Python {now}"
        detail = f"It runs on {base}."
    else:
        return None
    return Finding("python-missing", Severity.ERROR, title, detail, (str(base),), _fix(inventory), step=Step.IMPORT)


def _fix(inventory: Inventory) -> Fix:
    environment = inventory.environment
    if environment.kind != "venv":
        return Fix(f"Reinstall Python {environment.tag} in {environment.prefix}.")
    twin = next(_same_version(inventory), None)
    if not twin:
        return Fix(f"Install Python {environment.tag} again, then check again for the commands that reconnect it.")
    # `venv --upgrade` leaves a link that already exists as it is, dangling or not.
    links = [environment.python.with_name(name) for name in ("python", "python3", f"python{environment.tag}")]
    shared = ["--system-site-packages"] * (environment.config.get("include-system-site-packages") == "true")
    upgrade = (str(twin), "-m", "venv", "--upgrade", "--without-pip", *shared, str(environment.prefix))
    commands = (upgrade,) if environment.windows else (("rm", "-f", *map(str, links)), upgrade)
    return Fix(f"Reconnect it to {twin}. Its packages stay as they are.", commands)


def _same_version(inventory: Inventory) -> Iterator[Path]:
    environment, host = inventory.environment, inventory.host
    # Version managers keep their Pythons side by side.
    managers = [environment.base_prefix.parent, host.home(inventory.variables) / ".pyenv/versions"]
    folders = [
        manager / name / ("" if host.windows else "bin") for manager in managers for name in reversed(names_in(manager))
    ]
    for folder in (*host.folders(inventory.variables, "PATH"), *folders):
        found = environment_at(folder / ("python.exe" if host.windows else f"python{environment.tag}"))
        if found and found.kind == "system" and found.tag == environment.tag:
            yield found.python
