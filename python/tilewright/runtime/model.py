"""Loads compiled models and runs them. This module needs neither LLVM nor onnx."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from .. import _runtime
from ..errors import ArgumentError, ArtifactError, InputError, suggestion
from . import _device, ndarray

__all__ = ["Model", "TensorSpec", "load"]


class TensorSpec(NamedTuple):
    """An input or output of a model. A symbolic dimension is its name, which may be empty."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]

    def __str__(self) -> str:
        return f"{self.name}: {self._type()}"

    def _type(self) -> str:
        return f"{self.dtype}[{', '.join(str(dim) or '?' for dim in self.shape)}]"


@runtime_checkable
class _Compiled(Protocol):
    """What `load` needs of an `Executable`."""

    def _file(self) -> str:
        """A path that opens the artifact while this object lives."""


class Model(_runtime.Model):
    """A loaded model, made by `load`. Several threads may call `run` at once."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    functions: tuple[str, ...]
    """The names of all the artifact's functions. `load` gives the first."""

    def __init__(self, source: bytes | Model, /, *details: int | bytes) -> None:
        """Takes a path, a number of threads and a GPU's number; or a model and a function's name."""
        super().__init__(source, *details)
        manifest = self._manifest()
        self.device_type: int = manifest["device_type"]
        self.functions = tuple(manifest["functions"])
        self.inputs = tuple(map(TensorSpec._make, manifest["inputs"]))
        self.outputs = tuple(map(TensorSpec._make, manifest["outputs"]))

    def __getitem__(self, name: str) -> Model:
        """Another of `functions`, which shares this one's code, weights and threads."""
        return Model(self, str(name).encode(errors="backslashreplace"))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<tilewright.Model ({inputs}) -> ({outputs})>"

    def _prepare(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Called by `run` for inputs that it cannot use as they are: converts them, or says what is wrong."""
        self._check_names(inputs)
        return {spec.name: dense_array(spec, inputs[spec.name]) for spec in self.inputs}

    def _time(self, inputs: Mapping[str, Any], number: int, repeat: int, seconds: float) -> list[float]:
        """After a first run, `repeat` means of `number` runs, or of as many as last `seconds`."""
        dense = self._prepare(inputs)
        return self._time_arrays(
            [_runtime.Array(dense[spec.name]) for spec in self.inputs], number, repeat, seconds
        )

    def _run_arrays(self, arrays: Sequence[ndarray.NDArray]) -> list[ndarray.NDArray]:
        """Runs on arrays by position, and leaves the outputs on the device."""
        return [arrays[x] if isinstance(x, int) else ndarray.NDArray(x) for x in self._call(arrays)]

    def _are_on_gpu(self, inputs: Mapping[str, Any]) -> bool:
        """Whether some input is in the memory of the kind of GPU that the model is for."""
        self._check_names(inputs)
        return any(self._is_on_gpu(value) for value in inputs.values())

    def _is_on_gpu(self, value: Any) -> bool:
        kind = value.__dlpack_device__()[0] if hasattr(value, "__dlpack_device__") else _device.Device.kDLCPU
        return bool(kind == self.device_type != _device.Device.kDLCPU)

    def _run_on_gpu(self, inputs: Mapping[str, Any]) -> list[ndarray.NDArray]:
        """Shares the inputs that are there already, and leaves the outputs there."""

        def shared(spec: TensorSpec, value: Any) -> ndarray.NDArray:
            if not self._is_on_gpu(value):
                return ndarray.NDArray(dense_array(spec, value))
            return ndarray.NDArray(value.contiguous() if hasattr(value, "contiguous") else value)

        return self._run_arrays([shared(spec, inputs[spec.name]) for spec in self.inputs])

    def _check_names(self, inputs: object) -> None:
        names = [spec.name for spec in self.inputs]
        if not isinstance(inputs, Mapping):
            raise InputError(
                f"run takes a dict from names to arrays, got {type(inputs).__name__}; "
                f"the model's inputs are {_listed(names)}"
            )
        _refuse_unknown(inputs, names)
        if missing := [spec for spec in self.inputs if spec.name not in inputs]:
            wanted = ", ".join(f"{spec.name!r} ({spec._type()})" for spec in missing)
            raise InputError(f"missing input{'s' * (len(missing) > 1)} {wanted}")


def _listed(names: Iterable[object]) -> str:
    return ", ".join(map(repr, names)) or "none"


def _refuse_unknown(given: Iterable[object], names: Collection[str]) -> None:
    known = set(names)
    for name in given:
        if name not in known:
            hint = suggestion(name, names)
            raise InputError(f"unknown input {name!r}{hint}; the model's inputs are {_listed(names)}")


def dense_array(spec: TensorSpec, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"input {spec.name!r} cannot be read on the CPU by DLPack: {error}") from error
    else:
        raise InputError(
            f"input {spec.name!r} must be a numpy array or have __dlpack__, got {type(value).__name__}; "
            f"the model takes {spec._type()}"
        )
    if not np.can_cast(array.dtype, spec.dtype, "equiv"):
        raise InputError(
            f"input {spec.name!r} has dtype {array.dtype}, but the model takes {spec.dtype}; "
            f"convert it with .astype('{spec.dtype}')"
        )
    return np.require(array, spec.dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _check_threads(threads: object) -> None:
    if threads is None:
        return
    if isinstance(threads, bool) or not isinstance(threads, Integral):
        raise ArgumentError(f"threads must be an integer or None, got {threads!r}")
    if not 1 <= int(threads) <= _runtime.MAX_THREADS:
        raise ArgumentError(f"threads must be from 1 to {_runtime.MAX_THREADS}, got {threads}")


def _artifact_path(source: object) -> bytes:
    if isinstance(source, _Compiled):
        source = source._file()
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"load takes a path or the result of compile, got {type(source).__name__}")
    return _encoded_path(source)


def _encoded_path(source: str | os.PathLike[str]) -> bytes:
    path = os.fsencode(source)
    if b"\0" in path:
        raise ArgumentError(f"a path cannot hold a zero byte: {source!r}")
    return path


def load(
    exe_or_path: _Compiled | str | os.PathLike[str], device: object = None, *, threads: int | None = None
) -> Model:
    """Loads the result of `compile`, or a file written by its `export_library`.

    With no `device`, it takes the first local one of the kind that the model was compiled for.
    `threads` counts the caller, and defaults to the number of CPUs that the process may use. An artifact
    holds native code, so load only files that you trust.
    """
    _check_threads(threads)
    path = _artifact_path(exe_or_path)
    try:
        if device is None:
            return Model(path, int(threads or 0), 0)
        return _device.device(device)._load(path, int(threads or 0))
    except ArtifactError as error:
        if path.lower().endswith(b".onnx"):
            raise ArtifactError(f"{error}; pass an ONNX model through tilewright.compile first") from None
        raise
