"""The operators that make, rearrange and index tensors, as TVM spells them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TypeAlias

from .._arguments import listed
from .._compiler import maximum
from .._graph import Builder, Operand, Size, Value, ceil_div, minimum, product
from ..errors import ArgumentError, UnsupportedError
from .elementwise import Axes, Definition, normal_axis

Sizes: TypeAlias = "Sequence[Size] | Size | Value"
Values: TypeAlias = Sequence[Value]

_END = 2**62


def sizes_of(b: Builder, sizes: Sizes) -> list[Size]:
    """Sizes may be given as one, as a list, or as a tensor."""
    return [n for each in listed(sizes) for n in (b.read(each) if isinstance(each, Value) else [each])]


def known(size: Size, what: str) -> int:
    if not isinstance(size, int):
        raise UnsupportedError(f"{what} must be known at compile time, got {size}")
    return size


def reshape(b: Builder, data: Value, newshape: Sizes, allowzero: bool = False) -> Value:
    """0 copies a size, -1 is inferred, -2 copies the rest, -3 merges two, and -4 splits one in two."""
    codes, rest = sizes_of(b, newshape), list(data.shape)
    shape: list[Size] = []
    while codes:
        code = codes.pop(0)
        taken = len(rest) if code == -2 else 2 if code == -3 else 1
        source, rest = rest[:taken], rest[taken:]
        if len(source) < taken and (code in (-3, -4) or (code == 0 and not allowzero)):
            raise ArgumentError(f"the shape {data.shape} has too few axes for {newshape}")
        if code == -4:
            first, second = codes.pop(0), codes.pop(0)
            shape += [
                source[0] // second if first == -1 else first,
                source[0] // first if second == -1 else second,
            ]
        elif code == -3:
            shape.append(product(source))
        else:
            shape += source if code == -2 or (code == 0 and not allowzero) else [code]
    return b.reshape(data, shape)


def reshape_like(b: Builder, data: Value, shape_like: Value) -> Value:
    return b.reshape(data, shape_like.shape)


def flatten(b: Builder, x: Value) -> Value:
    return b.reshape(x, [product(x.shape)])


def transpose(b: Builder, data: Value, axes: Sequence[int] | None = None) -> Value:
    return b.op("transpose", data, order=list(axes or reversed(range(data.rank))))


def _layout_axes(layout: str) -> list[tuple[str, int]]:
    """Each axis' letter, and for a block such as `16c` its size."""
    axes = [(letter, int(size or 0)) for size, letter in re.findall(r"(\d*)([A-Za-z])", layout)]
    is_valid = re.fullmatch(r"([A-Z]|[1-9]\d*[a-z])*", layout) and len(dict(axes)) == len(axes)
    if not is_valid or any(letter.upper() not in layout for letter, _ in axes):
        raise ArgumentError(f"{layout!r} is no layout; they are written like NCHW and NCHW16c")
    return axes


