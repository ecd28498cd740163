"""Attention in one kernel, against ONNX Runtime's separate operators and against numpy."""

import platform

import numpy as np
import pytest
from onnx_models import X86_AVX2, Builder, assert_same, check

import tilewright as tw
from tilewright import relax, tir

TARGETS = ["cpu", X86_AVX2] if platform.machine() == "x86_64" else ["cpu"]


def is_fused(report):
    names = " ".join(kernel["name"] for kernel in report["kernels"])
    return "attention" in names and "softmax" not in names


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_heads_are_read_and_written_in_place(target, is_symbolic):
    b = Builder()

    def heads(length, width, name, order):
        x = b.input(2, length, 3, width, dims=["n", name, 3, width] if is_symbolic else None)
        return b.Transpose(x, perm=order)

    q, k, v = (
        heads(37, 12, "rows", [0, 2, 1, 3]),
        heads(301, 12, "keys", [0, 2, 3, 1]),
        heads(301, 21, "keys", [0, 2, 1, 3]),
    )
    mask = np.zeros((2, 1, 1, 301), "float32")
    mask[0, ..., :290], mask[1, ..., 5:] = -np.inf, np.finfo("float32").min
    scores = b.Add(b.Div(b.MatMul(q, k), 0.3), b.given(mask, ["n", 1, 1, "keys"] if is_symbolic else None))
    report = check(b, b.Transpose(b.MatMul(b.Softmax(scores), v), perm=[0, 2, 1, 3]), target)
    assert is_fused(report) and len(report["kernels"]) == 1


@pytest.mark.parametrize("clears_nans", [False, True])
def test_a_mask_for_each_row_and_rows_that_see_nothing(clears_nans):
    b = Builder()
    seen = b.random(19, 23, dtype="bool")
    seen[4] = False
    scores = b.Add(b.MatMul(b.input(2, 19, 8), b.input(2, 8, 23)), b.random(2, 19, 23))
    weights = b.Softmax(b.Where(b.given(seen), b.Tanh(scores), -np.inf))
    if clears_nans:
        weights = b.Where(b.IsNaN(weights), 0.0, weights)
    assert is_fused(check(b, b.MatMul(weights, b.Transpose(b.input(2, 16, 23), perm=[0, 2, 1]))))


def test_rows_that_a_condition_blanks():
    b = Builder()
    weights = b.Softmax(b.MatMul(b.input(2, 19, 8), b.input(2, 8, 23)))
    weights = b.Where(b.input(19, 1, dtype="bool"), 0.0, weights)
    assert is_fused(check(b, b.MatMul(weights, b.input(2, 23, 5))))


def test_weights_that_are_needed_elsewhere_stay_in_memory():
    b = Builder()
    weights = b.Softmax(b.MatMul(b.input(5, 8), b.input(8, 7)))
    columns = b.Softmax(b.MatMul(b.input(5, 8), b.input(8, 7)), axis=0)
    report = check(b, [weights, b.MatMul(weights, b.input(7, 4)), b.MatMul(columns, b.input(7, 4))])
    assert not any("attention" in kernel["name"] for kernel in report["kernels"])


@pytest.mark.parametrize(
    ("target", "mask"), [("cpu", "BottomRight"), ("cpu", "TopLeft"), ("c", "BottomRight")]
)
def test_causal_heads_that_share_their_keys(target, mask):
    rows, keys = tir.SizeVar("rows", "int64"), tir.SizeVar("keys", "int64")
    shapes = {"q": (1, rows, 6, 8), "k": (1, keys, 2, 8), "v": (1, keys, 2, 8), "bias": (6, 1, keys)}
    inputs = [relax.Var(name, relax.TensorStructInfo(shape, "float32")) for name, shape in shapes.items()]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        builder.emit_func_output(relax.op.nn.attention(*inputs, causal_mask=mask))
    executable = tw.compile(builder.get(), target)
    assert is_fused(executable.report) == (target == "cpu")

    model, b = tw.load(executable, threads=2), Builder()
    for m, n in [(1, 1), (1, 200), (45, 45), (30, 170)]:
        q, k, v, bias = b.random(1, m, 6, 8), b.random(1, n, 2, 8), b.random(1, n, 2, 8), b.random(6, 1, n)
        scores = np.einsum("bihd,bjhd->bhij", np.float64(q), k.repeat(3, 2)) / 8**0.5 + bias
        weights = np.exp(scores) * np.tri(m, n, 0 if mask == "TopLeft" else n - m)
        expected = np.einsum("bhij,bjhd->bihd", weights / weights.sum(-1, keepdims=True), v.repeat(3, 2))
        assert_same(model.run({"q": q, "k": k, "v": v, "bias": bias}), [np.float32(expected)])


@pytest.mark.parametrize(("dims", "target"), [(None, "cpu"), (["n", "length", 24], "cpu"), (None, "c")])
def test_queries_keys_and_values_are_one_product(dims, target):
    b = Builder()
    x = b.input(2, 9, 24, dims=dims)

    def heads(y, order):
        return b.Transpose(b.Reshape(y, [0, 0, 2, -1]), perm=order)

    q = b.Mul(heads(b.Add(b.MatMul(x, b.weights(24, 16)), b.random(16)), [0, 2, 1, 3]), 0.4)
    k = heads(b.MatMul(x, b.weights(24, 16)), [0, 2, 3, 1])
    v = heads(b.Add(b.random(1, 1, 10), b.MatMul(x, b.weights(24, 10))), [0, 2, 1, 3])
    report = check(b, b.MatMul(b.Softmax(b.MatMul(q, k)), v), target)
    assert sum(kernel["calls"] for kernel in report["kernels"]) == (2 if target == "cpu" else 4)
