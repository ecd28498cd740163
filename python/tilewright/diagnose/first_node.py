"""Finds the node of a model that computes something wrong.

The target runs the model with the tensors between its kernels as further outputs. The reference then
computes each of those from the target's own earlier ones. So rounding errors do not pile up, and a fault
shows only where it is.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._measure import random_inputs, relative_error, tolerance_of
from ..compiler import compile
from ..errors import ArgumentError, Error, UnsupportedError
from ..onnx._files import ORDINARY_TYPES, read_model, read_tensor, text
from ..onnx._order import order_nodes, subgraphs, tensors_read
from ..runtime.model import load
from ..target.target import Target
from .differences import Difference, Verification, compare

Arrays = dict[str, Any]

_QUANTISED = ("Quantize", "Dequantize", "QLinear", "QGemm", "NBits")
_QUANTISED_TOLERANCE = 2e-2
"""A few steps of a byte, for floats that come from levels which the same kernel has rounded."""
_ROUNDED = {"fp16": "float16", "bf16": "bfloat16"}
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
        raise ArgumentError(f"verify takes an ONNX model or a tir.Schedule, got {type(source).__name__}")
    for index, node in enumerate(model.graph.node):
        node.name = text(node.name) or f"{text(node.op_type)}_{index}"
    return model


def _with_outputs(model: onnx.ModelProto, tensors: Collection[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    known = {output.name for output in model.graph.output}
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors if name not in known)
    return copy


def _cut(model: onnx.ModelProto, values: Arrays) -> onnx.ModelProto:
    """Each of `values` becomes an input for its readers, and what computed it gives an output."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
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


def _run_reference(name: str, model: onnx.ModelProto, inputs: Arrays) -> list[Any]:
    if name not in ("onnxruntime", "onnx"):
        return list(load(compile(model, name, winograd=False)).run(inputs))
    if find_spec(name) is None:
        raise UnsupportedError(f"the reference {name} is not installed: pip install {name}")
    try:
        if name == "onnx":
            return list(
                map(np.asarray, import_module("onnx.reference").ReferenceEvaluator(model).run(None, inputs))
            )
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = import_module(name)
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        session = runtime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return list(session.run(None, inputs))
    except Exception as error:  # Neither has a base class for its own.
        raise UnsupportedError(f"{name} cannot run the model; choose another reference: {error}") from error


class _Nodes:
    """The nodes that the outputs need, in order, and the kernels that they ended up in."""

    def __init__(self, model: onnx.ModelProto, report: dict[str, Any], inputs: Collection[str]) -> None:
        graph = model.graph
        self.outputs = [text(output.name) for output in graph.output]
        order, used = order_nodes(graph.node, (), self.outputs, lambda n: graph.node[n].name)
        self.producers: dict[str, onnx.NodeProto] = {}
        """Of each tensor that depends on an input, and that a model may give."""
        self._readers = defaultdict(list)
        varying, unfit = set(inputs), self._unfit(model)
        for node in (graph.node[n] for n in order):
            for name in tensors_read(node):
                self._readers[name].append(node)
            if varying.intersection(tensors_read(node)):
                varying.update(node.output)
                self.producers.update(
                    (name, node) for name in node.output if name in used and name not in unfit
                )
        known = {node.name for node in graph.node}
        self.groups: list[tuple[dict[str, Any], list[str]]] = []
        for kernel in report["kernels"]:
            for caller in kernel["callers"] if not kernel["name"].startswith("convert_layout") else ():
                # The nodes of a function are named "call/node".
                names = [
                    n if n in known else next((k for k in known if n.startswith(f"{k}/")), n)
                    for n in caller["nodes"]
                ]
                self.groups.append((kernel, list(dict.fromkeys(names))))

    @staticmethod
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

    def boundaries(self) -> list[str]:
        """The tensors that pass from one kernel to another, so that showing them changes no kernel."""
        places = defaultdict(set)
        for number, (_, names) in enumerate(self.groups):
            for name in names:
                places[name].add(number)
        found = set(self.outputs)
        for tensor, node in self.producers.items():
            own = places[node.name]
            if (own or any(subgraphs(node))) and not any(own & places[r.name] for r in self._readers[tensor]):
                found.add(self._after_folded(tensor, places))
        return [tensor for tensor in self.producers if tensor in found]

    def _after_folded(self, tensor: str, places: Mapping[str, set[int]]) -> str:
        """A node in no kernel, such as a batch normalisation, has become part of the one before it."""
        while len(readers := self._readers[tensor]) == 1 and tensor not in self.outputs:
            reader = readers[0]
            if (
                places[reader.name]
                or reader.op_type == "DequantizeLinear"
                or reader.output[0] not in self.producers
            ):
                break
            tensor = reader.output[0]
        return tensor

    def segment(self, tensor: str, shown: Collection[str]) -> list[str]:
        """The tensors on the way to `tensor` from the `shown` ones before it, and itself."""
        found, pending = {tensor}, [tensor]
        while pending:
            sources = set(tensors_read(self.producers[pending.pop()])) & self.producers.keys()
            pending += (fresh := [name for name in sources if name not in found and name not in shown])
            found.update(fresh)
        return [name for name in self.producers if name in found]

    def kernels_of(self, tensors: list[str]) -> list[tuple[dict[str, Any], list[str]]]:
        """Those of the last tensor come first, and of those the last to run."""
        names = [self.producers[tensor].name for tensor in reversed(tensors)]
        return [group for name in names for group in reversed(self.groups) if name in group[1]]

    def allowance(self, tensor: str, dtype: np.dtype[Any], shown: Collection[str]) -> tuple[float, int]:
        """A tolerance, and a number of steps for integers."""
        segment = self.segment(tensor, shown)
        is_quantised = any(word in self.producers[name].op_type for name in segment for word in _QUANTISED)
        if dtype.kind in "iub":
            return 0, int(is_quantised and dtype.itemsize <= 2)
        types = [
            b["type"].partition("[")[0] for kernel, _ in self.kernels_of(segment) for b in kernel["buffers"]
        ]
        return max(_QUANTISED_TOLERANCE * is_quantised, *map(tolerance_of, [dtype, *types])), 0


