"""Devices, arrays, modules and models that live in a session's worker."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .. import _rpc
from ..errors import ArgumentError, ArtifactError, InputError, UnsupportedError
from ..runtime import DataType, Device, Model, Module, NDArray, PackedFunc, TensorSpec
from ..runtime.data_type import element_name, numpy_type
from ..runtime.model import dense_array
from ..runtime.model_module import ModelModule
from ._options import encoded

if TYPE_CHECKING:
    from .session import RPCSession

Host = np.ndarray[Any, np.dtype[Any]]


def _text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def packed(host: Host) -> tuple[object, ...]:
    """A dense array as it goes into a request."""
    dtype = DataType(host.dtype)
    return int(dtype.type_code), dtype.bits, host.shape, host.reshape(-1).view(np.uint8)


def unpacked(value: tuple[int, int, list[int], Host]) -> Host:
    code, bits, shape, data = value
    return data.view(numpy_type(element_name(code, bits))).reshape(shape)


def _take_type(reply: Iterator[Any]) -> tuple[tuple[int, int], list[Any]]:
    code, bits, rank = islice(reply, 3)
    return (code, bits), list(islice(reply, rank))


class Reference:
    """Keeps an object of the worker alive, and the session with it."""

    def __init__(self, session: RPCSession, handle: _rpc.Handle) -> None:
        self.session = session
        self.handle = handle

    def call(self, operation: str, *arguments: object) -> list[Any]:
        return self.session._client.call(operation, self.handle, *arguments)

    def __del__(self) -> None:
        self.session._client.drop(self.handle)


@dataclass(frozen=True, repr=False)
class RemoteDevice(Device):
    """A device of the machine at the other end of a session."""

    session: RPCSession = field(kw_only=True)

    def _call(self, operation: str, *arguments: object) -> list[Any]:
        return self.session._client.call(operation, int(self.device_type), int(self.device_id), *arguments)

    @property
    def exist(self) -> bool:
        return bool(self._call("exists")[0])

    def sync(self, stream: None = None) -> None:
        self._call("sync")

    def _empty(self, shape: Sequence[int], dtype: tuple[int, int], scope: str) -> NDArray:
        return RemoteArray(self, self._call("allocate", encoded(scope), *dtype, *shape)[0], dtype, shape)

    def _load(self, path: bytes, threads: int) -> Model:
        """The CPU stands for the whole machine, and so takes a model for any of its devices."""
        is_gpu = self.device_type not in (Device.kDLCPU, Device.kDLHexagon)
        model = self.session._load_model(path, threads, self.device_id if is_gpu else 0)
        if is_gpu:
            self._require_own(model)
        target = json.loads(model._manifest()["report"]).get("target", "")
        if self.device_type == Device.kDLHexagon and not target.startswith("hexagon"):
            raise ArtifactError(f"the model was compiled for {target!r}, so it cannot run on a Hexagon DSP")
        return model

    def __call__(self, dev_type: object, dev_id: int | None = None) -> Device:
        """Lets `session.device` be both the session's default device, and the way to name another."""
        return self.session._device(dev_type, dev_id)

    def __repr__(self) -> str:
        return f"remote:{super().__repr__()}"


class RemoteArray(NDArray):
    """An array on a remote device. It has no native half here."""

    def __init__(
        self, device: RemoteDevice, handle: _rpc.Handle, dtype: tuple[int, int], shape: Sequence[int]
    ) -> None:
        self._device = device
        self._remote = Reference(device.session, handle)
        self._last_value: Host | None = None
        device.session._arrays.add(self)
        self._description: Any = list(shape), [], dtype, (device.device_type, device.device_id)

    @property
    def device(self) -> Device:
        return self._device

    ctx = context = device

    def _describe(self) -> Any:
        return self._description

    def numpy(self) -> Host:
        return unpacked(self._remote.call("read")[0]) if self._last_value is None else self._last_value.copy()

    asnumpy = numpy

    def _upload(self, host: Host) -> None:
        self._remote.call("write", packed(host))

    def _viewed(self, shape: Sequence[int], dtype: tuple[int, int], offset: int) -> NDArray:
        return RemoteArray(self._device, self._remote.call("view", offset, *dtype, *shape)[0], dtype, shape)

    def _capsule(self, is_versioned: bool) -> NoReturn:
        raise UnsupportedError(f"the array is on {self.device}, so its memory cannot be shared; use numpy()")

    def __repr__(self) -> str:
        return f"<tilewright.nd.NDArray shape={self.shape}, {self.device}>"


