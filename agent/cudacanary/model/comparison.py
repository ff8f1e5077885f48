"""Compare two stacks, which may be on different machines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from enum import StrEnum

from msgspec import Struct

from cudacanary.model.report import EnvironmentReport, Machine


class Layer(StrEnum):
    """The parts of a stack, ordered by how often they explain why a project runs in one place only."""

    DRIVER = "driver"
    GPU = "gpu"
    CUDA = "cuda"
    FRAMEWORK = "framework"
    PYTHON = "python"
    SYSTEM = "system"
    ADD_ON = "add-on"
    PACKAGE = "package"


class Side(Struct, frozen=True):
    machine: Machine
    environment: EnvironmentReport


class Difference(Struct, frozen=True):
    layer: Layer
    what: str
    first: str | None
    second: str | None
    """None where that side lacks it."""


def differences(first: Side, second: Side) -> list[Difference]:
    """Return the differences, skipping any layer that one report lacks, such as an older release's package list."""
    stated = [_layers(side) for side in (first, second)]
    # These packages are compared in their own layers.
    covered = {name for side in (first, second) for name in _packages_of_layers(side.environment)}
    add_ons = {add_on.name for side in (first, second) for f in side.environment.frameworks for add_on in f.add_ons}
    found = []
    for layer in (layer for layer in Layer if all(layer in each for each in stated)):
        left, right = (each[layer] for each in stated)
        for name in sorted(left.keys() | right.keys(), key=str.lower):
            one, other = left.get(name), right.get(name)
            if one != other and (layer is not Layer.PACKAGE or name not in covered):
                found.append(Difference(Layer.ADD_ON if name in add_ons else layer, name, one, other))
    return sorted(found, key=lambda each: (list(Layer).index(each.layer), None in (each.first, each.second)))


def _layers(side: Side) -> dict[Layer, Mapping[str, str | None]]:
    machine, environment = side.machine, side.environment
    gpus = (f"{gpu.name} ({gpu.compute_capability})" if gpu.compute_capability else gpu.name for gpu in machine.gpus)
    libraries = (library for framework in environment.frameworks for library in framework.libraries if library.path)
    copies = defaultdict(list)
    for library in libraries:
        description = f"{library.found or library.name} ({library.package or library.path})"
        copies[library.label or library.name].append(description)
    layers: dict[Layer, Mapping[str, str | None] | None] = {
        # The driver is asked only where there is a framework.
        Layer.DRIVER: {"NVIDIA": machine.driver} if environment.frameworks else None,
        Layer.GPU: {"GPU": ", ".join(dict.fromkeys(gpus)) or None} if environment.frameworks else None,
        Layer.CUDA: {name: ", ".join(dict.fromkeys(each)) for name, each in copies.items()},
        Layer.FRAMEWORK: {
            each.label: f"{each.version} (CUDA {each.cuda})" if each.cuda else f"{each.version} (CPU)"
            for each in environment.frameworks
        },
        Layer.PYTHON: {"Python": environment.python} if environment.python else None,
        Layer.SYSTEM: {"OS": machine.system} if machine.system else None,
        Layer.PACKAGE: environment.packages,
    }
    return {layer: values for layer, values in layers.items() if values is not None}


def _packages_of_layers(environment: EnvironmentReport) -> Iterator[str]:
    yield "python"
    for framework in environment.frameworks:
        yield framework.name
        yield from (library.package.partition(" ")[0] for library in framework.libraries if library.package)
