"""Operators that read an image between its pixels, at places that data picks."""

from __future__ import annotations

import math
from collections.abc import Sequence

from .._compiler import maximum
from .._graph import Size, Value, product
from ._images import Window, covered, window_counts
from ._node import Node, check

_Taps = tuple[Value, Value]
"""Whole places along one axis and their weights, with the taps of each sample along one more axis."""

_SPARSE = 4
"""With more pixels than this for each tap, a copy of the image costs more than it saves."""


def interpolation_taps(
    n: Node, position: Value, mode: str, a: float = -0.75, stretch: Value | None = None, axis: int = -1
) -> _Taps:
    """`mode` is linear, or cubic with the coefficient `a`. The filter widens by 1 / `stretch`. The taps
    lie along the new `axis`."""
    reach: Size = 1 if mode == "linear" else 2
    if stretch:
        reach = n.read(n.cast(n.op("ceil", n.tensor(reach, stretch.dtype) / stretch), "int64"), sizes=True)[0]
    position = n.unsqueeze(position, axis)
    steps = n.arange(2 * reach, position.dtype) - (reach - 1)
    places = n.op("floor", position) + n.along(steps, axis % position.rank, position.rank)
    d = n.op("abs", places - position) * (stretch or 1)
    if mode == "linear":
        return n.cast(places, "int64"), n.op("maximum", 1 - d, 0)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return n.cast(places, "int64"), n.where(d <= 1, near, n.where(d < 2, far, 0))


def weighted(n: Node, values: Value, weights: Value) -> Value:
    """A value with no weight counts for nothing, even if it is infinite."""
    return n.where(n.equal(weights, 0), 0, values * weights)


def _sample(n: Node, x: Value, image: Value, axes: Sequence[_Taps], reduction: str = "sum") -> Value:
    """Samples of all channels of `x`, with the shape (..., channels). The taps lie along the first axis.
    `image` picks from the batch, and broadcasts against the samples. Places outside the image count as 0."""
    position = n.unsqueeze(image, 0)
    weight = n.full([1] * position.rank, 1, x.dtype)
    for (places, weights), size in zip(axes, x.shape[2:], strict=True):
        inside = n.where((places >= 0) & (places < size), n.cast(weights, x.dtype), 0)
        position = n.unsqueeze(position, 1) * size + n.unsqueeze(n.clamp(places, 0, size - 1), 0)
        weight = n.unsqueeze(weight, 1) * n.unsqueeze(inside, 0)
        position, weight = (n.reshape(t, [product(t.shape[:2]), *t.shape[2:]]) for t in (position, weight))
    count, reads = x.shape[0] * product(x.shape[2:]), product(position.shape)
    pixels = n.reshape(n.move_axis(x, 1, -1), [count, x.shape[1]])
    if isinstance(count, int) and isinstance(reads, int) and reads * _SPARSE < count:
        terms = weighted(n, n.gather(pixels, position), n.unsqueeze(weight, -1))
    else:
        # In the copy, a pixel's channels are neighbours. A tap with no weight reads an extra pixel of zeros.
        copy = n.op("pad", pixels, 0, before=[0, 0], after=[1, 0])
        terms = n.gather(copy, n.where(n.equal(weight, 0), count, position)) * n.unsqueeze(weight, -1)
    return n.op(reduction, terms, axes=[0], keep_dims=False)


def grid_sample(n: Node) -> Value:
    x, grid = n.widen(n[0]), n.widen(n[1])
    rank = x.rank - 2
    check(
        grid.rank == x.rank > 2,
        f"the grid {grid.shape} does not suit the image {x.shape}",
    )
    modes = ("linear", "nearest", "cubic") if n.opset >= 20 else ("bilinear", "nearest", "bicubic")
    mode, aligned = n.choice("mode", modes).removeprefix("bi"), n.flag("align_corners")
    padding = n.choice("padding_mode", ("zeros", "border", "reflection"))
    grid = n.reshape(grid, [x.shape[0], *grid.shape[1:-1], rank])

    axes = []
    for d, size in enumerate(x.shape[2:]):
        unit = n.pick(grid, -1, rank - 1 - d) + 1
        position = unit / 2 * (size - 1) if aligned else (unit * size - 1) / 2
        if padding != "reflection":  # Further out, nothing changes. NaN counts as outside.
            position = n.where(position > -3, n.op("minimum", position, size + 2), -3)
        if mode == "nearest":
            places, weights = (
                n.unsqueeze(n.cast(n.op("round", position), "int64"), 0),
                n.constant([1], x.dtype),
            )
        else:
            places, weights = interpolation_taps(n, position, mode, axis=0)
        if padding == "reflection":
            period = 2 * size - 2 * aligned
            places = n.op("minimum", places % period, -(places % period) + (period - 1 + aligned))
        axes.append((places if padding == "zeros" else n.clamp(places, 0, size - 1), weights))
    samples = _sample(n, x, n.along(n.arange(x.shape[0]), 0, rank + 1), axes)
    return n.cast(n.move_axis(samples, -1, 1), n[0].dtype)


def affine_grid(n: Node) -> Value:
    theta, shape = n.widen(n[0]), n.sizes(1)
    sizes, aligned = shape[2:], n.flag("align_corners")
    check(len(sizes) in (2, 3), f"needs the shape of images with two or three spatial axes, got {shape}")
    theta = n.reshape(theta, [shape[0], *[1] * len(sizes), len(sizes), len(sizes) + 1])
    grid = n.pick(theta, -1, len(sizes))
    for d, size in enumerate(sizes):
        pixels = n.arange(size, theta.dtype) * 2
        unit = (pixels / maximum(size - 1, 1) if aligned else (pixels + 1) / size) - 1
        grid += n.along(unit, 1 + d, grid.rank) * n.pick(theta, -1, len(sizes) - 1 - d)
    return n.cast(grid, n[0].dtype)