def _handle_of(session: RPCSession, array: object, what: str) -> _rpc.Handle:
    if not isinstance(array, RemoteArray) or array._remote.session is not session:
        kind = f"an array on {array.device}" if isinstance(array, NDArray) else type(array).__name__
        raise InputError(
            f"{what} must be on a device of this session, got {kind}; use nd.array(data, session.device)"
        )
    return array._remote.handle


class RemoteFunction(PackedFunc):
    """A kernel that runs in the worker, on arrays of its session."""

    def __init__(self, module: Reference, name: bytes) -> None:
        self._module = module
        self._name = name

    def _values(self, args: Sequence[Any]) -> Iterator[object]:
        for position, value in enumerate(args):
            if isinstance(value, np.bool_ | np.integer) or (
                hasattr(value, "__index__") and not hasattr(value, "__dlpack__")
            ):
                yield int(value)
            elif isinstance(value, Real):
                yield float(value)
            else:
                yield _handle_of(self._module.session, value, f"{_text(self._name)}: argument {position}")

    def __call__(self, *args: object) -> None:
        self._module.call("call", self._name, *self._values(args))

    def _time(self, args: tuple[object, ...], number: int, repeat: int, seconds: float) -> list[float]:
        return self._module.call("time", self._name, number, repeat, float(seconds), *self._values(args))


class RemoteModule(Module):
    """Kernels that a session has loaded."""

    type_key = "rpc"

    def __init__(self, remote: Reference, names: Sequence[bytes]) -> None:
        self._functions = {_text(name): RemoteFunction(remote, name) for name in names}
        self.entry_name = _text(names[0])
        self.imported_modules = []

    def __call__(self, *args: object) -> None:
        self.entry_func(*args)


