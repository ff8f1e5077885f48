"""Have an environment's own installer upgrade a throwaway copy, and then plan the same for the real environment."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudacanary.errors import CanaryError
from cudacanary.history.kept.manifest import PackageKey
from cudacanary.installers.managers import Tooling
from cudacanary.installers.manifests import with_conda_pins, with_holds
from cudacanary.installers.resolving import InstallerRefused, run_installer
from cudacanary.installers.tools import Conda, Pip, Uv, conda_of, program_on_path, require_pip_or_uv
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.packages import Package
from cudacanary.inventory.packages.versions import without_label
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.inventory.project.holds import Style, read_holds
from cudacanary.inventory.project.lock import Lock, Manager
from cudacanary.messages import Message, Sentence, listing, say
from cudacanary.model.culprits import Ecosystem
from cudacanary.model.fix import Command
from cudacanary.model.locks import Hold
from cudacanary.model.snapshot import Snapshot
from cudacanary.remedies.going_back import plan_return
from cudacanary.repair.edits import holding, pips_constraints, text_of
from cudacanary.repair.steps import Steps
from cudacanary.repair.trials.local_sources import LocalSources
from cudacanary.repair.trials.project_copy import Bounds, ProjectCopy
from cudacanary.repair.trials.trial_copy import Original, TrialCopy, trial_copy
from cudacanary.repair.upgrade.search import Limits
from cudacanary.system.files.disk import UNWATCHED
from cudacanary.system.files.folders import Folders
from cudacanary.text import decoded, numbers_in


class Resolver(ABC):
    """Upgrades the copy. Its methods raise CanaryError."""

    def __init__(self, copy: TrialCopy, inventory: Inventory, names: Sequence[str], sources: LocalSources) -> None:
        """`inventory` is the original's. `names` are the packages to upgrade, or none for all."""
        self.copy, self.inventory, self._names, self._sources = copy, inventory, names, sources
        self.holds = [hold for hold in read_holds(inventory.hold_files) if names and hold.name not in names]
        """The earlier holds that stay, because their packages are not being upgraded."""
        self._ecosystems = {package.name: package.ecosystem for package in self.movable()}

    @abstractmethod
    def movable(self) -> list[Package]:
        """Return the installed packages that this installer may move."""

    @abstractmethod
    def install(self, limits: Limits) -> None:
        """Give the copy the newest versions within the limits. Raises InstallerRefused."""

    @abstractmethod
    def steps(self, tested: Snapshot, holds: Sequence[Hold]) -> Steps:
        """Return the steps that give the real environment what the copy has now, and these holds."""

    def remarks(self) -> Iterator[Message]:
        """Say which packages are left as they are."""
        yield from ()

    def hold(self, name: str, version: str, reason: str) -> Hold:
        return Hold(name, without_label(version), reason, self._ecosystems[name])

    def _bounds(self, limits: Limits) -> Bounds:
        return {(name, self._ecosystems[name]): versions for name, versions in limits.items()}

    def _keep_only(self, is_wanted: Callable[[PackageKey], bool]) -> None:
        files = self.copy.files
        if unwanted := [key for key in files.packages if key.name and not is_wanted(key)]:
            self.copy.move_to(files.without(unwanted))


class _Locked(Resolver):
    """uv, Poetry, PDM and pixi."""

    def __init__(
        self, copy: TrialCopy, inventory: Inventory, names: Sequence[str], sources: LocalSources, lock: Lock
    ) -> None:
        super().__init__(copy, inventory, names, sources)
        self._tooling = Tooling.for_installed_groups(inventory, lock)
        self._project = ProjectCopy(self._tooling, copy.setting.environment, copy.variables, sources)
        self._is_exact = self._exact_sync_removes_nothing()

    def movable(self) -> list[Package]:
        return [package for package in self.inventory.packages.visible if package.name in self.inventory.locked]

    def install(self, limits: Limits) -> None:
        project, tooling = self._project, self._project.tooling
        floors: dict[str, str] = {}
        while True:
            project.reset_lock()
            project.lock(tooling.upgrade(self._names), self.holds, self._bounds({**limits, **floors}))
            if not (more := {name: each for name, each in self._floors(limits) if name not in floors}):
                break
            floors |= more
        self.copy.install(lambda: project.run(tooling.sync(with_project=False)))
        locked, present = project.locked, self.copy.original_files.packages
        dropped = self.inventory.locked if self._is_exact else ()
        self._keep_only(lambda key: key.name in locked or (key in present and key.name not in dropped))

    def steps(self, tested: Snapshot, holds: Sequence[Hold]) -> Steps:
        project, locked = self._project, self._project.locked
        project.lock(project.tooling.relock(), [*self.holds, *holds])
        if project.locked != locked:
            raise CanaryError(say("the manager has locked other versions than those that were tested"))
        has_moved = bool(self.inventory.packages.changed_since(tested))
        commands = (Command(self._tooling.sync(exact=self._is_exact)),) if has_moved else ()
        return Steps(commands=commands, edits=tuple(project.edits()))

    def _floors(self, limits: Limits) -> Iterator[tuple[str, str]]:
        """Yield a lower bound for each package that the copy's lock file takes back.

        A resolver may choose an ancient release of one package, because that allows the newest of its dependencies.
        """
        locked, manager = self._project.locked, self._tooling.lock.manager
        for package in self.movable():
            name, present = package.name, without_label(package.version)
            if name in locked and max(map(numbers_in, locked[name])) < numbers_in(present):
                # These managers have only overrides, where an open range would lift the user's own upper bound.
                overrides = manager in (Manager.PDM, Manager.PIXI) and package.ecosystem is Ecosystem.WHEEL
                yield name, f"=={present}" if overrides else f">={present},{limits.get(name, '')}".rstrip(",")

    def _exact_sync_removes_nothing(self) -> bool:
        """Ask the manager. It would remove what was installed by hand, or for a group that is not selected."""
        tooling = self._tooling
        if not (argv := tooling.dry_run(exact=True)):
            return True
        try:
            output = run_installer(argv, tooling.variables(self.inventory.variables), tooling.lock.folder)
        except InstallerRefused:
            return False
        return not tooling.would_remove(output)


