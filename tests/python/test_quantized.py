"""Quantised models against ONNX Runtime, or against numpy where that is exact."""

import itertools
import platform

import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx_models import X86_AVX2, Builder, assert_same, check, run_compiled, run_onnxruntime

import tilewright as tw

WITHOUT_VNNI = [X86_AVX2, "llvm -mcpu=x86-64-v2"] if platform.machine() == "x86_64" else []
TARGETS = ["cpu", "c", *WITHOUT_VNNI, *["llvm -mcpu=x86-64"] * bool(WITHOUT_VNNI)]
BYTE_PAIRS = pytest.mark.parametrize(
    "types", list(itertools.product(["uint8", "int8"], repeat=2)), ids="-".join
)


def levels(b, dtype, *shape):
    """Over the whole range, in which pairs of products overflow 16 bits."""
    return np.asarray(b.rng.integers(0, 256, shape)).astype(dtype)


def scales(b, *shape):
    return np.asarray(b.rng.uniform(0.005, 0.02, shape), "float32")


def dequantized(b, dtype, *shape, axis=None, is_input=False):
    q, each = levels(b, dtype, *shape), () if axis is None else (shape[axis],)
    zero = np.zeros(each, dtype) if dtype == "int8" else levels(b, dtype, *each)
    return b.DequantizeLinear(b.given(q) if is_input else q, scales(b, *each), zero, axis=axis or 0)


def kernel_names(report):
    return " ".join(kernel["name"] for kernel in report["kernels"])


@BYTE_PAIRS
def test_integer_products_are_exact(types):
    b = Builder()
    x, w = levels(b, types[0], 2, 13, 67), levels(b, types[1], 67, 37)
    x_zero, w_zero = levels(b, types[0], 2, 13, 1), levels(b, types[1], 37)
    given = b.given(x, ["n", "m", 67])
    model = b.model([b.MatMulInteger(given, w), b.MatMulInteger(given, b.given(w), b.given(x_zero), w_zero)])
    x, w = x.astype("int32"), w.astype("int32")
    for target in TARGETS:
        assert_same(run_compiled(model, b.feed, target), [x @ w, (x - x_zero) @ (w - w_zero)])


@BYTE_PAIRS
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (8, 2), (1, 20)])
def test_integer_convolutions_pad_with_the_zero_point(types, channels, groups):
    b, real = Builder(), Builder()
    x, w = levels(b, types[0], 2, channels * groups, 7, 9), levels(b, types[1], 20, channels, 3, 2)
    x_zero, centre = levels(b, types[0]), np.asarray(0 if types[1] == "int8" else 128, types[1])
    window = {"pads": [1, 2, 0, 1], "strides": [2, 1], "group": groups}
    outputs, expected = [], []
    for w_zero in (centre, levels(b, types[1], 20)):
        outputs.append(b.ConvInteger(b.given(x), w, b.given(x_zero), w_zero, **window))
        centred = np.float32(w) - w_zero.reshape(-1, 1, 1, 1)
        expected.append(real.Cast(real.Conv(np.float32(x) - x_zero, centred, **window), to=TensorProto.INT32))
    for target in ("cpu", *WITHOUT_VNNI):
        assert_same(run_compiled(b.model(outputs), b.feed, target), run_onnxruntime(real.model(expected), {}))


