"""Run an install in a throwaway copy of an environment, and diagnose the copy."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.codec import from_plain, to_json
from cudacanary.diagnosis.pipeline import diagnose
from cudacanary.diagnosis.result import Diagnosis
from cudacanary.errors import CanaryError
from cudacanary.frameworks.registry import find_builds
from cudacanary.history.baseline import baselines
from cudacanary.installers.choice import pip_or_uv
from cudacanary.installers.tools import ManualStep, Pip, Uv
from cudacanary.inventory.environment import Environment
from cudacanary.inventory.environment.locate import locate
from cudacanary.inventory.inventory import Inventory, take_inventory
from cudacanary.inventory.packages.versions import parse_version
from cudacanary.inventory.packages.wheels import Wheel, wheels_in
from cudacanary.model.changes import Change, ChangeKind, changes_between
from cudacanary.model.finding import Finding, Severity
from cudacanary.model.past import Past
from cudacanary.model.policy import Policy
from cudacanary.model.report import EnvironmentReport, Machine
from cudacanary.repair.clone import Clone, relocated
from cudacanary.repair.link_safety import unlinks_before_writing
from cudacanary.repair.outside_writes import option_that_writes_outside, setting_that_writes_outside
from cudacanary.repair.runner import run_visibly
from cudacanary.repair.scratch import scratch_folder
from cudacanary.sentences import common
from cudacanary.sentences import repair as say
from cudacanary.sentences.message import Message
from cudacanary.system.children import run_child
from cudacanary.system.folders import Folders
from cudacanary.system.host import Host, Variables

_WHERE_IT_INSTALLS = (
    "import json, sysconfig; print(json.dumps([sysconfig.get_path(k) for k in ('platlib', 'scripts')]))"
)


class Forecast(Struct, frozen=True):
    report: EnvironmentReport
    """With the original's name and paths."""
    machine: Machine
    alarms_before: Sequence[Finding]
    """Those that it has as it is."""

    @property
    def was_broken(self) -> bool:
        return any(alarm.is_error for alarm in self.alarms_before)

    def new(self, severity: Severity) -> list[Finding]:
        """The findings of a severity that the install would bring."""
        known = [alarm.cause for alarm in self.alarms_before if alarm.severity is severity]
        found = (finding for finding in self.report.findings if finding.severity is severity)
        return [finding for finding in found if not any(cause.includes(finding.cause) for cause in known)]


