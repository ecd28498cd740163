"""Reads models and their tensors from files."""

from __future__ import annotations

import codecs
import math
import os
import stat
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from ..errors import FileError, ModelError, UnsupportedError, suggestion
from ..runtime.model import _encoded_path

_MAX_MODEL_BYTES = 2**31 - 1  # Protobuf's own limit.
MAX_RANK = 32

ORDINARY_TYPES: dict[int, str] = {
    TensorProto.BOOL: "bool",
    TensorProto.INT8: "int8",
    TensorProto.INT16: "int16",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
    TensorProto.UINT8: "uint8",
    TensorProto.UINT16: "uint16",
    TensorProto.UINT32: "uint32",
    TensorProto.UINT64: "uint64",
    TensorProto.FLOAT16: "float16",
    TensorProto.BFLOAT16: "bfloat16",
    TensorProto.FLOAT: "float32",
    TensorProto.DOUBLE: "float64",
}

#: Integers of less than a byte, which are held in a whole one.
NARROW_TYPES: dict[int, str] = {
    TensorProto.INT4: "int4",
    TensorProto.UINT4: "uint4",
    TensorProto.INT2: "int2",
    TensorProto.UINT2: "uint2",
}

# How other files that are mistaken for a model begin.
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"<": "an HTML or XML page; the download may have failed",
    b"{": "a JSON document, such as a server's error message",
    b"\x1f\x8b": "a compressed archive; unpack it first",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint; export the model to ONNX first",
    b"\x7fELF": "a compiled library; pass one that Tilewright wrote to tilewright.load",
}


def text(field: str | bytes) -> str:
    """Protobuf gives bytes for a string that is not valid UTF-8."""
    return field.decode(errors="backslashreplace") if isinstance(field, bytes) else field


def dtype_name(code: int) -> str:
    if code in ORDINARY_TYPES:
        return ORDINARY_TYPES[code]
    if code == TensorProto.UNDEFINED:
        raise ModelError("the element type is missing")
    name = TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else code
    raise UnsupportedError(f"the element type {name} is not supported")


def read_model(source: str | os.PathLike[str]) -> onnx.ModelProto:
    """Leaves external data where it is."""
    name = repr(os.fsdecode(source))
    try:
        with open(_encoded_path(source), "rb") as file:
            status = os.fstat(file.fileno())
            if stat.S_ISCHR(status.st_mode) or status.st_size > _MAX_MODEL_BYTES:
                raise ModelError(f"{name} is not an ONNX model, which is a file of less than 2 GiB")
            content = file.read()
    except OSError as error:
        path = Path(os.fsdecode(source))
        others = path.parent.glob("*.onnx") if isinstance(error, FileNotFoundError) else ()
        hint = suggestion(path.name, (other.name for other in others if other.name != path.name))
        raise FileError(f"cannot read {name}: {error.strerror}{hint}") from error
    if not content:
        raise ModelError(f"{name} is empty")
    for start, what in _LOOKALIKES.items():
        if content[:256].removeprefix(codecs.BOM_UTF8).lstrip().startswith(start):
            raise ModelError(f"{name} is not an ONNX model but {what}")
    try:
        model: onnx.ModelProto = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise ModelError(f"{name} is not an ONNX model, or is cut short") from error
    if not model.HasField("graph") or not model.opset_import:
        raise ModelError(f"{name} is not an ONNX model, or is cut short: it lacks a graph or an opset")
    return model


def read_tensor(tensor: TensorProto, model_path: Path | None) -> NDArray[Any]:
    """External data is found beside `model_path`, if the model came from a file."""
    what = f"tensor {text(tensor.name)!r}"
    narrow = NARROW_TYPES.get(tensor.data_type)
    try:
        dtype = np.dtype(narrow[:-1] + "8" if narrow else dtype_name(tensor.data_type))
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"{what}: {error}") from None
    shape = list(tensor.dims)
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) > 2**40:
        raise ModelError(f"{what} has the impossible shape {shape[: MAX_RANK + 1]}")
    bits = int(narrow[-1]) if narrow else 8 * dtype.itemsize
    size = -(-math.prod(shape) * bits // 8)
    data: NDArray[Any] | None = None
    if tensor.data_location == TensorProto.EXTERNAL:
        data = _read_external(tensor, what, model_path, size)
    elif tensor.HasField("raw_data"):
        data = np.frombuffer(tensor.raw_data, np.uint8)
    try:
        if data is None:
            return numpy_helper.to_array(tensor).astype(dtype, copy=False)
        if narrow:
            return unpack_bits(data.reshape(size), bits, dtype)[: math.prod(shape)].reshape(shape)
        return data.view(dtype).reshape(shape)
    except (ValueError, TypeError) as error:
        raise ModelError(f"the data of {what} does not match its type, {dtype}{shape}") from error


def unpack_bits(data: NDArray[np.uint8], bits: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Gives each field of `bits` along the last axis a byte of its own, the lowest first."""
    raised = data[..., None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    fields: NDArray[Any] = raised.view(dtype) >> 8 - bits
    return fields.reshape(*data.shape[:-1], -1)


def read_sparse_tensor(sparse: onnx.SparseTensorProto, model_path: Path | None) -> NDArray[Any]:
    values, indices = read_tensor(sparse.values, model_path), read_tensor(sparse.indices, model_path)
    try:
        dense = np.zeros(list(sparse.dims), values.dtype)
        if indices.size and indices.min() < 0:
            raise IndexError
        dense.reshape(dense.shape if indices.ndim == 2 else -1)[tuple(np.atleast_2d(indices.T))] = values
    except (ValueError, IndexError, MemoryError) as error:
        raise ModelError(f"the sparse tensor {text(sparse.values.name)!r} does not fit its shape") from error
    return dense


def _read_external(tensor: TensorProto, what: str, model_path: Path | None, size: int) -> NDArray[np.uint8]:
    fields = {text(entry.key): text(entry.value) for entry in tensor.external_data}
    location = fields.get("location", "")
    if model_path is None:
        raise ModelError(f"{what} has its data in {location!r}; pass the model's path instead")
    try:
        offset, length = int(fields.get("offset", 0)), int(fields.get("length", size))
    except ValueError as error:
        raise ModelError(f"{what} has an offset or length that is not a number") from error
    if offset < 0 or length != size:
        raise ModelError(f"{what} takes {size} bytes, but is said to be {length} bytes at offset {offset}")
    if not location or "\0" in location:
        raise ModelError(f"{what} has external data, but no usable name of a file")

    # A model that is a link, as in a download cache, may have its data linked to the same place.
    homes = (os.path.realpath(model_path.parent), os.path.dirname(os.path.realpath(model_path)))
    path = Path(os.path.realpath(model_path.parent / location))
    if Path(location).is_absolute() or not any(path.is_relative_to(home) for home in homes):
        raise ModelError(f"{what} has its data in {location!r}, which is outside the model's folder")
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{what} has its data in {location!r}, which is not a file")
        if offset + size > status.st_size:
            raise ModelError(
                f"{what} needs {size} bytes at offset {offset} of {location!r}, which has {status.st_size}"
            )
        return np.fromfile(path, np.uint8, size, offset=offset)
    except OSError as error:
        raise FileError(
            f"cannot read {location!r}, which has the data of {what}: {error.strerror}"
        ) from error
