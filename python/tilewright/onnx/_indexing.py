"""Operators that sort, select, and write to places that data picks."""

from __future__ import annotations

import math
from collections.abc import Callable

from .._compiler import Dim, maximum
from .._graph import Size, Value, minimum, product
from ._node import Converter, Node, check, normal_axis


def _flat(n: Node, x: Value) -> Value:
    return n.reshape(x, [product(x.shape)])


def _sorting_order(n: Node, x: Value) -> Value:
    """Along the last axis. Equals keep their order."""
    return n.op(
        "top_k", n.cast(x, "uint8") if x.dtype == "bool" else x, k=x.shape[-1], axis=-1, largest=False
    )


def _true_positions(n: Node, mask: Value) -> Value:
    ones = n.cast(n.op("pad", mask, 0, before=[0], after=[1]), "int64")  # Never empty.
    (count,) = n.read(n.op("sum", ones, axes=[0], keep_dims=False), sizes=True)
    return n.op("true_positions", mask, count=count)


def _subscripts(n: Node, positions: Value, shape: list[Size]) -> list[Value]:
    return [positions // product(shape[axis + 1 :]) % shape[axis] for axis in range(len(shape))]


def non_zero(n: Node) -> Value:
    x = n[0]
    positions = _true_positions(n, _flat(n, n.cast(x, "bool")))
    return (
        n.stack(_subscripts(n, positions, x.shape), 0)
        if x.rank
        else n.full([0, *positions.shape], 0, "int64")
    )


def compress(n: Node) -> Value:
    x, axis = n[0], n.attr("axis")
    check(n[1].rank == 1, f"the condition must be a list, got the shape {n[1].shape}")
    return n.gather(_flat(n, x) if axis is None else x, _true_positions(n, n[1]), axis or 0)


def pick_features(n: Node) -> Value:
    return n.gather(n.unsqueeze(n[0], 0) if n[0].rank == 1 else n[0], _flat(n, n[1]), -1)


def top_k(n: Node) -> list[Value]:
    n.ignore("sorted")
    axis = normal_axis(n.attr("axis"), n[0].rank)
    lines = n.move_axis(n[0], axis, -1)  # They are read twice, in vectors.
    positions = n.op("top_k", lines, k=n.size(1, "k"), axis=-1, largest=n.attr("largest", 1) != 0)
    positions = n.move_axis(positions, -1, axis)
    return [n.op("gather_elements", n[0], positions, axis=axis), positions]


def unique(n: Node) -> list[Value]:
    axis = n.attr("axis")
    x, axis = (_flat(n, n[0]), 0) if axis is None else (n[0], normal_axis(axis, n[0].rank))
    length, width = x.shape[axis], product(x.shape[:axis] + x.shape[axis + 1 :])
    rows, numbers = n.reshape(n.move_axis(x, axis, 0), [length, width]), n.arange(length)

    def sort_by_column(done: Dim, carried: list[Value]) -> list[Value]:
        keys = n.gather(n.pick(rows, 1, width - 1 - done), carried[0])
        return [n.gather(carried[0], _sorting_order(n, keys))]

    (order,) = n.loop(width, [numbers], sort_by_column)
    row, previous = n.gather(rows, order), n.gather(rows, n.gather(order, numbers - 1))
    differs = n.op("not_equal", row, previous) & (n.equal(row, row) | n.equal(previous, previous))
    is_first = n.reduce("max", differs, [1]) | n.equal(numbers, 0)
    starts = _true_positions(n, is_first)
    firsts = n.gather(order, starts)
    counts = n.op("pad", starts, length, before=[-1], after=[1]) - starts
    groups = n.op("cumulative_sum", n.cast(is_first, "int64"), axis=0) - 1
    if not n.attr("sorted"):
        by_appearance = _sorting_order(n, firsts)
        firsts, counts = n.gather(firsts, by_appearance), n.gather(counts, by_appearance)
        groups = n.gather(_sorting_order(n, by_appearance), groups)
    inverse = n.op("scatter_elements", numbers, order, groups, axis=0, reduction="none")
    return [n.gather(x, firsts, axis), firsts, inverse, counts]


def non_max_suppression(n: Node) -> Value:
    boxes, scores = n[0], n[1]
    check(
        boxes.rank == scores.rank == 3,
        f"needs three axes in the boxes {boxes.shape} and scores {scores.shape}",
    )
    limit = minimum(maximum(n.read(n.scalar(2, 0, "int64"))[0], 0), scores.shape[2])
    thresholds = [n.scalar(3, 0, "float32"), *([n.scalar(4)] if n.optional(4) else [])]
    boxes = n.reshape(boxes, [scores.shape[0], scores.shape[2], 4])
    kept = n.op("distinct_boxes", boxes, scores, *thresholds, limit=limit, centred=n.flag("center_point_box"))
    positions = _true_positions(n, _flat(n, kept) >= 0)
    return n.stack([*_subscripts(n, positions, kept.shape)[:2], n.gather(_flat(n, kept), positions)], 1)


def scatter(op: str, *attributes: str) -> Converter:
    def convert(n: Node) -> Value:
        def apply(x: Value, updates: Value, reduction: str) -> Value:
            return n.op(
                op, x, n[1], updates, reduction=reduction, **{name: n.attr(name) for name in attributes}
            )

        x, updates = n[0], n[2]
        known = 6 if n.opset >= 29 else 5 if n.opset >= 18 else 3
        reduction = n.choice("reduction", ("none", "add", "mul", "max", "min", "mean")[:known])
        if reduction != "mean":
            return apply(x, updates, reduction)
        check(x.dtype != "bool", "cannot take the mean of bools")
        counts = apply(n.full(x.shape, 1, "int64"), n.full(updates.shape, 1, "int64"), "add")

        def total(term: Callable[[Value], Value]) -> Value:
            return apply(term(x), term(updates), "add")

        # The high and the low part of each number are added up apart, so that no sum overflows.
        if x.is_float:
            count, huge = n.cast(counts, "float64"), 2.0**64
            direct = total(lambda each: n.cast(each, "float64")) / count
            scaled = total(lambda each: n.cast(each, "float64") / huge) / count * huge
            return n.cast(n.where(n.op("abs", direct) < math.inf, direct, scaled), x.dtype)
        wide = "uint64" if x.dtype == "uint64" else "int64"
        count, high = n.cast(counts, wide), total(lambda each: n.cast(each, wide) // 2**32)
        low = high % count * 2**32 + total(lambda each: n.cast(each, wide) % 2**32)
        return n.cast(high // count * 2**32 + low // count, x.dtype)

    return convert


def tensor_scatter(n: Node) -> Value:
    cache, update = n[0], n[1]
    axis = normal_axis(n.attr("axis"), cache.rank)
    check(
        axis > 0 and update.rank == cache.rank,
        f"cannot write {update.shape} along axis {axis} of {cache.shape}",
    )
    room, length = cache.shape[axis], update.shape[axis]
    n.require(room - length, "the update is longer than the cache")
    update = n.reshape(update, [*cache.shape[:axis], length, *cache.shape[axis + 1 :]])
    starts = n.reshape(n[2], cache.shape[:1]) if n.optional(2) else n.full(cache.shape[:1], 0, "int64")
    places = n.along(starts, 0, cache.rank) + n.along(n.arange(length), axis, cache.rank)
    if n.choice("mode", ("linear", "circular")) == "circular":
        places %= maximum(room, 1)
    return n.op(
        "scatter_elements", cache, n.expand(places, update.shape), update, axis=axis, reduction="none"
    )


def one_hot(n: Node) -> Value:
    indices, values, depth = n.cast(n[0], "int64"), n.reshape(n[2], [2]), n.size(1)
    axis = normal_axis(n.attr("axis"), indices.rank + 1)
    if n.opset >= 11:
        indices = n.where(indices < 0, indices + depth, indices)
    is_hot = n.equal(n.unsqueeze(indices, axis), n.along(n.arange(depth), axis, indices.rank + 1))
    return n.where(is_hot, n.pick(values, 0, 1), n.pick(values, 0, 0))


def reverse_sequence(n: Node) -> Value:
    x, batch, time = n[0], n.choice("batch_axis", (1, 0)), n.choice("time_axis", (0, 1))
    check(x.rank >= 2 and batch != time, f"needs a batch axis and a time axis, got the shape {x.shape}")
    lengths = n.along(n.reshape(n[1], [x.shape[batch]]), batch, x.rank)
    steps = n.along(n.arange(x.shape[time]), time, x.rank)
    sources = n.where(steps < lengths, lengths - 1 - steps, steps)
    return n.op("gather_elements", x, n.expand(sources, x.shape), axis=time)


def tf_idf(n: Node) -> Value:
    check(n[0].rank in (1, 2), f"needs a list or a matrix, got the shape {n[0].shape}")
    x = n.cast(n.reshape(n[0], [1, *n[0].shape][-2:]), "int64")
    pool, starts, places = n.attr("pool_int64s", []), n.attr("ngram_counts"), n.attr("ngram_indexes")
    shortest, longest, skips = (
        n.attr(name) for name in ("min_gram_length", "max_gram_length", "max_skip_count")
    )
    check(places and min(places) >= 0 and 0 <= skips <= 64, "needs indexes from 0 on, and at most 64 skips")
    columns = []
    for length, (start, end) in enumerate(zip(starts, [*starts[1:], len(pool)], strict=False), 1):
        grams = n.reshape(n.constant(pool[start:end], "int64"), [len(pool[start:end]) // length, 1, length])
        counts = n.full([x.shape[0], grams.shape[0]], 0, "float32")
        for step in range(1, 2 + (skips if length > 1 else 0)) if shortest <= length <= longest else ():
            windows = n.unsqueeze(n.arange(x.shape[1] - (length - 1) * step), 1) + n.arange(length) * step
            matches = n.reduce("min", n.equal(n.unsqueeze(n.gather(x, windows, 1), 1), grams), [3])
            counts += n.reduce("sum", n.cast(matches, "float32"), [2])
        columns.append(counts)
    counts = n.op("concat", *columns, axis=1)
    zeros, targets = n.full([x.shape[0], max(places) + 1], 0, "float32"), n.constant(places, "int64")
    y = n.op("scatter_elements", zeros, n.expand(targets, counts.shape), counts, axis=1, reduction="add")
    mode, weights = n.choice("mode", ("TF", "IDF", "TFIDF")), n.constant(n.attr("weights") or 1, "float32")
    if mode != "TF":
        y = weights * (y if mode == "TFIDF" else n.op("minimum", y, 1))
    return n.reshape(y, y.shape[-n[0].rank :])
