"""Transposed convolutions in phases, resizing by axes, and the loads that those leave."""

import random

import numpy as np
import pytest
from onnx_models import X86_AVX2, Builder, check, check_each, run_compiled

import tilewright as tw


def multiply_adds(report):
    kernels = [kernel for kernel in report["kernels"] if kernel["name"].startswith(("conv_", "matmul"))]
    return sum(call["operations"] for kernel in kernels for call in kernel["callers"]) / 2


@pytest.mark.parametrize("seed", range(24))
def test_a_random_transposed_convolution_is_right(seed):
    rng, b = random.Random(seed), Builder(seed=seed)
    rank, groups = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 1, 3])
    inputs, outputs = rng.choice([1, 5, 16]), rng.choice([1, 3, 16])
    strides = [rng.choice([1, 2, 2, 3, 4]) for _ in range(rank)]
    kernel = [rng.randint(1, 5) for _ in range(rank)]
    image = [rng.randint(5, 40 if axis == rank - 1 else 6) for axis in range(rank)]
    y = b.ConvTranspose(
        b.input(rng.randint(1, 2), groups * inputs, *image),
        b.random(groups * inputs, outputs, *kernel),
        b.random(groups * outputs),
        group=groups,
        strides=strides,
        dilations=[rng.choice([1, 1, 1, 2]) for _ in range(rank)],
        pads=[rng.randint(0, 2) for _ in range(2 * rank)],
        output_padding=[rng.randrange(stride) for stride in strides],
    )
    check(b, b.Relu(y), ["cpu", X86_AVX2][seed % 2])


@pytest.mark.parametrize(("kernel", "stride", "pad"), [(2, 2, 0), (3, 2, 1), (4, 2, 1), (16, 8, 4)])
def test_a_transposed_convolution_multiplies_no_zeros_between_pixels(kernel, stride, pad):
    b = Builder()
    weights = b.random(16, 16, kernel, kernel)
    y = b.ConvTranspose(b.input(1, 16, 9, 11), weights, strides=[stride] * 2, pads=[pad] * 4)
    assert multiply_adds(check(b, y)) == pytest.approx(9 * 11 * weights.size, rel=0.1)


def test_strides_with_too_many_phases_are_split_along_one_axis():
    b = Builder()
    weights = b.random(4, 2, 16, 16)
    report = check(b, b.ConvTranspose(b.input(1, 4, 3, 3), weights, strides=[16, 16]))
    assert multiply_adds(report) == pytest.approx(16 * 3 * 3 * weights.size, rel=0.1)


def test_an_infinity_reaches_only_the_results_under_its_taps():
    b = Builder()
    image = np.zeros((1, 1, 20), "float32")
    image[..., 7] = np.inf
    model = b.model(b.ConvTranspose(b.given(image), np.ones((1, 1, 3), "float32"), strides=[2]))
    assert np.flatnonzero(run_compiled(model, b.feed)[0]).tolist() == [14, 15, 16]


def test_a_transposed_convolution_takes_any_size_and_weights_that_are_inputs():
    b = Builder()
    x = b.input(1, 4, 1, 1, dims=["n", 4, "h", "w"])
    model = b.model(b.ConvTranspose(x, b.input(4, 3, 3, 4), strides=[2, 3], pads=[1, 1, 1, 0]))
    check_each(model, [b.feed | {x: b.random(*shape)} for shape in [(1, 4, 1, 1), (2, 4, 5, 19)]])


@pytest.mark.parametrize("coordinates", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize(("size", "steps"), [((23, 50), 2), ((23, 7), 2), ((4, 50), 1), ((23, 19), 1)])
def test_lines_are_interpolated_before_there_are_more_of_them(coordinates, size, steps):
    b = Builder()
    options = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    report = check(b, b.Resize(b.input(2, 3, 9, 19), "", "", [2, 3, *size], **options))
    assert len(report["kernels"]) == steps


def test_an_image_leaves_its_blocks_before_it_grows():
    b = Builder()
    x = b.Conv(b.input(1, 32, 10, 10), b.weights(32, 32, 5, 5), pads=[2] * 4)
    names = [k["name"] for k in check(b, b.Resize(x, "", [1.0, 1.0, 8.0, 8.0], mode="linear"))["kernels"]]
    assert [name.rsplit("_", 1)[0] for name in names[-3:]] == ["convert_layout", *["resize_linear"] * 2]


GROWINGS = {
    "nearest": lambda b, x: b.Resize(x, "", [1.0, 1.0, 2.0, 2.0], mode="nearest"),
    "nearest by 4": lambda b, x: b.Resize(x, "", [1.0, 1.0, 1.0, 4.0], mode="nearest"),
    **{
        mode: lambda b, x, mode=mode: b.Pad(x, [0, 0, 1, 3, 0, 0, 2, 5], mode=mode)
        for mode in ("reflect", "edge", "wrap")
    },
    "phases": lambda b, x: b.ConvTranspose(x, b.random(3, 2, 2, 2), strides=[2, 2]),
}


@pytest.mark.parametrize("target", ["cpu", X86_AVX2])
@pytest.mark.parametrize("width", [6, 37, 64])
@pytest.mark.parametrize("name", GROWINGS)
def test_lanes_at_constant_distances_are_shuffled_and_not_gathered(name, width, target):
    b = Builder()
    y = GROWINGS[name](b, b.input(1, 3, 5, width))
    check(b, y, target)
    assert "masked.gather" not in tw.compile(b.model(y), target).get_source("ll")
