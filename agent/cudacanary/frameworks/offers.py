"""The published builds of a framework that can be recommended, and why one may not suit a machine."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct, field
from msgspec.structs import replace

from cudacanary.binaries.fatbin import Target
from cudacanary.inventory.nvidia.compatibility import driver_runs, first_cuda_for, old_generation, same_cuda
from cudacanary.inventory.packages.versions import without_label
from cudacanary.model.fix import Pin
from cudacanary.text import dotted, numbers_in

_TARGET = re.compile(r"(sm|compute)_(\d+)([af]?)")


class Needs(Struct, frozen=True, kw_only=True):
    """The machine and add-ons that a build has to suit. None means unknown, and rules nothing out."""

    system: str
    gpus: tuple[int, ...]
    """The GPUs' architectures."""
    driver_cuda: str | None = None
    python: str | None = None
    glibc: str | None = None
    add_ons: tuple[str, ...] = ()


class Obstacle(Enum):
    ADD_ON = auto()
    GPU = auto()
    DRIVER = auto()
    PYTHON = auto()
    GLIBC = auto()


class Offer(Struct, frozen=True, kw_only=True):
    """A published build of a framework or add-on that cudacanary can recommend."""

    distribution: str
    version: str
    extras: tuple[str, ...] = ()
    index: str | None = None
    cuda: str
    python: str
    """The range of Python versions that it has wheels for, as in '3.10-3.14'."""
    systems: tuple[str, ...] = ("linux", "windows")
    """All on x86-64."""
    glibc: str = ""
    code: str = ""
    """The targets in its fatbins, as in 'sm_80 sm_90a compute_90'. Empty if it compiles its kernels at run time."""
    oldest_gpu: int = 0
    add_ons: "dict[str, Offer]" = field(default_factory=dict)
    constraints: tuple[str, ...] = ()
    """Requirements that its metadata does not state."""
    for_old_gpus: tuple[str, ...] = ()
    """Extra constraints that avoid a cuDNN without support for GPUs before Turing."""
    needs_toolkit: bool = False
    """Whether its CUDA, and its `cudnn` if set, must be installed separately because no wheels provide them."""
    cudnn: str = ""
    borrows_from: str = ""
    """The oldest CUDA whose libraries it can take from another framework in the same environment, if it can."""
    prelude: str = ""
    """The code that a program must run before the build can find the libraries in its CUDA wheels."""

    @property
    def python_range(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        first, last = self.python.split("-")
        return numbers_in(first), numbers_in(last)

    def obstacles(self, needs: Needs) -> set[Obstacle]:
        """Return the reasons why this build, or an add-on in `needs`, does not suit the machine."""
        parts = self.with_add_ons(needs)
        found = {obstacle for part in parts for obstacle in part._own_obstacles(needs)}
        return found if len(parts) > len(needs.add_ons) else {Obstacle.ADD_ON, *found}

    def is_for(self, version: str, cuda: str | None) -> bool:
        """Return whether this is the given release, for the given CUDA or a compatible one."""
        return without_label(self.version) == without_label(version) and cuda is not None and same_cuda(cuda, self.cuda)

    def as_patch_release(self, version: str) -> "Offer":
        """Return another release of the series, which has the same builds. The installer finds its add-ons."""
        own = {name: each for name, each in self.add_ons.items() if each.cuda == self.cuda and each.code == self.code}
        add_ons = {
            name: replace(each, version=f"{dotted(numbers_in(each.version)[:2])}.*") for name, each in own.items()
        }
        return replace(self, version=version + self.version.removeprefix(without_label(self.version)), add_ons=add_ons)

    def can_borrow_from(self, other: "Offer") -> bool:
        is_recent = bool(self.borrows_from) and numbers_in(other.cuda) >= numbers_in(self.borrows_from)
        return is_recent and same_cuda(self.cuda, other.cuda) and not other.needs_toolkit

    def with_add_ons(self, needs: Needs) -> "list[Offer]":
        add_ons = filter(None, map(self.add_ons.get, needs.add_ons))
        return [self, *(add_on for add_on in add_ons if needs.system in add_on.systems)]

    def has_only_ptx(self, needs: Needs) -> bool:
        """Return whether the driver has to compile the build's PTX for one of the GPUs."""
        fitting = map(self._code_for, needs.gpus)
        return any(targets and all(target.ptx for target in targets) for targets in fitting)

    def pins(self, needs: Needs) -> tuple[Pin, ...]:
        """Return the pins for this build, then for its add-ons and constraints."""
        parts = (Pin(p.distribution, f"=={p.version}", p.index, p.extras) for p in self.with_add_ons(needs))
        return (*parts, *self.limits(needs))

    def limits(self, needs: Needs) -> list[Pin]:
        texts = self.constraints + (self.for_old_gpus if any(map(old_generation, needs.gpus)) else ())
        return [Pin(name, f"<{limit}") for name, _, limit in (text.partition("<") for text in texts)]

    def _own_obstacles(self, needs: Needs) -> Iterator[Obstacle]:
        if not all(map(self._serves, needs.gpus)):
            yield Obstacle.GPU
        if offered := needs.driver_cuda:
            # A driver runs later machine code of its CUDA's major, but compiles no later PTX.
            lacks_compiler = self.has_only_ptx(needs) and numbers_in(offered) < numbers_in(self.cuda)
            if lacks_compiler or not driver_runs(offered, self.cuda):
                yield Obstacle.DRIVER
        first, last = self.python_range
        if needs.python and not first <= numbers_in(needs.python)[:2] <= last:
            yield Obstacle.PYTHON
        if needs.glibc and numbers_in(needs.glibc) < numbers_in(self.glibc):
            yield Obstacle.GLIBC

    def _serves(self, gpu: int) -> bool:
        """Return whether the build supports a GPU. PTX is not enough: its cuBLAS and compilers must know the GPU."""
        is_known = numbers_in(first_cuda_for(gpu) or "") <= numbers_in(self.cuda)
        return is_known and gpu >= self.oldest_gpu and bool(self._code_for(gpu) or not self.code)

    def _code_for(self, gpu: int) -> list[Target]:
        # Only whether a target is PTX matters here, and not that PTX's version.
        targets = (
            Target(int(number), suffix, (0, 0) if kind == "compute" else None)
            for kind, number, suffix in _TARGET.findall(self.code)
        )
        return [target for target in targets if target.runs_on(gpu, numbers_in(self.cuda))]
