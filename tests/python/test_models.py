"""Whole models: their answers, and what the report says of fusion, layouts and memory."""

import os
import platform
import signal
import threading

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx_models import (
    X86_AVX2,
    Builder,
    assert_same,
    check,
    check_each,
    run_compiled,
    run_interpreted,
    run_onnxruntime,
)

import tilewright as tw


def kernels(report):
    """The operators of each kernel, without its number."""
    return [kernel["name"].rsplit("_", 1)[0] for kernel in report["kernels"]]


def conv(b, x, inputs, outputs, size, stride=1, group=1):
    weights = b.weights(outputs, inputs // group, size, size)
    return b.Conv(x, weights, b.random(outputs), strides=[stride] * 2, pads=[size // 2] * 4, group=group)


def batch_norm(b, x, channels):
    variance = np.abs(b.random(channels)) + np.float32(0.5)
    return b.BatchNormalization(x, b.random(channels), b.random(channels), b.random(channels), variance)


def cnn(b, x):
    x = b.Relu(batch_norm(b, conv(b, x, 3, 16, 5, stride=2), 16))
    x = b.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = b.Relu(b.Add(batch_norm(b, conv(b, x, 16, 16, 3), 16), x))
    wide = b.Clip(conv(b, x, 16, 48, 1), 0.0, 6.0)
    wide = conv(b, wide, 48, 48, 3, group=48)
    x = conv(b, b.Mul(wide, b.Sigmoid(wide)), 48, 24, 1)
    return b.Gemm(b.Flatten(b.GlobalAveragePool(x)), b.weights(11, 24), b.random(11), transB=1)


def spelled_out_layer_norm(b, x, width):
    centred = b.Sub(x, b.ReduceMean(x, axes=[-1]))
    deviation = b.Sqrt(b.Add(b.ReduceMean(b.Pow(centred, 2.0), axes=[-1]), 1e-12))
    return b.Add(b.Mul(b.Div(centred, deviation), b.random(width)), b.random(width))


def encoder(b, tokens, mask, width=24, heads=3):
    """One layer, as an exporter writes it at opset 14, with the shapes worked out by the model."""

    def linear(x, inputs, outputs):
        return b.Add(b.random(outputs), b.MatMul(x, b.weights(inputs, outputs)))

    def resized(x, *last):
        leading = [b.Unsqueeze(b.Gather(b.Shape(x), axis), [0]) for axis in (0, 1)]
        return b.Reshape(x, b.Concat(*leading, list(last), axis=0))

    length = b.Unsqueeze(b.Gather(b.Shape(tokens), 1), [0])
    positions = b.Slice(np.arange(64).reshape(1, 64), [0], length, [1])
    x = b.Add(b.Gather(b.random(50, width), tokens), b.Gather(b.random(64, width), positions))
    x = spelled_out_layer_norm(b, x, width)
    penalty = b.Mul(b.Sub(1.0, b.Cast(b.Unsqueeze(mask, [1, 2]), to=TensorProto.FLOAT)), -1e4)
    q, k, v = (
        b.Transpose(resized(linear(x, width, width), heads, -1), perm=order)
        for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    )
    attention = b.Softmax(b.Add(b.MatMul(b.Mul(q, 0.35), k), penalty), axis=-1)
    merged = resized(b.Transpose(b.MatMul(attention, v), perm=[0, 2, 1, 3]), width)
    x = spelled_out_layer_norm(b, b.Add(linear(merged, width, width), x), width)
    h = linear(x, width, 41)
    h = b.Mul(b.Mul(h, b.Add(b.Erf(b.Div(h, 2**0.5)), 1.0)), 0.5)
    return spelled_out_layer_norm(b, b.Add(linear(h, 41, width), x), width)


def encoder_feed(b, batch, length):
    return {
        "x0": b.rng.integers(0, 50, (batch, length)),
        "x1": b.rng.integers(0, 2, (batch, length)) | (np.arange(length) == 0),
    }


def test_a_cnn_is_one_kernel_a_layer_with_no_conversions():
    b = Builder()
    report = check(b, cnn(b, b.input(2, 3, 29, 23)))
    assert kernels(report) == [
        "conv_relu",
        "max_pool",
        "conv_add_relu",
        "conv_maximum_minimum",
        "conv_sigmoid_multiply",
        "conv",
        "mean",
        "matmul_add",
    ]
    stem, *body = report["kernels"][:6]
    assert stem["nodes"] == ["Conv0", "BatchNormalization1", "Relu2"]
    assert stem["buffers"][0]["layout"] is None
    assert all("c //" in kernel["buffers"][side]["layout"] for kernel in body for side in (0, -1))


def test_attention_copies_nothing_and_each_layer_norm_is_one_kernel():
    b = Builder(14)
    report = check(b, encoder(b, *map(b.given, encoder_feed(b, 2, 13).values())))
    names = kernels(report)
    assert all(any(anchor in name for anchor in ("matmul", "mean", "attention", "cast")) for name in names), (
        names
    )
    norms = [kernel for kernel in report["kernels"] if "mean" in kernel["name"]]
    assert sum(kernel["calls"] for kernel in norms) == 3
    assert sum(kernel["calls"] for kernel in report["kernels"]) == 9


def test_queries_keys_and_values_of_one_product_are_read_in_place():
    b = Builder()
    packed = b.Reshape(b.MatMul(b.input(2, 7, 16), b.weights(16, 48)), [2, 7, 3, 2, 8])
    heads = b.Transpose(packed, perm=[2, 0, 3, 1, 4])
    q, k, v = (b.Gather(heads, n) for n in (0, 1, -1))
    report = check(b, b.MatMul(b.MatMul(q, b.Transpose(k, perm=[0, 1, 3, 2])), v))
    assert [name.count("matmul") for name in kernels(report)] == [1, 1, 1]


def test_one_artifact_serves_every_batch_and_length():
    b = Builder(14)
    model = b.model(encoder(b, *(b.given(x, ["batch", "length"]) for x in encoder_feed(b, 1, 1).values())))
    loaded = tw.load(tw.compile(model), threads=2)
    assert loaded.outputs[0].shape == ("batch", "length", 24)
    for batch, length in [(1, 1), (3, 7), (1, 64), (2, 37)]:
        feed = encoder_feed(b, batch, length)
        assert_same(loaded.run(feed), run_onnxruntime(model, feed))
    with pytest.raises(tw.InputError, match=r"node 'Add\d+': cannot broadcast .* where length = 65"):
        loaded.run(encoder_feed(b, 1, 65))


def test_a_product_has_one_axis_of_symbolic_rows_and_keeps_its_epilogue():
    b = Builder()
    x = b.input(2, 5, 24, dims=["batch", "length", 24])
    y = b.Add(b.MatMul(x, b.weights(24, 24)), b.random(1, 1, 24))
    y = b.Add(b.Mul(y, b.Sigmoid(y)), x)
    outputs = b.Div(y, b.ReduceMean(b.Mul(y, y), [-1]))
    product, _norm = check(b, outputs)["kernels"]
    assert product["buffers"][-1]["type"] == "float32[batch * length, 24]"
    check_each(b.model(outputs), [{x: b.random(*rows, 24)} for rows in ((1, 1), (3, 7), (0, 4))])


def test_a_cnn_takes_symbolic_batches_and_image_sizes():
    b = Builder()
    model = b.model(cnn(b, b.input(1, 3, 8, 8, dims=["n", 3, "h", None])))
    executable = tw.compile(model)
    assert executable.report["arena_bytes"] is None
    for shape in [(1, 3, 1, 1), (3, 3, 19, 41)]:
        feed = {"x0": b.random(*shape)}
        assert_same(tw.load(executable).run(feed), run_onnxruntime(model, feed))


def test_convolutions_of_symbolic_images_are_tiled():
    b = Builder()
    x = b.input(2, 16, 21, 23, dims=["n", 16, "h", "w"])
    report = check(b, b.Conv(b.Conv(x, b.weights(32, 16, 3, 3), strides=[2, 2]), b.weights(48, 32, 1, 1)))
    assert all("vectorize" in kernel["schedule"] for kernel in report["kernels"])


def test_shape_arithmetic_resolves_with_symbolic_dimensions():
    b = Builder()
    x = b.input(4, 6, dims=["n", "m"])
    n, m = (b.Gather(b.Shape(x), axis) for axis in (0, 1))
    wanted = b.Concat(b.Unsqueeze(n, [0]), [-1], axis=0)
    ones = b.ConstantOfShape(b.Shape(wanted), value=numpy_helper.from_array(np.int64([1])))
    grid = b.Expand(b.Range(0, m, 1), b.Where(b.Equal(wanted, -1), ones, wanted))
    half = b.Slice(x, b.Unsqueeze(b.Div(b.Sub(m, 3), 2), [0]), [2**63 - 1], [1])
    flat = b.Reshape(x, b.ReduceProd(b.Shape(x)))
    model = b.model(
        [grid, half, flat, b.Shape(half), b.Softmax(b.Concat(x, b.Neg(x), axis=1)), b.CumSum(x, 1)]
    )
    loaded = tw.load(tw.compile(model))
    for shape in [(4, 6), (1, 1), (3, 70)]:
        feed = {"x0": b.random(*shape)}
        assert_same(loaded.run(feed), run_onnxruntime(model, feed))
        assert_same(run_interpreted(model, feed), run_onnxruntime(model, feed))


def test_symbolic_sizes_stay_small_along_a_chain_and_may_be_zero():
    b = Builder()
    x = b.input(1, 2, 90, dims=["n", 2, "w"])
    nothing = b.Neg(b.Slice(x, [0], [0], [1]))
    for step in range(12):
        x = b.MaxPool(
            b.Slice(x, [1], [-1], [2]), kernel_shape=[3], strides=[1 + step % 2], pads=[2, 2], ceil_mode=1
        )
    model = b.model([x, nothing])
    loaded = tw.load(tw.compile(model))
    for shape in [(1, 2, 90), (3, 2, 1001), (0, 2, 77)]:
        feed = {"x0": b.random(*shape)}
        assert_same(loaded.run(feed), run_interpreted(model, feed))
        assert_same(loaded.run(feed), run_onnxruntime(model, feed))


def test_a_size_given_for_one_input_holds_for_its_name_everywhere():
    b = Builder()
    model = b.model(b.Add(b.input(2, 5, dims=["n", "m"]), b.input(2, 5, dims=["n", "m"])))
    loaded = tw.load(tw.compile(model, shapes={"x0": (np.int64(2), "width")}))
    assert [spec.shape for spec in loaded.inputs] == [(2, "width")] * 2


def test_layouts_change_only_at_the_edges():
    b = Builder()
    x = conv(b, b.input(1, 32, 7, 9), 32, 32, 3, group=32)
    y = b.Resize(b.MaxPool(x, kernel_shape=[1, 3], strides=[1, 3]), "", [1.0, 1.0, 1.0, 3.0])
    report = check(b, conv(b, b.Concat(x, y, axis=1), 64, 16, 1))
    assert kernels(report) == [
        "convert_layout",
        "conv",
        "max_pool",
        "concat",
        "conv",
        "convert_layout",
    ]
    assert all(kernel["buffers"][-1]["layout"] for kernel in report["kernels"][:-1])


def test_channel_groups_squeeze_excitation_and_shuffles():
    b = Builder()
    x = b.Relu(conv(b, conv(b, b.input(2, 5, 7, 5), 5, 48, 1), 48, 48, 3, group=4))
    x = b.Mul(x, b.HardSigmoid(conv(b, b.GlobalAveragePool(x), 48, 48, 1)))
    x = b.Reshape(b.Transpose(b.Reshape(x, [2, 4, 12, 7, 5]), perm=[0, 2, 1, 3, 4]), [2, 48, 7, 5])
    left, right = b.Split(conv(b, x, 48, 48, 3, group=48), [16, 32], axis=1, outputs=2)
    check(b, [b.MatMul(b.Flatten(left), b.weights(16 * 35, 7)), b.Softmax(right, axis=1), x])


def test_padding_and_channel_scales_fold_into_a_large_convolution():
    b = Builder()
    x = b.Conv(b.Pad(b.input(1, 96, 5, 5), [0, 0, 1, 0, 0, 0, 2, 1]), b.weights(160, 96, 3, 3))
    x = b.Sub(b.Div(b.Mul(b.random(160, 1, 1), batch_norm(b, x, 160)), 3.0), b.random(1, 160, 1, 1))
    report = check(b, x, X86_AVX2, winograd=False)  # Its panels divide 160 channels.
    assert kernels(report) == ["convert_layout", "conv", "convert_layout"]
    assert report["weight_bytes"] <= (160 * 96 * 9 + 160) * 4 + 128


def test_identical_kernels_and_shared_weights_are_stored_once():
    b = Builder()
    x, weights = b.input(5, 64), b.constant(b.weights(64, 64))
    for _ in range(9):
        x = b.Tanh(b.MatMul(x, weights))
    report = check(b, x)
    assert [(kernel["calls"], kernel["flops"]) for kernel in report["kernels"]] == [
        (9, 5 * 64 * (2 * 64 + 1))
    ]
    assert report["weight_bytes"] == 64 * 64 * 4
    assert report["arena_bytes"] == 2 * 5 * 64 * 4


def test_a_large_broadcast_is_not_stored():
    b = Builder()
    filled = b.Mul(b.Expand(b.random(301), [509, 301]), 2.0)
    report = check(b, b.Add(b.input(509, 301), filled))
    assert len(report["kernels"]) == 1
    assert report["weight_bytes"] < 2048


def test_a_chain_of_diamonds_stays_small():
    b = Builder()
    x = b.MatMul(b.input(3, 7), b.weights(7, 19))
    for _ in range(60):
        x = b.Add(b.Mul(b.Tanh(x), 0.5), b.Mul(x, 0.5))
    report = check(b, x)
    assert sum(kernel["calls"] for kernel in report["kernels"]) <= 30


def test_a_long_graph_needs_no_deep_recursion():
    b = Builder()
    x = b.input(2, 3)
    for _ in range(2000):
        x = b.Softmax(b.Neg(x))
    report = check(b, x)
    assert len(report["kernels"]) <= 3


def test_a_wide_concatenation_is_made_of_small_kernels():
    b = Builder()
    x = b.input(2, 3)
    report = check(b, b.Concat(*(b.Add(x, b.random(3)) for _ in range(150)), axis=1))
    assert max(len(kernel["buffers"]) for kernel in report["kernels"]) <= 33


def test_outputs_may_be_inputs_constants_aliases_or_repeated():
    b = Builder()
    x, unused = b.input(3, 5), b.input(2)
    y = b.Relu(x)
    outputs = [x, b.constant(b.random(7)), b.Reshape(y, [15]), y, y, b.Flatten(x, axis=0), b.Neg(y)]
    executable = tw.compile(b.model(outputs))
    assert unused in [spec.name for spec in tw.load(executable).inputs]
    assert_same(tw.load(executable).run(b.feed), run_interpreted(b.model(outputs), b.feed))
    assert kernels(executable.report) == ["relu", "negative"]
    assert executable.report["arena_bytes"] == 0


def test_a_model_may_need_no_kernel():
    b = Builder()
    model = b.model(b.Reshape(b.input(3, 5), [5, 3]))
    assert_same(run_compiled(model, b.feed), [b.feed["x0"].reshape(5, 3)])


@pytest.mark.parametrize("rows", [1, 5])
def test_an_index_out_of_range_names_its_node(rows):
    b = Builder()
    model = b.model(b.Gather(b.random(rows), b.given([0, 7]), name='odd {} "name"\n/é'))
    with pytest.raises(
        tw.ExecutionError, match=rf'odd {{}} "name"\n/é.*index 7 is out of range .* size {rows}'
    ):
        run_compiled(model, b.feed)


def test_the_same_model_gives_the_same_bytes(tmp_path):
    b = Builder()
    model = b.model(cnn(b, b.input(1, 3, 17, 17)))
    for name in "ab":
        tw.compile(model).export_library(tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert_same(tw.load(tmp_path / "a").run(b.feed), run_onnxruntime(model, b.feed))


def test_progress_counts_up_and_may_stop_the_work():
    b = Builder()
    model = b.model(b.Softmax(b.MatMul(b.input(3, 5), b.weights(5, 7))))
    calls = []
    tw.compile(model, progress=lambda *call: calls.append(call))
    counts = [(done, total) for stage, done, total in calls if stage == "compiling kernels"]
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == ((0, 2), (2, 2))

    def interrupt(stage, done, total):
        if stage == "compiling kernels" and done > 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tw.compile(model, progress=interrupt)


@pytest.mark.parametrize(
    ("target", "word"), [("cpu", "define "), ("c", "#include"), ("adreno", "get_local_id")]
)
def test_a_models_source_is_in_its_targets_language(target, word):
    b = Builder()
    assert word in tw.compile(b.model(b.Relu(b.input(3, 5))), target).get_source()


def test_ctrl_c_stops_a_compilation_between_kernels():
    b, counts = Builder(), []
    model = b.model([b.Softmax(b.input(size)) for size in range(2, 500)])

    def press(stage, done, total):
        if stage == "compiling kernels":
            counts.append(done)
            if done == 0:
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts deaf to it.
    with pytest.raises(KeyboardInterrupt):
        tw.compile(model, progress=press)
    assert counts[-1] < 498


@pytest.mark.parametrize("target", ["cpu", X86_AVX2] if platform.machine() == "x86_64" else ["cpu"])
def test_transposes_of_odd_sizes_are_turned_in_registers(target):
    b = Builder()
    turned = [
        b.Transpose(b.input(*shape, dtype=dtype))
        for shape, dtype in [((37, 43), "float32"), ((20, 7), "int32")]
    ]
    check(b, [b.Add(turned[0], b.random(37)), turned[1]], target)


def test_fused_loops_find_their_elements_side_by_side_again():
    b = Builder()  # 26 vectors of 16 cover 31 rows of 13, and 13 divides 26.
    report = check(b, b.Conv(b.input(1, 2, 33, 15), b.weights(72, 2, 3, 3)))
    assert not any(
        note.startswith("convert_layout") for kernel in report["kernels"] for note in kernel["notes"]
    )


def test_a_lone_pointwise_convolution_is_a_product_with_no_conversions():
    b = Builder()
    y = b.Conv(b.input(2, 6, 9, 11, dims=["n", 6, 9, 11]), b.weights(22, 3, 1, 1), b.random(22), group=2)
    assert kernels(check(b, y)) == ["matmul_add"]


def test_a_lone_depthwise_convolution_filters_each_plane_in_place():
    b = Builder()
    y = b.Conv(b.input(2, 3, 9, 37), b.weights(3, 1, 3, 3), group=3, pads=[1] * 4, strides=[2, 2])
    assert kernels(check(b, y)) == ["conv"]
