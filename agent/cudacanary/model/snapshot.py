"""The state of one environment at one moment. History stores this form: only add fields with defaults."""

import hashlib
from collections.abc import Collection, Mapping

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from cudacanary.codec import to_json
from cudacanary.model.culprits import Ecosystem, PackageRef

_FIELDS_OF_FORMAT_1 = (
    "python",
    "wheels",
    "conda",
    "frameworks",
    "libraries",
    "variables",
    "driver",
    "gpus",
    "stack",
    "local",
)
# These follow from the other fields, or say nothing about what works.
_NOT_IN_DIGEST = ("unproven", "cuda_packages", "built_here", "direct")


def digest_of(value: object) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:32]


class Toolchain(Struct, frozen=True):
    """The compilers that a CUDA extension would be built with."""

    nvcc_path: str
    nvcc: str
    gcc: str | None = None
    """The major version of gcc."""
    newest_gcc: str | None = None
    """The newest major version of gcc that this nvcc accepts."""


class CondaBuild(Struct, frozen=True):
    version: str
    build: str
    channel: str

    @property
    def release(self) -> str:
        return f"{self.version} {self.build}"


class LibrarySnapshot(Struct, frozen=True):
    path: str
    size: int
    modified_ns: int
    owner: str | None = None
    version: str | None = None


class Snapshot(Struct, frozen=True):
    python: str = ""
    wheels: dict[str, str] = field(default_factory=dict)
    conda: dict[str, CondaBuild] = field(default_factory=dict)
    frameworks: dict[str, str | None] = field(default_factory=dict)
    """Each framework's CUDA version, or None for a build without CUDA."""
    libraries: dict[str, LibrarySnapshot] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    driver: str | None = None
    gpus: tuple[str, ...] = ()
    """The GPUs that CUDA could use."""
    stack: tuple[str, ...] = ()
    """The frameworks' packages, their dependencies, the packages whose CUDA libraries they load, and add-ons."""
    local: tuple[str, ...] = ()
    """The wheels that were installed from a folder, a file or a repository."""
    toolchain: Toolchain | None = None
    unproven: tuple[str, ...] = ()
    """The frameworks whose fault does not count as an error, because they have never worked."""
    cuda_packages: tuple[str, ...] = ()
    """The packages that use CUDA without a framework's help."""
    built_here: tuple[str, ...] = ()
    """The wheels that were compiled on this machine, with flags that nothing records."""
    direct: tuple[str, ...] = ()
    """The packages that the user asked for: the frameworks, and those that the project imports."""

    @property
    def digest(self) -> str:
        """A hash of this state. The history stores it, so a field added after format 1 counts only if not empty."""
        fields = {name: value for name, value in asdict(self).items() if value or name in _FIELDS_OF_FORMAT_1}
        return digest_of({name: value for name, value in fields.items() if name not in _NOT_IN_DIGEST})

    @property
    def stack_digest(self) -> str:
        """The digest without the packages outside the GPU stack."""
        return replace(self.without({*self.wheels, *self.conda} - set(self.stack)), toolchain=None).digest

    @property
    def packages_and_variables(self) -> "Snapshot":
        """The part of the snapshot that an import can depend on, and that restoring a package needs."""
        return replace(self, frameworks={}, libraries={}, driver=None, gpus=(), stack=(), toolchain=None)

    @property
    def versions(self) -> dict[str, str]:
        """The version of every package, from both pip and conda."""
        return dict(sorted(({name: build.version for name, build in self.conda.items()} | self.wheels).items()))

    def had_working(self, framework: str) -> bool:
        return framework in self.frameworks and framework not in self.unproven

    def without(self, names: Collection[str]) -> "Snapshot":
        return replace(
            self,
            wheels={name: version for name, version in self.wheels.items() if name not in names},
            conda={name: build for name, build in self.conda.items() if name not in names},
            local=tuple(name for name in self.local if name not in names),
        )

    def releases(self, ecosystem: Ecosystem) -> Mapping[str, str]:
        """Return each package's version, followed by its build for a conda package."""
        if ecosystem is Ecosystem.WHEEL:
            return self.wheels
        return {name: build.release for name, build in self.conda.items()}

    def release_of(self, package: PackageRef) -> str | None:
        if package.ecosystem is Ecosystem.WHEEL:
            return self.wheels.get(package.name)
        return build.release if (build := self.conda.get(package.name)) else None

    def version_of(self, package: PackageRef) -> str | None:
        if package.ecosystem is Ecosystem.WHEEL:
            return self.wheels.get(package.name)
        return build.version if (build := self.conda.get(package.name)) else None
