"""The published builds of a framework that can be advised, and what keeps one from fitting a machine."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from msgspec import Struct, field

from cudacanary.binaries.fatbin import Target
from cudacanary.inventory.nvidia.compatibility import driver_runs, first_cuda_for, old_generation, same_cuda
from cudacanary.inventory.packages.versions import without_label
from cudacanary.model.fix import Pin
from cudacanary.text import numbers_in

_TARGET = re.compile(r"(sm|compute)_(\d+)([af]?)")


class Needs(Struct, frozen=True, kw_only=True):
    """What a build has to fit. What is None is not known, and rules nothing out."""

    system: str
    gpus: tuple[int, ...]
    """Their architectures."""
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
    distribution: str
    version: str
    extras: tuple[str, ...] = ()
    index: str | None = None
    cuda: str
    python: str
    """The first and the last that it has wheels for, as in '3.10-3.14'."""
    systems: tuple[str, ...] = ("linux", "windows")
    """Each on x86-64."""
    glibc: str = ""
    code: str = ""
    """What its fatbins hold, as in 'sm_80 sm_90a compute_90'. Empty for one that compiles for the GPU at hand."""
    oldest_gpu: int = 0
    add_ons: "dict[str, Offer]" = field(default_factory=dict)
    constraints: tuple[str, ...] = ()
    """The requirements that it has and does not state."""
    for_old_gpus: tuple[str, ...] = ()
    """Those that keep its open ranges from bringing a cuDNN that has dropped the GPUs before Turing."""
    needs_toolkit: bool = False
    """Whether no wheels bring its CUDA, and its `cudnn` if it has one."""
    cudnn: str = ""
    prelude: str = ""
    """What a program must run for it to find the libraries of those wheels."""

    @property
    def python_range(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        first, last = self.python.split("-")
        return numbers_in(first), numbers_in(last)

    def obstacles(self, needs: Needs) -> set[Obstacle]:
        """Its own, and those of the add-ons that are wanted."""
        parts = self.with_add_ons(needs)
        found = {obstacle for part in parts for obstacle in part._own_obstacles(needs)}
        return found if len(parts) > len(needs.add_ons) else {Obstacle.ADD_ON, *found}

    def is_for(self, version: str, cuda: str | None) -> bool:
        """Whether it is that release, for that CUDA or one that works with it."""
        return without_label(self.version) == without_label(version) and cuda is not None and same_cuda(cuda, self.cuda)

    def with_add_ons(self, needs: Needs) -> "list[Offer]":
        add_ons = filter(None, map(self.add_ons.get, needs.add_ons))
        return [self, *(add_on for add_on in add_ons if needs.system in add_on.systems)]

    def has_only_ptx(self, needs: Needs) -> bool:
        """Whether the driver has to compile it for one of the GPUs."""
        fitting = map(self._code_for, needs.gpus)
        return any(targets and all(target.ptx for target in targets) for targets in fitting)

    def pins(self, needs: Needs) -> tuple[Pin, ...]:
        """Its own first."""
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
        """PTX alone is not enough: its cuBLAS and its own compilers must know the GPU too."""
        is_known = numbers_in(first_cuda_for(gpu) or "") <= numbers_in(self.cuda)
        return is_known and gpu >= self.oldest_gpu and bool(self._code_for(gpu) or not self.code)

    def _code_for(self, gpu: int) -> list[Target]:
        # Only whether a target is PTX matters here, and not that PTX's version.
        listed = _TARGET.findall(self.code)
        targets = (
            Target(int(number), suffix, (0, 0) if kind == "compute" else None) for kind, number, suffix in listed
        )
        return [target for target in targets if target.runs_on(gpu, numbers_in(self.cuda))]
