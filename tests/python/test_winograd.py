"""Winograd's convolution against a direct one in float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx_models import Builder

import tilewright as tw
from tilewright import relax
from tilewright._graph import Builder as GraphBuilder
from tilewright.driver.graphs import compile_graphs


def direct(x, w, pads):
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    return np.einsum("nchwij,ocij->nohw", sliding_window_view(padded, (3, 3), (2, 3)), w, optimize=True)


def error(y, expected):
    return np.abs(y - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize(("tile", "bound"), [(2, 1e-6), (4, 4e-6)])
@pytest.mark.parametrize(
    ("shape", "outputs", "pads"),
    [((1, 64, 14, 14), 32, [1, 1, 1, 1]), ((3, 5, 7, 13), 19, [0, 2, 1, 0]), ((1, 16, 3, 3), 3, [0] * 4)],
)
def test_each_tile_keeps_its_documented_error(tile, bound, shape, outputs, pads):
    data, b = Builder(), GraphBuilder()
    x, w, bias = data.random(*shape), data.weights(outputs, shape[1], 3, 3), data.random(outputs)
    transformed = b.op("winograd_weights", b.constant(w), tile=tile)
    b.output(
        "y", b.op("winograd_conv", b.input("x", "float32", shape), transformed, b.constant(bias), pads=pads)
    )
    (y,) = tw.load(compile_graphs({"main": b.graph})).run({"x": x})
    assert error(y, direct(x, w, pads) + bias[:, None, None]) < bound


def compile_layer(weights, winograd=True, **attributes):
    b = Builder()
    x = b.input(2, 64, 53, 55, dims=["n", 64, 53, 55])
    executable = tw.compile(b.model(b.Conv(x, weights, pads=[1] * 4, **attributes)), winograd=winograd)
    return executable, any("winograd" in kernel["name"] for kernel in executable.report["kernels"]), b.feed


@pytest.mark.parametrize("is_allowed", [True, False])
def test_a_large_layer_uses_it_unless_told_not_to(is_allowed):
    weights = Builder().weights(64, 64, 3, 3)
    executable, is_used, feed = compile_layer(weights, is_allowed)
    assert is_used == is_allowed
    assert error(tw.load(executable).run(feed)[0], direct(feed["x0"], weights, [1] * 4)) < 4e-6


def test_strides_and_infinite_weights_keep_the_direct_method():
    weights = Builder().weights(64, 64, 3, 3)
    assert not compile_layer(weights, strides=[2, 2])[1]
    weights[0, 0, 0, 0] = np.inf
    assert not compile_layer(weights)[1]


def test_a_nan_spoils_only_the_tiles_that_cover_it():
    executable, _, feed = compile_layer(Builder().weights(64, 64, 3, 3))
    feed["x0"][0, 5, 13, 13] = np.nan
    images, _, rows, columns = np.isnan(tw.load(executable).run(feed)[0]).nonzero()
    assert not images.any()
    for places in (rows, columns):
        assert {12, 13, 14} <= set(places) <= set(range(13 - 4, 13 + 5))


def test_an_empty_image_is_all_padding():
    b = Builder()
    model = b.model(b.Conv(b.input(1, 64, 0, 14), b.weights(64, 64, 3, 3), pads=[8] * 4))
    np.testing.assert_array_equal(tw.load(tw.compile(model)).run(b.feed)[0], np.zeros((1, 64, 14, 28)))


def test_a_module_takes_the_switch_too_and_warns_of_shapes():
    x, builder = relax.Var("x", relax.TensorStructInfo((1, 64, 28, 28), "float32")), relax.BlockBuilder()
    with builder.function("main", [x]):
        builder.emit_func_output(relax.op.nn.conv2d(x, relax.const(Builder().weights(64, 64, 3, 3))))
    with tw.transform.PassContext(opt_level=3):
        assert "winograd" in str(tw.compile(builder.get()).report)
        with pytest.warns(UserWarning, match="shapes is ignored"):
            direct_only = tw.compile(builder.get(), winograd=False, shapes={"x": (1, 64, 28, 28)})
    assert "winograd" not in str(direct_only.report)
