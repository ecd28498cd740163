"""The elementwise operators and the reductions, as TVM spells them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._arguments import listed
from .._graph import Builder, Operand, Value, product
from ..errors import ArgumentError

Definition = Callable[..., Any]
"""Takes a `Builder` and then the operator's arguments, with a `Value` for each tensor."""

Axes = int | Sequence[int] | None
_Unary = Callable[[Builder, Value], Value]
_Binary = Callable[[Builder, Value, Value], Value]


def unary(name: str | _Unary) -> Definition:
    def define(b: Builder, data: Value) -> Value:
        return b.op(name, data) if isinstance(name, str) else name(b, data)

    return define


def _binary(name: str | _Binary, on_floats: str | _Binary | None = None) -> Definition:
    def define(b: Builder, lhs: Operand, rhs: Operand) -> Value:
        like = lhs if isinstance(lhs, Value) else rhs
        if not isinstance(like, Value):
            raise ArgumentError(f"needs a tensor, got {lhs!r} and {rhs!r}")
        if not like.is_float and any(isinstance(x, float) and not x.is_integer() for x in (lhs, rhs)):
            raise ArgumentError(f"a tensor of {like.dtype} cannot be combined with a fraction; cast it first")
        chosen = on_floats if on_floats and like.is_float else name
        x, y = b.tensor(lhs, like.dtype), b.tensor(rhs, like.dtype)
        return b.op(chosen, x, y) if isinstance(chosen, str) else chosen(b, x, y)

    return define


def _rounding(name: str) -> Definition:
    return unary(lambda b, x: b.op(name, x) if x.is_float else x)


def _logical(name: str) -> Definition:
    return _binary(lambda b, x, y: b.op(name, b.cast(x, "bool"), b.cast(y, "bool")))


def floor_mod(b: Builder, x: Value, y: Value) -> Value:
    """Of floats."""
    rest = b.op("float_mod", x, y)
    return b.where(b.op("not_equal", rest, 0) & b.op("not_equal", rest < 0, y < 0), rest + y, rest)


def cast(b: Builder, data: Value, dtype: str) -> Value:
    return b.cast(data, dtype)


def cast_like(b: Builder, data: Value, dtype_like: Value) -> Value:
    return b.cast(data, dtype_like.dtype)


def reinterpret(b: Builder, data: Value, dtype: str) -> Value:
    return b.op("bit_cast", data, dtype=dtype)


def clip(b: Builder, a: Value, a_min: Operand, a_max: Operand) -> Value:
    if a.is_float:
        return b.clamp(a, a_min, a_max)
    bits = int(a.dtype.lstrip("uint"))
    low = 0 if a.dtype.startswith("u") else -(2 ** (bits - 1))
    bounds = (
        min(max(x, low), low + 2**bits - 1) if isinstance(x, int | float) else x for x in (a_min, a_max)
    )
    return b.clamp(a, *bounds)


def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.where(b.cast(condition, "bool"), x, y)


