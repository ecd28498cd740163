"""Turns an ONNX model into the compiler's graph, one node at a time."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import onnx

from .._compiler import Graph
from .._graph import Builder, Value
from ..errors import ArgumentError, ExecutionError, ModelError, UnsupportedError
from ._files import NARROW_TYPES, dtype_name, read_model, read_sparse_tensor, read_tensor, text
from ._functions import instantiate, standard_function
from ._inputs import declare_inputs
from ._integer_operators import integer_function
from ._node import Datum, Narrow, Node, check, schema_of
from ._operators import CONVERTERS
from ._order import order_nodes, subgraphs, tensors_read

NEWEST_OPSET = min(29, onnx.defs.onnx_opset_version())
_MAX_DEPTH = 48
_MAX_NODES = 2**20

_Progress = Callable[[str, int, int], object]


def import_model(source: object, shapes: object = None, progress: _Progress = lambda *_: None) -> Graph:
    if isinstance(source, onnx.ModelProto):
        return _Model(source, None, progress).run(shapes)
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"compile takes a path or an onnx.ModelProto, got {type(source).__name__}")
    progress("reading the model", 0, 1)
    return _Model(read_model(source), Path(os.fsdecode(source)), progress).run(shapes)


def model_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Those that no initializer gives a value."""
    graph = model.graph
    given = {
        tensor.name for tensor in (*graph.initializer, *(each.values for each in graph.sparse_initializer))
    }
    return [info for info in graph.input if info.name not in given]


def inline_model(builder: Builder, model: onnx.ModelProto, inputs: Sequence[Value]) -> list[Value]:
    """Adds the model's nodes to another front end's graph, and gives its outputs."""
    importer = _Model(model, None, lambda *_: None)
    importer.builder = builder
    return importer.outputs({text(info.name): x for info, x in zip(model_inputs(model), inputs, strict=True)})


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {_domain(entry.domain): entry.version for entry in imports}
    if not 1 <= opsets.get("", 1) <= NEWEST_OPSET:
        raise UnsupportedError(
            f"the model has opset {opsets['']}, and those from 1 to {NEWEST_OPSET} are supported; "
            "export it again, or convert it with onnx.version_converter"
        )
    return opsets


def _op_name(node: onnx.NodeProto) -> str:
    name = ".".join(filter(None, (_domain(node.domain), text(node.op_type))))
    return name if name.isprintable() else repr(name)


