"""Kernels whose stages run on a strip of rows at a time."""

import pytest
from onnx_models import X86_AVX2, Builder, check

#: Its second cache has 256 KiB on any host, so small tensors are too large for it.
TARGET = X86_AVX2


def kernels(b, output, target=TARGET):
    found = check(b, output, target)["kernels"]
    assert not [note for kernel in found for note in kernel["notes"] if "refused" in note]
    return found


def in_strips(found):
    """The operators of each such kernel's nodes."""
    return [
        [node.rstrip("0123456789") for node in kernel["nodes"]]
        for kernel in found
        if "strip" in kernel["choices"]
    ]


def separable(b, channels, height, width, stride=1, batch=1, dims=None):
    x = b.Conv(b.input(batch, 3, height, width, dims=dims), b.weights(channels, 3, 3, 3), strides=[1, 3])
    taps, bias = b.weights(channels, 1, 3, 3), b.random(channels)
    filtered = b.Relu(b.Conv(x, taps, bias, pads=[1] * 4, strides=[stride] * 2, group=channels))
    mixed = b.Conv(filtered, b.weights(channels, channels, 1, 1))
    return filtered, b.MaxPool(b.Add(mixed, x) if stride == 1 else mixed, kernel_shape=[2, 2], strides=[3, 3])


@pytest.mark.parametrize(
    "sizes",
    [(32, 34, 96), (40, 41, 87), (48, 67, 150, 2), (32, 14, 90, 1, 3), (32, 34, 96, 1, 2, ["n", 3, 34, 96])],
)
def test_a_depthwise_convolution_and_a_pointwise_one_share_a_kernel(sizes):
    b = Builder()
    (chain,) = in_strips(kernels(b, separable(b, *sizes)[1]))
    assert chain[:3] == ["Conv", "Relu", "Conv"]


def test_a_pool_does_too_with_tiles_as_high_as_its_strips():
    b = Builder()
    pooled = b.AveragePool(b.input(3, 24, 36, 85), kernel_shape=[3, 3], pads=[1] * 4)
    found = kernels(b, b.Conv(b.Relu(pooled), b.weights(32, 24, 1, 1)), "llvm -mcpu=x86-64-v2")
    assert in_strips(found) == [["AveragePool", "Relu", "Conv"]]


def test_they_stay_apart_if_what_they_pass_is_small_or_has_another_reader():
    b = Builder()
    assert not in_strips(kernels(b, separable(b, 32, 12, 30)[1]))
    b = Builder()
    assert not in_strips(kernels(b, list(separable(b, 32, 34, 96))))


@pytest.mark.parametrize("rows", [(768,), (5, 197), (1, 1009)])
def test_a_norm_and_its_residual_join_the_product_before_them(rows):
    b = Builder()
    product = b.Add(b.MatMul(b.input(*rows, 37), b.weights(37, 72)), b.input(*rows, 72))
    found = kernels(b, b.LayerNormalization(product, b.random(72), b.random(72)))
    assert in_strips(found) == [["MatMul", "Add", "LayerNormalization"]] and len(found) == 1


def test_a_norm_of_columns_or_after_large_weights_stays_apart():
    b = Builder()
    assert not in_strips(kernels(b, b.Softmax(b.MatMul(b.input(768, 37), b.weights(37, 72)), axis=0)))
    b = Builder()
    assert not in_strips(kernels(b, b.Softmax(b.MatMul(b.input(768, 600), b.weights(600, 72)))))


@pytest.mark.parametrize("between", [[], ["Relu"]])
def test_two_products_share_a_kernel(between):
    b = Builder()
    hidden = b.MatMul(b.input(700, 24), b.weights(24, 90))
    for operator in between:
        hidden = getattr(b, operator)(hidden)
    assert in_strips(kernels(b, b.MatMul(hidden, b.weights(90, 21)))) == [["MatMul", *between, "MatMul"]]


@pytest.mark.parametrize(("height", "width"), [(48, 40), (61, 23), (9, 401)])
def test_winograds_steps_pass_strips(height, width):
    b = Builder()
    found = kernels(b, b.Conv(b.input(1, 24, height, width), b.weights(32, 24, 3, 3), pads=[1] * 4))
    assert [kernel["name"][:8] for kernel in found if "strip" in kernel["choices"]] == ["winograd"]


def test_a_product_of_one_term_stays_apart():
    b = Builder()
    assert not in_strips(kernels(b, b.Softmax(b.MatMul(b.input(768, 1), b.weights(1, 72)))))


def test_a_reduction_may_have_no_input():
    b = Builder()
    kernels(b, b.Softmax(b.ConstantOfShape(b.Shape(b.input(5, 3, dims=["n", 3])))))


def test_a_convolution_to_one_channel_stays_direct():
    b = Builder()
    found = kernels(
        b, b.Conv(b.input(1, 32, 21, 78), b.weights(1, 32, 3, 3), pads=[1] * 4), "llvm -mcpu=x86-64-v2"
    )
    assert not [kernel for kernel in found if "winograd" in kernel["name"]]
