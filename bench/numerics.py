"""Measures the errors that docs/numerics.md states: of functions in float32, and of Winograd's method."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tilewright as tw
from harness import row
from tilewright import te
from tilewright._graph import Builder
from tilewright._measure import relative_error
from tilewright.driver.graphs import compile_graphs

PIECE = 2**20
#: The first bit pattern and the step of each piece: every float32 from 1/4 to 16, and every 509th of all.
PIECES = [
    *((start, 1) for start in range(0x3E800000, 0x41800000, PIECE)),
    *((start, 509) for start in range(0, 2**32, PIECE * 509)),
]

REFERENCES: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "tanh", "sin", "cos")},
    "erf": lambda x: np.fromiter(map(math.erf, x.tolist()), "float64"),
}


def worst_ulps(name: str, target: str) -> float:
    """Over the arguments that have a finite result, against the C library in float64."""
    x = te.placeholder((PIECE,))
    kernel = tw.compile(
        te.create_prim_func([x, te.compute(x.shape, lambda i: getattr(te, name)(x[i]))]), target
    )
    results, worst = np.empty(PIECE, "float32"), 0.0
    for start, step in PIECES:
        arguments = (start + np.arange(PIECE) * step).astype("uint32").view("float32")
        kernel(arguments, results)
        with np.errstate(all="ignore"):
            exact = REFERENCES[name](arguments.astype("float64"))
            is_finite = np.isfinite(exact.astype("float32"))
            ulps = np.ldexp(1.0, np.frexp(np.maximum(np.abs(exact), 2.0**-126))[1] - 24)
            worst = np.max(np.abs(results - exact) / ulps, where=is_finite, initial=worst)
    return float(worst)


def convolution_error(channels: int, tile: int | None) -> float:
    """Of a 3x3 convolution of a normal random image, against float64. With no `tile`, it is direct."""
    random, b = np.random.default_rng(0), Builder()
    x = random.standard_normal((1, channels, 28, 28), "float32")
    weights = random.standard_normal((channels, channels, 3, 3), "float32")
    image, kernel = b.input("x", "float32", x.shape), b.constant(weights)
    if tile:
        y = b.op("winograd_conv", image, b.op("winograd_weights", kernel, tile=tile), pads=[0] * 4)
    else:
        y = b.op("conv", image, kernel, groups=1, pads=[0] * 4, strides=[1, 1], dilations=[1, 1])
    b.output("y", y)
    (result,) = tw.load(compile_graphs({"main": b.graph}, winograd=False)).run({"x": x})
    windows = sliding_window_view(x.astype("float64"), (3, 3), (2, 3))
    return relative_error(
        result.astype("float64"), np.einsum("nchwij,ocij->nohw", windows, weights, optimize=True)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="cpu", help="of the functions (default: cpu)")
    options = parser.parse_args()
    row("", "worst ulps")
    for name in REFERENCES:
        row(name, f"{worst_ulps(name, options.target):.2f}")
    row("\n3x3 convolution", "64 channels", "512")
    for tile in (None, 2, 4):
        errors = (f"{convolution_error(channels, tile):.1e}" for channels in (64, 512))
        row(f"{tile}x{tile} tiles" if tile else "direct", *errors)


if __name__ == "__main__":
    main()
