"""Which images are kept in blocks of channels and which in planes, and how products are cut up."""

import pytest
from onnx_models import X86_AVX2, Builder, check

import tilewright as tw


@pytest.mark.parametrize("target", ["cpu", X86_AVX2])
@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        ((2, 12, 9, 47), (9, 4, 3, 3), {"group": 3, "pads": [1] * 4}),
        ((1, 40, 13, 63), (8, 10, 3, 3), {"group": 4, "strides": [2, 2], "dilations": [2, 1]}),
        ((1, 3, 30, 50), (37, 3, 1, 3), {}),
        ((3, 21, 31, 16), (21, 1, 3, 3), {"group": 21, "pads": [1] * 4}),
        ((1, 5, 7, 32), (10, 1, 3, 3), {"group": 5, "pads": [1] * 4}),
    ],
)
def test_few_channels_or_short_sums_leave_an_image_in_planes(target, image, weights, attributes):
    b = Builder()
    y = b.Relu(b.Conv(b.input(*image), b.weights(*weights), b.random(weights[0]), **attributes))
    (kernel,) = check(b, y, target)["kernels"]
    assert not any(buffer["layout"] for buffer in (kernel["buffers"][0], kernel["buffers"][-1]))


@pytest.mark.parametrize("image", [(3, 28, 16), (2, 49, 8), (2, 44, 45), (3, 40, 16)])
def test_a_tile_is_all_the_scratch_even_if_its_chunks_end_where_lines_do(image):
    b = Builder()
    y = b.Conv(b.input(image[0], 16, *image[1:]), b.weights(16, 16, 1, 1))
    kernels = check(b, b.MaxPool(y, kernel_shape=[1, 1], strides=[8, 8]), X86_AVX2)["kernels"]
    (product,) = (kernel for kernel in kernels if "rows" in kernel["choices"])
    assert product["scratch"] == {"local": product["choices"]["rows"] * 16 * 4}


def test_a_deep_product_with_one_panel_has_several_chunks_for_the_threads():
    b = Builder()
    (kernel,) = check(b, b.MatMul(b.input(96, 2048), b.weights(2048, 16)), X86_AVX2)["kernels"]
    choices = kernel["choices"]
    assert choices["parts"] > 1 and choices["bands"] * choices["rows"] <= 96 // 4


def test_a_convolution_to_few_channels_takes_its_image_out_of_blocks():
    b = Builder()
    x = b.Relu(b.Conv(b.input(1, 32, 20, 64), b.weights(32, 32, 5, 5), pads=[2] * 4))
    *_, before, last = check(b, b.Conv(x, b.weights(2, 32, 5, 5)), X86_AVX2)["kernels"]
    assert before["name"].startswith("convert_layout") and last["name"].startswith("conv_")


def test_a_batch_of_images_whose_width_is_symbolic_has_vector_code():
    b = Builder()
    y = b.Conv(b.input(2, 8, 5, 21, dims=[2, 8, 5, "w"]), b.weights(2, 8, 1, 1))
    kernels = check(b, b.Relu(y), X86_AVX2)["kernels"]
    assert not [note for kernel in kernels for note in kernel["notes"] if "left scalar" in note]


@pytest.mark.parametrize("groups", [1, 3])
@pytest.mark.parametrize("strides", [[2, 2], [1, 3]])
def test_a_lone_strided_pointwise_convolution_is_a_product_of_the_pixels_that_it_reads(strides, groups):
    b = Builder()
    y = b.Conv(b.input(2, 60, 21, 35), b.weights(45, 60 // groups, 1, 1), strides=strides, group=groups)
    assert check(b, y, X86_AVX2)["kernels"][-1]["name"].startswith("matmul")


@pytest.mark.parametrize(("depth", "packs"), [(5, 0), (32, 0), (33, 1)])
def test_a_few_rows_of_an_operand_are_read_where_they_lie(depth, packs):
    b = Builder()
    (kernel,) = check(b, b.MatMul(b.input(3, 40, depth), b.input(3, depth, 1203)))["kernels"]
    assert kernel["choices"]["pack"] == packs


@pytest.mark.parametrize(("stride", "kernel"), [(1, 7), (1, 3), (2, 5)])
def test_a_filter_in_planes_shares_each_line_among_several_results(stride, kernel):
    b = Builder()
    options = {"group": 3, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
    (made,) = check(b, b.Conv(b.input(2, 3, 29, 53), b.weights(3, 1, kernel, kernel), **options))["kernels"]
    assert made["choices"]["slide_down"] and made["choices"]["results"] > 1


def tile_of(cpu, rows, depth, columns):
    b = Builder()
    model = b.model(b.MatMul(b.input(rows, depth), b.weights(depth, columns)))
    return tw.compile(model, f"llvm -mcpu={cpu}").report["kernels"][0]["choices"]


def test_a_cpu_that_takes_vectors_in_halves_gets_narrow_ones_where_lanes_would_idle():
    assert [tile_of("znver4", 240, 64, columns)["half_vectors"] for columns in (24, 40, 64)] == [1, 1, 0]
    assert "half_vectors" not in tile_of("skylake-avx512", 240, 64, 24)


@pytest.mark.parametrize("depth", [1023, 1024, 1025])
def test_rows_that_fall_in_one_set_of_the_cache_are_few_in_a_tile(depth):
    assert (
        tile_of("skylake-avx512", 840, depth, 8)["rows"] <= 7 < tile_of("skylake-avx512", 840, 600, 8)["rows"]
    )