@BYTE_PAIRS
@pytest.mark.parametrize("target", WITHOUT_VNNI)
@pytest.mark.parametrize("are_extreme", [False, True])
def test_winograds_method_is_exact_on_bytes(types, target, are_extreme):
    b = Builder()
    x, w = levels(b, types[0], 2, 63, 19, 22), levels(b, types[1], 40, 63, 3, 3)
    if are_extreme:
        x, w = (np.where(v % 2, np.iinfo(v.dtype).min, np.iinfo(v.dtype).max).astype(v.dtype) for v in (x, w))
    x_zero, w_zero = levels(b, types[0]), levels(b, types[1], 40)
    model = b.model(b.ConvInteger(b.given(x), w, x_zero, w_zero, pads=[1, 2, 0, 1]))
    padded = np.pad(np.int64(x) - x_zero, [(0, 0), (0, 0), (1, 0), (2, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected = np.tensordot(windows, np.int64(w) - w_zero.reshape(-1, 1, 1, 1), [(1, 4, 5), (1, 2, 3)])
    for winograd in (True, False):
        executable = tw.compile(model, target, winograd=winograd)
        assert ("winograd" in kernel_names(executable.report)) == winograd
        np.testing.assert_array_equal(tw.load(executable).run(b.feed)[0], np.moveaxis(expected, -1, 1))


@pytest.mark.parametrize("target", WITHOUT_VNNI)
@pytest.mark.parametrize("weight", [-128, 127, 51])
def test_winograds_tile_is_small_enough_for_the_largest_sums(target, weight):
    b = Builder()
    x, w = np.full((1, 286, 24, 24), 255, "uint8"), np.full((64, 286, 3, 3), weight, "int8")
    executable = tw.compile(b.model(b.ConvInteger(b.given(x), w)), target)
    assert "winograd" in kernel_names(executable.report)
    assert (tw.load(executable).run(b.feed)[0] == 255 * weight * 286 * 9).all()


@BYTE_PAIRS
@pytest.mark.parametrize("target", WITHOUT_VNNI)
def test_a_few_large_weights_do_not_saturate_or_widen_the_rest(types, target):
    b = Builder()
    w = b.rng.integers(-64, 65, (67, 21))
    w[[0, 1, 6, 7, 10, 11, 64, 65], 3], w[20:22, 20], w[40:42, 5] = 127, -128, (64, 65)
    w_zero = np.asarray(128 if types[1] == "uint8" else 0, types[1])
    stored = (w + w_zero).astype(types[1])
    x = np.full((40, 67), np.iinfo(types[0]).max, types[0])
    x[20:] = levels(b, types[0], 20, 67)
    image, filters = np.ascontiguousarray(x.T).reshape(1, 67, 5, 8), stored.T.reshape(21, 67, 1, 1)
    outputs = (
        b.MatMulInteger(b.given(x), stored, "", w_zero),
        b.ConvInteger(b.given(image), filters, "", w_zero),
    )
    executable = tw.compile(b.model(list(outputs)), target)
    assert "pack_shorts" not in kernel_names(executable.report) and "pmaddubsw" in executable.get_source(
        "asm"
    )
    product, conv = tw.load(executable).run(b.feed)
    np.testing.assert_array_equal(product, np.int64(x) @ w)
    np.testing.assert_array_equal(conv.reshape(21, 40).T, np.int64(x) @ w)


@pytest.mark.parametrize("target", WITHOUT_VNNI)
def test_shared_weights_are_stored_once_and_those_used_once_stay_bytes(target):
    b = Builder()
    shared = b.constant(b.random(256, 256, dtype="int8"))
    outputs = [b.MatMulInteger(b.given(levels(b, "uint8", 20, 256)), shared) for _ in range(4)]
    outputs.append(b.MatMulInteger(b.given(levels(b, "uint8", 16, 1, 64)), levels(b, "int8", 16, 64, 64)))
    assert tw.compile(b.model(outputs), target).report["weight_bytes"] < 1.2 * (256 * 256 + 16 * 64 * 64)


@BYTE_PAIRS
def test_dequantised_operands_become_integer_kernels(types):
    b = Builder()
    image = dequantized(b, types[0], 1, 16, 9, 9, is_input=True)
    image = b.MaxPool(image, kernel_shape=[2, 2])
    conv = b.Conv(image, dequantized(b, types[1], 24, 16, 3, 3, axis=0), b.random(24), pads=[1] * 4)
    rows = dequantized(b, types[0], 30, 5, is_input=True)
    gemm = b.Gemm(rows, dequantized(b, types[1], 19, 30, axis=0), b.random(19), transA=1, transB=1)
    turned = b.MatMul(b.Transpose(rows), b.Transpose(dequantized(b, types[1], 7, 30, axis=0)))
    names = kernel_names(check(b, [b.Relu(conv), gemm, turned]))
    assert "byte_conv" in names and "byte_matmul" in names and "dequantize" not in names
    assert names.count("matmul") == names.count("byte_matmul")


def test_scales_along_the_sum_stay_in_floats():
    b = Builder()
    product = b.MatMul(
        dequantized(b, "uint8", 5, 30, axis=1, is_input=True), dequantized(b, "int8", 30, 7, axis=0)
    )
    conv = b.Conv(dequantized(b, "uint8", 1, 4, 5, is_input=True), dequantized(b, "int8", 6, 4, 3, axis=1))
    assert "byte" not in kernel_names(check(b, [product, conv]))


def test_quantising_rounds_halves_to_even_and_saturates():
    b = Builder(21)
    x = b.given(np.float32([0.5, 1.5, -2.5, 300, -1e30, np.inf]))
    zeros = np.uint8(3), np.int8(-1), np.int16(0)
    outputs = [b.QuantizeLinear(x, 1.0, zero) for zero in zeros]
    outputs.append(b.DequantizeLinear(b.QuantizeLinear(x, 1.0, output_dtype=TensorProto.INT4), 1.0))
    expected = [
        [3, 5, 1, 255, 0, 255],
        [-1, 1, -3, 127, -128, 127],
        [0, 2, -2, 300, -32768, 32767],
        [0, 2, -2, 7, -8, 7],
    ]
    assert [y.tolist() for y in run_compiled(b.model(outputs), b.feed)] == expected


def test_a_dynamically_quantised_layer():
    b = Builder()
    q, scale, zero = b.DynamicQuantizeLinear(b.input(2, 7, 40, dims=["n", "m", 40]), outputs=3)
    total = b.MatMulInteger(q, b.random(40, 33, dtype="int8"), zero)
    assert "byte_matmul" in kernel_names(check(b, b.Mul(b.Cast(total, to=TensorProto.FLOAT), scale)))


@pytest.mark.parametrize("code", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("rows", [1, 9])
def test_blocked_int4_weights_stay_packed(code, transposed, rows):
    b = Builder(21)

    def nibbles(name, shape):
        values = b.rng.integers(0, 16, shape).ravel() - (8 if code == TensorProto.INT4 else 0)
        return b.Constant(value=helper.make_tensor(name, code, shape, values))

    shape, blocks = ((67, 251), (67, 8)) if transposed else ((251, 67), (8, 67))
    weights = b.DequantizeLinear(
        nibbles("w", shape), scales(b, *blocks), nibbles("z", blocks), axis=transposed, block_size=32
    )
    assert check(b, b.Gemm(b.input(rows, 251), weights, transB=transposed))["weight_bytes"] < 251 * 67


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_n_bits(bits, has_zeros):
    b = Builder()
    zeros = levels(b, "uint8", 37, -(-3 * bits // 8)) if has_zeros else ""
    inputs = (
        b.input(2, 5, 80, dims=["n", "m", 80]),
        levels(b, "uint8", 37, 3, 4 * bits),
        scales(b, 37, 3),
        zeros,
    )
    y = b.MatMulNBits(*inputs, "", b.random(37), K=80, N=37, bits=bits, block_size=32, domain="com.microsoft")
    assert check(b, y)["weight_bytes"] < 2 * 80 * 37


def operand(b, dtype, *shape):
    return b.given(levels(b, dtype, *shape)), *grid(b, dtype)


def grid(b, dtype, scale=0.02):
    return np.float32(scale * b.rng.uniform(1, 1.5)), np.asarray(120 if dtype == "uint8" else -8, dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_onnx_runtimes_integer_operators_are_within_a_step(dtype):
    b, own = Builder(), {"domain": "com.microsoft"}
    x, y, image = operand(b, dtype, 3, 5, 7), operand(b, dtype, 5, 7), operand(b, dtype, 2, 3, 6, 5)
    result, unit = grid(b, dtype, 0.04), (np.float32(1 / 256), np.asarray(np.iinfo(dtype).min, dtype))
    weights = levels(b, "int8", 9, 7) // 2, scales(b, 9), np.zeros(9, "int8")
    outputs = [
        b.QLinearAdd(*x, *y, *result, **own),
        b.QLinearMul(*x, *y, *result, **own),
        b.QLinearSigmoid(*x, *unit, **own),
        b.QLinearLeakyRelu(*x, *result, alpha=0.3, **own),
        b.QLinearSoftmax(*x, *unit, axis=1, opset=13, **own),
        b.QLinearSoftmax(*x, *unit, axis=1, opset=11, **own),
        b.QLinearConcat(*result, *x, *operand(b, dtype, 3, 2, 7), axis=1, **own),
        b.QLinearWhere(b.input(7, dtype="bool"), *x, *y, *result, **own),
        b.QLinearGlobalAveragePool(*image, *result, channels_last=0, **own),
        b.QLinearAveragePool(*image, *result, kernel_shape=[3, 2], pads=[1, 0, 1, 1], **own),
        b.QGemm(*y, *weights, b.random(9, dtype="int32") * 99, *result, alpha=0.5, transB=1, **own),
        b.QuantizeLinear(b.DequantizeLinear(*x, **own), *result, **own),
    ]
    executable = tw.compile(model := b.model(outputs))
    assert "byte_matmul" in kernel_names(executable.report)
    for got, wanted in zip(tw.load(executable).run(b.feed), run_onnxruntime(model, b.feed), strict=True):
        np.testing.assert_allclose(got.astype("int32"), wanted.astype("int32"), atol=1, strict=True)
        assert got.dtype == dtype and np.mean(got != wanted) < 0.05


def test_parameters_must_suit_what_they_scale():
    b = Builder()
    model = b.model(b.DequantizeLinear(b.input(2, 3, dtype="int8"), scales(b, 4)))
    with pytest.raises(tw.ModelError, match=r"have the shape \[1, 4\], but need \[1, 3\]"):
        tw.compile(model)


@pytest.mark.parametrize(("dtype", "zero"), [("uint8", 7), ("int8", -8)])
def test_scales_between_integers_fold_and_halves_still_round_to_even(dtype, zero):
    b = Builder()

    def real(levels, scale, zero=0):
        return b.DequantizeLinear(levels, np.float32(scale), np.int8(zero))

    x, other = (b.given(b.random(1, channels, 5, 5, dtype="int8")) for channels in (4, 20))
    conv = b.Conv(
        real(x, 0.25, 3), real(b.random(20, 4, 1, 1, dtype="int8") // 8, 0.5), np.float32(range(20))
    )
    total = b.Clip(b.Add(conv, real(other, 2, -1)), -20.0, 90.0)
    assert "rescale" in kernel_names(check(b, b.QuantizeLinear(total, 0.5, np.asarray(zero, dtype))))
    grid = 0.5, np.asarray(zero, dtype)
    rounded = b.DequantizeLinear(b.QuantizeLinear(conv, *grid), *grid)
    residual = b.QuantizeLinear(b.Add(rounded, real(other, 0.25, -1)), *grid)
    assert "rescale_rescale" in kernel_names(check(b, residual))
