"""Products with 4-bit weights that no cache holds, beside ONNX Runtime's MatMulNBits at accuracy level 4."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cases import Case

#: Rows of the weights x columns.
GEMVS = ("int4-2048x2048", "int4-4096x14336")
GROUP = 32
#: A model has so many matrices that together they take at least this.
UNCACHED_BYTES = 256 << 20


def load_gemvs(name: str, folder: Path) -> tuple[Case, int]:
    """One vector times several matrices, and the bytes of their levels and float32 scales."""
    depth, columns = map(int, name.removeprefix("int4-").split("x"))
    random = np.random.default_rng(0)
    each = depth * columns // 2 + depth // GROUP * columns * 4
    count = -(-UNCACHED_BYTES // each)
    nodes, weights = [], []
    for n in range(count):
        levels = np.frombuffer(random.bytes(depth * columns // 2), "uint8").reshape(columns, -1, GROUP // 2)
        scales = random.uniform(0.001, 0.01, columns * depth // GROUP).astype("float32")
        weights += [numpy_helper.from_array(levels, f"w{n}"), numpy_helper.from_array(scales, f"s{n}")]
        sizes: dict[str, Any] = {
            "K": depth,
            "N": columns,
            "bits": 4,
            "block_size": GROUP,
            "accuracy_level": 4,
        }
        nodes.append(
            helper.make_node(
                "MatMulNBits", ["x", f"w{n}", f"s{n}"], [f"y{n}"], domain="com.microsoft", **sizes
            )
        )
    inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, depth])]
    outputs = [
        helper.make_tensor_value_info(f"y{n}", onnx.TensorProto.FLOAT, [1, columns]) for n in range(count)
    ]
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    path = folder / f"{name}.onnx"
    graph = helper.make_graph(nodes, name, inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return Case(name, path, {"x": random.standard_normal((1, depth), np.float32)}), count * each
