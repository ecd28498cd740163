"""The benchmark's models, with their inputs and their amounts of work."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import models
from tilewright._onnxruntime import onnxruntime
from tilewright._quantize import calibrated_bits
from tilewright.onnx._calibration import calibrate
from tilewright.target import Target

#: M x K x N: an M x K input times constant K x N weights.
GEMMS = ("gemm-1024x1024x1024", "gemm-128x384x1536", "gemm-511x513x257")

#: As `quantize="int8"` calibrates them for this machine.
CALIBRATED = ("resnet50-calibrated", "minilm-calibrated")


@dataclass
class Case:
    name: str
    path: Path
    inputs: dict[str, NDArray[Any]]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in self.inputs.items()}

    def session(self, threads: int, optimised: bool = True, exact: bool = False) -> Any:
        """ONNX Runtime with all its optimisations, or with none.

        Unless `exact`, its sums of products of bytes saturate on an x86-64 CPU that has no VNNI.
        """
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
        levels = onnxruntime.GraphOptimizationLevel
        options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimised else levels.ORT_DISABLE_ALL
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])

    def openvino(self, threads: int) -> Callable[[], list[NDArray[Any]]]:
        """A call of OpenVINO, set up for latency, in float32."""
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It would report this use.
        import openvino

        core = openvino.Core()
        model = core.read_model(self.path)
        model.reshape({name: list(shape) for name, shape in self.shapes.items()})
        settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
        request = core.compile_model(
            model, "CPU", settings | {"INFERENCE_NUM_THREADS": threads}
        ).create_infer_request()
        return lambda: list(request.infer(self.inputs, share_inputs=True, share_outputs=True).values())

    def weight_bytes(self) -> int:
        return sum(numpy_helper.to_array(tensor).nbytes for tensor in onnx.load(self.path).graph.initializer)

    def flops(self) -> int:
        """Of the convolutions and matrix products as the model states them, whatever algorithm runs them."""
        model = onnx.load(self.path)
        nodes = [node for node in model.graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]
        names = list(dict.fromkeys(name for node in nodes for name in (*node.input[:2], node.output[0])))
        del model.graph.output[:]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        values = dict(zip(names, session.run(names, self.inputs), strict=True))

        total = 0
        for node in nodes:
            left, right, result = (values[name] for name in (*node.input[:2], node.output[0]))
            if node.op_type == "Conv":
                terms = right[0].size
            else:
                terms = left.size // len(result) if node.op_type == "Gemm" else left.shape[-1]
            total += 2 * result.size * terms
        return total


def one_node(name: str, folder: Path, op: str, x: NDArray[Any], w: NDArray[Any], **attributes: Any) -> Case:
    graph = helper.make_graph(
        [helper.make_node(op, ["x", "w"], ["y"], **attributes)],
        name,
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None] * x.ndim)],
        [numpy_helper.from_array(w, "w")],
    )
    path = folder / f"{name}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return Case(name, path, {"x": x})


def sentences(batch: int, length: int) -> dict[str, NDArray[Any]]:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def load_case(name: str, folder: Path) -> Case:
    """`name` is a model's, a GEMM's or "tiny". Generated models are written to `folder`."""
    random = np.random.default_rng(0)

    def normal(*shape: int) -> NDArray[Any]:
        return random.standard_normal(shape, np.float32)

    if name == "tiny":
        return one_node(name, folder, "Add", normal(1, 8), normal(8))
    if name in GEMMS:
        m, k, n = map(int, name.removeprefix("gemm-").split("x"))
        return one_node(name, folder, "MatMul", normal(m, k), normal(k, n))
    if name in CALIBRATED:
        source, path = load_case(name.partition("-")[0], folder), folder / f"{name}.onnx"
        if not path.exists():
            onnx.save(calibrate(source.path, source.inputs, calibrated_bits("int8", Target("cpu")))[0], path)
        return Case(name, path, source.inputs)
    if name.startswith("minilm"):
        return Case(name, models.fetch(name), sentences(1, 128))
    if name == "distilgpt2":
        past = {f"past_{n}": normal(1, 12, 37, 64) for n in range(12)}
        return Case(name, models.fetch(name), {"input_ids": random.integers(0, 50000, (1, 1)), **past})
    if name == "whisper-encoder":
        return Case(name, models.fetch(name), {"input": normal(1, 80, 3000)})
    return Case(name, models.fetch(name), {"input": normal(1, 3, 224, 224)})