class _Unlocked(Resolver):
    def steps(self, tested: Snapshot, holds: Sequence[Hold]) -> Steps:
        edits, settings = holding(self.inventory, [*self.holds, *holds])
        if not (changed := list(self.inventory.packages.changed_since(tested).values())):
            return Steps(commands=tuple(settings), edits=tuple(edits))
        fix = plan_return(tested, changed, self.inventory).as_fix(self.inventory)
        if not fix.commands:
            raise CanaryError(fix.summary)
        return Steps(commands=(*fix.commands, *settings), edits=tuple(edits))


class _Conda(_Unlocked):
    def movable(self) -> list[Package]:
        return [package for package in self.inventory.packages.conda.values() if package.name != "python"]

    def install(self, limits: Limits) -> None:
        copy, conda = self.copy, conda_of(self.inventory)
        if not isinstance(conda, Conda):
            raise CanaryError(say("pixi manages this environment, so run: {command}", command="pixi global update"))
        copy.move_to(copy.original_files)  # an update never goes back to meet a bound
        # Another Python would strand every package from pip.
        bounds = ["python {}.{}.*".format(*self.inventory.environment.version), *map(" ".join, limits.items())]
        text = text_of(copy.clone.source / "conda-meta/pinned") or ""
        text = with_conda_pins(text, read_holds(self.inventory.hold_files), self.holds, bounds)
        (copy.clone.target / "conda-meta/pinned").write_text(text, encoding="utf-8")
        # A channel for a few packages, such as PyTorch's, comes before a general one that may have the same names.
        counts = Counter(each.channel for each in self.inventory.packages.conda.values() if each.channel)
        channels = sorted(counts, key=counts.__getitem__)
        argv = [conda.program, "update", "-y", "-p", str(copy.clone.target), *(self._names or ["--all"])]
        argv += [word for channel in channels for word in ("-c", channel)]
        copy.install(lambda: run_installer(argv, copy.variables, copy.scratch))

    def remarks(self) -> Iterator[Message]:
        if from_pip := [each.name for each in self.inventory.packages.visible if each.ecosystem is Ecosystem.WHEEL]:
            yield say("These came from pip, and stay unless you name them: {packages}.", packages=listing(from_pip))


