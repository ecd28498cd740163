"""Named arrays as bytes, in the format of TVM's .params files."""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import ArgumentError, ArtifactError, Error, FileError
from ._files import write_file
from .data_type import DataType, element_name, numpy_type
from .module import StrPath, checked_path
from .ndarray import NDArray, _on_host, array

_LIST_MARK = 0xF7E58D4F05049CB7
_ARRAY_MARK = 0xDD5E40F096B4A13F
_ARRAY_HEAD = "QQiiiBBH"  # The mark, zero, the device's type and number, the rank, and the type.
_BOOL = (1, 1)


def _pack(layout: str, *values: int) -> bytes:
    return struct.pack("<" + layout, *values)


def save_param_dict(params: Mapping[str, object]) -> bytearray:
    """The bytes of a .params file with these arrays."""
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise ArgumentError("params is a dict from names to arrays")
    data = bytearray(_pack("QQQ", _LIST_MARK, 0, len(params)))
    for name in (name.encode(errors="surrogatepass") for name in params):
        data += _pack("Q", len(name)) + name
    data += _pack("Q", len(params))
    for host in map(_on_host, params.values()):
        dtype = DataType(host.dtype)
        code = _BOOL if host.dtype == bool else (int(dtype.type_code), dtype.bits)
        data += _pack(_ARRAY_HEAD, _ARRAY_MARK, 0, 1, 0, host.ndim, *code, 1)
        data += _pack(f"{host.ndim + 1}q", *host.shape, host.nbytes) + host.tobytes()
    return data


class _Reader:
    def __init__(self, data: bytes | bytearray) -> None:
        self._rest = memoryview(data)

    def take(self, count: int) -> memoryview:
        if not 0 <= count <= len(self._rest):
            raise ValueError("they end too soon")
        part, self._rest = self._rest[:count], self._rest[count:]
        return part

    def numbers(self, layout: str) -> Any:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def array(self) -> NDArray:
        mark, _, _, _, rank, code, bits, lanes = self.numbers(_ARRAY_HEAD)
        if mark != _ARRAY_MARK or lanes != 1 or not 0 <= rank <= 64:
            raise ValueError("an array's header is damaged")
        dtype = numpy_type("bool" if (code, bits) == _BOOL else element_name(code, bits))
        *shape, size = self.numbers(f"{rank + 1}q")
        if min(shape, default=0) < 0 or size != math.prod(shape) * dtype.itemsize:
            raise ValueError("an array's size does not suit its shape")
        return array(np.frombuffer(self.take(size), dtype).reshape(shape))


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, NDArray]:
    """The arrays in the bytes of a .params file, on the CPU."""
    if not isinstance(param_bytes, bytes | bytearray | memoryview):
        raise ArgumentError(f"expected the bytes of save_param_dict, got {type(param_bytes).__name__}")
    reader = _Reader(param_bytes)
    try:
        mark, _, count = reader.numbers("QQQ")
        if mark != _LIST_MARK:
            raise ValueError("they were not written by save_param_dict")
        names = [str(reader.take(*reader.numbers("Q")), errors="surrogatepass") for _ in range(count)]
        if reader.numbers("Q") != (count,):
            raise ValueError("the names and the arrays differ in number")
        return {name: reader.array() for name in names}
    except (Error, LookupError, TypeError, ValueError) as error:
        raise ArtifactError(f"cannot read the parameters: {error}") from None


def save_param_dict_to_file(params: Mapping[str, object], path: StrPath) -> None:
    """Writes a .params file."""
    write_file(checked_path(path), save_param_dict(params))


def load_param_dict_from_file(path: StrPath) -> dict[str, NDArray]:
    """Reads a .params file."""
    try:
        return load_param_dict(checked_path(path).read_bytes())
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
