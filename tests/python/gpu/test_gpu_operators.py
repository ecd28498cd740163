"""The shared suite of operators, and products that are large enough to reach each of the GPUs' rules."""

import numpy as np
import pytest
from gpus import CUDA, VULKAN, shared_out
from onnx_models import Builder, assert_same, run_interpreted, run_onnxruntime
from test_operators import CASES, KNOWN_ANSWERS, loosen

import tilewright as tw


@shared_out(CASES, and_cuda=True)
def test_operator(name, gpu, unoptimise_oclgrind):
    if name.startswith("Pad "):
        unoptimise_oclgrind()
    build, opset = CASES[name]
    b = Builder(opset)
    model = b.model(build(b))
    assert_same(gpu.load(model).run(b.feed), run_interpreted(model, b.feed))


@shared_out(sorted(CASES)[1::5])
def test_operator_with_symbolic_shapes_and_no_constants(name, gpu):
    build, opset = CASES[name]
    b = Builder(opset)
    model = b.model(build(b))
    reference = run_interpreted(model, b.feed)
    loosen(model, b.feed)
    assert_same(gpu.load(model).run(b.feed), reference)


@shared_out(KNOWN_ANSWERS)
def test_known_answer(name, gpu):
    opset, build, answer = KNOWN_ANSWERS[name]
    b = Builder(opset)
    np.testing.assert_array_equal(gpu.load(b.model(build(b))).run(b.feed)[0], answer, strict=True)


def test_a_negative_index_that_is_widened_on_vulkan():
    b = Builder()
    model = b.model(b.Trilu(b.input(2, 5, 19)))
    assert_same(VULKAN.load(model).run(b.feed), [np.triu(b.feed["x0"])])


def int4_product(b, depth, columns):
    levels = b.rng.integers(0, 256, (columns, depth // 32, 16), "uint8")
    attributes = {"K": depth, "N": columns, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    return b.MatMulNBits(b.input(1, depth), levels, b.random(columns * depth // 32), **attributes)


# Each has a step that its rule takes.
RULES = {
    "gemv": (lambda b: b.Relu(b.MatMul(b.input(1, 1056), b.weights(1056, 7))), "cache_read"),
    "gemv of halves": (
        lambda b: b.MatMul(b.input(3, 520, dtype="float16"), b.weights(520, 5).astype("float16")),
        "cache_read",
    ),
    "gemv of int4": (lambda b: int4_product(b, 1088, 6), "cache_read"),
    "gemv of an input": (lambda b: b.MatMul(b.input(9, 260), b.input(260)), "cache_read"),
    "matmul": (lambda b: b.Add(b.MatMul(b.input(37, 24), b.weights(24, 68)), b.random(68)), "pad_einsum"),
    "odd batched matmul": (lambda b: b.MatMul(b.input(2, 19, 13), b.input(2, 13, 21)), "pad_einsum"),
    "deep matmul": (lambda b: b.Relu(b.MatMul(b.input(7, 1031), b.weights(1031, 12))), "pad_einsum"),
    "matmul of symbolic rows": (
        lambda b: b.MatMul(b.input(2, 19, 16, dims=["n", "s", 16]), b.weights(16, 40)),
        "pad_einsum",
    ),
    "convolution": (
        lambda b: b.Relu(b.Conv(b.input(2, 8, 7, 5), b.weights(12, 8, 3, 3), pads=[1] * 4)),
        "pad_einsum",
    ),
    "grouped convolution": (
        lambda b: b.Conv(b.Conv(b.input(1, 3, 9, 9), b.weights(16, 3, 1, 1)), b.weights(8, 8, 2, 2), group=2),
        "pad_einsum",
    ),
    "softmax": (lambda b: b.Softmax(b.input(5, 300)), "threadIdx.x"),
    "long sum": (lambda b: b.ReduceSum(b.given(np.abs(b.random(40009)))), "rfactor"),
}


@shared_out([*RULES, *reversed(RULES)][:-1])
def test_rule(name, gpu):
    build, step = RULES[name]
    b = Builder()
    model = b.model(build(b))
    executable = tw.compile(model, gpu.target)
    assert_same(tw.load(executable, gpu.device).run(b.feed), run_onnxruntime(model, b.feed))
    assert any(step in kernel["schedule"] for kernel in executable.report["kernels"])
    assert [note for kernel in executable.report["kernels"] for note in kernel["notes"]] == []


@pytest.mark.parametrize("name", RULES)
def test_rule_for_cuda(name):
    b = Builder()
    model = b.model(RULES[name][0](b))
    assert_same(CUDA.load(model).run(b.feed), run_onnxruntime(model, b.feed))


@shared_out([2**32 + 1, -(2**40)])
def test_an_index_past_32_bits_is_reported_whole(name, gpu):
    b = Builder()
    model = gpu.load(b.model(b.Gather(b.input(5, 3), b.given([1, name]))))
    with pytest.raises(tw.Error, match=str(name)):
        model.run(b.feed)