class _Wheels(_Unlocked):
    """pip and `uv pip`."""

    def movable(self) -> list[Package]:
        return [each for each in self.inventory.packages.visible if not _is_local(each) and not self._must_stay(each)]

    def install(self, limits: Limits) -> None:
        copy, installer = self.copy, require_pip_or_uv(self.copy.setting.inventory())
        constraints, variables, folder = copy.scratch / "constraints.txt", dict(copy.variables), copy.scratch
        lines = [*self._constraints(), *(f"{name}{versions}" for name, versions in limits.items())]
        constraints.write_text("\n".join(lines), encoding="utf-8")
        if isinstance(installer, Pip):
            options = ["--upgrade"] if self._names else ["--upgrade", "--upgrade-strategy=eager"]
            # This variable takes the place of the setting that names the earlier holds.
            ours = [file.path.as_uri() for file in self.inventory.hold_files]
            theirs = [each for each in pips_constraints(installer, self.inventory) if each not in ours]
            theirs = variables.get("PIP_CONSTRAINT", "").split() or theirs
            variables["PIP_CONSTRAINT"] = " ".join([*theirs, constraints.as_uri()])
        else:
            options = [f"--upgrade-package={name}" for name in self._names] or ["--upgrade"]
            options.append(f"--constraint={constraints.as_uri()}")
            if project := self.inventory.project.folder:  # uv finds its settings by the working folder
                folder = self._sources.project(project)
                for file in (each for each in self.inventory.hold_files if each.style is Style.UV):
                    text = with_holds(file, text_of(copied := folder / file.path.name) or "", self.holds)
                    copied.write_bytes(text.encode(errors="surrogateescape"))
        # Naming the packages that use one keeps their requirements in force.
        roots = self._roots()
        argv = installer.install_argv(*options, *dict.fromkeys([*self._names, *self._as_arguments(roots)]))
        copy.install(lambda: run_installer(argv, variables, folder))
        after, present = copy.setting.inventory().packages, copy.original_files.packages
        needed = after.dependencies([each for each in after.all if PackageKey(each.name, each.ecosystem) in present])
        self._keep_only(lambda key: key in present or key.name in needed)

    def remarks(self) -> Iterator[Message]:
        if staying := [each for each in self.inventory.packages.wheels.values() if "+" in each.version]:
            why = Sentence("These are builds from another index, and stay as they are: {packages}.")
            yield why(packages=listing(staying))

    def _must_stay(self, package: Package) -> bool:
        """Return whether the default index lacks a package's build. On Windows, its torch has no CUDA."""
        return package.ecosystem is not Ecosystem.WHEEL or "+" in package.version or package.name == "pip"

    def _roots(self) -> list[Package]:
        """Return the movable packages that no other of them requires."""
        packages, movable = self.inventory.packages, self.movable()
        required = {need.name for package in movable for need in packages.requirements(package)}
        roots = [package for package in movable if package.name not in required]
        reached = {*(each.name for each in roots), *packages.dependencies(roots)}
        return roots + [package for package in movable if package.name not in reached]  # which require each other

    def _as_arguments(self, roots: Sequence[Package]) -> list[str]:
        staying = [each for each in roots if self._names and each.name not in self._names]
        return [f"{each.name}=={each.version}" if each in staying else each.name for each in roots]

    def _constraints(self) -> Iterator[str]:
        """Yield the bounds that always hold: the user's own, and what the packages that stay require."""
        packages, movable = self.inventory.packages, {package.name: package for package in self.movable()}
        yield from (f"{hold.name}<={hold.version}" for hold in self.holds if hold.ecosystem is Ecosystem.WHEEL)
        yield from (f"{name}>={package.version}" for name, package in movable.items())
        for wheel in (each for name, each in packages.wheels.items() if name not in movable):
            yield f"{wheel.name}=={wheel.version}"
            needs = (need for need in packages.requirements(wheel) if need.name in movable)
            yield from (f"{need.name}{need.versions}" for need in needs if need.allows(movable[need.name].version))
        for need in _declared_in(self.inventory.project.folder):
            package = movable.get(canonicalize_name(need.name))
            if package and need.specifier.contains(package.version, prereleases=True):
                yield f"{package.name}{need.specifier}"


@contextlib.contextmanager
def resolver_for(
    original: Original, names: Sequence[str], folders: Folders, progress: Callable[[Message], None]
) -> Iterator[Resolver]:
    """Yield the resolver for an environment, with its copy. Raises CanaryError."""
    inventory = original.inventory()
    lock, packages = inventory.lock, inventory.packages
    if missing := [name for name in names if name not in {each.name for each in packages.all}]:
        raise CanaryError(say("{packages} is not installed in it", packages=listing(missing)))
    by_conda = bool(packages.conda) and not (names and all(name not in packages.conda for name in names))
    installer_for = None if lock or by_conda else require_pip_or_uv
    # Poetry writes into a file that is in its way, so its copy must share none with the original.
    may_link = not (lock and lock.manager is Manager.POETRY)
    with trial_copy(
        original, folders, _uv if lock and lock.manager is Manager.UV else installer_for, may_link=may_link
    ) as copy:
        parts = copy, inventory, names, LocalSources(copy.scratch / "sources", progress)
        resolver = _Locked(*parts, lock) if lock else _Conda(*parts) if by_conda else _Wheels(*parts)
        if stuck := [name for name in names if name not in {each.name for each in resolver.movable()}]:
            raise CanaryError(say("{packages} did not come from the same installer and index", packages=listing(stuck)))
        yield resolver


def _uv(inventory: Inventory) -> Uv:
    return Uv(program_on_path("uv", inventory) or "uv", str(inventory.environment.python))


def _is_local(package: Package) -> bool:
    return isinstance(package, Wheel) and not package.is_from_index


def _declared_in(project: Path | None) -> Iterator[Requirement]:
    """Yield what a project's requirements.txt and pyproject.toml ask for."""
    if not project:
        return
    lines = decoded(UNWATCHED.bytes_of(project / "requirements.txt")).splitlines()
    for line in (*lines, *UNWATCHED.toml_of(project / "pyproject.toml").get("project", {}).get("dependencies", ())):
        with contextlib.suppress(InvalidRequirement):
            yield Requirement(str(line).partition(" #")[0].partition(" --")[0].strip(" \\"))
