"""`quantize=`, `calibration=`, and products with weights in groups."""

import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx_models import X86_AVX2, Builder, run_onnxruntime

import tilewright as tw
from tilewright import relax
from tilewright._measure import relative_error

OTHER_CPUS = [X86_AVX2, "llvm -mcpu=x86-64"] if platform.machine() == "x86_64" else []


def kernel_names(executable):
    return " ".join(kernel["name"] for kernel in executable.report["kernels"])


def in_bytes(x, group):
    """`x` with each group of a row rounded to 127 steps of its largest size."""
    depth = x.shape[-1]
    groups = np.pad(x.reshape(-1, depth), [(0, 0), (0, -depth % group)]).reshape(-1, group).astype("float64")
    steps = np.maximum(np.abs(groups).max(1, keepdims=True), 1e-30) / 127
    return (np.rint(groups / steps) * steps).reshape(*x.shape[:-1], -1)[..., :depth]


def n_bits_product(b, x, dims, columns, bits, block, has_zeros):
    """The output's name, and its value in float64. The first column and row are as large as can be."""
    depth = x.shape[-1]
    blocks = -(-depth // block)
    levels = b.rng.integers(0, 2**bits, (columns, blocks, block), "uint8")
    levels[0] = 2**bits - 1
    x[(0,) * (x.ndim - 1)] = -3
    scales = b.rng.uniform(0.005, 0.02, (columns, blocks)).astype("float32")
    zeros = b.rng.integers(0, 2**bits, (columns, blocks + blocks % 2), "uint8")

    def packed(numbers):
        return numbers[..., ::2] + numbers[..., 1::2] * 16 if bits == 4 else numbers

    stored_zeros = (packed(zeros) if bits == 4 else zeros[:, :blocks]) if has_zeros else ""
    sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block, "accuracy_level": 4}
    y = b.MatMulNBits(b.given(x, dims), packed(levels), scales, stored_zeros, domain="com.microsoft", **sizes)
    weights = (np.float64(levels) - (zeros[:, :blocks, None] if has_zeros else 2 ** (bits - 1))) * scales[
        ..., None
    ]
    return y, in_bytes(x, min(block, 128)) @ weights.reshape(columns, -1)[:, :depth].T


@pytest.mark.parametrize(
    ("shape", "dims", "columns", "bits", "block", "has_zeros", "target"),
    [
        *[((1, 96), None, 37, 4, 32, False, target) for target in ["cpu", *OTHER_CPUS]],
        ((2, 35, 80), ["n", "m", 80], 70, 4, 32, True, "cpu"),
        ((67, 48), None, 5, 8, 16, True, "cpu"),
        ((64,), None, 32, 8, 32, False, "cpu"),
        ((3, 300), None, 16, 4, 256, False, "cpu"),
    ],
)
def test_groups_are_summed_exactly_as_integers(shape, dims, columns, bits, block, has_zeros, target):
    b = Builder()
    y, expected = n_bits_product(b, b.random(*shape), dims, columns, bits, block, has_zeros)
    executable = tw.compile(b.model(y), target)
    assert "grouped_matmul" in kernel_names(executable)
    assert not any("scalar" in note for kernel in executable.report["kernels"] for note in kernel["notes"])
    assert relative_error(tw.load(executable, threads=2).run(b.feed)[0], np.float32(expected)) < 1e-5


def rms_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("scheme", "target", "bound"), [("int4", "cpu", 0.09), (" INT8", "cpu", 0.009), ("int4", "c", 0.09)]
)
def test_constant_matrices_shrink_and_keep_their_error(scheme, target, bound):
    b = Builder()
    outputs = [
        b.MatMul(b.input(9, 200), b.Transpose(b.weights(77, 200) * 1e-20)),
        b.Gemm(b.input(64, 3), b.weights(90, 64), transA=1, transB=1),
    ]
    model = b.model(outputs)
    executable = tw.compile(model, target, quantize=scheme)
    assert executable.report["weight_bytes"] < (77 * 200 + 90 * 64) * (1 if scheme == "int4" else 1.6)
    for got, wanted in zip(tw.load(executable).run(b.feed), run_onnxruntime(model, b.feed), strict=True):
        assert 0 < rms_error(np.float64(got), np.float64(wanted)) < bound


def test_mixed_weights_have_8_bits_only_in_the_last_product():
    b = Builder()
    first, last = b.weights(256, 128), b.weights(128, 64)
    model = b.model(b.Relu(b.MatMul(b.Relu(b.MatMul(b.input(9, 256), first)), last)))
    plain, mixed = (tw.compile(model, quantize=scheme) for scheme in ("int4", "int4-mixed"))
    assert mixed.report["weight_bytes"] - plain.report["weight_bytes"] == last.size // 2
    (wanted,) = run_onnxruntime(model, b.feed)
    errors = [rms_error(tw.load(each).run(b.feed)[0], wanted) for each in (plain, mixed)]
    assert errors[1] < 0.9 * errors[0]


