"""Shapes, axes and places that only a run tells: one artifact against ONNX Runtime on several inputs."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import Builder, assert_same, check_each, run_compiled

import tilewright as tw


def feeds(b, **changes):
    """The builder's feed, with each of the listed values in turn."""
    rows = zip(*changes.values(), strict=True)
    return [
        b.feed | {k: np.asarray(v, b.feed[k].dtype) for k, v in zip(changes, row, strict=True)}
        for row in rows
    ]


def test_what_is_selected_may_be_empty_and_flows_on():
    b = Builder()
    x = b.input(37, 5)
    mask = b.Greater(b.ReduceMax(x, [1], keepdims=0), b.given(np.float32(0)))
    rows = b.Softmax(b.MatMul(b.Compress(x, mask, axis=0), b.weights(5, 19)))
    places = b.NonZero(b.Greater(x, "x1"))
    outputs = [rows, b.ReduceSum(rows, [0]), places, b.GatherND(x, b.Transpose(places)), b.Shape(rows)]
    check_each(b.model(outputs), feeds(b, x1=[0.5, 99, -99]))


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_keeps_the_order_of_equals(largest):
    b = Builder()
    model = b.model(
        b.TopK(b.input(3, 131, 2, dtype="int32"), b.given([1]), axis=1, largest=largest, outputs=2)
    )
    check_each(model, feeds(b, x1=[[1], [2], [40], [131]]))


