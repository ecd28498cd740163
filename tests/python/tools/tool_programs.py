"""Models and kernels for the tests of the tools."""

import time

import numpy as np
from onnx_models import Builder

from tilewright import te, tir

HOSTILE = "</script><b>"


def network(batch=1):
    """Two convolutions, with a pooling between them and a change of layout after."""
    b = Builder()
    x = b.Conv(
        b.input(1, 3, 37, 37, dims=[batch, 3, 37, 37]), b.weights(32, 3, 3, 3), strides=[2, 2], name="first"
    )
    x = b.MaxPool(b.Mul(b.Relu(x, name="relu"), 3.25, name="scale"), kernel_shape=[2, 2], name=HOSTILE)
    return b.model(b.Conv(x, b.weights(32, 32, 1, 1), name="last")), b.feed


def product(rows=13, dims=None):
    b = Builder()
    return b.model(b.Relu(b.MatMul(b.input(rows, 70, dims=dims), b.weights(70, 50), name="product"))), b.feed


def byte_product():
    b = Builder()
    x = b.DequantizeLinear(b.input(8, 64, dtype="uint8"), 0.1, np.uint8(3))
    weights = b.DequantizeLinear(b.random(64, 64, dtype="int8"), 0.01, np.int8(0))
    return b.model(
        b.QuantizeLinear(b.MatMul(x, weights, name="product"), 0.2, np.uint8(128), name="round")
    ), b.feed


def matmul(rows=12, columns=48, depth=20):
    a, b = te.placeholder((rows, depth), name="a"), te.placeholder((depth, columns), name="b")
    k = te.reduce_axis((0, depth), "k")
    return te.create_prim_func(
        [a, b, te.compute((rows, columns), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), "c")]
    )


def doubling(shape=(4, 8)):
    x = te.placeholder(shape, name="x")
    return te.create_prim_func([x, te.compute(shape, lambda *i: x[i] * 2, "y")])


def doubling_intrinsic(name, factor=2, call=None):
    """Says that it doubles eight floats. It multiplies them by `factor`, after a `call` of the C library."""
    x, y = (tir.decl_buffer((8,), name=side, offset_factor=1) for side in "xy")
    steps = [tir.Evaluate(tir.call_extern("int32", call))] if call else []
    steps += [tir.BufferStore(y, x[i] * factor, [i]) for i in range(8)]
    tir.TensorIntrin.register(name, doubling((8,)), tir.PrimFunc([x, y], tir.SeqStmt(steps)), override=True)
    return name


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)
