"""Run an install in a throwaway copy of an environment, and diagnose the copy."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cudacanary.codec import from_plain, to_json
from cudacanary.diagnosis.file_checks import find_builds
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.history.baseline import baselines
from cudacanary.history.changes import changes_between
from cudacanary.installers.commands import NoSafeCommand, Pip, Uv, pip_or_uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.packages.wheels import wheels_in
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import Change, EnvironmentReport, Finding, Machine
from cudacanary.repair.clone import Clone, relocated
from cudacanary.repair.link_safety import unlinks_before_writing
from cudacanary.repair.outside_writes import escape
from cudacanary.repair.runner import run_visibly
from cudacanary.repair.scratch import scratch_folder
from cudacanary.system.children import run_child
from cudacanary.system.folders import Folders
from cudacanary.system.host import Host, Variables

_WHERE_IT_INSTALLS = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_path(k) for k in ('platlib', 'scripts')]))"
)


@dataclass(frozen=True)
class Forecast:
    report: EnvironmentReport
    """With the original's name and paths."""
    machine: Machine
    errors_before: list[str]
    """The titles of those that it has as it is."""


@dataclass(frozen=True)
class Rehearsal:
    environment: Environment
    variables: Variables
    host: Host
    policy: Policy
    progress: Callable[[str], None]

    def run(self, arguments: Sequence[str], folders: Folders, past: Past) -> Forecast:
        """Raises CanaryError."""
        original = self._inventory(self.environment, self.variables)
        self._refuse_what_cannot_be_contained(arguments, original)
        with scratch_folder(folders, self.environment.prefix) as scratch:
            clone = Clone(self.environment.prefix, scratch / (self.environment.prefix.name or "env"))
            moved = replace(
                self,
                variables=self._moved(self.variables, clone),
                policy=replace(self.policy, variables=self._moved(self.policy.variables, clone)),
            )
            try:
                forecast = moved._in_copy(arguments, clone, past)
            except OSError as error:
                raise CanaryError(
                    f"cannot copy {error.filename or self.environment.prefix}: {error.strerror}"
                ) from error
        if any(error.id in ("probe-failed", "add-on-failed") for error in forecast.report.errors):
            self.progress("checking whether it fails already")
            errors = diagnose(self.environment, self.variables, self.host, past, self.policy).report.errors
            forecast = replace(forecast, errors_before=[error.title for error in errors])
        return forecast

    def _refuse_what_cannot_be_contained(self, arguments: Sequence[str], inventory: Inventory) -> None:
        environment = inventory.environment
        if environment.kind == "system" and environment.prefix.name in ("usr", "local", ""):
            raise CanaryError(f"{environment.python} is the system's own Python, which cannot be copied; a venv can")
        for build, *_ in find_builds(inventory):
            if build.site.origin in ("user", "PYTHONPATH"):
                raise CanaryError(
                    f"{build} is in {build.site.path}, outside the environment, which cannot be rehearsed"
                )
        for site in inventory.sites if environment.kind != "venv" else ():
            # Outside a venv, pip uninstalls from wherever sys.path leads.
            is_outside = site.origin == "pth" and not site.path.is_relative_to(environment.prefix)
            if is_outside and any(
                wheel.record.exists() or (wheel.info / "installed-files.txt").exists() for wheel in wheels_in(site)
            ):
                raise CanaryError(f"a .pth file adds the packages in {site.path}, which pip could uninstall from there")
        if option := escape(arguments, _installer(inventory), inventory, Path.cwd()):
            raise CanaryError(f"{option} would write outside the copy, so `try` refuses it")

    def _in_copy(self, arguments: Sequence[str], clone: Clone, past: Past) -> Forecast:
        self.progress("copying the environment")
        clone.copy_small_files()
        copy = locate(clone.target / self.environment.python.relative_to(clone.source))
        inventory = self._inventory(copy, self.variables)
        installer = _installer(inventory)
        # pip would uninstall the older copy of a package from these too.
        contained = {k: v for k, v in inventory.variables.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        contained["PYTHONNOUSERSITE"] = "1"
        site = _site_of(copy, clone, contained)
        may_link = not self.host.windows and not any(word.startswith("--link-mode") for word in arguments)
        clone.add_binaries(
            link=may_link and unlinks_before_writing(installer, site, clone.target.parent, contained, Path.cwd())
        )

        static = replace(self.policy, no_probe_because="only the result is probed")
        before = diagnose(copy, self.variables, self.host, past, static)
        self.progress("installing into the copy")
        (command,) = installer.install([], *arguments)
        if status := run_visibly(command, contained, Path.cwd()):
            raise CanaryError(f"the install failed in the copy (status {status}), so there is nothing to check")
        self.progress("checking the copy")
        after = diagnose(copy, self.variables, self.host, _followed_by(past, before), self.policy)
        changes = changes_between(before.snapshot, after.snapshot, after.report.findings)
        report = replace(after.report, changes=changes, constraints=tuple(_constraints(after.report.errors, changes)))
        report, earlier = (self._as_original(some, clone) for some in (report, before.report))
        return Forecast(report, after.machine, [error.title for error in earlier.errors])

    def _inventory(self, environment: Environment, variables: Variables) -> Inventory:
        return take_inventory(environment, variables, self.host, run_scripts=False, own=self.policy.variables)

    def _moved(self, variables: Variables, clone: Clone) -> dict[str, str]:
        return {name: relocated(value, clone.source, clone.target) for name, value in variables.items()}

    def _as_original(self, report: EnvironmentReport, clone: Clone) -> EnvironmentReport:
        def restore(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: restore(item) for key, item in value.items()}
            if isinstance(value, list):
                return [restore(item) for item in value]
            return relocated(value, clone.target, clone.source) if isinstance(value, str) else value

        return replace(from_plain(EnvironmentReport, restore(json.loads(to_json(report)))), name=self.environment.name)


def _followed_by(past: Past, latest: Diagnosis) -> Past:
    if not latest.report.errors:
        return Past(latest.snapshot)
    newer = baselines([(latest.report, lambda: latest.snapshot)], past.last_good)
    return Past(past.last_good, baselines=past.baselines | newer)


def _installer(inventory: Inventory) -> Pip | Uv:
    try:
        return pip_or_uv(None, inventory)
    except NoSafeCommand as reason:
        raise CanaryError(str(reason)) from reason


def _site_of(copy: Environment, clone: Clone, variables: Variables) -> Path:
    """Asked of the copy's own Python, since some find their way back to where they were installed."""
    done = run_child([copy.python, "-c", _WHERE_IT_INSTALLS], 60, variables=variables, folder=clone.target.parent)
    if done.status != 0:
        raise CanaryError(f"the copy's Python {done.ending}: {done.last_words}")
    places = [Path(path).resolve() for path in json.loads(done.stdout.splitlines()[-1])]
    if not all(place.is_relative_to(clone.target) for place in places):
        raise CanaryError(f"a copy of this Python would still install into {places[0]}")
    return places[0]


def _constraints(errors: Sequence[Finding], changes: Sequence[Change]) -> Iterator[str]:
    """The present version of each package that the install moved and that an error's fix would move again."""
    words = {word for error in errors for command in error.fix.commands for word in command}
    named = {re.split(r"[ =<>~!\[]", word)[0] for word in (*words, *(c for error in errors for c in error.culprits))}
    for change in changes:
        if change.what in named and change.before and change.after and re.fullmatch(r"\d[\w.+!]*", change.before):
            yield f"{change.what}=={change.before}"
