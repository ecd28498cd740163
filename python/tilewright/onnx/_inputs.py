"""Declares a model's inputs, with the shapes that the user gave."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import onnx

from .._compiler import Dim
from .._graph import Builder, Value
from ..errors import ArgumentError, Error, ModelError, UnsupportedError, suggestion
from ._files import dtype_name, text

# A size, the name of a symbolic dimension, or None for one that has no name.
_Shape = list[int | str | None]


def _shown(shape: _Shape) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def _declared_shape(info: onnx.ValueInfoProto) -> _Shape | None:
    if not info.type.tensor_type.HasField("shape"):
        return None
    shape: _Shape = []
    for dim in info.type.tensor_type.shape.dim:
        if dim.HasField("dim_value"):
            shape.append(dim.dim_value if dim.dim_value >= 0 else None)
        else:
            shape.append(None if dim.dim_param in ("", "?") else text(dim.dim_param))
    return shape


def _given_shape(name: str, shape: object) -> _Shape:
    def is_dim(dim: object) -> bool:
        if isinstance(dim, str):
            return dim.isidentifier()
        return isinstance(dim, Integral) and not isinstance(dim, bool) and 0 <= int(dim) < 2**63

    try:
        dims: list[Any] = (
            list(shape) if isinstance(shape, Iterable) and not isinstance(shape, str | bytes) else [None]
        )
    except TypeError:
        dims = [None]
    if not all(map(is_dim, dims)):
        raise ArgumentError(
            f"the shape of input {name!r} must be a sequence of sizes or names, "
            f"such as (1, 3, 224, 224) or ('batch', 128), got {shape!r}"
        )
    return [dim if isinstance(dim, str) else int(dim) for dim in dims]


def _merge_shapes(declared: dict[str, _Shape | None], shapes: object) -> dict[str, _Shape]:
    if not isinstance(shapes, Mapping):
        raise ArgumentError(
            f"shapes must be a dict from inputs' names to shapes, got {type(shapes).__name__}"
        )
    merged: dict[str, _Shape] = {}
    named: dict[str, tuple[int | str | None, str]] = {}
    for name, value in shapes.items():
        if name not in declared:
            known = ", ".join(map(repr, declared)) or "none"
            hint = suggestion(name, declared)
            raise ArgumentError(
                f"shapes names {name!r}, which is no input{hint}; the model's inputs are {known}"
            )
        given = merged[name] = _given_shape(name, value)
        own = declared[name]
        if own is None:
            continue
        if len(own) != len(given) or any(
            isinstance(a, int) and a != b for a, b in zip(own, given, strict=True)
        ):
            raise ArgumentError(
                f"input {name!r} has the shape {_shown(own)}, which {_shown(given)} does not fit"
            )
        for dim, size in zip(own, given, strict=True):
            if isinstance(dim, str) and named.setdefault(dim, (size, name))[0] != size:
                raise ArgumentError(
                    f"the dimension {dim!r} is given as {named[dim][0]} in input {named[dim][1]!r}, "
                    f"and as {size} in input {name!r}"
                )
    for name, own in declared.items():
        if name in merged:
            continue
        if own is None:
            raise ArgumentError(f"the model does not say what shape input {name!r} has; give it in `shapes`")
        merged[name] = [named[dim][0] if isinstance(dim, str) and dim in named else dim for dim in own]
    return merged


def declare_inputs(
    builder: Builder, infos: Sequence[onnx.ValueInfoProto], shapes: object
) -> dict[str, Value]:
    declared = {text(info.name): _declared_shape(info) for info in infos}
    if len(declared) != len(infos):
        raise ModelError("two inputs of the model have the same name")
    for info in infos:
        if not info.type.HasField("tensor_type"):
            raise UnsupportedError(f"input {text(info.name)!r} is not a plain tensor")
    merged = _merge_shapes(declared, {} if shapes is None else shapes)
    symbols = {dim: Dim(dim) for shape in merged.values() for dim in shape if isinstance(dim, str)}

    def unnamed(name: str) -> Dim:
        while name in symbols:
            name += "_"
        return symbols.setdefault(name, Dim(name))

    values = {}
    for name, info in zip(declared, infos, strict=True):
        shape = [
            unnamed(f"{name}_dim{axis}") if dim is None else symbols[dim] if isinstance(dim, str) else dim
            for axis, dim in enumerate(merged[name])
        ]
        try:
            values[name] = builder.input(name, dtype_name(info.type.tensor_type.elem_type), shape)
        except Error as error:
            raise type(error)(f"input {name!r}: {error}") from None
    return values
