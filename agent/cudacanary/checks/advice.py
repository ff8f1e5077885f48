"""Turn "this package must change" into pinned commands that break nothing else."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from cudacanary.frameworks import RECIPES
from cudacanary.frameworks.recipe import Build, Release
from cudacanary.installers.commands import Installer, NoSafeCommand, Pin, installer_for
from cudacanary.inventory.conda import CondaPackage
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.package import Package, Requirement
from cudacanary.inventory.packages import Dependency
from cudacanary.inventory.wheels import Wheel
from cudacanary.report import Command, Fix
from cudacanary.snapshot import CondaBuild, Snapshot
from cudacanary.text import listing, numbers_in

# Packages that would lose their GPU if their CUDA libraries were swapped for another major's.
_OTHER_FRAMEWORKS = ("tensorflow", "tf-nightly", "jax", "cupy", "onnxruntime", "paddlepaddle")


def exact_version(requirement: Requirement) -> str | None:
    pins = (spec.version.removesuffix(".*") for spec in requirement.versions if spec.operator in ("==", "==="))
    return max(pins, key=len, default=None)


def wanted(requirement: Requirement) -> str:
    """'nvidia-nccl-cu13 2.30.7', 'typing-extensions >=4.10' or just the name."""
    return f"{requirement.name} {exact_version(requirement) or requirement.versions}".strip()


@dataclass(frozen=True)
class Advisor:
    inventory: Inventory
    build: Build
    dependencies: dict[str, Dependency]
    last_good: Snapshot | None

    def reinstall(self, package: Package) -> Fix:
        return self._fix(f"Reinstall {package.name}.", package, lambda tool: tool.reinstall([self._again(package)]))

    def reclaim_files(self, rightful: Package, intruder: Package) -> Fix:
        """Removing the intruder takes the shared files with it, so the other is always reinstalled."""
        users = [user for user, _ in self.inventory.packages.dependents(intruder.name, like=intruder)]
        if rivals := [user for user in users if user.name.startswith(_OTHER_FRAMEWORKS)]:
            return Fix(
                f"{self.build.name} needs {rightful.name} and {rivals[0].name} needs {intruder.name}, which "
                "install the same files. Use builds for the same CUDA, or give each its own environment."
            )
        if users or type(intruder) is not type(rightful):
            reason = f"{listing(user.name for user in users)} needs it" if users else "another installer owns it"
            fix = self.reinstall(rightful)
            return replace(fix, summary=f"{fix.summary} Leave {intruder.name} installed: {reason}.")
        return self._fix(
            f"Remove {intruder.name}, then reinstall {rightful.name}: the removal deletes the files that they share.",
            rightful,
            lambda tool: tool.uninstall([Pin(intruder.name)]) + tool.reinstall([self._again(rightful)]),
        )

    def satisfy(self, unmet: Sequence[Dependency]) -> Fix:
        summary = f"Install {listing(wanted(dependency.requirement) for dependency in unmet)}."
        like = unmet[0].needed_by
        return self._fix(summary, like, lambda tool: tool.install([self._meeting(d) for d in unmet]))

    def restore(self, names: Sequence[str], like: Package | None) -> Fix:
        """Back to the versions that last worked."""
        summary = f"Go back to {listing(f'{name} {self.good_version(name, like)}' for name in names)}."

        def plan(tool: Installer) -> list[Command]:
            return self._make_room(tool, names, like) + tool.install([self._last_good(name, like) for name in names])

        return self._fix(summary, like, plan)

    def switch(self, release: Release, summary: str) -> Fix:
        """To another release of the framework, unless some package needs the present one."""
        name, like = release.distribution, self.build.package

        def plan(tool: Installer) -> list[Command]:
            if not isinstance(like, Wheel):
                raise NoSafeCommand("Use what installed the present one.")
            for present in self._own_distributions(like):
                for user, need in self.inventory.packages.dependents(present.name, like=present):
                    stays_met = present.name == name and need.allows(release.version)
                    if (
                        user.name not in self.build.recipe.distributions
                        and need.allows(present.version)
                        and not stays_met
                    ):
                        raise NoSafeCommand(f"But {user} needs {wanted(need)}, and would have to change with it.")
            pins = [self._wheel_pin(name, release.version), *map(Pin, release.constraints)]
            return self._make_room(tool, [name], like) + tool.install(pins)

        return self._fix(summary, like, plan)

    def _own_distributions(self, like: Package | None) -> list[Package]:
        installed = (self.inventory.packages.installed(n, like=like) for n in self.build.recipe.distributions if like)
        return [package for package in installed if package]

    def _make_room(self, tool: Installer, coming: Sequence[str], like: Package | None) -> list[Command]:
        """A framework's distributions share their files, so all must go before one of them comes."""
        present = [package.name for package in self._own_distributions(like)]
        if set(coming) & set(self.build.recipe.distributions) and set(present) - set(coming):
            return tool.uninstall([Pin(name) for name in present])
        return []

    def upgrade(self, package: Package, at_least: str | None = None) -> Fix:
        """For a library that lacks what a newer neighbour needs, where nothing says which version has it."""
        major = numbers_in(package.version)[:1] or (0,)
        spec = f"{package.name}{f'>={at_least}' if at_least else f'>{package.version}'},<{major[0] + 1}"
        return self._fix(f"Upgrade {package.name}.", package, lambda tool: tool.install([Pin(spec)]))

    def uninstall(self, package: Package, summary: str) -> Fix:
        return self._fix(summary, package, lambda tool: tool.uninstall([Pin(package.name)]))

    def good_version(self, name: str, like: Package | None) -> str | None:
        if isinstance(like, CondaPackage):
            return build.version if (build := self._good_build(name)) else None
        return self.last_good.wheels.get(name) if self.last_good else None

    def has_moved(self, package: Package) -> bool:
        """Whether another version of it is known to have worked."""
        if isinstance(package, CondaPackage):
            before = self._good_build(package.name)
            return before is not None and (before.version, before.build) != (package.version, package.build)
        return self.good_version(package.name, package) not in (None, package.version)

    def _good_build(self, name: str) -> CondaBuild | None:
        return self.last_good.conda.get(name) if self.last_good else None

    def _fix(self, summary: str, package: Package | None, plan: Callable[[Installer], list[Command]]) -> Fix:
        try:
            return Fix(summary, tuple(plan(installer_for(package, self.inventory))))
        except NoSafeCommand as obstacle:
            return Fix(f"{summary} {obstacle}")

    def _again(self, package: Package) -> Pin:
        dependency = self.dependencies.get(package.name)
        if dependency and dependency.installed is package and not dependency.met and not dependency.too_new:
            return self._meeting(dependency)
        if isinstance(package, CondaPackage):
            return _conda_pin(package.name, CondaBuild(package.version, package.build, package.channel))
        if isinstance(package, Wheel) and not package.is_from_index and not self._index(package.version):
            raise NoSafeCommand("It came from a file or a repository, so install it from there again.")
        return self._wheel_pin(package.name, package.version)

    def _last_good(self, name: str, like: Package | None) -> Pin:
        if isinstance(like, CondaPackage) and (build := self._good_build(name)):
            return _conda_pin(name, build)
        return self._wheel_pin(name, self.good_version(name, like) or "")

    def _meeting(self, dependency: Dependency) -> Pin:
        """The last good version, else the requirement's pin, else the range that suits everyone."""
        requirement, like = dependency.requirement, dependency.needed_by
        others = self._satisfied_users(dependency)
        good = self.good_version(requirement.name, like)
        if good and all(need.allows(good) for need in (requirement, *(need for _, need in others))):
            pin = self._last_good(requirement.name, like)
        elif exact := exact_version(requirement):
            for user, need in others:
                if not need.allows(exact):
                    raise NoSafeCommand(f"But {user} needs {wanted(need)}, so the two need separate environments.")
            pin = Pin(f"{requirement.name}{_tidy(requirement.versions, exact)}", self._index(exact))
        else:
            versions = SpecifierSet(",".join(str(need.versions) for need in (requirement, *(n for _, n in others))))
            pin = Pin(f"{requirement.name}{versions}")
        if requirement.extras:
            with_extras = f"{requirement.name}[{','.join(sorted(requirement.extras))}]"
            pin = replace(pin, spec=pin.spec.replace(requirement.name, with_extras, 1))
        return pin

    def _satisfied_users(self, dependency: Dependency) -> list[tuple[Package, Requirement]]:
        """Those outside this framework's stack that are content with the version now installed."""
        installed = dependency.installed
        users: Iterable[tuple[Package, Requirement]] = (
            self.inventory.packages.dependents(installed.name, like=installed) if installed else ()
        )
        return [
            (user, need)
            for user, need in users
            if installed and need.allows(installed.version) and user.name not in self.dependencies
        ]

    def _wheel_pin(self, name: str, version: str) -> Pin:
        if "+" in version and not self._index(version):
            raise NoSafeCommand(f"No index is known for {name} {version}: install it from where it came.")
        installed = self.inventory.packages.wheels.get(name)
        # `==2.9.0` would take the installed 2.9.0+cpu for a match.
        operator = "===" if installed and installed.version.startswith(f"{version}+") else "=="
        return Pin(f"{name}{operator}{version}", self._index(version))

    def _index(self, version: str) -> str | None:
        return next(filter(None, (recipe.index_for(version) for recipe in RECIPES)), None)


def _conda_pin(name: str, build: CondaBuild) -> Pin:
    return Pin(f"{name}={build.version}={build.build}", build.channel or None)


def _tidy(versions: SpecifierSet, exact: str) -> str:
    """`==12.0.0.61` for `==12.0.0.61.*,>=12`; a short pin such as `==12.4.*` keeps its star."""
    starred = any(spec.version == f"{exact}.*" for spec in versions)
    return f"=={exact}.*" if starred and len(numbers_in(exact)) < 3 else f"=={exact}"
