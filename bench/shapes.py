"""Convolutions and matrix products of random shapes, on which no rule was tried."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cases import Case, one_node

COUNT = 20
#: Multiply-adds: enough that the call does not count, and few enough to time often.
WORK = range(1_000_000, 1_000_000_000)

Drawn = tuple[tuple[int, ...], tuple[int, ...], dict[str, Any], int]
"""The shapes of the input and the weights, the attributes, and the work."""


def _size(rng: random.Random, least: int, most: int) -> int:
    """Even on a logarithmic scale. Half are rounded to a multiple of 8, as real networks' are."""
    size: int = round(least * (most / least) ** rng.random())
    return size // 8 * 8 if size >= 8 and rng.random() < 0.5 else size


def _convolution(rng: random.Random) -> Drawn:
    batch, kernel, stride = (
        rng.choice([1, 1, 2, 3, 4]),
        rng.choice([1, 1, 3, 3, 3, 5, 7]),
        rng.choice([1, 1, 2]),
    )
    groups, inputs, outputs = 1, _size(rng, 3, 512), _size(rng, 8, 512)
    if (kind := rng.random()) < 0.2:
        groups, inputs, outputs = outputs, 1, 1
    elif kind < 0.4:
        groups, inputs, outputs = rng.choice([2, 3, 4, 8, 32]), _size(rng, 2, 64), _size(rng, 2, 64)
    image, pad = (_size(rng, 7, 128), _size(rng, 7, 128)), rng.choice([0, kernel // 2, kernel // 2])
    pixels = math.prod((size + 2 * pad - kernel) // stride + 1 for size in image)
    weights = (groups * outputs, inputs, kernel, kernel)
    attributes = {"strides": [stride] * 2, "pads": [pad] * 4, "group": groups}
    return (batch, groups * inputs, *image), weights, attributes, batch * pixels * math.prod(weights)


def _product(rng: random.Random) -> Drawn:
    batch = rng.choice([(), (), (rng.randint(2, 12),)])
    rows, depth, columns = _size(rng, 1, 1024), _size(rng, 16, 4096), _size(rng, 8, 4096)
    weights = (*rng.choice([(), batch]), depth, columns)
    return (*batch, rows, depth), weights, {}, math.prod(batch) * rows * depth * columns


def draw(seed: int, folder: Path) -> Iterator[tuple[Case, str]]:
    """Each case, with constant weights, and its description."""
    rng, data = random.Random(seed), np.random.default_rng(seed)
    for op, make in (("Conv", _convolution), ("MatMul", _product)):
        for n in range(COUNT):
            x, w, attributes, _ = next(each for each in iter(lambda: make(rng), None) if each[3] in WORK)  # noqa: B023
            arrays = (data.standard_normal(shape, np.float32) for shape in (x, w))
            details = "".join(f", {name} {np.max(value)}" for name, value in attributes.items())
            yield one_node(f"{op.lower()}-{n}", folder, op, *arrays, **attributes), f"{x} by {w}{details}"
