"""Operators that make, measure and rearrange tensors."""

from __future__ import annotations

import math

import numpy as np

from .._compiler import maximum
from .._frontend.images import gather_pixels, spread_channels
from .._graph import Size, Value, ceil_div, product
from ..errors import UnsupportedError
from . import _axes
from ._files import dtype_name
from ._node import Node, check, normal_axes, normal_axis

_CONSTANT_TYPES = {
    "value_float": "float32",
    "value_floats": "float32",
    "value_int": "int64",
    "value_ints": "int64",
}


def constant(n: Node) -> Value:
    check(len(n.unread) == 1, "needs exactly one attribute")
    (name,) = n.unread
    value = n.attr(name)
    if isinstance(value, Value):
        return value
    if name not in _CONSTANT_TYPES:
        raise UnsupportedError(f"the attribute {name!r} is not supported")
    return n.constant(value, _CONSTANT_TYPES[name])


def constant_of_shape(n: Node) -> Value:
    value = n.attr("value") or n.constant(0, "float32")
    check(product(value.shape) == 1, f"the value must have one element, got the shape {value.shape}")
    if type(value) is not Value:
        raise UnsupportedError("the value's element type is not supported")
    return n.expand(n.reshape(value, []), n.sizes(0))


def shape(n: Node) -> Value:
    return n.listed(n[0].shape[n.attr("start", 0) : n.attr("end")])


def eye_like(n: Node) -> Value:
    check(n[0].rank == 2, f"needs a matrix, got the shape {n[0].shape}")
    rows, columns = map(n.arange, n[0].shape)
    code = n.attr("dtype")
    return n.cast(
        n.equal(columns - n.unsqueeze(rows, 1), n.attr("k")), dtype_name(code) if code else n[0].dtype
    )