class RemoteModel(Model):
    """A model that a session has loaded. Each run is one round trip."""

    def __init__(self, loaded: Reference, *name: bytes) -> None:
        reply = iter(loaded.call("function", *name))
        self._remote = Reference(loaded.session, next(reply))
        self._threads, self.device_type, self._report = next(reply), next(reply), _text(next(reply))
        self.functions = tuple(map(_text, islice(reply, next(reply))))
        self._overwrites: list[int] = []
        self.inputs = tuple(self._take_spec(reply) for _ in range(next(reply)))
        self._overwrites.clear()
        self.outputs = tuple(self._take_spec(reply) for _ in range(next(reply)))

    def _take_spec(self, reply: Iterator[Any]) -> TensorSpec:
        name = _text(next(reply))
        self._overwrites.append(next(reply))
        dtype, shape = _take_type(reply)
        dims = tuple(_text(dim) if isinstance(dim, bytes) else dim for dim in shape)
        return TensorSpec(name, numpy_type(element_name(*dtype)), dims)

    def __getitem__(self, name: str) -> Model:
        return RemoteModel(self._remote, encoded(name))

    @property
    def threads(self) -> int:
        return int(self._threads)

    def _manifest(self) -> dict[str, Any]:
        return {
            "functions": self.functions,
            "inputs": self.inputs,
            "outputs": self.outputs,
            "report": self._report,
        }

    def _input(self, spec: TensorSpec, value: object) -> object:
        if isinstance(value, RemoteArray):
            return _handle_of(self._remote.session, value, f"input {spec.name!r}")
        return packed(dense_array(spec, value.numpy() if isinstance(value, NDArray) else value))

    def _inputs(self, inputs: Mapping[str, Any]) -> list[object]:
        self._check_names(inputs)
        return [self._input(spec, inputs[spec.name]) for spec in self.inputs]

    def run(self, inputs: Mapping[str, Any]) -> list[Host]:
        """Runs the model on a dict of arrays, here or on its device, and returns numpy arrays."""
        values = self._inputs(inputs)
        updated = {i: inputs[self.inputs[at].name] for i, at in enumerate(self._overwrites) if at >= 0}
        updated = {i: array for i, array in updated.items() if not isinstance(array, RemoteArray)}
        if not all(isinstance(array, np.ndarray) and array.flags.writeable for array in updated.values()):
            raise InputError("an input that is updated in place must be on the device, or writable for numpy")
        outputs = list(map(unpacked, self._remote.call("run", 0, *values)))
        for position, array in updated.items():
            array[...] = outputs[position]
            outputs[position] = array
        return outputs

    def _arrays(self, arrays: Sequence[Any]) -> list[object]:
        for at in self._overwrites:
            if at >= 0:  # The update of a copy would be lost.
                _handle_of(
                    self._remote.session, arrays[at], f"input {self.inputs[at].name!r}, being updated,"
                )
        return [self._input(*pair) for pair in zip(self.inputs, arrays, strict=True)]

    def _take_array(self, handle: _rpc.Handle, reply: Iterator[Any]) -> RemoteArray:
        return RemoteArray(self._remote.session._device(next(reply), next(reply)), handle, *_take_type(reply))

    def _run_arrays(self, arrays: Sequence[NDArray]) -> list[NDArray]:
        reply = iter(self._remote.call("run", 1, *self._arrays(arrays)))
        outputs = [self._take_array(handle, reply) for handle in reply]
        return [
            output if at < 0 else arrays[at] for at, output in zip(self._overwrites, outputs, strict=True)
        ]

    def _time_arrays(self, arrays: Sequence[Any], number: int, repeat: int, seconds: float) -> list[float]:
        return self._remote.call("time_run", number, repeat, float(seconds), *self._arrays(arrays))

    def _time(self, inputs: Mapping[str, Any], number: int, repeat: int, seconds: float) -> list[float]:
        return self._remote.call("time_run", number, repeat, float(seconds), *self._inputs(inputs))

    def _calls(self, inputs: Mapping[str, Any]) -> list[tuple[str, str, float, int]]:
        reply = iter(self._remote.call("profile", *self._inputs(inputs)))
        return [(_text(kernel), _text(next(reply)), next(reply), next(reply)) for kernel in reply]

    def _profile(self, inputs: Mapping[str, Any]) -> list[tuple[str, str, float]]:
        return [call[:3] for call in self._calls(inputs)]

    def packets(self, inputs: Mapping[str, Any]) -> list[tuple[str, str, int]]:
        """Runs the model on a simulated Hexagon, and gives each call's kernel, nodes and packets."""
        self._remote.session.counters()
        return [(kernel, nodes, packets) for kernel, nodes, _, packets in self._calls(inputs)]


class RemoteModelModule(ModelModule):
    """A module of Relay or Relax that a session has loaded, for the executors."""

    type_key = "rpc"

    def __init__(self, model: RemoteModel, report: dict[str, Any]) -> None:
        super().__init__(b"", report)
        self._loaded = model

    def _model_on(self, place: Device) -> Model:
        if getattr(place, "session", None) is not self._loaded._remote.session:
            raise ArgumentError(
                f"the module was loaded by a session, so it runs on that one's devices, not on {place}"
            )
        return self._loaded


def for_executors(model: RemoteModel) -> RemoteModel | RemoteModelModule:
    """The model as it is, unless it came from Relay or Relax."""
    report = json.loads(model._report)
    return RemoteModelModule(model, report) if "interface" in report else model
