"""Turn "this package must change" into pinned commands that break nothing else."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.specifiers import SpecifierSet

from cudacanary.checks.pins import conda_pin, index_for, same_again, wheel_pin
from cudacanary.frameworks.recipe import Build, Release
from cudacanary.installers.commands import Installer, NoSafeCommand, Pin, installer_for
from cudacanary.inventory.inventory import Inventory
from cudacanary.inventory.nvidia.catalog import Component
from cudacanary.inventory.packages import Package, Requirement, is_satisfiable, tightest
from cudacanary.inventory.packages.conda import CondaPackage
from cudacanary.inventory.packages.installed import Dependency
from cudacanary.inventory.packages.wheels import Wheel
from cudacanary.model.report import Command, Fix
from cudacanary.model.snapshot import CondaBuild, Snapshot
from cudacanary.text import listing, numbers_in

# Packages that would lose their GPU if their CUDA libraries were swapped for another major's.
_FRAMEWORKS = re.compile(r"torch|(tensorflow|tf-nightly|jax|cupy|onnxruntime|paddlepaddle)(-.*)?")
_FOR_ONE_CUDA = re.compile(r"(nvidia-.*)-cu\d+")


def exact_version(requirement: Requirement) -> str | None:
    pins = (spec.version.removesuffix(".*") for spec in requirement.versions if spec.operator in ("==", "==="))
    return max(pins, key=len, default=None)


def wanted(requirement: Requirement) -> str:
    """'nvidia-nccl-cu13 2.30.7', 'typing-extensions >=4.10' or just the name."""
    return f"{requirement.name} {exact_version(requirement) or tightest(requirement.versions)}".strip()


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
        if rivals := [user for user in users if self._is_rival(user)]:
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

    def confine(self, package: Package, versions: str) -> Fix | None:
        """None where the framework's own requirement rules those versions out."""
        stated = self.dependencies.get(package.name)
        allowed = SpecifierSet(versions) & (stated.requirement.versions if stated else "")
        dependency = Dependency(Requirement(package.name, allowed), package, package)
        return self.satisfy([dependency]) if is_satisfiable(allowed) else None

    def install_cuda_extras(self) -> Fix:
        extras = self.build.cuda_extras
        if not (package := next((package for package in self.build.packages if package.extras & extras), None)):
            return Fix(f"Install CUDA {self.build.cuda} and its cuDNN.")
        name = f"{package.name}[{','.join(sorted(package.extras & extras))}]"

        def plan(tool: Installer) -> list[Command]:
            for dependency in self.dependencies.values():
                if dependency.optional and not dependency.met:
                    self._meeting(dependency)  # raises where it would harm another framework
            return tool.install([Pin(f"{name}=={package.version}")])

        return self._fix(f"Install {name}, which brings its CUDA libraries.", package, plan)

    def install_from_conda_forge(self, libraries: Iterable[Component]) -> Fix | None:
        """None unless the framework came from there, for a CUDA that it splits into libraries."""
        package, (major, *_) = self.build.package, numbers_in(self.build.cuda or "0")
        if not isinstance(package, CondaPackage) or not package.channel.endswith("conda-forge") or major < 12:
            return None
        names = list(dict.fromkeys(library.conda_package for library in libraries))
        if any(name in self.inventory.packages.conda for name in names):
            return None
        majors = {"cuda-version": str(major), "cudnn": (self.build.cudnn or "").partition(".")[0]}
        specs = [f"{name}={majors[name]}.*" if majors.get(name) else name for name in (*names, "cuda-version")]
        summary = f"Install {listing(names)} for CUDA {major}."
        return self._fix(summary, package, lambda tool: tool.install([Pin(spec, package.channel) for spec in specs]))

    def rebuild_for_framework(self, add_on: Package, versions: str) -> Fix:
        """Another release of an add-on. Naming the framework keeps the installer from replacing it."""
        framework = self.build.package

        def plan(tool: Installer) -> list[Command]:
            if not isinstance(framework, Wheel) or not isinstance(add_on, Wheel):
                raise NoSafeCommand("Take both from the same installer and channel.")
            for user, need in self.inventory.packages.dependents(add_on.name, like=add_on):
                if need.allows(add_on.version) and not is_satisfiable(need.versions & SpecifierSet(versions)):
                    raise NoSafeCommand(f"But {user} needs {wanted(need)}, and would have to change with it.")
            kept = wheel_pin(framework.name, framework.version, self.inventory)
            return tool.install([Pin(f"{add_on.name}{versions}", kept.source), kept])

        return self._fix(f"Install the {add_on.name} that was built for {self.build}.", add_on, plan)

    def restore(self, names: Sequence[str], like: Package | None) -> Fix:
        """Back to the versions that last worked."""
        summary = f"Go back to {listing(f'{name} {self.good_version(name, like)}' for name in names)}."

        def plan(tool: Installer) -> list[Command]:
            return self._make_room(tool, names, like) + tool.install([self._last_good(name, like) for name in names])

        return self._fix(summary, like, plan)

    def switch(self, release: Release, summary: str, along: Sequence[Pin] = ()) -> Fix:
        """To another release of the framework, unless some package needs the present one."""
        name, like = release.distribution, self.build.package

        def plan(tool: Installer) -> list[Command]:
            if not isinstance(like, Wheel):
                raise NoSafeCommand("Use what installed the present one.")
            for present in self._own_distributions(like):
                for user, need in self.inventory.packages.dependents(present.name, like=present):
                    stays_met = present.name == name and need.allows(release.version)
                    if not self.build.recipe.is_own(user.name) and need.allows(present.version) and not stays_met:
                        raise NoSafeCommand(f"But {user} needs {wanted(need)}, and would have to change with it.")
            pins = [wheel_pin(name, release.version, self.inventory), *map(Pin, release.constraints), *along]
            return self._make_room(tool, [name], like) + tool.install(pins)

        return self._fix(summary, like, plan)

    def _is_rival(self, package: Package) -> bool:
        return bool(_FRAMEWORKS.fullmatch(package.name)) and not self.build.recipe.is_own(package.name)

    def _own_distributions(self, like: Package | None) -> list[Package]:
        names = self.build.recipe.distributions
        return [p for p in self.inventory.packages.all if type(p) is type(like) and names.fullmatch(p.name)]

    def _make_room(self, tool: Installer, coming: Sequence[str], like: Package | None) -> list[Command]:
        """A framework's distributions share their files, so all must go before one of them comes."""
        recipe, present = self.build.recipe, self._own_distributions(like)
        leaving = [package for package in present if package.name not in coming]
        users = [
            user for package in leaving for user, _ in self.inventory.packages.dependents(package.name, like=package)
        ]
        if leaving and any(map(recipe.distributions.fullmatch, coming)) and all(recipe.is_own(u.name) for u in users):
            return tool.uninstall([Pin(package.name) for package in present])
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
        return same_again(package, self.inventory)

    def _last_good(self, name: str, like: Package | None) -> Pin:
        if isinstance(like, CondaPackage) and (build := self._good_build(name)):
            return conda_pin(name, build)
        return wheel_pin(name, self.good_version(name, like) or "", self.inventory)

    def _meeting(self, dependency: Dependency) -> Pin:
        """The last good version, else the requirement's pin, else the range that suits everyone."""
        requirement, like = dependency.requirement, dependency.needed_by
        others = self._satisfied_users(dependency)
        for user, need in others:
            if not is_satisfiable(requirement.versions & need.versions):
                raise NoSafeCommand(f"But {user} needs {wanted(need)}, so the two need separate environments.")
        self._spare_twins(dependency)
        good = self.good_version(requirement.name, like)
        if good and all(need.allows(good) for need in (requirement, *(need for _, need in others))):
            pin = self._last_good(requirement.name, like)
        elif exact := exact_version(requirement):
            pin = Pin(f"{requirement.name}{_tidy(requirement.versions, exact)}", index_for(exact))
        else:
            versions = SpecifierSet(",".join(str(need.versions) for need in (requirement, *(n for _, n in others))))
            pin = Pin(f"{requirement.name}{tightest(versions)}")
        if requirement.extras:
            with_extras = f"{requirement.name}[{','.join(sorted(requirement.extras))}]"
            pin = replace(pin, spec=pin.spec.replace(requirement.name, with_extras, 1))
        return pin

    def _spare_twins(self, dependency: Dependency) -> None:
        """NVIDIA's wheels for two CUDAs install the same files, where both are named for their CUDA."""
        packages, ours = self.inventory.packages, _FOR_ONE_CUDA.fullmatch(dependency.requirement.name)
        for twin in packages.wheels.values() if ours and not dependency.installed else ():
            if ours and (theirs := _FOR_ONE_CUDA.fullmatch(twin.name)) and theirs[1] == ours[1]:
                for user, _ in packages.dependents(twin.name, like=twin):
                    if self._is_rival(user):
                        raise NoSafeCommand(
                            f"But that would overwrite {twin.name}, which {user} needs. "
                            "Use builds for the same CUDA, or give each its own environment."
                        )

    def _satisfied_users(self, dependency: Dependency) -> list[tuple[Package, Requirement]]:
        """Those outside this framework's stack that are content with the version now installed."""
        installed = dependency.installed
        users: Iterable[tuple[Package, Requirement]] = (
            self.inventory.packages.dependents(installed.name, like=installed) if installed else ()
        )
        return [
            (user, need)
            for user, need in users
            if installed
            and need.allows(installed.version)
            and user.name not in self.dependencies
            and user not in self.build.packages
        ]


def _tidy(versions: SpecifierSet, exact: str) -> str:
    """`==12.0.0.61` for `==12.0.0.61.*,>=12`; a short pin such as `==12.4.*` keeps its star."""
    starred = any(spec.version == f"{exact}.*" for spec in versions)
    return f"=={exact}.*" if starred and len(numbers_in(exact)) < 3 else f"=={exact}"