class _Model:
    """What all the graphs and functions of a model share."""

    def __init__(self, model: onnx.ModelProto, path: Path | None, progress: _Progress) -> None:
        check(model.graph.output, "the model has no outputs")
        check(model.opset_import, "the model names no opset")
        self.proto = model
        self.path = path
        self.progress = progress
        self.builder = Builder()
        self.functions = {(_domain(f.domain), text(f.name), text(f.overload)): f for f in model.functions}
        self.nodes_converted = 0
        self._sizes: dict[tuple[str, str, str], int] = {}
        check(self._size(model.graph.node) <= _MAX_NODES, f"the model comes to more than {_MAX_NODES} nodes")

    def _size(self, nodes: Iterable[onnx.NodeProto], depth: int = 0) -> int:
        """With functions expanded. A few dozen that each call the next twice come to billions."""
        total = 0
        for node in nodes if self.functions and depth <= _MAX_DEPTH else ():
            key = _domain(node.domain), text(node.op_type), text(node.overload)
            if key in self.functions and key not in self._sizes:
                self._sizes[key] = 0  # A function that calls itself is refused for its depth.
                self._sizes[key] = self._size(self.functions[key].node, depth + 1)
            total += 1 + self._sizes.get(key, 0) + sum(self._size(g.node, depth + 1) for g in subgraphs(node))
        return total

    def run(self, shapes: object) -> Graph:
        graph, inputs = self.proto.graph, model_inputs(self.proto)
        for info in (*inputs, *graph.output):
            check("\0" not in text(info.name), f"the name {text(info.name)!r} holds a zero byte")
        values = self.outputs(declare_inputs(self.builder, inputs, shapes))
        for output, value in zip(graph.output, values, strict=True):
            self.builder.output(text(output.name), value)
        return self.builder.graph

    def outputs(self, inputs: Mapping[str, Value]) -> list[Value]:
        graph, results = self.proto.graph, []
        scope = _Scope(self, _opsets(self.proto.opset_import), graph)
        scope.values.update(inputs)
        names = [text(output.name) for output in graph.output]
        for output, name, value in zip(graph.output, names, scope.run(graph.node, names), strict=True):
            if type(value) is not Value:
                raise UnsupportedError(f"output {name!r} is not a plain tensor of an ordinary type")
            declared = output.type.tensor_type.elem_type
            if declared and dtype_name(declared) != value.dtype:
                raise ModelError(
                    f"output {name!r} is declared {dtype_name(declared)}, but comes out {value.dtype}"
                )
            results.append(value)
        return results

    def constant(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Value:
        if isinstance(tensor, onnx.SparseTensorProto):
            return self.builder.constant(read_sparse_tensor(tensor, self.path))
        value = self.builder.constant(read_tensor(tensor, self.path))
        return Narrow(value, NARROW_TYPES[tensor.data_type]) if tensor.data_type in NARROW_TYPES else value


class _Scope:
    """One graph, or one call of a function."""

    def __init__(
        self,
        model: _Model,
        opsets: Mapping[str, int],
        graph: onnx.GraphProto | None = None,
        caller: _Scope | None = None,
    ) -> None:
        self.values: dict[str, Datum] = {}
        self.initializers: dict[str, onnx.TensorProto | onnx.SparseTensorProto] = {}
        if graph:
            self.initializers.update((text(tensor.name), tensor) for tensor in graph.initializer)
            self.initializers.update(
                (text(sparse.values.name), sparse) for sparse in graph.sparse_initializer
            )
        self._model = model
        self._opsets = opsets
        self._outer = caller if graph else None  # A function sees only its own inputs.
        self._depth: int = caller._depth + 1 if caller else 0
        self._prefix: str = (
            f"{model.builder.name}/" if caller and not graph else caller._prefix if caller else ""
        )
        self._lost: set[str] = set()  # What unsupported nodes would have computed.
        if self._depth > _MAX_DEPTH:
            raise ModelError(f"graphs and calls of functions are nested more than {_MAX_DEPTH} deep")

    def run(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str]) -> list[Datum]:
        def name_of(index: int) -> str:
            return self._prefix + (text(nodes[index].name) or f"{text(nodes[index].op_type)}_{index}")

        order, used = order_nodes(nodes, self.values.keys() | self.initializers.keys(), outputs, name_of)
        unsupported: dict[tuple[str, str], list[str]] = defaultdict(list)
        for done, index in enumerate(order):
            if done % 64 == 0 and self._depth == 0:
                self._model.progress("importing", done, len(order))
            proto, name = nodes[index], name_of(index)
            for tensor in tensors_read(proto):
                check(self._has(tensor), f"nothing defines {tensor!r}, which is an input of node {name!r}")
            try:
                with self._model.builder.naming(name):
                    self._convert(proto, [text(output) in used for output in proto.output])
            except UnsupportedError as error:
                unsupported[_op_name(proto), str(error)].append(name)
                self._lost.update(map(text, proto.output))
            except (ModelError, ArgumentError, ExecutionError) as error:
                raise ModelError(f"node {name!r} ({_op_name(proto)}): {error}") from None
        if unsupported:
            lines = [
                f"{op}: {why}: {', '.join(map(repr, names))}" for (op, why), names in unsupported.items()
            ]
            if self._depth > 0:
                raise UnsupportedError(f"[{'; '.join(lines)}]")
            raise UnsupportedError("\n  ".join(["the model has nodes that cannot be compiled:", *lines]))
        if self._depth == 0:
            self._model.progress("importing", len(order), len(order))
        for name in outputs:
            check(self._has(name), f"nothing defines {name!r}, which is an output")
        return list(map(self._value, outputs))

    def run_graph(self, graph: onnx.GraphProto, inputs: Sequence[Datum]) -> list[Datum]:
        scope = _Scope(self._model, self._opsets, graph, self)
        names = [text(info.name) for info in graph.input if text(info.name) not in scope.initializers]
        check(len(names) == len(inputs), f"its graph takes {len(names)} inputs, but is given {len(inputs)}")
        scope.values.update(zip(names, inputs, strict=True))
        return scope.run(graph.node, [text(output.name) for output in graph.output])

    def constant(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Value:
        return self._model.constant(tensor)

    def _has(self, name: str) -> bool:
        is_own = name in self.values or name in self.initializers or name in self._lost
        return is_own or (self._outer is not None and self._outer._has(name))

    def _value(self, name: str) -> Datum:
        if name not in self.values:
            if self._outer and name not in self.initializers:
                return self._outer._value(name)
            self.values[name] = self.constant(self.initializers[name])
        return self.values[name]

    def _convert(self, proto: onnx.NodeProto, wanted: list[bool]) -> None:
        self._model.nodes_converted += 1
        check(self._model.nodes_converted <= _MAX_NODES, f"the model comes to more than {_MAX_NODES} nodes")
        domain, outputs = _domain(proto.domain), list(map(text, proto.output))
        converter = CONVERTERS.get(_op_name(proto)) if "." not in text(proto.op_type) else None
        function = self._model.functions.get((domain, text(proto.op_type), text(proto.overload)))
        function, schema = function or integer_function(proto), None
        if function is None:
            schema = schema_of(
                domain, text(proto.op_type), self._opsets.get(domain, 0), converter is not None
            )
            schema.check_node(proto)
        if self._lost.intersection(tensors_read(proto)):
            self._lost.update(outputs)
            return

        inputs = [self._value(text(name)) if name else None for name in proto.input]
        if schema:
            schema.check_inputs(inputs)
            if converter:
                node = Node(self._model.builder, proto, schema, inputs, wanted, self)
                self.values.update(zip(outputs, node.convert(converter), strict=False))
                return
            function = standard_function(schema.standard, schema.opset, proto, inputs)
        assert function is not None
        self._call(function, proto, inputs, wanted)

    def _call(
        self,
        function: onnx.FunctionProto,
        call: onnx.NodeProto,
        inputs: Sequence[Datum | None],
        wanted: list[bool],
    ) -> None:
        fits = len(inputs) <= len(function.input) and len(wanted) <= len(function.output)
        check(fits, f"the function has {len(function.input)} inputs and {len(function.output)} outputs")
        scope = _Scope(self._model, {**self._opsets, **_opsets(function.opset_import)}, caller=self)
        scope.values.update(
            (text(name), x) for name, x in zip(function.input, inputs, strict=False) if x is not None
        )
        positions = [position for position, is_wanted in enumerate(wanted) if is_wanted]
        results = scope.run(instantiate(function, call), [text(function.output[n]) for n in positions])
        self.values.update(zip((text(call.output[n]) for n in positions), results, strict=True))
