"""The names of devices. A device may be named whether or not this machine has it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, ClassVar

from .. import _runtime
from ..errors import ArgumentError, ArtifactError, ExecutionError, UnsupportedError, suggestion

if TYPE_CHECKING:
    from .model import Model
    from .ndarray import NDArray

# DLPack's numbers.
_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "rocm": 10, "ext_dev": 12, "hexagon": 16}
# The targets that are not named for their device.
_RUNS_ON = {
    **dict.fromkeys(["llvm", "c", "interp", "stackvm"], "cpu"),
    **dict.fromkeys(["gpu", "nvptx"], "cuda"),
    **dict.fromkeys(["cl", "adreno"], "opencl"),
    "adreno-vulkan": "vulkan",
}


@dataclass(frozen=True, repr=False)
class Device:
    """A kind of device, by DLPack's number, and which one of that kind."""

    device_type: int
    device_id: int = 0

    MASK2STR: ClassVar = {number: name for name, number in _TYPES.items()}
    STR2MASK: ClassVar = _TYPES | {name: _TYPES[kind] for name, kind in _RUNS_ON.items()}
    kDLCPU: ClassVar = _TYPES["cpu"]
    kDLCUDA: ClassVar = _TYPES["cuda"]
    kDLOpenCL: ClassVar = _TYPES["opencl"]
    kDLVulkan: ClassVar = _TYPES["vulkan"]
    kDLHexagon: ClassVar = _TYPES["hexagon"]

    def __post_init__(self) -> None:
        if not isinstance(self.device_type, Integral) or self.device_type not in self.MASK2STR:
            raise ArgumentError(f"unknown device type {self.device_type!r}; the types are {self.MASK2STR}")
        if not isinstance(self.device_id, Integral) or not 0 <= self.device_id < 2**31:
            raise ArgumentError(f"a device's number must be an integer from 0 up, got {self.device_id!r}")

    @property
    def index(self) -> int:
        return self.device_id

    def dlpack_device_type(self) -> int:
        return self.device_type

    @property
    def exist(self) -> bool:
        """Whether this machine has the device."""
        try:
            self._open()
        except UnsupportedError:
            return False
        return True

    @property
    def properties(self) -> dict[str, str]:
        """Of a GPU: its name and driver, and its limits under the names of a target's options."""
        return self._open().properties()

    def _number(self, name: str) -> int | None:
        return int(self.properties[name]) if name in self.properties else None

    device_name = property(lambda self: self.properties.get("name"))
    driver_version = property(lambda self: self.properties.get("driver"))
    max_threads_per_block = property(lambda self: self._number("max_num_threads"))
    max_shared_memory_per_block = property(lambda self: self._number("max_shared_memory_per_block"))
    multi_processor_count = property(lambda self: self._number("num_units"))
    texture_spatial_limit = property(lambda self: self._number("texture_spatial_limit"))

    def sync(self, stream: None = None) -> None:
        """Waits for all the work that was started on the device."""
        self._open().synchronize()

    def _open(self) -> _runtime.Device:
        try:
            return _runtime.open_device(self.device_type, self.device_id)
        except (ArtifactError, ExecutionError) as error:
            raise UnsupportedError(f"the device {self} is not available: {error}") from None

    def _empty(self, shape: Sequence[int], dtype: tuple[int, int], scope: str) -> NDArray:
        from .ndarray import NDArray

        return NDArray(self._open(), shape, dtype, scope)

    def _load(self, path: bytes, threads: int) -> Model:
        from .model import Model

        self._open()
        model = Model(path, threads, self.device_id)
        self._require_own(model)
        return model

    def _require_own(self, model: Model) -> None:
        if model.device_type != self.device_type:
            raise ArtifactError(
                f"the model was compiled for {self.MASK2STR[model.device_type]}, and cannot run on {self}"
            )

    def __repr__(self) -> str:
        return f"{self.MASK2STR[self.device_type]}({self.device_id})"


def is_remote(name: str) -> bool:
    return name.strip().lower().startswith(("rpc:", "tracker:", "adb:"))


def device(dev_type: object, dev_id: int | None = None) -> Device:
    """The device for a name such as "cpu" or "cuda:1", for a target, or for DLPack's number of a type.

    "rpc://host:port", "tracker://host:port/key" and "adb:SERIAL" start a session, which lasts while in use.
    """
    if isinstance(dev_type, Device):
        return dev_type
    if isinstance(dev_type, str) and is_remote(dev_type):
        from ..rpc.locate import open_session

        remote: Device = open_session(dev_type).device
        return remote
    if isinstance(dev_type, int):
        return Device(dev_type, dev_id or 0)
    parts = re.fullmatch(r"\s*([\w-]+?)(?:-v\d+)?(?::(\d+))?(?:\s.*)?", str(dev_type).lower(), re.DOTALL)
    if parts is None or parts[1] not in Device.STR2MASK:
        hint = suggestion(dev_type, [*_TYPES, "simulator"])
        raise ArgumentError(f"unknown device {dev_type!r}{hint}; the devices are {', '.join(_TYPES)}")
    kind = "hexagon" if "-mtriple=hexagon" in parts[0] else parts[1]
    return Device(Device.STR2MASK[kind], int(parts[2] or 0) if dev_id is None else dev_id)


@dataclass(frozen=True)
class _Kind:
    """`cpu(0)`, `cuda(1)`."""

    name: str

    def __call__(self, dev_id: int = 0) -> Device:
        return Device(_TYPES[self.name], dev_id)


cpu = _Kind("cpu")
cuda = gpu = _Kind("cuda")
opencl = cl = _Kind("opencl")
vulkan = _Kind("vulkan")
metal = _Kind("metal")
rocm = _Kind("rocm")
ext_dev = _Kind("ext_dev")
hexagon = _Kind("hexagon")