def test_what_is_not_finite_or_is_zero_stays_so():
    b = Builder()
    x, weights, infinite = b.random(4, 64), b.weights(64, 16), b.weights(64, 16)
    x[0], x[1, 40], x[2, 3], weights[:, 0], infinite[5, 5] = 0, np.nan, np.inf, 0, np.inf
    model = b.model([b.MatMul(b.given(x), weights), b.MatMul(b.input(1, 64), infinite)])
    y, z = tw.load(tw.compile(model, quantize="int4")).run(b.feed)
    assert not y[0].any() and y[3, 0] == 0 and np.isfinite(y[3]).all() and not np.isfinite(y[1:3]).any()
    np.testing.assert_allclose(z, b.feed["x1"] @ infinite, atol=1e-5)


def test_functions_share_their_quantised_weights():
    builder, weights = relax.BlockBuilder(), relax.const(Builder().weights(256, 256))
    for name, rows in (("one", 1), ("many", 5)):
        x = relax.Var("x", relax.TensorStructInfo((rows, 256), "float32"))
        with builder.function(name, [x]):
            builder.emit_func_output(relax.op.matmul(x, weights))
    assert tw.compile(builder.get(), quantize="int4").report["weight_bytes"] < 256 * 256 * 0.6


def small_network():
    b = Builder()
    x = b.Relu(b.Conv(b.input(1, 8, 9, 9), b.weights(16, 8, 3, 3), b.random(16), pads=[1] * 4))
    x = b.GlobalAveragePool(b.Add(x, b.Conv(x, b.weights(16, 16, 1, 1))))
    return b, b.model(b.Gemm(b.Flatten(x), b.weights(16, 10)))


@pytest.mark.parametrize("form", ["dicts", "stacked"])
def test_calibration_gives_integer_kernels_and_reports_their_error(form):
    b, model = small_network()
    images = b.random(6, 8, 9, 9)
    samples = [{"x0": image[None]} for image in images]
    executable = tw.compile(model, quantize="int8", calibration=iter(samples) if form == "dicts" else images)
    assert "byte_conv" in kernel_names(executable) and "byte_matmul" in kernel_names(executable)
    loaded, found = tw.load(executable), executable.report["calibration"]
    worst = max(relative_error(loaded.run(feed)[0], run_onnxruntime(model, feed)[0]) for feed in samples)
    assert found["samples"] == 6 and worst < 0.03
    assert list(found["errors"].values()) == [pytest.approx(worst, rel=0.3)]


def test_the_command_line_calibrates(tmp_path):
    b, model = small_network()
    onnx.save(model, source := tmp_path / "model.onnx")
    np.save(tmp_path / "three.npy", b.random(3, 1, 8, 9, 9))
    np.savez(tmp_path / "one.npz", **b.feed)
    files = [f"--calibration={tmp_path / name}" for name in ("three.npy", "one.npz")]
    command = [sys.executable, "-m", "tilewright", "compile", source, "--quantize", "int8", *files]
    assert "On 4 samples" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int3"}, "quantize is 'int4', 'int4-mixed', 'int8' or None"),
        ({"quantize": "int4", "calibration": []}, "goes with quantize='int8'"),
        ({"quantize": "int8", "calibration": []}, "no samples"),
        ({"quantize": "int8", "calibration": "a.npy"}, "a list of inputs"),
        ({"quantize": "int8", "calibration": [{"y": 1}]}, "unknown input 'y'"),
        ({"quantize": "int8", "calibration": [np.zeros((1, 8, 9, 9))]}, "has dtype float64"),
        ({"quantize": "int8", "calibration": [np.zeros((1, 8), "float32")]}, "cannot calibrate"),
        ({"quantize": "int8", "calibration": [np.full((1, 8, 9, 9), np.nan, "float32")]}, "NaN"),
    ],
)
def test_mistaken_options_are_named(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.compile(small_network()[1], **options)


@pytest.mark.parametrize("target", ["cpu", *OTHER_CPUS[:1]])
def test_weights_of_seven_bits_do_not_saturate(target):
    b = Builder()
    x, w = b.rng.integers(0, 256, (7, 40), "uint8"), b.rng.integers(-64, 65, (40, 21), "int8")
    x[0], w[:, 0], w[:, 1] = 255, 64, -64
    executable = tw.compile(b.model(b.MatMulInteger(b.given(x), w)), target)
    np.testing.assert_array_equal(tw.load(executable).run(b.feed)[0], np.int32(x) @ np.int32(w))
    assert target == "cpu" or "pmaddubsw" in executable.get_source("asm")
