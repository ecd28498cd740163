"""Elementwise operators, reductions and matrix products that need more than a line of the table."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from onnx import TensorProto

from .._compiler import Dim
from .._frontend.elementwise import accumulate, floor_mod
from .._graph import Value
from ..errors import UnsupportedError
from . import _axes
from ._files import dtype_name
from ._node import Converter, Node, check, normal_axes, normal_axis


def floats(x: Value) -> Value:
    if not x.is_float:
        raise UnsupportedError(f"{x.dtype} is not supported, only floats")
    return x


def chain(op: str) -> Callable[[Node], Value]:
    return lambda n: functools.reduce(lambda a, b: n.op(op, a, b), n.inputs)


def operands(n: Node) -> tuple[Value, Value]:
    """Before opset 7, the second input broadcasts from an axis that the node names."""
    a, b = n[0], n[1]
    axis = n.attr("axis")
    if n.flag("broadcast") and axis is not None:
        b = n.along(b, normal_axis(axis, a.rank), a.rank)
    return a, b


def binary(op: str, *, swapped: bool = False) -> Converter:
    return lambda n: n.op(op, *operands(n)[:: -1 if swapped else 1])


def prelu(n: Node) -> Value:
    is_per_channel = n.opset < 7 and n[1].rank == 1 and n[0].rank > 1
    return n.op("prelu", n[0], n.along(n[1], 1, n[0].rank) if is_per_channel else n[1])


def cast(n: Node) -> Value:
    n.ignore("saturate", "round_mode")  # They concern only 8-bit floats.
    like, code = n.optional(1), n.attr("to")
    if isinstance(code, str):
        code = dict(TensorProto.DataType.items()).get(code.upper(), 0)
    dtype = like.dtype if like else dtype_name(code)
    return n.cast(n[0], dtype) if type(n[0]) is Value else n.op("cast", n[0], dtype=dtype)


def clip(n: Node) -> Value:
    x = n[0]
    for position, name, op in ((1, "min", "maximum"), (2, "max", "minimum")):
        limit = n.scalar(position) if n.optional(position) else n.attr(name)
        if limit is not None:
            x = n.op(op, x, limit)
    return x


def power(n: Node) -> Value:
    x, y = operands(n)
    if x.is_float or y.is_float:
        wide = n.widen(x).dtype if x.is_float and y.dtype != "float64" else "float64"
        return n.cast(n.op("power", n.cast(x, wide), n.cast(y, wide)), x.dtype)
    exponent = y.array()
    if exponent is not None and exponent.ndim == 0 and exponent.item() in range(1, 5):
        return functools.reduce(lambda a, b: a * b, [x] * exponent.item())
    return n.op("integer_power", x, y)


def mod(n: Node) -> Value:
    x, y, truncates = n[0], n[1], n.flag("fmod")
    if not x.is_float:
        return n.op("trunc_mod" if truncates else "floor_mod", x, y)
    if truncates:
        return n.op("float_mod", x, y)
    check(n.opset >= 28, "fmod must be 1 for floats before opset 28")
    return n.op("copysign", floor_mod(n, x, y), y)


def bit_shift(n: Node) -> Value:
    return n.op("shift_" + n.choice("direction", ("LEFT", "RIGHT")).lower(), n[0], n[1])


def is_inf(n: Node) -> Value:
    # Nothing equals NaN, which so stands for an infinity that is not to be detected.
    high = math.inf if n.flag("detect_positive") else math.nan
    low = -math.inf if n.flag("detect_negative") else math.nan
    return n.op("bitwise_or", n.op("equal", n[0], high), n.op("equal", n[0], low))


def dropout(n: Node) -> list[Value]:
    n.ignore("ratio", "seed", "is_test")
    if n.optional(2):
        drops = n.scalar(2) & (n.scalar(1, 0.5, "float32") > 0)
        if drops.elements() == [1]:
            raise UnsupportedError("training mode is not supported")
        n.require(~drops, "training mode is not supported")
    kept = n.constant(1, "bool" if n.opset >= 10 else n[0].dtype)
    return [n[0], n.op("expand", kept, shape=n[0].shape)]


def gemm(n: Node) -> Value:
    a, b = n[0], n[1]
    n.ignore("broadcast")
    check(b.rank == 2 and (a.rank == 2 or n.opset >= 29), f"needs matrices, got {a.shape} and {b.shape}")

    def scaled(x: Value, name: str) -> Value:
        return x if n.attr(name) == 1 else n.op("multiply", floats(x), n.attr(name))

    transposes = {"transpose_a": n.attr("transA") != 0 and a.rank > 1, "transpose_b": n.attr("transB") != 0}
    product = scaled(n.op("matmul", a, b, **transposes), "alpha")
    if n.attr("beta") == 0 or not n.optional(2):
        return product
    total = n.op("add", product, scaled(n[2], "beta"))
    stretched = any(old == 1 and new != 1 for old, new in zip(product.shape, total.shape, strict=False))
    check(total.rank == product.rank and not stretched, f"C {n[2].shape} does not fit {product.shape}")
    return total


def _over_axes(reducer: Callable[[Node, Value, list[int], bool], Value]) -> Converter:
    def convert(n: Node) -> Value:
        x, keep, keeps_all = n[0], n.flag("keepdims"), n.flag("noop_with_empty_axes")
        if n.varies(1):
            y = _axes.reduce(n, x, n.list_input(1), lambda split, axes: reducer(n, split, axes, False))
            return n.cast(y if keep else _axes.squeeze(n, y, n.list_input(1)), x.dtype)
        axes = n.integers(1, "axes") or range(0 if keeps_all else x.rank)
        return n.cast(reducer(n, x, normal_axes(axes, x.rank), keep), x.dtype)

    return convert


def _real(n: Node, x: Value) -> Value:
    return n.widen(x) if x.is_float else n.cast(x, "float64")


def reduction(op: str, before: str = "", after: str = "") -> Converter:
    def reducer(n: Node, x: Value, axes: list[int], keep: bool) -> Value:
        if before or after:
            x = _real(n, x) if after else n.widen(x)
        x = n.reduce(op, n.op(before, x) if before else x, axes, keep_dims=keep)
        return n.op(after, x) if after else x

    return _over_axes(reducer)


@_over_axes
def mean(n: Node, x: Value, axes: list[int], keep: bool) -> Value:
    return n.op("mean", x, axes=axes, keep_dims=keep)


@_over_axes
def log_sum_exp(n: Node, x: Value, axes: list[int], keep: bool) -> Value:
    x = _real(n, x)
    peak = n.reduce("max", x, axes, keep_dims=True)
    peak = n.where(n.op("abs", peak) < math.inf, peak, 0)
    total = n.reduce("sum", n.op("exp", x - peak), axes, keep_dims=keep)
    return n.op("log", total) + n.reshape(peak, total.shape)


def position_of(op: str) -> Converter:
    return lambda n: n.op(
        op, n[0], axis=n.attr("axis"), keep_dims=n.flag("keepdims"), last=n.flag("select_last_index")
    )


def cumulative(op: str) -> Converter:
    def convert(n: Node) -> Value:
        reverse, exclusive = n.flag("reverse"), n.flag("exclusive")

        def apply(x: Value, axis: int = 1) -> Value:
            y = accumulate(n, op, n.flip(x, [axis]) if reverse else x, axis, exclusive)
            return n.flip(y, [axis]) if reverse else y

        if n.varies(1):
            return _axes.along(n, n[0], n.scalar(1), apply)
        return apply(n[0], normal_axis(n.read(n.scalar(1))[0], n[0].rank))

    return convert


def determinant(n: Node) -> Value:
    """By elimination with partial pivoting."""
    x = n.widen(n[0])
    check(x.rank >= 2, f"needs square matrices, got the shape {x.shape}")
    batch, size = x.shape[:-2], x.shape[-1]
    if size == 0:
        return n.full(batch, 1, n[0].dtype)

    def eliminate(step: Dim, carried: list[Value]) -> list[Value]:
        matrix, total = carried
        rows, column = n.arange(size), n.op("abs", n.pick(matrix, -1, step))
        best = n.op("argmax", n.where(rows >= step, column, -1), axis=-1, keep_dims=True, last=False)
        swap = n.where(n.equal(rows, step), best, n.where(n.equal(rows, best), step, rows))
        matrix = n.op("gather_elements", matrix, n.expand(n.unsqueeze(swap, -1), matrix.shape), axis=-2)
        column = n.pick(matrix, -1, step)
        pivot = n.unsqueeze(n.pick(column, -1, step), -1)
        factor = n.where((rows > step) & n.op("not_equal", pivot, 0), column / pivot, 0)
        matrix -= n.unsqueeze(factor, -1) * n.unsqueeze(n.pick(matrix, -2, step), -2)
        return [matrix, total * n.reshape(n.where(n.equal(best, step), pivot, -pivot), batch)]

    initial = [n.reshape(x, [*batch, size, size]), n.full(batch, 1, x.dtype)]
    return n.cast(n.loop(size, initial, eliminate)[1], n[0].dtype)
