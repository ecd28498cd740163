"""Builds small ONNX models, and runs them every way there is."""

import itertools

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tilewright as tw
from tilewright._graph import interpret
from tilewright._onnxruntime import open_session
from tilewright.onnx._importer import import_model

X86_AVX2 = "llvm -mcpu=x86-64-v3"


class Builder:
    """`b.Relu(x)` adds a node and returns its output's name. An array as an input becomes an initializer."""

    def __init__(self, opset=19, seed=0):
        self.opset = opset
        self.rng = np.random.default_rng(seed)
        self.feed = {}
        self.nodes = []
        self._numbers = itertools.count()
        self._inputs = []
        self._initializers = []

    def random(self, *shape, dtype="float32", scale=1.0):
        if dtype == "bool":
            return self.rng.random(shape) < 0.5
        if "int" in dtype:
            return self.rng.integers(0 if dtype[0] == "u" else -50, 50, shape).astype(dtype)
        return np.asarray(self.rng.standard_normal(shape) * scale).astype(dtype)

    def weights(self, *shape):
        """Scaled so that a contraction with them keeps values near 1."""
        terms = max(shape) if len(shape) == 2 else np.prod(shape[1:])
        return self.random(*shape, scale=terms**-0.5)

    def given(self, array, dims=None, name=None):
        """An input that is fed `array`, and is declared with `dims` if they differ from its shape."""
        array = np.asarray(array)
        name = name or f"x{len(self.feed)}"
        self.feed[name] = array
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._inputs.append(helper.make_tensor_value_info(name, code, array.shape if dims is None else dims))
        return name

    def input(self, *shape, dtype="float32", dims=None):
        return self.given(self.random(*shape, dtype=dtype), dims)

    def constant(self, value):
        """A Python float is float32, and a Python int is int64."""
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype("float32" if array.dtype.kind == "f" and array.size else "int64")
        self._initializers.append(numpy_helper.from_array(array, f"c{len(self._initializers)}"))
        return self._initializers[-1].name

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, name=None, **attributes):
            stem = f"{op_type}{next(self._numbers)}"
            results = [f"{stem}:{i}" for i in range(outputs)]
            names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
            self.nodes.append(helper.make_node(op_type, names, results, name or stem, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def graph(self, build, *inputs):
        """A subgraph. `build` takes a name for each (dtype, shape) of `inputs`, and gives the outputs."""
        first, stem = len(self.nodes), f"g{next(self._numbers)}"
        infos = [
            helper.make_tensor_value_info(
                f"{stem}:{n}", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
            for n, (dtype, shape) in enumerate(inputs)
        ]
        outputs = [
            onnx.ValueInfoProto(name=self.Identity(name)) for name in build(*(info.name for info in infos))
        ]
        graph = helper.make_graph(self.nodes[first:], stem, infos, outputs)
        del self.nodes[first:]
        return graph

    def model(self, outputs, functions=()):
        names = [outputs] if isinstance(outputs, str) else outputs
        infos = [onnx.ValueInfoProto(name=name) for name in names]
        graph = helper.make_graph(self.nodes, "test", self._inputs, infos, self._initializers)
        domains = sorted({node.domain for node in self.nodes} - {""})
        opsets = [
            helper.make_opsetid("", self.opset),
            *(helper.make_opsetid(domain, 1) for domain in domains),
        ]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10, functions=functions)


def run_compiled(model, feed, target="cpu"):
    return tw.load(tw.compile(model, target), threads=2).run(feed)


def run_interpreted(model, feed):
    return interpret(import_model(model), list(feed.values()))


def run_onnxruntime(model, feed):
    return open_session(model.SerializeToString(), threads=1).run(None, feed)


def assert_same(actual, expected):
    """Integers agree exactly, and floats to a few roundings of the largest finite element."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted)
            continue
        tolerance = {"bfloat16": 2e-2, "float16": 2e-3, "float32": 1e-5, "float64": 1e-12}[got.dtype.name]
        got, wanted = got.astype("float64"), wanted.astype("float64")
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * largest)


def check_each(model, feeds, target="cpu"):
    """Holds one artifact, and the interpreter, to ONNX Runtime on each of the feeds."""
    loaded = tw.load(tw.compile(model, target), threads=2)
    for feed in feeds:
        expected = run_onnxruntime(model, feed)
        assert_same(run_interpreted(model, feed), expected)
        assert_same(loaded.run(feed), expected)


def check(builder, outputs, target="cpu", **options):
    """Compiles the model, holds it to ONNX Runtime, and returns the report."""
    model = builder.model(outputs)
    executable = tw.compile(model, target, **options)
    assert_same(tw.load(executable, threads=2).run(builder.feed), run_onnxruntime(model, builder.feed))
    return executable.report