def layout_transform(b: Builder, data: Value, src_layout: str, dst_layout: str) -> Value:
    source, goal = _layout_axes(src_layout), _layout_axes(dst_layout)
    whole = [letter for letter, block in goal if not block]
    if len(source) != data.rank or set(whole) != {letter for letter, block in source if not block}:
        raise ArgumentError(f"cannot take the shape {data.shape} from {src_layout} to {dst_layout}")
    if source == goal:
        return data
    places = {letter: d for d, (letter, _) in enumerate(source)}
    groups = [[places[each] for each in (letter, letter.lower()) if each in places] for letter in whole]
    x = transpose(b, data, [d for group in groups for d in group])
    blocks, shape, letters = dict(goal), list[Size](), []
    for letter, group in zip(whole, groups, strict=True):
        size, block = product([data.shape[d] for d in group]), blocks.get(letter.lower())
        shape += [size // block, block] if block else [size]
        letters += [letter, letter.lower()] if block else [letter]
    x, order = b.reshape(x, shape), [letters.index(letter) for letter, _ in goal]
    return x if order == sorted(order) else transpose(b, x, order)


def expand_dims(b: Builder, data: Value, axis: int, num_newaxis: int = 1) -> Value:
    axis = normal_axis(axis, data.rank + 1)
    return b.reshape(data, [*data.shape[:axis], *[1] * num_newaxis, *data.shape[axis:]])


def squeeze(b: Builder, data: Value, axis: Axes = None) -> Value:
    ones = [d for d, size in enumerate(data.shape) if size == 1]
    axes = ones if axis is None else [normal_axis(each, data.rank) for each in listed(axis)]
    return b.reshape(data, [size for d, size in enumerate(data.shape) if d not in axes])


def concatenate(b: Builder, data: Values, axis: int | None = 0) -> Value:
    return b.op("concat", *(data if axis is not None else (flatten(b, x) for x in data)), axis=axis or 0)


def stack(b: Builder, data: Values, axis: int = 0) -> Value:
    return b.stack(data, normal_axis(axis, data[0].rank + 1))


def cut(b: Builder, x: Value, points: Sequence[Size], axis: int) -> tuple[Value, ...]:
    return tuple(b.slice(x, axis, *ends) for ends in zip([0, *points], [*points, _END], strict=True))


def split(b: Builder, data: Value, indices_or_sections: int | Sequence[Size], axis: int = 0) -> Values:
    if not isinstance(indices_or_sections, int):
        return cut(b, data, indices_or_sections, axis)
    axis, count = normal_axis(axis, data.rank), indices_or_sections
    if count < 1:
        raise ArgumentError(f"needs at least one section, got {count}")
    size = data.shape[axis]
    b.require(0 - size % count, f"an axis of {size} does not split into {count} equal sections")
    return tuple(b.slice(data, axis, size // count * n, size // count * (n + 1)) for n in range(count))


def _size_or_all(size: Size) -> Size:
    is_negative = minimum(maximum(0 - size, 0), 1)
    return maximum(size, 0) + is_negative * 2**40  # No axis is longer.


def strided_slice(
    b: Builder,
    data: Value,
    begin: Sizes,
    end: Sizes,
    strides: Sizes | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Value:
    starts, ends, steps = sizes_of(b, begin), sizes_of(b, end), sizes_of(b, strides or [])
    if slice_mode not in ("end", "size"):
        raise ArgumentError(f"slice_mode is 'end' or 'size', got {slice_mode!r}")
    count = len(axes) if axes is not None else max(map(len, (starts, ends, steps)))
    along = list(range(count) if axes is None else axes)
    steps = [1] * count if slice_mode == "size" else [*steps, *[1] * (count - len(steps))]
    is_forward = [known(step, "a stride") > 0 for step in steps]
    starts += [0 if forward else -1 for forward in is_forward[len(starts) :]]
    if slice_mode == "size":  # A start may count from the end, and a negative size takes all the rest.
        data = b.op("slice", data, axes=along, starts=starts, ends=[_END] * count, steps=steps)
        starts, ends = [0] * count, [_size_or_all(size) for size in ends]
    ends += [_END if forward else -_END for forward in is_forward[len(ends) :]]
    return b.op("slice", data, axes=along, starts=starts, ends=ends, steps=steps)


def slice_like(b: Builder, data: Value, shape_like: Value, axes: Sequence[int] | None = None) -> Value:
    cut_axes = [normal_axis(d, data.rank) for d in axes] if axes else range(min(data.rank, shape_like.rank))
    shape = [shape_like.shape[d] if d in cut_axes else size for d, size in enumerate(data.shape)]
    return b.op("stride", data, starts=[0] * data.rank, steps=[1] * data.rank, shape=shape)


def reverse(b: Builder, data: Value, axis: Axes = 0) -> Value:
    return b.flip(data, range(data.rank) if axis is None else listed(axis))


def repeat(b: Builder, data: Value, repeats: Size, axis: int | None = None) -> Value:
    x = flatten(b, data) if axis is None else data
    d = normal_axis(axis or 0, x.rank)
    copies = b.expand(b.unsqueeze(x, d + 1), [*x.shape[: d + 1], repeats, *x.shape[d + 1 :]])
    return b.reshape(copies, [*x.shape[:d], x.shape[d] * repeats, *x.shape[d + 1 :]])


def tile(b: Builder, data: Value, reps: Sizes) -> Value:
    counts = sizes_of(b, reps)
    x = expand_dims(b, data, 0, max(len(counts) - data.rank, 0))
    return b.op("tile", x, repeats=[*[1] * (x.rank - len(counts)), *counts])


def broadcast_to(b: Builder, data: Value, shape: Sizes) -> Value:
    goal = sizes_of(b, shape)
    if data.rank > len(goal):
        raise ArgumentError(f"cannot broadcast {data.shape} to {goal}")
    return b.op("stretch", expand_dims(b, data, 0, len(goal) - data.rank), shape=goal)


def broadcast_to_like(b: Builder, data: Value, broadcast_type: Value) -> Value:
    return broadcast_to(b, data, broadcast_type.shape)


def collapse_sum_to(b: Builder, data: Value, shape: Sizes) -> Value:
    goal = sizes_of(b, shape)
    kept = [*[1] * (data.rank - len(goal)), *goal]
    pairs = zip(data.shape, kept, strict=False)
    if len(goal) > data.rank or any(
        isinstance(m, int) and isinstance(n, int) and n not in (1, m) for m, n in pairs
    ):
        raise ArgumentError(f"{goal} does not broadcast to {data.shape}")
    axes = [d for d, size in enumerate(kept) if size == 1]
    return b.reshape(b.reduce("sum", data, axes) if axes else data, goal)


def collapse_sum_like(b: Builder, data: Value, collapse_type: Value) -> Value:
    return collapse_sum_to(b, data, collapse_type.shape)


def full(b: Builder, fill_value: Operand, shape: Sizes = (), dtype: str | None = None) -> Value:
    fill = b.tensor(fill_value, dtype or ("float32" if isinstance(fill_value, float) else "int32"))
    return b.expand(b.cast(b.reshape(fill, []), dtype or fill.dtype), sizes_of(b, shape))


def full_like(b: Builder, data: Value, fill_value: Operand, dtype: str | None = None) -> Value:
    return full(b, fill_value, data.shape, dtype or data.dtype)


def _filled(name: str, value: int) -> dict[str, Definition]:
    def shaped(b: Builder, shape: Sizes, dtype: str = "float32") -> Value:
        return full(b, value, shape, dtype)

    def like(b: Builder, data: Value, dtype: str | None = None) -> Value:
        return full_like(b, data, value, dtype)

    return {name: shaped, f"{name}_like": like}


def _number(b: Builder, operand: Operand) -> Size | float:
    if not isinstance(operand, Value):
        return operand
    if (array := operand.array()) is not None:
        return float(array.item()) if operand.is_float else int(array.item())
    if operand.is_float:
        raise UnsupportedError("a bound that is a float must be a constant")
    return b.read(operand)[0]


def arange(
    b: Builder,
    start: Operand,
    stop: Operand | None = None,
    step: Operand | None = None,
    dtype: str = "float32",
) -> Value:
    given = (0, start) if stop is None else (start, stop)
    first, last, stride = (_number(b, x) for x in (*given, 1 if step is None else step))
    if not isinstance(stride, int | float) or stride == 0:
        raise ArgumentError(f"the step must be a constant other than 0, got {stride}")
    if isinstance(first, float) or isinstance(last, float) or isinstance(stride, float):
        first, last = (x if isinstance(x, float) else known(x, "a bound") for x in (first, last))
        return b.cast(b.arange(math.ceil((last - first) / stride), "float64") * stride + first, dtype)
    count = ceil_div(last - first if stride > 0 else first - last, abs(stride))
    return b.cast(b.arange(count) * stride + first, dtype)


def _indices(b: Builder, indices: Value) -> Value:
    return b.cast(indices, "int64") if indices.dtype.startswith("u") else indices


def take(
    b: Builder, data: Value, indices: Value, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Value:
    """With the mode "fast", an index out of range fails the run."""
    x, at = flatten(b, data) if axis is None else data, _indices(b, indices)
    along = normal_axis(axis or 0, x.rank)
    size = x.shape[along]
    if mode not in ("clip", "wrap", "fast"):
        raise ArgumentError(f"the modes are clip, wrap and fast, got {mode!r}")
    if mode != "fast":
        at = b.clamp(b.cast(at, "int64"), 0, size - 1) if mode == "clip" else b.cast(at, "int64") % size
    if not batch_dims:
        return b.gather(x, at, along)
    if batch_dims != along:
        raise UnsupportedError(f"batch_dims must be 0 or the axis, got {batch_dims} and {along}")
    return b.op("gather_nd", x, b.unsqueeze(at, -1), batch_dims=batch_dims)


def gather(b: Builder, data: Value, axis: int, indices: Value) -> Value:
    return b.op("gather_elements", data, _indices(b, indices), axis=axis)


def gather_nd(
    b: Builder, data: Value, indices: Value, batch_dims: int = 0, index_rank: int | None = None
) -> Value:
    """The first axis of `indices` runs over the axes of `data`."""
    return b.op("gather_nd", data, b.move_axis(_indices(b, indices), 0, -1), batch_dims=batch_dims)


def adv_index(b: Builder, inputs: Values) -> Value:
    data, *indices = inputs
    indices = [b.cast(each, "int64") for each in indices]
    shape = sum(indices[1:], indices[0]).shape
    return b.op("gather_nd", data, b.stack([b.expand(each, shape) for each in indices], -1), batch_dims=0)


def merging(reduction: str) -> str:
    """The compiler's name for how a scatter merges."""
    return "none" if reduction == "update" else reduction


def scatter_elements(
    b: Builder, data: Value, indices: Value, updates: Value, axis: int = 0, reduction: str = "update"
) -> Value:
    return b.op(
        "scatter_elements", data, _indices(b, indices), updates, axis=axis, reduction=merging(reduction)
    )


def scatter_nd(b: Builder, data: Value, indices: Value, updates: Value, mode: str = "update") -> Value:
    return b.op(
        "scatter_nd", data, b.move_axis(_indices(b, indices), 0, -1), updates, reduction=merging(mode)
    )


def one_hot(
    b: Builder, indices: Value, on_value: Value, off_value: Value, depth: Size, axis: int, dtype: str
) -> Value:
    axis = normal_axis(axis, indices.rank + 1)
    is_on = b.equal(
        b.unsqueeze(b.cast(indices, "int64"), axis), b.along(b.arange(depth), axis, indices.rank + 1)
    )
    return b.where(is_on, b.cast(on_value, dtype), b.cast(off_value, dtype))


def trilu(b: Builder, data: Value, k: Operand = 0, upper: bool = True) -> Value:
    return b.op("triangle", data, b.cast(b.tensor(k, "int64"), "int64"), upper=upper)


def topk(
    b: Builder,
    data: Value,
    k: Size | Value = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int32",
) -> Value | Values:
    size, (count,) = data.shape[normal_axis(axis, data.rank)], sizes_of(b, k)
    count = size if isinstance(count, int) and count < 1 else minimum(maximum(count, 0), size)
    positions = b.op("top_k", data, k=count, axis=axis, largest=not is_ascend)
    results = {"values": gather(b, data, axis, positions), "indices": b.cast(positions, dtype)}
    if ret_type != "both" and ret_type not in results:
        raise ArgumentError(f"ret_type is both, values or indices, got {ret_type!r}")
    return results.get(ret_type) or tuple(results.values())


def sort(b: Builder, data: Value, axis: int = -1, is_ascend: bool = True) -> Value | Values:
    return topk(b, data, 0, axis, "values", is_ascend)


def argsort(
    b: Builder, data: Value, axis: int = -1, is_ascend: bool = True, dtype: str = "int32"
) -> Value | Values:
    return topk(b, data, 0, axis, "indices", is_ascend, dtype)


def argwhere(b: Builder, condition: Value, dtype: str = "int32") -> Value:
    mask = flatten(b, b.cast(condition, "bool"))
    (count,) = b.read(b.reduce("sum", b.cast(mask, "int64"), [0]), sizes=True)
    flat, shape = b.op("true_positions", mask, count=count), condition.shape or [1]
    return b.cast(b.stack([flat // product(shape[d + 1 :]) % size for d, size in enumerate(shape)], 1), dtype)


def meshgrid(b: Builder, data: Values, indexing: str = "ij") -> Values:
    if indexing not in ("ij", "xy"):
        raise ArgumentError(f"indexing is ij or xy, got {indexing!r}")
    lines, axes = [flatten(b, x) for x in data], list(range(len(data)))
    if indexing == "xy" and len(axes) > 1:
        axes[:2] = [1, 0]
    shape = [lines[d].shape[0] for d in axes]
    return tuple(b.expand(b.along(line, d, len(axes)), shape) for line, d in zip(lines, axes, strict=True))


def sequence_mask(
    b: Builder, data: Value, valid_length: Value, mask_value: float = 0, axis: int = 0
) -> Value:
    """The first two axes are the steps and the batch, and `axis` is that of the steps."""
    steps = b.along(b.arange(data.shape[axis]), axis, data.rank)
    return b.where(steps < b.along(b.cast(valid_length, "int64"), 1 - axis, data.rank), data, mask_value)


def scatter(b: Builder, data: Value, indices: Value, updates: Value, axis: int) -> Value:
    return scatter_elements(b, data, indices, updates, axis)


def scatter_add(b: Builder, data: Value, indices: Value, updates: Value, axis: int) -> Value:
    return scatter_elements(b, data, indices, updates, axis, "add")


def einsum(b: Builder, data: Values, equation: str) -> Value:
    return b.op("einsum", *data, equation=equation)


def shape_of(b: Builder, data: Value, dtype: str = "int32") -> Value:
    return b.cast(b.listed(data.shape), dtype)


def ndarray_size(b: Builder, data: Value, dtype: str = "int32") -> Value:
    return b.tensor(product(data.shape), dtype)


def copy(b: Builder, data: Value) -> Value:
    return data


def by_name(*definitions: Definition) -> dict[str, Definition]:
    return {definition.__name__: definition for definition in definitions}


TENSORS: dict[str, Definition] = {
    **by_name(reshape, reshape_like, transpose, layout_transform, expand_dims, squeeze, concatenate, stack),
    **by_name(split, strided_slice, slice_like, reverse, repeat, tile, broadcast_to, broadcast_to_like),
    **by_name(
        collapse_sum_to, collapse_sum_like, full, full_like, arange, take, gather, gather_nd, adv_index
    ),
    **by_name(scatter_elements, scatter_nd, one_hot, trilu, topk, sort, argsort, argwhere, einsum, shape_of),
    **by_name(ndarray_size, copy, meshgrid, sequence_mask, scatter, scatter_add),
    **_filled("zeros", 0),
    **_filled("ones", 1),
}