def test_top_k_takes_nan_for_the_largest():
    b = Builder()
    model = b.model(b.TopK(b.given(np.float32([1, np.nan, np.inf, -2, np.nan])), [4], outputs=2)[1])
    assert run_compiled(model, b.feed)[0].tolist() == [1, 4, 2, 0]


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "int8", "int32", "int64", "uint32", "uint64"]
)
def test_top_k_is_the_start_of_a_stable_sort(dtype, largest):
    b = Builder()
    x = b.input(1, 1, dtype=dtype, dims=["lines", "length"])
    loaded = tw.load(tw.compile(b.model(b.TopK(x, b.given([1]), largest=largest, outputs=2)[1])))
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    special = [np.nan, -np.nan, np.inf, -np.inf, -0.0, limits.smallest_subnormal] if "float" in dtype else []
    extremes = np.array([limits.min, limits.max, 0, 1, *special], dtype)
    for length in (0, 1, 15, 16, 32, 33, 64, 257, 3001):
        plain = b.random(length, dtype=dtype)
        alike = [np.full(length, each) for each in extremes]
        lines = np.stack(
            [plain, np.sort(plain), np.sort(plain)[::-1], b.rng.choice(extremes, length), *alike]
        )
        ranks = np.unique(lines, return_inverse=True)[1].reshape(lines.shape)
        order = np.argsort(-ranks if largest else ranks, kind="stable")
        for k in {min(length, each) for each in (0, 1, 7, 8, 100, length // 2, length)}:
            np.testing.assert_array_equal(loaded.run({x: lines, "x1": np.array([k])})[0], order[:, :k])


def test_running_sums_of_any_length():
    b = Builder()
    x = b.input(1, 1, 1, dtype="int64", dims=["a", "b", "c"])
    shapes = [
        (2, 0, 3),
        (0, 5, 1),
        (1, 1, 1),
        (2, 512, 33),
        (3, 513, 2),
        (1, 1024, 1),
        (1, 3, 1537),
        (1, 300007, 1),
    ]
    loaded = tw.load(tw.compile(b.model([b.CumSum(x, axis) for axis in range(3)])))
    for data in (b.random(*shape, dtype="int64") for shape in shapes):
        assert_same(loaded.run({x: data}), [data.cumsum(axis) for axis in range(3)])


@pytest.mark.parametrize("attributes", [{}, {"sorted": 0}, {"axis": 0}, {"axis": -1, "sorted": 0}])
def test_unique(attributes):
    b = Builder()
    model = b.model(b.Unique(b.given(np.zeros((1, 1), "float32"), ["n", "m"]), outputs=4, **attributes))
    check_each(model, feeds(b, x0=[b.rng.integers(0, 3, shape) for shape in [(41, 3), (2, 50), (1, 1)]]))


@pytest.mark.parametrize("centred", [0, 1])
def test_non_max_suppression(centred):
    b = Builder()
    boxes, scores = b.given(np.abs(b.random(2, 97, 4)) + np.float32(0.1)), b.input(2, 3, 97)
    limits = b.given([1]), b.given(np.float32([0])), b.given(np.float32([0]))
    model = b.model(b.NonMaxSuppression(boxes, scores, *limits, center_point_box=centred))
    check_each(
        model, feeds(b, x2=[[5], [99], [0], [9]], x3=[[0.1], [0.4], [0.5], [0.5]], x4=[[0], [-9], [0], [9]])
    )


def test_non_max_suppression_of_any_number_of_boxes():
    b = Builder()
    boxes, scores = b.input(1, 1, 4, dims=[1, "n", 4]), b.input(1, 2, 1, dims=[1, 2, "n"])
    model = b.model(b.NonMaxSuppression(boxes, scores, [2**63 - 1], [0.3]))
    counts = [0, 1, 16, 211]
    tied = [b.random(1, 2, n).round() for n in counts]
    check_each(model, feeds(b, x0=[b.random(1, n, 4) for n in counts], x1=tied))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_regions_take_as_many_samples_as_their_sizes_ask(mode):
    b = Builder()
    x, regions = b.input(1, 19, 9, 11), b.input(1, 4, dims=["n", 4])
    model = b.model(b.RoiAlign(x, regions, b.given([0], ["n"]), mode=mode, output_height=2, output_width=3))
    boxes = [[[1, 1, 2, 2]], [[0, 0, 11, 9], [2, 3, 4, 8], [4, 4, 4, 4], [-9, 2, 3, 30]], np.zeros((0, 4))]
    check_each(model, feeds(b, x1=boxes, x2=[[0], [0] * 4, []]))


def test_targets_of_reshape_expand_tile_and_range():
    b = Builder()
    x, target = b.input(4, 1, 6), b.given([0, 0, 0])
    y = b.Reshape(x, target)
    count = b.Gather(b.Shape(y), 2)
    outputs = [
        b.Add(y, b.ReduceSum(y, [1])),
        b.Tile(x, b.Abs(target)),
        b.Range(-2, count, b.given(np.int64(1))),
    ]
    outputs += [
        b.Expand(b.ReduceMax(y, [0]), b.Concat([2], b.Shape(y), axis=0)),
        b.ConstantOfShape(b.Abs(target)),
    ]
    check_each(b.model(outputs), feeds(b, x1=[[0, -1, 2], [1, 24, 1], [-1, 0, 0]], x2=[1, 3, -1]))


def test_slices_and_pads():
    b = Builder()
    x, starts, ends, axes, steps = b.input(7, 5, 19), *(b.given([0, 0]) for _ in range(4))
    pads = b.Concat(b.Mod(starts, 3), steps, axis=0)
    outputs = [
        b.Slice(x, starts, ends, axes, steps),
        b.Slice(x, starts, ends, [2, 0]),
        b.Pad(x, pads, 7.0, axes),
    ]
    changes = {
        "x1": [[1, -4], [99, -1], [-(2**63), 3]],
        "x2": [[2**63 - 1, -1], [-(2**63), 0], [2, 3]],
        "x3": [[0, 2], [-1, 1], [1, 0]],
        "x4": [[2, 1], [-3, -1], [1, 1]],
    }
    check_each(b.model(outputs), feeds(b, **changes))


def test_axes():
    b = Builder()
    x, axes = b.input(3, 5, 2, 7), b.given([0, 1])
    kept = b.ReduceMax(x, axes)
    outputs = [b.Sub(x, kept), b.Squeeze(kept, axes), b.Unsqueeze(x, axes), b.ReduceMean(x, axes, keepdims=0)]
    check_each(b.model([*outputs, b.CumSum(x, b.Gather(axes, 0))]), feeds(b, x1=[[0, 2], [-1, 1]]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_scales_and_sizes_of_a_resize(mode):
    b = Builder()
    x = b.input(1, 2, 6, 7, dims=["n", 2, "h", "w"])
    sides = b.Cast(b.Mul(b.Cast(b.Shape(x, start=2), to=TensorProto.FLOAT), 1.7), to=TensorProto.INT64)
    by_sizes = b.Resize(x, "", "", b.Concat(b.Shape(x, end=2), sides, axis=0), mode=mode)
    model = b.model([by_sizes, b.Resize(x, "", b.given(np.float32([1, 1])), mode=mode, axes=[2, 3])])
    assert tw.load(tw.compile(model)).outputs[0].shape[:2] == ("n", 2)
    check_each(model, feeds(b, x0=[b.random(1, 2, 7, 9), b.random(3, 2, 11, 5)], x1=[[2, 1.37], [0.7, 3]]))


def test_unrelated_symbolic_sizes_may_stretch():
    b = Builder()
    x, y = b.input(1, 1, dims=["a", "b"]), b.input(1, 1, dims=["c", "d"])
    model = b.model([b.Mul(b.Add(x, y), y), b.Where(b.Less(x, y), x, b.random(3))])
    shapes = [((4, 3), (1, 3)), ((1, 1), (5, 3)), ((2, 3), (2, 1)), ((0, 1), (1, 1))]
    check_each(model, [{x: b.random(*first), y: b.random(*second)} for first, second in shapes])


@pytest.mark.parametrize("target", ["cpu", "c", "interp"])
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b.GatherElements(x, b.given([[0, 3, 0]])), "index 3 is out of range"),
        (lambda b, x: b.GatherND(x, b.given([[0, -4]])), "index -4 is out of range"),
        (
            lambda b, x: b.ScatterElements(x, b.given([[2**62]]), [[1.0]]),
            "out of range for an axis of size 2",
        ),
        (lambda b, x: b.ScatterND(x, b.given([[1, -(2**63)]]), [1.0]), "out of range for an axis of size 3"),
        (lambda b, x: b.Reshape(x, b.given([4, 2])), r"cannot reshape \[2, 3\]"),
        (lambda b, x: b.Reshape(x, b.given([-1, -1])), "cannot infer"),
        (lambda b, x: b.Expand(x, b.given([2, 2])), "cannot broadcast"),
        (lambda b, x: b.ConstantOfShape(b.given([-2, -2])), "a size is -2"),
        (lambda b, x: b.TopK(x, b.given([4]), outputs=2), "cannot take"),
        (lambda b, x: b.Split(x, b.given([1, 2]), outputs=2), "cannot reshape"),
        (lambda b, x: b.ReduceSum(x, b.given([2])), "index 2 is out of range"),
        (lambda b, x: b.Slice(x, [0], [1], [0], b.given([0])), "a step cannot be 0"),
        (lambda b, x: b.MatMul(x, b.input(4, 2, dims=["k", 2])), "cannot multiply .* where k = 4"),
    ],
)
def test_bad_data_fails_the_run_and_names_the_node(build, message, target):
    b = Builder()
    model = b.model(build(b, b.input(2, 3)))
    with pytest.raises((tw.ExecutionError, tw.InputError), match=f"node '{b.nodes[0].name}': .*{message}"):
        run_compiled(model, b.feed, target)


def test_a_size_past_all_memory_is_an_error():
    b = Builder()
    loaded = tw.load(tw.compile(b.model(b.Tile(b.Neg(b.input(1, 1)), b.given([1, 1])))))
    with pytest.raises(tw.Error, match=r"overflows|larger than memory"):
        loaded.run(b.feed | {"x1": np.array([2**40, 2**40])})
    assert_same(loaded.run(b.feed), [-b.feed["x0"]])