def _count_steps(n: Node, first: Value, limit: Value, step: Value) -> Size:
    start, end, delta = first.array(), limit.array(), step.array()
    if first.is_float and start is not None and end is not None and delta is not None:
        with np.errstate(all="ignore"):
            steps = float(end - start) / float(delta) if delta else math.nan
        check(math.isfinite(steps), f"cannot count from {start} to {end} by {delta}")
        return max(math.ceil(steps), 0)
    n.require(n.op("not_equal", step, 0), "delta cannot be 0")
    if first.is_float:
        count = n.op("ceil", n.cast(limit - first, "float64") / n.cast(step, "float64"))
    else:
        known = (first.elements() or []) + (limit.elements() or [])
        if len(known) == 2 and delta is not None:
            return ceil_div((known[1] - known[0]) * (1 if delta > 0 else -1), abs(delta.item()))
        count = -((n.cast(first, "int64") - n.cast(limit, "int64")) // n.cast(step, "int64"))
    return n.read(n.op("maximum", n.cast(count, "int64"), 0), sizes=True)[0]


def range_(n: Node) -> Value:
    n.choice("stash_type", (1,))
    first, limit, step = (n.widen(n.scalar(i)) for i in range(3))
    return n.cast(n.arange(_count_steps(n, first, limit, step), first.dtype) * step + first, n[0].dtype)


def _resolve_shape(n: Node, x: Value, target: Value, copies_zeros: bool) -> list[Size]:
    """The shape that a target which depends on data stands for."""
    stated = n.read(target)
    wanted, length = target, len(stated)
    if copies_zeros:
        wanted = n.where(n.equal(wanted, 0), n.listed((x.shape + [-2] * length)[:length]), wanted)
    is_missing = n.equal(wanted, -1)
    others = n.reduce("product", n.where(is_missing, 1, wanted), [0])
    missing = n.reduce("sum", n.cast(is_missing, "int64"), [0])
    n.require(
        n.equal(missing, 0) | (n.equal(missing, 1) & (others > 0)), "cannot infer the dimension that is -1"
    )
    found = n.read(n.where(is_missing, n.tensor(product(x.shape), "int64") // others, wanted), sizes=True)
    return [new if n.is_late(old) or old in (0, -1) else old for old, new in zip(stated, found, strict=True)]


def reshape(n: Node) -> Value:
    x, copies_zeros = n[0], not n.flag("allowzero")
    if n.optional(1) and n.list_input(1).elements() is None:
        return n.reshape(x, _resolve_shape(n, x, n.list_input(1), copies_zeros))
    dims = n.integers(1, "shape") or []
    if copies_zeros:
        check(0 not in dims[x.rank :], f"a 0 in {dims} has no dimension of {x.shape} to copy")
        dims = [x.shape[axis] if dim == 0 else dim for axis, dim in enumerate(dims)]
    return n.reshape(x, dims)


def flatten(n: Node, x: Value, axis: int) -> Value:
    check(-x.rank <= axis <= x.rank, f"axis {axis} is out of range for {x.rank} dimensions")
    return n.reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


def squeeze(n: Node) -> Value:
    if n.varies(1):
        return _axes.squeeze(n, n[0], n.list_input(1))
    x, axes = n[0], n.integers(1, "axes")
    if not axes:
        for dim in x.shape:
            if not isinstance(dim, int):
                n.require(
                    maximum(dim - 2, 0 - dim), f"with no axes given, the symbolic dimension {dim} cannot be 1"
                )
        return n.reshape(x, [dim for dim in x.shape if dim != 1])
    dropped = normal_axes(axes, x.rank)
    for axis in dropped:
        check(x.shape[axis] == 1 or not isinstance(x.shape[axis], int), f"axis {axis} of {x.shape} is not 1")
    return n.reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


def unsqueeze(n: Node) -> Value:
    if n.varies(1):
        return _axes.unsqueeze(n, n[0], n.list_input(1))
    dims, axes = list(n[0].shape), n.integers(1, "axes") or []
    for axis in sorted(normal_axes(axes, len(dims) + len(axes))):
        dims.insert(axis, 1)
    return n.reshape(n[0], dims)


def _slice_any_axes(n: Node, x: Value) -> Value:
    """For axes or steps that depend on data."""
    starts, shape = n.list_input(1), n.listed(x.shape)
    axes = n.list_input(3) if n.optional(3) else n.arange(starts.shape[0])
    _axes.marked(n, axes, x.rank)
    step = n.full([x.rank], 1, "int64")
    if n.optional(4):
        step = n.clamp(_axes.place(n, step, axes, n.list_input(4)), -(2**40), 2**40)
    n.require(n.op("not_equal", step, 0), "a step cannot be 0")
    backward = n.cast(step < 0, "int64")

    def bound(defaults: Value, given: Value, lowest: Value | int) -> Value:
        position = _axes.place(n, defaults, axes, given)
        return n.clamp(n.where(position < 0, position + shape, position), lowest, shape - backward)

    start, end = bound(shape * 0, starts, 0), bound(shape, n.list_input(2), -backward)
    counts = n.read(n.op("maximum", -((start - end) // step), 0), sizes=True)
    return n.op("stride", x, starts=n.read(start), steps=n.read(step), shape=counts)


def slice_(n: Node) -> Value:
    if n.varies(3) or n.varies(4):
        return _slice_any_axes(n, n[0])
    starts, ends = n.integers(1, "starts") or [], n.integers(2, "ends")
    axes, steps = n.integers(3, "axes"), n.integers(4)
    return n.op(
        "slice",
        n[0],
        starts=starts,
        ends=ends,
        axes=axes or list(range(len(starts))),
        steps=steps or [1] * len(starts),
    )


def split(n: Node) -> list[Value]:
    x, sizes, count = n[0], n.sizes(1, "split"), len(n.wanted)
    if n.opset < 2 and n.optional(1):
        raise UnsupportedError("sizes in an input are not supported at opset 1")
    axis = normal_axis(n.attr("axis", 0), x.rank)
    length, stated = x.shape[axis], n.attr("num_outputs")
    check(stated in (None, count), f"num_outputs is {stated}, but there are {count} outputs")
    if not sizes:
        each = ceil_div(length, count)
        sizes = [each] * (count - 1) + [each if stated is None else length - each * (count - 1)]
    check(len(sizes) == count, f"has {count} outputs, but the sizes {sizes}")
    return split_into(n, x, axis, sizes)


def split_into(n: Node, x: Value, axis: int, sizes: list[Size]) -> list[Value]:
    length = x.shape[axis]
    starts: list[Size] = [0]
    for part in sizes:
        starts.append(starts[-1] + part)
    fits = starts[-1] == length or not (isinstance(starts[-1], int) and isinstance(length, int))
    check(
        fits and not any(isinstance(s, int) and s < 0 for s in sizes), f"cannot split {length} into {sizes}"
    )
    # If the sizes are symbolic, this checks them when the model runs.
    x = n.reshape(x, [*x.shape[:axis], starts[-1], *x.shape[axis + 1 :]])
    return [n.slice(x, axis, starts[i], starts[i + 1]) for i in range(len(sizes))]


def pad(n: Node) -> Value:
    x = n[0]
    if n.varies(3):
        zeros, sides = n.full([x.rank], 0, "int64"), n.reshape(n.list_input(1), [2, -1])
        placed = [_axes.place(n, zeros, n.list_input(3), n.pick(sides, 0, side)) for side in (0, 1)]
        pads, listed = n.read(n.op("concat", *placed, axis=0)), None
    else:
        pads, listed = n.integers(1, "paddings" if n.opset < 2 else "pads") or [], n.integers(3)
    mode = n.choice("mode", ("constant", "reflect", "edge", "wrap")[: 4 if n.opset >= 19 else 3])
    axes = range(x.rank) if listed is None else normal_axes(listed, x.rank)
    check(len(pads) == 2 * len(axes), f"needs {2 * len(axes)} pads, got {pads}")
    before, after = (
        [side[axes.index(d)] if d in axes else 0 for d in range(x.rank)] for side in (pads, pads[len(axes) :])
    )
    fill = n.attr("value", 0)
    if mode == "constant":
        return n.op("pad", x, n.scalar(2) if n.optional(2) else fill, before=before, after=after)
    if any(amount < 0 if isinstance(amount, int) else n.is_late(amount) for amount in pads):
        crop_before, crop_after = (
            [0 - maximum(0 - amount, 0) for amount in side] for side in (before, after)
        )
        x = n.op("pad", x, 0, before=crop_before, after=crop_after)
        before, after = ([maximum(amount, 0) for amount in side] for side in (before, after))
    return n.op("extend", x, before=before, after=after, mode=mode)


def tile(n: Node) -> Value:
    if n.opset < 6:
        raise UnsupportedError("the form before opset 6 is not supported")
    return n.op("tile", n[0], repeats=n.sizes(1))


def trilu(n: Node) -> Value:
    return n.op("triangle", n[0], n.scalar(1, 0, "int64"), upper=n.attr("upper") != 0)


def _blocks(n: Node) -> tuple[int, bool]:
    """The block's size, and whether its positions vary more slowly than the channel."""
    block = n.attr("blocksize")
    check(n[0].rank == 4 and block > 0, f"cannot take blocks of {block} from the shape {n[0].shape}")
    return block, n.choice("mode", ("DCR", "CRD")) == "DCR"


def depth_to_space(n: Node) -> Value:
    return spread_channels(n, n[0], *_blocks(n))


def space_to_depth(n: Node) -> Value:
    return gather_pixels(n, n[0], *_blocks(n))
