"""Convolution, pooling and resampling in any layout. The compiler's own have their channels first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeAlias

from .._arguments import listed
from .._graph import Builder, Operand, Size, Value, ceil_div, product
from ..errors import ArgumentError, UnsupportedError
from .elementwise import Definition
from .tensors import Sizes, known, layout_transform, sizes_of, transpose

PerAxis: TypeAlias = int | Sequence[int]


def spatial_axes(rank: int) -> str:
    return "DHW"[3 - rank :]


def per_axis(value: Size | Sequence[Size], rank: int) -> list[Size]:
    values = listed(value)
    return values * rank if len(values) == 1 else values


def both_sides(padding: PerAxis, rank: int) -> list[Size]:
    """One number for all sides, one for each axis, or those before each axis and then those after."""
    pads = per_axis(padding, rank)
    if len(pads) not in (rank, 2 * rank):
        raise ArgumentError(f"the padding has 1, {rank} or {2 * rank} numbers, got {padding}")
    return pads * (2 * rank // len(pads))


def channels_first(
    b: Builder, data: Value, rank: int, layout: str, out_layout: str | None, apply: Callable[[Value], Value]
) -> Value:
    own = "NC" + spatial_axes(rank)
    return layout_transform(b, apply(layout_transform(b, data, layout, own)), own, out_layout or layout)


def _check_kernel(weight: Value, outputs: Size, channels: int | None, kernel_size: PerAxis | None) -> None:
    is_same = kernel_size is None or per_axis(kernel_size, weight.rank - 2) == weight.shape[2:]
    if not is_same or channels not in (None, outputs):
        raise ArgumentError(
            f"channels is {channels} and kernel_size is {kernel_size}, "
            f"but the weights have {outputs} and {weight.shape[2:]}"
        )


def in_type(b: Builder, dtype: str | None, *operands: Value) -> list[Value]:
    """The operands of a sum of products that is to have this type."""
    return [b.cast(x, dtype or x.dtype) for x in operands]


def as_bytes(b: Builder, dtype: str | None, *operands: Value, zeros: Sequence[Value] = ()) -> list[Value]:
    """For bytes that are summed in int32, they and their zero points. Otherwise nothing."""
    are_bytes = dtype == "int32" and all(x.dtype.endswith("int8") for x in operands)
    return [*operands, *(zeros or [b.constant(0, x.dtype) for x in operands])] if are_bytes else []


def convolution(rank: int, zeros: Sequence[Value] = ()) -> Definition:
    """`zeros` are the zero points of operands that are bytes."""
    axes = spatial_axes(rank)

    def define(
        b: Builder,
        data: Value,
        weight: Value,
        strides: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: PerAxis | None = None,
        data_layout: str = "NC" + axes,
        kernel_layout: str = "OI" + axes,
        out_layout: str | None = "",
        out_dtype: str | None = "",
    ) -> Value:
        def apply(x: Value) -> Value:
            w = layout_transform(b, weight, kernel_layout, "OI" + axes)
            if groups > 1 and groups == x.shape[1] == w.shape[0]:
                # Depthwise weights may be (channels, multiplier, ...).
                w = b.reshape(w, [groups * w.shape[1], 1, *w.shape[2:]])
            _check_kernel(w, w.shape[0], channels, kernel_size)
            geometry = {"strides": per_axis(strides, rank), "dilations": per_axis(dilation, rank)}
            name = "integer_conv" if (operands := as_bytes(b, out_dtype, x, w, zeros=zeros)) else "conv"
            operands = operands or in_type(b, out_dtype, x, w)
            return b.op(name, *operands, groups=groups, pads=both_sides(padding, rank), **geometry)

        return channels_first(b, data, rank, data_layout, out_layout, apply)

    return define


def transposed_convolution(rank: int) -> Definition:
    axes = spatial_axes(rank)

    def define(
        b: Builder,
        data: Value,
        weight: Value,
        strides: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: PerAxis | None = None,
        data_layout: str = "NC" + axes,
        kernel_layout: str = "IO" + axes,
        out_layout: str | None = "",
        output_padding: PerAxis = 0,
        out_dtype: str | None = "",
    ) -> Value:
        w = layout_transform(b, weight, kernel_layout, "IO" + axes)
        _check_kernel(w, w.shape[1] * groups, channels, kernel_size)
        lists = (
            per_axis(strides, rank),
            per_axis(dilation, rank),
            both_sides(padding, rank),
            per_axis(output_padding, rank),
        )

        def apply(x: Value) -> Value:
            return conv_transpose(b, in_type(b, out_dtype, x, w), groups, *lists)

        return channels_first(b, data, rank, data_layout, out_layout, apply)

    return define


def conv_transpose(
    b: Builder,
    inputs: Sequence[Value],
    groups: int,
    strides: Sequence[Size],
    dilations: Sequence[Size],
    pads: Sequence[Size],
    extra: Sequence[Size],
) -> Value:
    """A convolution of the image, spread out by the strides, with the weights reversed. A bias may follow."""
    image, weights, *bias = inputs
    kernel = weights.shape[2:]
    rank = len(kernel)
    reach = [(size - 1) * dilation for size, dilation in zip(kernel, dilations, strict=True)]
    before = [reach[d] - pads[d] for d in range(rank)]
    after = [reach[d] - pads[rank + d] + extra[d] for d in range(rank)]
    x = b.op("spread", image, steps=[1, 1, *strides], before=[0, 0, *before], after=[0, 0, *after])

    ins, outs = weights.shape[0] // groups, weights.shape[1]
    weights = b.reshape(b.flip(weights, range(2, rank + 2)), [groups, ins, outs, *kernel])
    weights = b.reshape(transpose(b, weights, [0, 2, 1, *range(3, rank + 3)]), [groups * outs, ins, *kernel])
    geometry = {"strides": [1] * rank, "dilations": list(dilations), "pads": [0] * (2 * rank)}
    return b.op("conv", x, weights, *bias, groups=groups, **geometry)


def _pool(b: Builder, kind: str, x: Value, count_padding: bool = False, **window: object) -> Value:
    if kind == "max":
        return b.op("max_pool", x, **window)
    real = x if x.is_float else b.cast(x, "float64")
    return b.cast(b.op("average_pool", real, count_padding=count_padding, **window), x.dtype)


def pooling(kind: str, rank: int) -> Definition:
    def define(
        b: Builder,
        data: Value,
        pool_size: PerAxis = 1,
        strides: PerAxis = 1,
        dilation: PerAxis = 1,
        padding: PerAxis = 0,
        layout: str = "NC" + spatial_axes(rank),
        out_layout: str | None = "",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Value:
        lists = {"kernel": pool_size, "strides": strides, "dilations": dilation}
        window = {name: per_axis(value, rank) for name, value in lists.items()} | {
            "pads": both_sides(padding, rank)
        }

        def apply(x: Value) -> Value:
            return _pool(b, kind, x, count_include_pad, ceil_mode=ceil_mode, **window)

        return channels_first(b, data, rank, layout, out_layout, apply)

    return define


def _adapt(b: Builder, kind: str, x: Value, sizes: Sequence[Size]) -> Value:
    name, rank = "max" if kind == "max" else "mean", len(sizes)
    if all(size == 1 for size in sizes):
        return b.op(name, x, axes=list(range(2, x.rank)), keep_dims=True)
    pairs = [
        (known(old, "the image's size"), known(new, "output_size"))
        for old, new in zip(x.shape[2:], sizes, strict=True)
    ]
    if all(old % new == 0 for old, new in pairs):
        kernel = [old // new for old, new in pairs]
        return _pool(
            b,
            kind,
            x,
            kernel=kernel,
            strides=kernel,
            dilations=[1] * rank,
            pads=[0] * 2 * rank,
            ceil_mode=False,
        )
    y = x if x.is_float or kind == "max" else b.cast(x, "float64")
    for axis, (old, new) in enumerate(pairs, 2):
        bands = [b.slice(y, axis, n * old // new, ceil_div((n + 1) * old, new)) for n in range(new)]
        y = b.op("concat", *(b.op(name, band, axes=[axis], keep_dims=True) for band in bands), axis=axis)
    return b.cast(y, x.dtype)


def adaptive_pooling(kind: str, rank: int) -> Definition:
    def define(
        b: Builder,
        data: Value,
        output_size: PerAxis | None = None,
        layout: str = "NC" + spatial_axes(rank),
        out_layout: str | None = "",
    ) -> Value:
        def apply(x: Value) -> Value:
            return _adapt(b, kind, x, per_axis(output_size, rank)) if output_size else x

        return channels_first(b, data, rank, layout, out_layout, apply)

    return define


def _global_pooling(kind: str, rank: int) -> Definition:
    def define(
        b: Builder, data: Value, layout: str = "NC" + spatial_axes(rank), out_layout: str = ""
    ) -> Value:
        return channels_first(b, data, rank, layout, out_layout, lambda x: _adapt(b, kind, x, [1] * rank))

    return define


def resizing(rank: int, default_rounding: str = "") -> Definition:
    def define(
        b: Builder,
        data: Value,
        size: Sizes,
        roi: object = None,
        layout: str = "NC" + spatial_axes(rank),
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = default_rounding,
        cubic_alpha: float = -0.5,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Value:
        rounding = rounding_method or (
            "round" if coordinate_transformation_mode == "align_corners" else "floor"
        )

        def apply(x: Value) -> Value:
            shape = [*x.shape[:2], *per_axis(sizes_of(b, size), rank)]
            common = {"shape": shape, "scales": [0.0] * x.rank, "coordinates": coordinate_transformation_mode}
            if method == "nearest_neighbor":
                return b.op(
                    "resize_nearest",
                    x,
                    rounding="round_prefer_ceil" if rounding == "round" else rounding,
                    **common,
                )
            if method not in ("linear", "bilinear", "trilinear"):
                raise UnsupportedError(f"the methods are nearest_neighbor and linear, got {method!r}")
            return b.op("resize_linear", x if x.is_float else b.cast(x, "float32"), **common)

        return b.cast(channels_first(b, data, rank, layout, "", apply), out_dtype or data.dtype)

    return define


def upsampling(
    b: Builder,
    data: Value,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Value:
    def scaled(size: Size, scale: float) -> Size:
        return (
            size * int(scale) if scale == int(scale) else int(known(size, "the image's size") * scale + 0.5)
        )

    size = [scaled(data.shape[layout.index(axis)], scale) for axis, scale in (("H", scale_h), ("W", scale_w))]
    result: Value = resizing(2)(
        b, data, size, None, layout, method, "align_corners" if align_corners else "asymmetric"
    )
    return result


def spread_channels(b: Builder, x: Value, k: int, is_block_first: bool) -> Value:
    """Makes k x k pixels of each pixel's channels, in which a block's place may vary the most slowly."""
    n, c, h, w = x.shape
    depth = c // (k * k)
    parts, order = (
        ([k, k, depth], [0, 3, 4, 1, 5, 2]) if is_block_first else ([depth, k, k], [0, 1, 4, 2, 5, 3])
    )
    return b.reshape(transpose(b, b.reshape(x, [n, *parts, h, w]), order), [n, depth, h * k, w * k])


def gather_pixels(b: Builder, x: Value, k: int, is_block_first: bool) -> Value:
    """The inverse of `spread_channels`."""
    n, c, h, w = x.shape
    order = [0, 3, 5, 1, 2, 4] if is_block_first else [0, 1, 3, 5, 2, 4]
    blocks = transpose(b, b.reshape(x, [n, c, h // k, k, w // k, k]), order)
    return b.reshape(blocks, [n, c * k * k, h // k, w // k])


def depth_to_space(
    b: Builder, data: Value, block_size: int, layout: str = "NCHW", mode: str = "DCR"
) -> Value:
    if mode not in ("DCR", "CRD", "CDR"):
        raise ArgumentError(f"the modes are DCR and CRD, got {mode!r}")
    return channels_first(b, data, 2, layout, "", lambda x: spread_channels(b, x, block_size, mode == "DCR"))


def space_to_depth(b: Builder, data: Value, block_size: int, layout: str = "NCHW") -> Value:
    return channels_first(b, data, 2, layout, "", lambda x: gather_pixels(b, x, block_size, True))


def space_to_batch_nd(
    b: Builder,
    data: Value,
    block_shape: Sequence[int],
    paddings: Sequence[Sequence[Size]],
    pad_value: Operand = 0,
) -> Value:
    """The axes after the batch are cut into blocks, and each place in a block becomes a batch of its own."""
    rank = len(block_shape)
    before, after = ([0, *side, *[0] * (data.rank - rank - 1)] for side in zip(*paddings, strict=True))
    x = b.op("pad", data, b.tensor(pad_value, data.dtype), before=before, after=after)
    counts, rest = (
        [size // block for size, block in zip(x.shape[1:], block_shape, strict=False)],
        x.shape[rank + 1 :],
    )
    x = b.reshape(x, [x.shape[0], *chain(*zip(counts, block_shape, strict=True)), *rest])
    order = [*range(2, 2 * rank + 1, 2), 0, *range(1, 2 * rank, 2), *range(2 * rank + 1, x.rank)]
    return b.reshape(transpose(b, x, order), [product([x.shape[0], *block_shape]), *counts, *rest])


def batch_to_space_nd(
    b: Builder, data: Value, block_shape: Sequence[int], crops: Sequence[Sequence[Size]]
) -> Value:
    rank = len(block_shape)
    batch, counts, rest = (
        data.shape[0] // product(block_shape),
        data.shape[1 : rank + 1],
        data.shape[rank + 1 :],
    )
    x = b.reshape(data, [*block_shape, batch, *counts, *rest])
    order = [rank, *chain(*((rank + 1 + d, d) for d in range(rank))), *range(2 * rank + 1, x.rank)]
    x = b.reshape(
        transpose(b, x, order), [batch, *map(product, zip(counts, block_shape, strict=True)), *rest]
    )
    for axis, (first, last) in enumerate(crops, 1):
        x = b.slice(x, axis, first, x.shape[axis] - last)
    return x


RANKS = (1, 2, 3)
POOLS = [(kind, rank) for kind in ("max", "avg") for rank in RANKS]

IMAGES: dict[str, Definition] = {
    **{f"conv{rank}d": convolution(rank) for rank in RANKS},
    **{f"conv{rank}d_transpose": transposed_convolution(rank) for rank in RANKS},
    **{f"{kind}_pool{rank}d": pooling(kind, rank) for kind, rank in POOLS},
    **{f"adaptive_{kind}_pool{rank}d": adaptive_pooling(kind, rank) for kind, rank in POOLS},
    **{f"global_{kind}_pool{rank}d": _global_pooling(kind, rank) for kind, rank in POOLS},
    "upsampling": upsampling,
    "depth_to_space": depth_to_space,
    "space_to_depth": space_to_depth,
    "space_to_batch_nd": space_to_batch_nd,
    "batch_to_space_nd": batch_to_space_nd,
}
RESIZES: dict[str, Definition] = {f"resize{rank}d": resizing(rank) for rank in RANKS}
