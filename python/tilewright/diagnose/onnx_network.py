"""An ONNX model, opened and cut for `verify`."""

from __future__ import annotations

import os
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..errors import ArgumentError, Error, UnsupportedError
from ..onnx._files import ORDINARY_TYPES, read_model, read_tensor, text
from ..onnx._order import order_nodes, subgraphs, tensors_read
from ..target.target import Target
from .networks import Arrays, Network, Node

_PEERS = ("onnxruntime", "onnx")
_MOST_BYTES = 2**31 - 2**24


def _whole_model(source: object) -> onnx.ModelProto:
    """A copy that holds its weights, and in which each node has the name that the compiler would give it."""
    model = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        model.CopyFrom(source)
    elif isinstance(source, str | os.PathLike):
        model = read_model(source)
        outside = [t for t in model.graph.initializer if t.data_location == onnx.TensorProto.EXTERNAL]
        total = 0
        for tensor in outside:
            array = read_tensor(tensor, Path(os.fsdecode(source)))
            if (total := total + array.nbytes) > _MOST_BYTES:
                raise UnsupportedError("verify takes a model of less than 2 GiB; export fewer of its layers")
            array = array.astype(helper.tensor_dtype_to_np_dtype(tensor.data_type), copy=False)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    else:
        raise ArgumentError(f"verify takes a model, a module or a schedule, got {type(source).__name__}")
    for index, node in enumerate(model.graph.node):
        node.name = text(node.name) or f"{text(node.op_type)}_{index}"
    return model


def _unfit(model: onnx.ModelProto) -> set[str]:
    try:
        infos = onnx.shape_inference.infer_shapes(model).graph.value_info
    except onnx.shape_inference.InferenceError:
        return set()
    return {
        i.name
        for i in infos
        if i.type.WhichOneof("value") and i.type.tensor_type.elem_type not in ORDINARY_TYPES
    }


class OnnxNetwork(Network):
    def __init__(self, source: object) -> None:
        self._model = _whole_model(source)
        graph = self._model.graph
        self.outputs = [text(output.name) for output in graph.output]
        order, used = order_nodes(graph.node, (), self.outputs, lambda n: graph.node[n].name)
        self.nodes = [
            Node(node.name, node.op_type, list(tensors_read(node)), list(node.output), any(subgraphs(node)))
            for node in (graph.node[n] for n in order)
        ]
        self._names = dict.fromkeys(node.name for node in graph.node)
        unused = {name for node in self.nodes for name in node.writes if name not in used}
        self.hidden = unused | _unfit(self._model)

    def node_named(self, label: str) -> str:
        """The nodes of a function are named "call/node"."""
        if label in self._names:
            return label
        return next((name for name in self._names if label.startswith(f"{name}/")), label)

    def showing(self, tensors: Collection[str]) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self._model)
        copy.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in tensors if name not in self.outputs
        )
        return copy

    def cut(self, values: Arrays) -> onnx.ModelProto:
        copy = onnx.ModelProto()
        copy.CopyFrom(self._model)
        graph = copy.graph
        for node in graph.node:
            node.output[:] = [f"{name} (expected)" if name in values else name for name in node.output]
        del graph.output[:], graph.value_info[:]
        for name, array in values.items():
            graph.output.append(onnx.ValueInfoProto(name=f"{name} (expected)"))
            graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            )
        return copy

    def choose_reference(self, given: str | None) -> str:
        name = given or ("onnxruntime" if find_spec("onnxruntime") else "onnx")
        if name not in _PEERS:
            try:
                Target(name)
            except Error:
                raise ArgumentError(
                    f"the reference is onnxruntime, onnx or a target such as interp, got {name!r}"
                ) from None
        return name

    def run_reference(self, name: str, source: Any, inputs: Arrays) -> list[Any]:
        if name not in _PEERS:
            return super().run_reference(name, source, inputs)
        if find_spec(name) is None:
            raise UnsupportedError(f"the reference {name} is not installed: pip install {name}")
        try:
            if name == "onnx":
                return list(
                    map(
                        np.asarray,
                        import_module("onnx.reference").ReferenceEvaluator(source).run(None, inputs),
                    )
                )
            from .._onnxruntime import open_session

            return list(open_session(source.SerializeToString()).run(None, inputs))
        except Exception as error:  # Neither has a base class for its own.
            raise UnsupportedError(
                f"{name} cannot run the model; choose another reference: {error}"
            ) from error
