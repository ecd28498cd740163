"""`precision=`, which rounds the operands of float32 products."""

import numpy as np
import pytest
from onnx_models import Builder, run_onnxruntime

import tilewright as tw
from tilewright._measure import relative_error


def network(b):
    x = b.Relu(b.Conv(b.input(1, 3, 8, 8), b.weights(8, 3, 3, 3), b.random(8), pads=[1] * 4))
    x = b.MaxPool(b.Add(b.Conv(x, b.weights(8, 8, 1, 1)), x), kernel_shape=[2, 2], strides=[2, 2])
    tokens = b.Reshape(x, [8, 16])
    # In 16 bits this mask would be 0 times infinity.
    mask = b.Mul(b.given(np.float32(np.arange(8) > 5)), float(np.finfo("float32").min))
    weights = b.Softmax(b.Add(b.MatMul(tokens, b.weights(16, 8)), mask))
    return b.model([b.MatMul(weights, b.weights(8, 5)), tokens])


@pytest.mark.parametrize("target", ["cpu", "interp", "cuda -arch=sm_90 -interpret=1"])
@pytest.mark.parametrize(("precision", "unit"), [("fp16", 2**-11), ("BFloat16", 2**-8)])
def test_a_model_keeps_its_types_and_moves_by_a_few_roundings(target, precision, unit):
    b = Builder()
    model = network(b)
    outputs = tw.load(tw.compile(model, target, precision=precision)).run(b.feed)
    for actual, expected in zip(outputs, run_onnxruntime(model, b.feed), strict=True):
        assert unit / 16 < relative_error(actual, expected) < 8 * unit


def test_weights_halve_and_sums_stay_in_float32():
    b = Builder()
    model = b.model(b.MatMul(b.given(np.ones((8, 4096), "float32")), np.ones((4096, 64), "float32")))
    plain, narrow = (tw.compile(model, precision=precision) for precision in ("fp32", "fp16"))
    assert 2 * narrow.report["weight_bytes"] == plain.report["weight_bytes"]
    assert (tw.load(narrow).run(b.feed)[0] == 4096).all()  # A sum in float16 would stop at 2048.


@pytest.mark.parametrize("precision", ["fp8", 16, None])
def test_another_precision_is_refused(precision):
    with pytest.raises(tw.Error, match="precision is fp16, bf16 or fp32"):
        tw.compile(network(Builder()), precision=precision)