def verify_model(
    source: object,
    target: Target,
    place: Any,
    inputs: Any,
    reference: str | None,
    tolerance: float | None,
    seed: int,
    threads: int | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Any,
) -> Verification:
    against = reference or ("onnxruntime" if find_spec("onnxruntime") else "onnx")
    if against not in ("onnxruntime", "onnx"):
        try:
            Target(against)
        except Error:
            raise ArgumentError(
                f"the reference is onnxruntime, onnx or a target such as interp, got {against!r}"
            ) from None
    model = _whole_model(source)
    executable = compile(model, target, progress=progress, **options)
    whole = load(executable, place, threads=threads)
    feed = whole._prepare(inputs) if inputs else random_inputs(whole.inputs, {}, seed)
    nodes = _Nodes(model, executable.report, feed)
    outputs = dict(zip(nodes.outputs, whole.run(feed), strict=True))
    expected = dict(zip(nodes.outputs, _run_reference(against, model, feed), strict=True))
    errors = {name: relative_error(outputs[name], expected[name]) for name in outputs}

    def limits(tensor: str, dtype: np.dtype[Any], shown: Collection[str]) -> tuple[float, int]:
        usual, steps = (
            nodes.allowance(tensor, dtype, shown) if tensor in nodes.producers else (tolerance_of(dtype), 0)
        )
        if dtype == np.float32:
            usual = max(usual, tolerance_of(_ROUNDED.get(str(options.get("precision")).lower())))
        return usual if tolerance is None else tolerance, steps

    def look_at(tensors: list[str]) -> tuple[Arrays, Difference | None]:
        if not tensors:
            return {}, None
        opened = load(
            compile(_with_outputs(model, tensors), target, progress=progress, **options),
            place,
            threads=threads,
        )
        results = dict(zip((spec.name for spec in opened.outputs), opened.run(feed), strict=True))
        values = {name: results[name] for name in tensors}
        wanted = _run_reference(against, _cut(model, values), feed | values)
        differences = (
            compare(name, ours, theirs, *limits(name, theirs.dtype, values))
            for (name, ours), theirs in zip(values.items(), wanted, strict=True)
        )
        return values, next(filter(None, differences), None)

    shown = nodes.boundaries()
    values, difference = look_at(shown)
    note = None
    if difference:
        segment = nodes.segment(difference.tensor, shown)
        if len(segment) > 1:
            closer = look_at([name for name in nodes.producers if name in {*shown, *segment}])[1]
            note = (
                None
                if closer and closer.tensor in segment
                else "the nodes are right one by one, and wrong only together"
            )
            difference = difference if note else closer
    else:
        for name, array in expected.items():
            allowed, steps = limits(name, array.dtype, shown)
            piled_up = relative_error(values[name], array) if name in values else 0
            if difference := compare(name, outputs[name], array, max(allowed, 4 * piled_up), steps):
                note = (
                    "it is wrong only when the tensors before it are not shown, so the fault may lie earlier"
                )
                break
    if not difference:
        return Verification(against, len({*shown, *outputs}), errors)
    if difference.tensor not in nodes.producers:
        return Verification(
            against, len(shown), errors, difference, difference.tensor, note="it is a constant"
        )
    kernel, names = next(
        iter(nodes.kernels_of(nodes.segment(difference.tensor, shown))), ({"name": None}, [])
    )
    node = nodes.producers[difference.tensor].name
    return Verification(against, len(shown), errors, difference, node, kernel["name"], names, note=note)
