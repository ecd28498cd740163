"""Counts the packets that a simulated Hexagon v73 executes, for plain ONNX graphs with no hand schedule.

    python bench/hexagon.py [--calls] [--tokens N] [NAME ...]

Packets are not time: QEMU models no stall and no cache. Each result is compared with the CPU's. QEMU runs
no HVX floating point, so "fp16" reads the packets of the float16 kernels' loops from their assembly.
"""

from __future__ import annotations

import argparse
import math
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, shape_inference

import tilewright as tw
from models import fetch
from tilewright._measure import random_inputs
from tilewright.contrib.hexagon.tools import inner_loops
from tilewright.rpc._objects import RemoteModel

TARGET = "hexagon-v73"
SIZE = 2048
EXAMPLE = Path(__file__).parents[1] / "examples" / "hexagon_int4_gemv.py"

rng = np.random.default_rng(0)


def graph(
    nodes: list[onnx.NodeProto], code: int, shape: list[int], constants: dict[str, Any]
) -> onnx.ModelProto:
    """From the input "x" to the output "y"."""
    ports = [helper.make_tensor_value_info("x", code, shape)], [onnx.ValueInfoProto(name="y")]
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        helper.make_graph(nodes, "bench", *ports, weights), opset_imports=opsets, ir_version=10
    )


def int8_gemv() -> onnx.ModelProto:
    node = helper.make_node("MatMulInteger", ["x", "w"], ["y"])
    return graph([node], TensorProto.UINT8, [1, SIZE], {"w": rng.integers(-128, 128, (SIZE, SIZE), np.int8)})


def int4_gemv() -> onnx.ModelProto:
    sizes = {"K": SIZE, "N": SIZE, "bits": 4, "block_size": 32, "accuracy_level": 4}
    node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], None, None, "com.microsoft", None, **sizes)
    weights = rng.integers(0, 256, (SIZE, SIZE // 32, 16), np.uint8)
    scales = rng.uniform(0.005, 0.02, SIZE * SIZE // 32).astype(np.float32)
    return graph([node], TensorProto.FLOAT, [1, SIZE], {"w": weights, "s": scales})


def conv_chain(layers: int = 8) -> onnx.ModelProto:
    names = ["x", *(f"x{n}" for n in range(1, layers)), "y"]
    constants: dict[str, Any] = {
        "step": np.float32(0.02),
        "zero": np.uint8(128),
        "centre": np.zeros(64, np.int8),
    }
    nodes = []
    for n in range(layers):
        constants[f"w{n}"] = rng.integers(-127, 128, (64, 64, 3, 3), np.int8)
        constants[f"s{n}"] = rng.uniform(4e-4, 6e-4, 64).astype(np.float32)
        constants[f"b{n}"] = rng.integers(-5000, 5000, 64, np.int32)
        inputs = [names[n], "step", "zero", f"w{n}", f"s{n}", "centre", "step", "zero", f"b{n}"]
        nodes.append(helper.make_node("QLinearConv", inputs, [names[n + 1]], pads=[1] * 4))
    return graph(nodes, TensorProto.UINT8, [1, 64, 56, 56], constants)


def multiply_adds(model: onnx.ModelProto) -> int:
    """Of the convolutions and dense layers, for one image."""
    inferred = shape_inference.infer_shapes(model).graph
    shapes = {
        info.name: [dim.dim_value or 1 for dim in info.type.tensor_type.shape.dim]
        for info in (*inferred.value_info, *inferred.output)
    } | {tensor.name: list(tensor.dims) for tensor in inferred.initializer}
    weight_positions = {"Conv": 1, "Gemm": 1, "QLinearConv": 3}
    return sum(
        math.prod(shapes[node.input[weight_positions[node.op_type]]]) * math.prod(shapes[node.output[0]][2:])
        for node in inferred.node
        if node.op_type in weight_positions
    )


class Case(NamedTuple):
    make: Callable[[], onnx.ModelProto]
    tolerance: float  # Of the largest output. In a quantised network, a difference of one step spreads.
    shapes: dict[str, tuple[int, ...]] | None = None


CASES = {
    "int8-gemv": Case(int8_gemv, 0),
    "int4-gemv": Case(int4_gemv, 0.01),
    "conv-chain": Case(conv_chain, 0.02),
    "resnet18-qdq": Case(lambda: onnx.load(fetch("resnet18-qdq")), 0.05, {"input": (1, 3, 224, 224)}),
    "minilm": Case(lambda: onnx.load(fetch("minilm")), 1e-4),
}


def read_float_loops() -> bool:
    """Of the example's two kernels, each step of which takes 512 weights."""
    _, gemv, fused = runpy.run_path(str(EXAMPLE))["kernels"](SIZE)
    are_vectors = []
    for name, kernel in (("fp16-gemv", gemv), ("fused-gemv", fused)):
        (loop,) = (loop for loop in inner_loops(tw.build(kernel, target=TARGET)) if "vmpy" in loop.text)
        figure = f"{loop.packets} packets a step of 512 weights, {loop.packets * SIZE * SIZE // 512:,} in all"
        scalars = "SCALAR FLOATS" if loop.has_scalar_floats else "no scalar float"
        print(f"{name:<13} {figure}; from the assembly, with {scalars}", flush=True)
        are_vectors.append(not loop.has_scalar_floats)
    return all(are_vectors)


def measure(name: str, shows_calls: bool, tokens: int) -> bool:
    if name == "fp16":
        return read_float_loops()
    make, tolerance, shapes = CASES[name]
    if name == "minilm":
        shapes = {"input_ids": (1, tokens)}
    model = make()
    on_cpu = tw.load(tw.compile(model, shapes=shapes))
    inputs = random_inputs(on_cpu.inputs, {}, 0)
    if "input_ids" in inputs:
        inputs["input_ids"] = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
    with tw.rpc.simulate(TARGET) as session:
        on_dsp = tw.load(tw.compile(model, TARGET, shapes=shapes), session.device)
        got, wanted = (each.run(inputs)[0].astype(np.float64) for each in (on_dsp, on_cpu))
        counters = session.counters()
        calls = on_dsp.packets(inputs) if shows_calls and isinstance(on_dsp, RemoteModel) else []
    error = np.abs(got - wanted).max() / np.abs(wanted).max()
    figure = (
        "floats are modelled, so there is no count"
        if counters["modelled"]
        else f"{counters['packets']:,} packets"
    )
    if not counters["modelled"] and (work := multiply_adds(model)):
        figure += f", {work / counters['packets']:.0f} multiply-adds a packet"
    print(f"{name:<13} {figure}; differs from the CPU by {error:.2g} of the largest output", flush=True)
    for kernel, _, packets in calls:
        print(f"  {packets:>11,}  {kernel}")
    return bool(error <= tolerance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    known = ["fp16", *CASES]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)} (default: all)")
    parser.add_argument("--calls", action="store_true", help="list each kernel's packets")
    parser.add_argument("--tokens", type=int, default=8, help="for MiniLM, whose floats are slow to model")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"unknown case {unknown.pop()!r}")
    wrong = [name for name in options.names or known if not measure(name, options.calls, options.tokens)]
    sys.exit(f"failed its check: {', '.join(wrong)}" if wrong else 0)


if __name__ == "__main__":
    main()
