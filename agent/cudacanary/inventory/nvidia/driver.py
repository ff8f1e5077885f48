"""The NVIDIA driver and its GPUs, as the driver reports them or as the user describes them."""

import re

from msgspec import Struct
from msgspec.structs import replace

from cudacanary.errors import CanaryError
from cudacanary.inventory.nvidia.compatibility import cuda_of_driver, is_known_driver
from cudacanary.messages import Message, Sentence, say, verbatim
from cudacanary.model.report import Gpu, Machine
from cudacanary.system.files.resources import table
from cudacanary.text import numbers_in

# What cuInit returns, from cuda.h.
STUB_LIBRARY, NO_DEVICE, INVALID_DEVICE, NOT_READY, UNKNOWN_ERROR = 34, 100, 101, 802, 999
_SYSTEM_DRIVER_MISMATCH, _COMPAT_NOT_SUPPORTED = 803, 804
# A context and cuDNN's kernels take about 1 GB; leave a running job room to grow.
_ROOM_NEEDED = 1536 << 20
_BUSY_PERCENT = 50
_USED_BY_AN_IDLE_SLICE = 256 << 20
_CAPABILITY = re.compile(r"([2-9]|[1-9]\d)\.(\d)|(?:sm|compute)_?([2-9]|[1-9]\d)(\d)[af]?", re.ASCII | re.IGNORECASE)
_DRIVER = re.compile(r"\d{3}(\.\d{1,3}){0,2}", re.ASCII)
_BRANDS = re.compile(r"\b(NVIDIA|GEFORCE|TESLA|QUADRO)\b")


class Device(Struct, frozen=True):
    name: str
    compute_capability: str | None = None
    ordinal: int | None = None
    """CUDA's device number, or None if CUDA cannot use the GPU."""
    uuid: str | None = None
    free_memory: int | None = None
    total_memory: int | None = None
    utilization: int | None = None
    exclusive: bool = False
    processes: int | None = None
    """The number of compute processes, if the driver reports it."""
    is_slice: bool = False
    """Whether this is a MIG slice of a GPU. The driver reports no load for one."""

    @property
    def architecture(self) -> int | None:
        """The architecture number used in fatbins: 86 for compute capability 8.6."""
        numbers = numbers_in(self.compute_capability or "")
        return 10 * numbers[0] + numbers[1] if len(numbers) == 2 else None

    @property
    def busy(self) -> Message | None:
        """Why a test now could disturb the user's own work."""
        if self.exclusive and self.processes != 0:
            return say("{gpu} is in exclusive mode, and may be in use", gpu=self.name)
        used = (self.total_memory or 0) - (self.free_memory or 0)
        # A container's processes are hidden from other containers, but their memory is not.
        if self.is_slice and (self.processes or used > _USED_BY_AN_IDLE_SLICE):
            return say("{gpu} is in use", gpu=self.name)
        if self.utilization is not None and self.utilization >= _BUSY_PERCENT:
            return say("{gpu} is busy ({percent}%)", gpu=self.name, percent=self.utilization)
        if self.free_memory is not None and self.free_memory < min(_ROOM_NEEDED, (self.total_memory or 0) // 2):
            return say("{gpu} is nearly full ({free} MiB free)", gpu=self.name, free=self.free_memory >> 20)
        return None

    @property
    def with_architecture(self) -> str:
        return f"{self.name} (sm_{self.architecture})"


class Driver(Struct, frozen=True):
    version: str | None = None
    cuda: str | None = None
    """The newest CUDA version that the driver supports."""
    init_code: int | None = None
    """What cuInit returned, or None if the driver's library did not load."""
    init_name: str | None = None
    load_error: str | None = None
    devices: tuple[Device, ...] = ()
    failure: Message | None = None
    """How the driver crashed or hung when it was queried."""
    not_asked: Message | None = None
    """Why the driver could not be queried."""
    is_described: bool = False
    """Whether this comes from --gpu and --driver rather than from this machine."""

    @property
    def usable(self) -> list[Device]:
        return [device for device in self.devices if device.ordinal is not None]

    @property
    def newest_cuda(self) -> str | None:
        """`cuda`, or None for a described driver that is newer than the tables, which may support more."""
        return None if self.is_described and not is_known_driver(self.version or "") else self.cuda

    @property
    def is_mismatched(self) -> bool:
        """Whether the driver's library reports that the kernel module has a different version."""
        return self.init_code in (_SYSTEM_DRIVER_MISMATCH, _COMPAT_NOT_SUPPORTED)

    @property
    def answer(self) -> tuple[Message, ...]:
        """The driver's error message, if there was one."""
        if self.init_code:
            return (say("cuInit returned {code} ({name}).", code=self.init_code, name=self.init_name),)
        return (verbatim(self.load_error),) if self.load_error else ()

    @property
    def machine(self) -> Machine:
        gpus = tuple(Gpu(device.name, device.compute_capability) for device in self.devices)
        return Machine(self.version, gpus, is_described=self.is_described)


def gpu_from_name(name: str) -> Device:
    """Return the GPU for a model name or a compute capability, or raise CanaryError."""
    if match := _CAPABILITY.fullmatch(name.strip()):
        return Device("GPU " + (capability := ".".join(filter(None, match.groups()))), capability, 0)
    # People write rtx4090, 1080ti and A100-SXM4.
    spaced = re.sub(r"(?<=[RG]TX)(?=\d)|(?<=\d)(?=TI|SUPER|[DS]$)|[-_]", " ", name.upper())
    plain = " ".join(_BRANDS.sub("", spaced).split())
    for row in table("gpus.toml")["names"]:
        if re.fullmatch(row["pattern"], plain):
            return Device(name.strip(), row["capability"], 0)
    unknown = Sentence(
        "cudacanary knows no GPU called {name}. Give its compute capability, such as 8.6, which `nvidia-smi "
        "--query-gpu=compute_cap --format=csv` prints"
    )
    raise CanaryError(unknown(name=repr(name)))


def driver_from_version(version: str) -> Driver:
    """Return the driver for a version number, or raise CanaryError."""
    if not _DRIVER.fullmatch(version := version.strip()) or not (cuda := cuda_of_driver(version)):
        invalid = Sentence("{version} is no driver's version. Give one as `nvidia-smi` prints it, such as 570.86")
        raise CanaryError(invalid(version=repr(version)))
    return Driver(version, cuda)


def combined(driver: Driver, devices: tuple[Device, ...]) -> Driver:
    """Return a working driver of that version with these GPUs, or with one unknown GPU if none is given."""
    usable = tuple(replace(device, ordinal=number) for number, device in enumerate(devices or (Device("GPU"),)))
    return Driver(driver.version, driver.cuda, 0, devices=usable, is_described=True)