class Rehearsal(Struct, frozen=True):
    environment: Environment
    variables: Variables
    host: Host
    policy: Policy
    progress: Callable[[Message], None]

    def run(self, arguments: Sequence[str], folders: Folders, past: Past) -> Forecast:
        """What the environment would be like after `pip install` with these arguments. Raises CanaryError."""
        original = self._inventory(self.environment, self.variables)
        self._refuse_what_cannot_be_contained(arguments, original)
        with scratch_folder(folders, self.environment.prefix) as scratch:
            clone = Clone(self.environment.prefix, scratch / (self.environment.prefix.name or "env"))
            moved = replace(
                self,
                variables=self._moved(self.variables, clone),
                policy=replace(
                    self.policy,
                    variables=self._moved(self.policy.variables, clone),
                    # The copy has none around it. An empty folder stands for none.
                    project=str(original.project.folder or scratch / "no project"),
                ),
            )
            try:
                (scratch / "no project").mkdir()
                return moved._in_copy(arguments, clone, past)
            except OSError as error:
                raise CanaryError(
                    say.CANNOT_COPY(path=error.filename or self.environment.prefix, reason=error.strerror)
                ) from error

    def _refuse_what_cannot_be_contained(self, arguments: Sequence[str], inventory: Inventory) -> None:
        environment = inventory.environment
        if environment.kind == "system" and environment.prefix.name in ("usr", "local", ""):
            raise CanaryError(say.SYSTEM_PYTHON(python=environment.python))
        for build in find_builds(inventory):
            if build.site.origin in ("user", "PYTHONPATH"):
                raise CanaryError(say.FRAMEWORK_OUTSIDE(build=build, folder=build.site.path))
        for site in inventory.sites:
            # Outside a venv, pip uninstalls from wherever sys.path leads.
            is_outside = site.origin == "pth" and not site.path.is_relative_to(environment.prefix)
            if environment.kind != "venv" and is_outside and any(map(_can_be_uninstalled, wheels_in(site))):
                raise CanaryError(say.PTH_OUTSIDE(folder=site.path))
        tool = _installer(inventory).tool
        if option := option_that_writes_outside(arguments) or setting_that_writes_outside(tool, inventory, Path.cwd()):
            raise CanaryError(say.WRITES_OUTSIDE(option=option))

    def _in_copy(self, arguments: Sequence[str], clone: Clone, past: Past) -> Forecast:
        self.progress(say.COPYING())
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

        self.progress(say.CHECKING_ORIGINAL())
        before = diagnose(copy, self.variables, self.host, past, self.policy)
        self.progress(say.INSTALLING())
        if status := run_visibly(installer.install_argv(*arguments), contained, Path.cwd()):
            raise CanaryError(say.INSTALL_FAILED(status=status))
        self.progress(say.CHECKING_COPY())
        after = diagnose(copy, self.variables, self.host, _followed_by(past, before), self.policy)
        changes = changes_between(before.snapshot, after.snapshot, after.report.findings)
        report = replace(after.report, changes=changes, constraints=tuple(_constraints(after.report.alarms, changes)))
        report, earlier = (self._as_original(some, clone) for some in (report, before.report))
        return Forecast(report, after.machine, earlier.alarms)

    def _inventory(self, environment: Environment, variables: Variables) -> Inventory:
        return take_inventory(
            environment, variables, self.host, run_scripts=False, own=self.policy.variables, project=self.policy.project
        )

    def _moved(self, variables: Variables, clone: Clone) -> dict[str, str]:
        return {name: relocated(value, clone.source, clone.target) for name, value in variables.items()}

    def _as_original(self, report: EnvironmentReport, clone: Clone) -> EnvironmentReport:
        """The report with the original's name, and its path wherever the copy's stood."""

        def restore(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: restore(item) for key, item in value.items()}
            if isinstance(value, list):
                return [restore(item) for item in value]
            return relocated(value, clone.target, clone.source) if isinstance(value, str) else value

        return replace(from_plain(EnvironmentReport, restore(json.loads(to_json(report)))), name=self.environment.name)


def _followed_by(past: Past, latest: Diagnosis) -> Past:
    """The past with the copy's state before the install, which is what the install is compared with."""
    imports = latest.import_record or past.imports
    if latest.report.is_good:
        return Past(latest.snapshot, latest.proof, last_quiet=latest.snapshot, imports=imports)
    newer = baselines([(latest.report, latest.snapshot)], past.last_good)
    return Past(past.last_good, latest.proof, past.baselines | newer, latest.snapshot, imports)


def _installer(inventory: Inventory) -> Pip | Uv:
    installer = pip_or_uv(inventory)
    if isinstance(installer, ManualStep):
        raise CanaryError(installer.message)
    return installer


def _can_be_uninstalled(wheel: Wheel) -> bool:
    return wheel.record.exists() or (wheel.info / "installed-files.txt").exists()


def _site_of(copy: Environment, clone: Clone, variables: Variables) -> Path:
    """Where the copy installs, by its own Python's word: some find their way back to where they were installed."""
    done = run_child([copy.python, "-c", _WHERE_IT_INSTALLS], 60, variables=variables, folder=clone.target.parent)
    if done.status != 0:
        raise CanaryError(
            common.WITH_LAST_WORDS(ending=done.ending(say.THE_COPYS_PYTHON()), last_words=done.last_words)
        )
    places = [Path(path).resolve() for path in json.loads(done.stdout.splitlines()[-1])]
    if not all(place.is_relative_to(clone.target) for place in places):
        raise CanaryError(say.COPY_LEADS_BACK(folder=places[0]))
    return places[0]


def _constraints(errors: Sequence[Finding], changes: Sequence[Change]) -> Iterator[str]:
    """The present version of each package that the install moved and that an error's fix would move again."""
    named = {name for error in errors for name in error.blamed_packages}
    named |= {name for error in errors for command in error.commands for name in command.package_names}
    for change in changes:
        is_moved = change.kind is ChangeKind.PACKAGE and change.before and change.after
        if is_moved and change.what in named and parse_version(change.before or ""):
            yield f"{change.what}=={change.before}"