def deform_conv(n: Node) -> Value:
    x, weights, window = n.widen(n[0]), n.widen(n[1]), Window(n, n[1].shape[2:])
    groups, offset_groups, counts = n.attr("group"), n.attr("offset_group"), window_counts(window)
    check(min(groups, offset_groups) > 0, "there must be at least one group")
    batch, images, table = x.shape[0], x.shape[0] * offset_groups, [product(window.kernel), product(counts)]
    offsets = n.reshape(n.widen(n[2]), [images, table[0], len(counts), table[1]])
    places = [
        n.cast(place, x.dtype) + n.pick(offsets, 2, d) for d, place in enumerate(covered(n, window, counts))
    ]
    x = n.reshape(x, [images, x.shape[1] // offset_groups, *window.sizes])
    taps = [interpolation_taps(n, place, "linear", axis=0) for place in places]
    samples = _sample(n, x, n.along(n.arange(images), 0, 3), taps)
    if n.optional(4):
        samples *= n.reshape(n.widen(n[4]), [images, *table, 1])
    depth = product(weights.shape[1:])
    columns = n.reshape(n.move_axis(samples, -1, 1), [batch, groups, depth, table[1]])
    rows = n.reshape(weights, [groups, weights.shape[0] // groups, depth])
    y = n.reshape(
        n.op("matmul", rows, columns, transpose_a=False, transpose_b=False),
        [batch, weights.shape[0], *counts],
    )
    return n.cast(y + n.along(n.widen(n[3]), 1, y.rank) if n.optional(3) else y, n[0].dtype)


def roi_align(n: Node) -> Value:
    x, ratio, takes_mean = n.widen(n[0]), n.attr("sampling_ratio"), n.choice("mode", ("avg", "max")) == "avg"
    check(x.rank == 4 and n[1].rank == 2, f"needs images and a list of boxes, got {x.shape} and {n[1].shape}")
    is_centred = (
        n.choice("coordinate_transformation_mode", ("output_half_pixel", "half_pixel")) == "half_pixel"
    )
    regions = n[1].shape[0]
    corners = n.reshape(n.widen(n[1]), [regions, 4]) * n.attr("spatial_scale") - 0.5 * is_centred

    # The taps of a bin are those of all its samples, which have the shape (sample, region, row, column).
    axes = []
    for d, bins in enumerate((n.attr("output_height"), n.attr("output_width"))):
        start, end = (n.along(n.pick(corners, 1, side + 1 - d), 1, 4) for side in (0, 2))
        step = (end - start if is_centred else n.op("maximum", end - start, 1)) / bins
        grid = n.constant(ratio, x.dtype) if ratio > 0 else n.op("maximum", n.op("ceil", step), 0)
        grids = n.op("pad", n.reshape(grid, [product(grid.shape)]), 1, before=[0], after=[1])  # Never empty.
        most = n.read(n.cast(n.reduce("max", grids, [0]), "int64"), sizes=True)[0]
        samples = n.along(n.arange(most, x.dtype), 0, 4)
        # A region with fewer samples repeats its last, which changes no maximum.
        offsets = (n.op("minimum", samples, grid - 1) + 0.5) * step / grid
        position = start + n.along(n.arange(bins, x.dtype), 2 + d, 4) * step + offsets
        places, weights = interpolation_taps(n, n.clamp(position, 0, x.shape[2 + d] - 1), "linear", axis=0)
        counts = (
            (position >= -1) & (position <= x.shape[2 + d]) & (samples < grid if takes_mean else grid > 0)
        )
        weights = n.where(counts, weights / grid if takes_mean else weights, 0)
        shape = [2 * most, *position.shape[1:]]
        axes.append((n.reshape(places, shape), n.reshape(weights, shape)))
    images = n.along(n.gather(n.arange(x.shape[0]), n.reshape(n[2], [regions])), 0, 3)
    return n.cast(n.move_axis(_sample(n, x, images, axes, "sum" if takes_mean else "max"), -1, 1), n[0].dtype)


def max_roi_pool(n: Node) -> Value:
    x, shape = n.widen(n[0]), n.attr("pooled_shape")
    check(
        x.rank == 4 and n[1].rank == 2 and len(shape) == 2, f"needs images and a list of boxes, got {x.shape}"
    )
    boxes = n.reshape(n.widen(n[1]), [n[1].shape[0], 5])
    scaled = boxes * n.attr("spatial_scale")
    corners = n.op("trunc", scaled + n.op("copysign", 0.5, scaled))
    y, is_filled = n.gather(x, n.cast(n.pick(boxes, 1, 0), "int64")), n.constant(True)
    for axis, bins in zip((2, 3), shape, strict=True):
        start, end = (n.along(n.pick(corners, 1, side - axis), 0, 5) for side in (4, 6))
        step, cell = n.op("maximum", end - start + 1, 1) / bins, n.along(n.arange(bins, x.dtype), axis, 5)
        pixel = n.along(n.arange(x.shape[axis], x.dtype), axis + 1, 5) - start
        is_inside = (pixel >= n.op("floor", cell * step)) & (pixel < n.op("ceil", (cell + 1) * step))
        y = n.reduce("max", n.where(is_inside, n.unsqueeze(y, axis), -math.inf), [axis + 1])
        is_filled &= n.reduce("max", is_inside, [axis + 1])
    return n.cast(n.where(is_filled, y, 0), n[0].dtype)
