"""What tuning gains over the automatic rules, and how fast it recovers from a poor start.

    python bench/tuning.py [--target T] [--device D] [--budget TIME] [--start poor] [NAME ...]
    python bench/tuning.py --cache resnet50

A name is one of the ten odd shapes, which are the default, or a model of models.py. On Hexagon the shapes are
in bytes. The tuner checks every output, and measures each gain afresh, in turns with the untuned model.
"""

from __future__ import annotations

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import models
import tilewright as tw

#: The operator, the shapes of its input and its weights, and its attributes.
SHAPES: dict[str, tuple[str, tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
    "matmul-197x311x173": ("MatMul", (197, 311), (311, 173), {}),
    "matmul-7x1021x509": ("MatMul", (7, 1021), (1021, 509), {}),
    "matmul-1009x61x47": ("MatMul", (1009, 61), (61, 47), {}),
    "matmul-53x2003x97": ("MatMul", (53, 2003), (2003, 97), {}),
    "gemv-1531x761": ("MatMul", (1, 1531), (1531, 761), {}),
    "conv1x1-83to131-on-23": ("Conv", (1, 83, 23, 23), (131, 83, 1, 1), {}),
    "conv3x3s2-37to59-on-45": ("Conv", (1, 37, 45, 45), (59, 37, 3, 3), {"strides": [2, 2]}),
    "conv5x5-11to29-on-61": ("Conv", (1, 11, 61, 61), (29, 11, 5, 5), {"pads": [2] * 4}),
    "conv1x7-72to88-on-17": ("Conv", (1, 72, 17, 17), (88, 72, 1, 7), {"pads": [0, 3, 0, 3]}),
    "depthwise5x5-88-on-37": ("Conv", (1, 88, 37, 37), (88, 1, 5, 5), {"group": 88, "pads": [2] * 4}),
}


def one_operator(name: str, in_bytes: bool) -> onnx.ModelProto:
    op, shape, weight_shape, attributes = SHAPES[name]
    levels = np.random.default_rng(0).integers(-127, 128, weight_shape, np.int8)
    operands: list[Any] = [levels / np.float32(128)]
    if in_bytes:
        op, scale, middle = f"QLinear{op}", np.float32(0.01), np.uint8(128)
        operands = [scale, middle, levels, scale, np.int8(0), np.float32(0.3), middle]
    names = [f"w{n}" for n in range(len(operands))]
    dtype = onnx.TensorProto.UINT8 if in_bytes else onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node(op, ["x", *names], ["y"], **attributes)],
        name,
        [helper.make_tensor_value_info("x", dtype, shape)],
        [onnx.ValueInfoProto(name="y")],
        list(map(numpy_helper.from_array, map(np.asarray, operands), names)),
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


def _shapes_of(name: str, path: Any) -> dict[str, tuple[int, ...]]:
    """MiniLM's are symbolic, and it is measured on one sentence."""
    inputs = onnx.load(path).graph.input if name.startswith("minilm") else []
    return {each.name: (1, 128) for each in inputs}


def time_cache(path: Path, target: str) -> None:
    times: dict[str, list[float]] = {"cold": [], "warm": []}
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TILEWRIGHT_CACHE_DIR"] = folder
            for samples in times.values():
                start = time.perf_counter()
                tw.compile(path, target)
                samples.append(time.perf_counter() - start)
    cold, warm = map(statistics.median, times.values())
    print(f"{path.stem}: cold {cold:.2f} s, warm {warm:.2f} s, ratio {warm / cold:.2f} (floor 0.5)")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures what tuning gains.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"a model, or of {', '.join(SHAPES)}")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--budget", default="30s", help="for each name (default: 30s)")
    parser.add_argument("--trials", type=int, help="also stop after this many candidates")
    parser.add_argument("--start", choices=["default", "poor"], default="default")
    parser.add_argument("--records", help="go on from this file (default: a new one)")
    parser.add_argument("--cache", action="store_true", help="time compiling with and without the cache")
    options = vars(parser.parse_args())
    names, records = options.pop("names") or SHAPES, options.pop("records")
    if options.pop("cache"):
        for name in names:
            time_cache(models.fetch(name), options["target"])
        return

    is_poor, in_bytes = options["start"] == "poor", options["target"].startswith("hexagon")
    print(
        "Of the rules' speed, from a poor start. Floor 0.95." if is_poor else "Speed-up. Floor 1, aim 1.15."
    )
    figures = []
    for name in names:
        source = one_operator(name, in_bytes) if name in SHAPES else models.fetch(name)
        shapes = {} if name in SHAPES else _shapes_of(name, source)
        with tempfile.TemporaryDirectory() as folder:
            found = tw.tune(source, records=records or Path(folder, "records.db"), shapes=shapes, **options)
        figures.append(found.speedup if found.reached is None else found.reached)
        records_shown = ((k.name, k.best if is_poor else k.record) for k in found.kernels)
        kept = [f"{kernel} {r.speedup:.2f}: {r.decisions}" for kernel, r in records_shown if r]
        tried = f"{sum(kernel.trials for kernel in found.kernels):4} candidates in {found.seconds:3.0f} s"
        print(f"{name:24} {figures[-1]:5.2f}  {tried}  {'; '.join(kept[:3])}", flush=True)
    if len(figures) > 1 and min(figures) > 0:
        print(f"{'geometric mean':24} {statistics.geometric_mean(figures):5.2f}")


if __name__ == "__main__":
    main()
