"""Compiles a model, checks and times it beside ONNX Runtime, and runs it on a simulated DSP: `make demo`."""

from __future__ import annotations

import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import numpy as np
import onnx
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright._format import counted, duration
from tilewright._measure import (
    Shapes,
    concrete_shapes,
    random_inputs,
    relative_error,
    time_calls,
    tolerance_of,
)
from tilewright._onnxruntime import open_session
from tilewright.cli._display import note, say
from tilewright.cli._options import compile_source, named_shapes, shape_option

QUANTISED_TOLERANCE = 0.05  # A layer may round one step the other way, and that spreads.
DSP = "hexagon-v73"
QUICK_FLOPS = 5e7  # QEMU has no vector floats, and modelling more than these takes minutes.

Inputs = dict[str, Any]


def small_cnn() -> onnx.ModelProto:
    """An image classifier with seeded random weights: three residual stages, pooling and a dense layer."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def weight(*shape: int) -> str:
        values = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights.append(numpy_helper.from_array(values.astype(np.float32), f"weight{len(weights)}"))
        return weights[-1].name

    def node(op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def conv(x: str, before: int, after: int, stride: int = 1) -> str:
        return node("Conv", x, weight(after, before, 3, 3), weight(after), pads=[1] * 4, strides=[stride] * 2)

    x, channels = "image", 3
    for width in (32, 64, 128):
        x = node("Relu", conv(x, channels, width, stride=2))
        x = node("Relu", node("Add", x, conv(x, width, width)))
        channels = width
    x = node("Flatten", node("GlobalAveragePool", x))
    x = node("Gemm", x, weight(10, channels), weight(10), transB=1)

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    scores = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 10])
    graph = helper.make_graph(nodes, "small_cnn", [image], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def median_time(call: Any) -> str:
    time.sleep(0.2)  # Lets the other runtime's threads stop spinning.
    return duration(statistics.median(time_calls(call, seconds=1)))


def quantised(path: Path, inputs: Inputs) -> Path:
    """The same model in 8 bits, as a DSP likes it."""
    quantization, samples = import_module("onnxruntime.quantization"), iter([inputs])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    logging.disable(logging.WARNING)
    result = path.with_stem(path.stem + "_int8")
    quantization.quantize_static(
        path, result, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return result


def tolerance_for(path: Path, outputs: Sequence[Any]) -> float:
    """That of the coarsest numbers in the model."""
    graph = onnx.load(path, load_external_data=False).graph
    if any(word in node.op_type for node in graph.node for word in ("Quantize", "QLinear", "NBits")):
        return QUANTISED_TOLERANCE
    weights = {helper.tensor_dtype_to_np_dtype(tensor.data_type) for tensor in graph.initializer}
    return max(map(tolerance_of, {*weights, *(output.dtype for output in outputs)}))


def matches(path: Path, inputs: Inputs, outputs: Sequence[Any]) -> bool:
    try:
        expected = open_session(path).run(None, inputs)
    except Exception as error:  # Its errors share no other base.
        raise tw.ModelError(f"ONNX Runtime cannot run the model to check the outputs: {error}") from error
    worst = max(map(relative_error, outputs, expected))
    is_right = worst <= tolerance_for(path, outputs)
    verdict = "match" if is_right else "DO NOT match"
    say(f"The outputs {verdict} ONNX Runtime's: the largest error is {worst:.1e} of the largest value")
    return is_right


def simulate(path: Path, inputs: Inputs) -> bool:
    executable = tw.compile(path, DSP, shapes={name: array.shape for name, array in inputs.items()})
    say("", f"Compiled {path.name} for {DSP}, to run on that DSP under QEMU")
    with tw.rpc.simulate(DSP) as session:
        outputs = tw.load(executable, session.device).run(inputs)
        counters = session.counters()
    if not counters["modelled"]:
        say(f"The simulated DSP executed {counters['packets']:,} packets")
    return matches(path, inputs, outputs)


def demonstrate(path: Path, shapes: Shapes, is_built_in: bool, wants_dsp: bool) -> bool:
    start = time.perf_counter()
    executable = compile_source(path, "cpu", shapes)
    model = tw.load(executable)
    kernels = executable.report["kernels"]
    taken = duration(time.perf_counter() - start)
    say(f"Compiled {path.name} to {counted(len(kernels), 'kernel')} in {taken}")
    for name, shape in concrete_shapes(model.inputs, shapes).items():
        say(f"Input {name}: random data of shape {list(shape)}")
    inputs = random_inputs(model.inputs, shapes)
    is_right = matches(path, inputs, model.run(inputs))

    session = open_session(path, "all", model.threads)
    ours, theirs = median_time(lambda: model.run(inputs)), median_time(lambda: session.run(None, inputs))
    say(f"One run on {counted(model.threads, 'thread')}: Tilewright {ours}, ONNX Runtime {theirs}")

    flops = sum(kernel["calls"] * (kernel["flops"] or 0) for kernel in kernels)
    is_static = all(isinstance(size, int) for spec in model.inputs for size in spec.shape)
    if is_built_in or wants_dsp or (is_static and flops <= QUICK_FLOPS):
        return simulate(quantised(path, inputs) if is_built_in else path, inputs) and is_right
    say("--dsp (for make, ARGS=--dsp) runs it on a simulated DSP too, which may take long")
    return is_right


@click.command()
@click.argument("model", required=False, type=click.Path(path_type=Path))
@shape_option
@click.option("--dsp", is_flag=True, help="Run even a large model on the simulated DSP.")
def main(model: Path | None, shapes: Shapes, dsp: bool) -> None:
    """Compile, check and time MODEL, or a built-in CNN."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "small_cnn.onnx") if model is None else model.expanduser()
        if model is None:
            onnx.save(small_cnn(), path)
        try:
            sys.exit(0 if demonstrate(path, named_shapes(path, shapes), model is None, dsp) else 1)
        except tw.Error as error:
            note(*f"error: {error}".split("\n"))
            sys.exit(1)


if __name__ == "__main__":
    main()