ELEMENTWISE: dict[str, Definition] = {
    **{
        name: unary(name)
        for name in ("abs", "negative", "sign", "sqrt", "exp", "log", "log2", "log10", "erf")
    },
    **{name: unary(name) for name in ("sin", "cos", "tan", "asin", "acos", "atan", "sigmoid", "square")},
    **{name: unary(name) for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "round": _rounding("round_away"),
    "rsqrt": unary(lambda b, x: b.op("reciprocal", b.op("sqrt", x))),
    "isnan": unary(lambda b, x: b.op("not_equal", x, x)),
    "isinf": unary(lambda b, x: b.equal(b.op("abs", b.cast(x, "float64")), float("inf"))),
    "isfinite": unary(lambda b, x: b.op("abs", b.cast(x, "float64")) < float("inf")),
    "bitwise_not": unary("invert"),
    "logical_not": unary(lambda b, x: ~b.cast(x, "bool")),
    **{name: _binary(name) for name in ("add", "subtract", "multiply", "divide", "minimum", "maximum")},
    **{name: _binary(name) for name in ("equal", "not_equal", "less", "less_equal")},
    **{name: _binary(name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    **{f"logical_{name}": _logical(f"bitwise_{name}") for name in ("and", "or", "xor")},
    "greater": _binary(lambda b, x, y: y < x),
    "greater_equal": _binary(lambda b, x, y: y <= x),
    "left_shift": _binary("shift_left"),
    "right_shift": _binary("shift_right"),
    "power": _binary("integer_power", "power"),
    "floor_divide": _binary("floor_divide", lambda b, x, y: b.op("floor", x / y)),
    "trunc_divide": _binary("divide", lambda b, x, y: b.op("trunc", x / y)),
    "floor_mod": _binary("floor_mod", floor_mod),
    **dict.fromkeys(["mod", "trunc_mod"], _binary("trunc_mod", "float_mod")),
    "cast": cast,
    "cast_like": cast_like,
    "reinterpret": reinterpret,
    "clip": clip,
    "where": where,
}


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ArgumentError(f"there is no axis {axis} among {rank}")
    return axis % rank


def _reduced(x: Value, axis: Axes, exclude: bool) -> list[int]:
    if axis is None:
        return list(range(x.rank))
    named = [normal_axis(each, x.rank) for each in listed(axis)]
    return [d for d in range(x.rank) if d not in named] if exclude else sorted(named)


def _reduction(name: str | Callable[[Builder, Value, list[int]], Value]) -> Definition:
    """A function for `name` keeps the reduced axes."""

    def define(
        b: Builder, data: Value, axis: Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> Value:
        axes = _reduced(data, axis, exclude)
        if not axes:
            return (
                data if isinstance(name, str) else b.reshape(name(b, b.unsqueeze(data, 0), [0]), data.shape)
            )
        if name == "mean":
            return b.op("mean", data, axes=axes, keep_dims=keepdims)
        if isinstance(name, str):
            return b.reduce(name, data, axes, keep_dims=keepdims)
        result = name(b, data, axes)
        return (
            result if keepdims else b.reshape(result, [n for d, n in enumerate(data.shape) if d not in axes])
        )

    return define


def _log_sum_exp(b: Builder, x: Value, axes: list[int]) -> Value:
    peak = b.reduce("max", x, axes, keep_dims=True)
    peak = b.where(b.op("abs", peak) < float("inf"), peak, 0)
    return b.op("log_sum_exp", x - peak, axes=axes, keep_dims=True) + peak


def _spread(is_root: bool) -> Definition:
    def define(
        b: Builder,
        data: Value,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        unbiased: bool = False,
    ) -> Value:
        x, axes = b.widen(data), _reduced(data, axis, exclude)
        squares = b.op("square", x - b.op("mean", x, axes=axes, keep_dims=True))
        count = product([x.shape[d] for d in axes]) - int(unbiased)
        variance = b.reduce("sum", squares, axes, keep_dims=keepdims) / count
        return b.cast(b.op("sqrt", variance) if is_root else variance, data.dtype)

    return define


def position_of(name: str, dtype: str) -> Definition:
    """argmax or argmin. Over several axes, the position counts through them in row-major order."""

    def define(
        b: Builder,
        data: Value,
        axis: Axes = None,
        keepdims: bool = False,
        exclude: bool = False,
        select_last_index: bool = False,
    ) -> Value:
        axes = _reduced(data, axis, exclude)
        if len(axes) == 1:
            return b.cast(b.op(name, data, axis=axes[0], keep_dims=keepdims, last=select_last_index), dtype)
        kept = [d for d in range(data.rank) if d not in axes]
        shape = [*(data.shape[d] for d in kept), product([data.shape[d] for d in axes])]
        rows = b.reshape(b.op("transpose", data, order=kept + axes), shape)
        best = b.cast(b.op(name, rows, axis=-1, keep_dims=False, last=select_last_index), dtype)
        return (
            b.reshape(best, [1 if d in axes else n for d, n in enumerate(data.shape)]) if keepdims else best
        )

    return define


def accumulate(b: Builder, name: str, x: Value, axis: int, is_exclusive: bool) -> Value:
    """`name` is "cumulative_sum" or "cumulative_product"."""
    if is_exclusive:
        before = [int(d == axis) for d in range(x.rank)]
        x = b.op("pad", x, int(name == "cumulative_product"), before=before, after=[-n for n in before])
    return b.op(name, x, axis=axis)


def _cumulative(name: str) -> Definition:
    def define(
        b: Builder,
        data: Value,
        axis: int | None = None,
        dtype: str | None = None,
        exclusive: bool | None = None,
    ) -> Value:
        x = b.cast(data if axis is not None else b.reshape(data, [product(data.shape)]), dtype or data.dtype)
        return accumulate(b, name, x, normal_axis(axis or 0, x.rank), bool(exclusive))

    return define


REDUCTIONS: dict[str, Definition] = {
    **{name: _reduction(name) for name in ("sum", "max", "min", "mean")},
    "prod": _reduction("product"),
    "all": _reduction(lambda b, x, axes: b.reduce("min", b.cast(x, "bool"), axes, keep_dims=True)),
    "any": _reduction(lambda b, x, axes: b.reduce("max", b.cast(x, "bool"), axes, keep_dims=True)),
    "logsumexp": _reduction(_log_sum_exp),
    "variance": _spread(is_root=False),
    "std": _spread(is_root=True),
    **{name: position_of(name, "int32") for name in ("argmax", "argmin")},
    "cumsum": _cumulative("cumulative_sum"),
    "cumprod": _cumulative("cumulative_product"),
}
