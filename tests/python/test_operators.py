"""One suite of operators on odd shapes: the interpreter against ONNX Runtime, and each target against it."""

import platform

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_models import X86_AVX2, Builder, assert_same, run_compiled, run_interpreted, run_onnxruntime

TARGETS = ["cpu", X86_AVX2] if platform.machine() == "x86_64" else ["cpu"]
CASES = {}


def case(name, build, opset=19):
    assert name not in CASES
    CASES[name] = (build, opset)


def positive(b, *shape):
    return b.given(np.abs(b.random(*shape)) + np.float32(0.1))


UNARY = (
    "Abs Neg Sign Floor Ceil Round Exp Erf Tanh Sin Cos Relu LeakyRelu ThresholdedRelu Elu Selu Celu Sigmoid "
    "HardSigmoid HardSwish Softplus Softsign Mish Gelu Shrink"
)
for op in UNARY.split():
    case(op, lambda b, op=op: getattr(b, op)(b.given(b.random(3, 37, scale=3))), 20)
for op in ("Sqrt", "Log", "Reciprocal"):
    case(op, lambda b, op=op: getattr(b, op)(positive(b, 5, 23)))
case("Tan", lambda b: b.Tan(b.given(b.random(41, scale=0.4))))
case("Gelu tanh", lambda b: b.Gelu(b.input(3, 37), approximate="tanh"), 20)
case("PRelu", lambda b: b.PRelu(b.input(2, 5, 3, 7), b.random(5, 1, 1)))
case("Clip 9", lambda b: b.Clip(b.input(3, 19), min=-0.5), 9)
case("Clip", lambda b: b.Clip(b.input(3, 19), -0.5, b.given(np.float32(0.75))))
case(
    "IsNaN IsInf",
    lambda b: [
        b.IsNaN(x := b.given(np.float32([1, np.nan, np.inf, -np.inf, 0]))),
        b.IsInf(x, detect_negative=0),
    ],
)

for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "GreaterOrEqual"):
    case(op, lambda b, op=op: getattr(b, op)(b.input(3, 1, 19), b.input(5, 1)))
for dtype in ("int8", "uint8", "int32", "int64", "float16", "float64"):
    case(
        f"Add Mul {dtype}",
        lambda b, t=dtype: b.Mul(b.Add(x := b.input(3, 35, dtype=t), b.input(35, dtype=t)), x),
    )
case(
    "Div Mod int32",
    lambda b: [
        b.Div(x := b.input(5, 3, dtype="int32"), y := np.int32([7, -3, 2])),
        b.Mod(x, y),
        b.Mod(x, y, fmod=1),
    ],
)
case(
    "Pow",
    lambda b: [
        b.Pow(x := positive(b, 3, 11), b.input(11)),
        *(b.Pow(x, p) for p in (1.0, 2, 3.0, 0.5, -0.5, -1.0, 1.7)),
    ],
)
case("Pow int", lambda b: b.Pow(b.input(9, dtype="int64"), 3))
case("Sum Mean", lambda b: [b.Sum(*(xs := [b.input(3, 7), b.input(7), b.input(3, 1)])), b.Mean(*xs)])
case(
    "logic",
    lambda b: b.Xor(
        b.And(p := b.input(5, 19, dtype="bool"), q := b.input(19, dtype="bool")), b.Or(b.Not(p), q)
    ),
)
case(
    "bits",
    lambda b: b.BitwiseXor(
        b.BitwiseNot(x := b.input(21, dtype="uint32")), b.BitShift(x, np.uint32(3), direction="LEFT")
    ),
)
case(
    "Where",
    lambda b: b.Where(
        b.Equal(b.input(7, 1, dtype="int64"), b.input(41, dtype="int64")), b.input(7, 41), -1.0
    ),
)
case(
    "Cast",
    lambda b: [
        b.Cast(x, to=to)
        for x in [b.given(b.random(29, scale=20))]
        for to in (TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16, TensorProto.DOUBLE)
    ],
)
case("Dropout Identity", lambda b: b.Identity(b.Dropout(b.input(3, 5), 0.5)))

for op in ("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp"):
    case(f"Reduce{op}", lambda b, op=op: getattr(b, f"Reduce{op}")(b.input(3, 5, 19), [-1]))
case("ReduceSum axes 11", lambda b: b.ReduceSum(b.input(3, 5, 7, 19), axes=[0, 2], keepdims=0), 11)
case("ReduceMax all", lambda b: b.ReduceMax(b.input(7, 131), keepdims=0))
case("ReduceMean int", lambda b: b.ReduceMean(b.input(5, 11, dtype="int32"), [0]))
case("ReduceSum float16", lambda b: b.ReduceSum(b.given(np.ones((2, 4099), "float16")), [1]))
case(
    "ReduceSum nothing",
    lambda b: [b.ReduceSum(b.input(3, 0), [1]), b.ReduceSum(b.input(3), noop_with_empty_axes=1)],
)
case(
    "ArgMax ArgMin",
    lambda b: [b.ArgMax(x := b.Round(b.input(5, 37)), axis=1), b.ArgMin(x, keepdims=0, select_last_index=1)],
)
case("CumSum", lambda b: [b.CumSum(x := b.input(3, 13), 1), b.CumSum(x, 0, exclusive=1, reverse=1)])
case(
    "CumSum of columns",
    lambda b: [b.CumSum(b.input(2, 531, 5, 7), 1), b.CumSum(b.input(19, 3, dtype="int32"), 0, exclusive=1)],
)
case(
    "TopK",
    lambda b: [
        *b.TopK(b.input(3, 331), [37], outputs=2),
        *b.TopK(b.input(2, 97, 3, dtype="int64"), [97], axis=1, largest=0, outputs=2),
        *b.TopK(b.input(3, 67, dtype="float16"), [3], outputs=2),
    ],
)
case(
    "NonMaxSuppression",
    lambda b: b.NonMaxSuppression(b.input(2, 71, 4), b.input(2, 3, 71), [19], [0.2], [-0.5]),
)
case("CumSum long", lambda b: b.CumSum(b.input(2, 1061, dtype="int64"), -1))
for axis in (0, 1, -1):
    case(f"Softmax {axis}", lambda b, axis=axis: b.Softmax(b.given(b.random(3, 7, 37, scale=30)), axis=axis))
case("Softmax 11", lambda b: b.Softmax(b.input(3, 5, 7)), 11)
case("LogSoftmax", lambda b: b.LogSoftmax(b.input(5, 67)))
case("LayerNorm", lambda b: b.LayerNormalization(b.input(2, 7, 67), b.random(67), b.random(67)))
case(
    "LayerNorm statistics",
    lambda b: b.LayerNormalization(b.input(3, 5, 7), b.random(5, 7), axis=1, outputs=3),
)
case("RMSNorm", lambda b: b.RMSNormalization(b.input(5, 43), b.random(43)), 23)
case("InstanceNorm", lambda b: b.InstanceNormalization(b.input(2, 3, 5, 7), b.random(3), b.random(3)))
case(
    "GroupNorm",
    lambda b: b.GroupNormalization(b.input(2, 6, 5, 7), b.random(6), b.random(6), num_groups=3),
    21,
)
case(
    "BatchNorm",
    lambda b: b.BatchNormalization(b.input(2, 5, 7), b.random(5), b.input(5), b.random(5), positive(b, 5)),
)
case("LpNormalization", lambda b: b.LpNormalization(b.input(5, 19)))
case("LRN", lambda b: b.LRN(b.input(2, 7, 3, 5), size=3, alpha=0.3))

for a, w in [
    ((7, 13), (13, 37)),
    ((1, 67), (67, 101)),
    ((31, 29), (29, 1)),
    ((2, 5, 17), (17, 19)),
    ((2, 1, 7, 11), (3, 11, 23)),
    ((13,), (2, 13, 5)),
    ((5, 13), (13,)),
    ((13,), (13,)),
]:
    case(f"MatMul {a} {w}", lambda b, a=a, w=w: b.MatMul(b.input(*a), b.input(*w)))
    case(f"MatMul {a} constant {w}", lambda b, a=a, w=w: b.MatMul(b.input(*a), b.random(*w)))
for dtype in ("int32", "float16", "float64"):
    case(f"MatMul {dtype}", lambda b, t=dtype: b.MatMul(b.input(5, 11, dtype=t), b.random(11, 19, dtype=t)))
case("Gemm", lambda b: b.Gemm(b.input(3, 29), b.random(41, 29), b.random(41), transB=1))
case(
    "Gemm scaled",
    lambda b: b.Gemm(
        b.input(11, 7), b.input(19, 11), b.input(7, 1), transA=1, transB=1, alpha=0.5, beta=-2.0
    ),
)
for equation, shapes in {
    "bhid,bhjd->bhij": [(2, 3, 5, 7), (2, 3, 11, 7)],
    "...ii->...i": [(3, 5, 5)],
    "ji": [(3, 5)],
    "i,j": [(3,), (7,)],
}.items():
    case(
        f"Einsum {equation}",
        lambda b, e=equation, s=shapes: b.Einsum(*(b.input(*each) for each in s), equation=e),
    )

for name, (x, w, attributes) in {
    "3x3": ((2, 5, 7, 11), (7, 5, 3, 3), {"pads": [1, 1, 1, 1]}),
    "1x1": ((1, 19, 5, 7), (48, 19, 1, 1), {}),
    "stem": ((1, 3, 17, 13), (16, 3, 7, 7), {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    "dilated": ((1, 3, 11, 13), (5, 3, 3, 2), {"pads": [0, 2, 1, 0], "strides": [1, 3], "dilations": [2, 3]}),
    "same upper": ((1, 2, 8, 7), (3, 2, 3, 4), {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    "same lower": ((1, 2, 8, 7), (3, 2, 3, 4), {"auto_pad": "SAME_LOWER"}),
    "grouped": ((1, 6, 5, 7), (9, 2, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
    "grouped wide": ((1, 32, 3, 5), (64, 16, 1, 3), {"group": 2}),
    "depthwise": ((2, 32, 7, 9), (32, 1, 3, 3), {"group": 32, "pads": [1, 1, 1, 1], "strides": [2, 2]}),
    "depthwise odd": ((1, 7, 7, 5), (7, 1, 5, 5), {"group": 7, "pads": [2, 2, 2, 2]}),
    "depthwise doubling": ((1, 5, 7, 5), (10, 1, 3, 3), {"group": 5}),
    "1-D": ((2, 3, 29), (5, 3, 5), {"pads": [2, 1]}),
    "3-D": ((1, 2, 5, 3, 7), (3, 2, 2, 3, 3), {"pads": [0, 1, 1, 1, 1, 0]}),
    "one pixel": ((2, 16, 3, 3), (32, 16, 3, 3), {}),
}.items():
    case(
        f"Conv {name}",
        lambda b, x=x, w=w, a=attributes: b.Conv(b.input(*x), b.random(*w), b.random(w[0]), **a),
    )
case("Conv given weights", lambda b: b.Conv(b.input(1, 3, 7, 5), b.input(16, 3, 3, 3)))
case(
    "Conv float16",
    lambda b: b.Conv(
        b.input(1, 3, 7, 5, dtype="float16"), b.random(5, 3, 3, 3, dtype="float16"), pads=[1] * 4
    ),
)
case(
    "ConvTranspose",
    lambda b: b.ConvTranspose(
        b.input(1, 4, 3, 5),
        b.random(4, 3, 3, 2),
        b.random(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 2, 1],
        output_padding=[1, 0],
        dilations=[1, 2],
    ),
)
case(
    "ConvTranspose shape",
    lambda b: b.ConvTranspose(b.input(1, 2, 5), b.random(2, 3, 4), strides=[2], output_shape=[9]),
)

for op in ("MaxPool", "AveragePool"):
    for name, (x, attributes) in {
        "3x3": ((2, 16, 9, 7), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
        "ceil": ((1, 3, 8, 11), {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}),
        "dilated": ((1, 5, 13), {"kernel_shape": [3], "dilations": [2], "pads": [1, 2]}),
        "same": (
            (1, 2, 5, 3, 7),
            {"kernel_shape": [2, 2, 3], "strides": [2, 1, 2], "auto_pad": "SAME_LOWER"},
        ),
    }.items():
        case(f"{op} {name}", lambda b, op=op, x=x, a=attributes: getattr(b, op)(b.input(*x), **a))
case(
    "AveragePool with padding",
    lambda b: b.AveragePool(
        b.input(1, 3, 6, 7),
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
)
case("LpPool", lambda b: b.LpPool(b.input(1, 3, 7, 5), kernel_shape=[2, 3], p=3))
case("GlobalPool", lambda b: [b.GlobalAveragePool(x := b.input(2, 19, 5, 7)), b.GlobalMaxPool(x)])
for mode in ("nearest", "linear"):
    for coordinates in ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"):
        case(
            f"Resize {mode} {coordinates}",
            lambda b, m=mode, c=coordinates: b.Resize(
                b.input(1, 3, 5, 8), "", "", [1, 3, 13, 3], mode=m, coordinate_transformation_mode=c
            ),
        )
    case(
        f"Resize {mode} scales",
        lambda b, m=mode: b.Resize(b.input(1, 3, 5, 7), "", [1.0, 1.0, 2.0, 1.5], mode=m),
    )
    case(
        f"Upsample {mode}", lambda b, m=mode: b.Upsample(b.input(1, 3, 5, 7), [1.0, 1.0, 2.0, 3.0], mode=m), 9
    )

case("Transpose", lambda b: b.Transpose(b.input(3, 5, 7, 19), perm=[2, 0, 3, 1]))
case("Reshape of Transpose", lambda b: b.Relu(b.Reshape(b.Transpose(b.input(6, 5, 7)), [0, 3, -1])))
case(
    "Flatten Squeeze Unsqueeze",
    lambda b: b.Neg(b.Flatten(b.Unsqueeze(b.Squeeze(b.input(3, 1, 5, 7)), [-1, 0]), axis=-2)),
)
case("Slice", lambda b: b.Slice(b.input(7, 5, 23), [-2, 1], [-(2**63), 2**63 - 1], [0, -1], [-2, 3]))
case("Slice 9", lambda b: b.Slice(b.input(7, 23), starts=[1, -20], ends=[100, -1]), 9)
case("Slice empty", lambda b: b.Slice(b.input(7, 3), [5], [2]))
case(
    "Split",
    lambda b: [
        *b.Split(x := b.input(7, 11), [2, 9], axis=1, outputs=2),
        *b.Split(x, num_outputs=3, outputs=3),
    ],
)
case("Split 11", lambda b: b.Split(b.input(6, 5), outputs=2), 11)
for axis in (0, -1):
    case(
        f"Concat {axis}",
        lambda b, a=axis: b.Concat(*(b.input(*np.roll([n, 5], a)) for n in (3, 0, 17, 1)), axis=a),
    )
for mode in ("constant", "edge", "reflect", "wrap"):
    case(f"Pad {mode}", lambda b, m=mode: b.Pad(b.input(3, 5, 19), [0, 2, 3, 1, 1, 4], 1.5, mode=m))
case("Pad crops", lambda b: b.Pad(b.input(5, 19), [-3, 2], "", [-1]))
case("Pad 9", lambda b: b.Pad(b.input(5, 7), pads=[1, 0, 0, 2], value=2.0), 9)
case("Tile Expand", lambda b: [b.Tile(x := b.input(3, 1, 7), [2, 3, 3]), b.Expand(x, [2, 1, 5, 1])])
case("Trilu", lambda b: [b.Trilu(x := b.input(2, 5, 19)), b.Trilu(x, b.given(np.int64(-1)), upper=0)])
for mode in ("DCR", "CRD"):
    case(f"DepthToSpace {mode}", lambda b, m=mode: b.DepthToSpace(b.input(2, 12, 3, 5), blocksize=2, mode=m))
case("SpaceToDepth", lambda b: b.SpaceToDepth(b.input(1, 2, 6, 9), blocksize=3))
case("Gather rows", lambda b: b.Gather(b.random(53, 19), b.input(2, 7, dtype="int64")))
case("Gather columns", lambda b: b.Gather(b.input(3, 53), b.input(19, dtype="int32"), axis=1))
case("Gather one", lambda b: b.Gather(b.input(2, 5, 19), -1, axis=1))
case("GatherElements", lambda b: b.GatherElements(b.input(53, 19), b.input(3, 17, dtype="int64")))
case("GatherND", lambda b: b.GatherND(b.input(2, 53, 51, 3), b.input(2, 5, 2, dtype="int64"), batch_dims=1))
case("Range", lambda b: [b.Add(b.input(7), b.Range(1.0, 4.2, 0.5)), b.Range(9, -4, -3)])
case("Shape Size", lambda b: [b.Shape(x := b.input(3, 5, 7), start=-2), b.Size(x)])
case("ConstantOfShape", lambda b: b.ConstantOfShape([67, 71], value=numpy_helper.from_array(np.int32([7]))))


for op in ["Asin", "Acos", "Atanh"]:
    case(op, lambda b, op=op: getattr(b, op)(b.Tanh(b.input(37))))
for op in ["Atan", "Sinh", "Cosh", "Asinh", "Hardmax"]:
    case(op, lambda b, op=op: getattr(b, op)(b.input(3, 37)))
case(
    "Mod floats",
    lambda b: b.Mod(b.given(b.random(3, 19) * np.float32([[1], [1e9], [1e30]])), b.input(19), fmod=1),
)
case("Pow integers", lambda b: b.Pow(b.input(19, dtype="int64"), b.given(np.arange(19) % 6)))
case("Det", lambda b: b.Det(b.input(2, 3, 5, 5)))
case("EyeLike", lambda b: b.Add(x := b.input(5, 7), b.EyeLike(x, k=-1)))
case("OneHot", lambda b: b.OneHot(b.input(3, 5, dtype="int64"), 31, [-1.0, 2.0], axis=1))
case("ReverseSequence", lambda b: b.ReverseSequence(b.input(7, 3, 5), b.given([7, 1, 4])))
for how in ("add", "mul", "max", "min"):
    case(
        f"Scatter {how}",
        lambda b, how=how: [
            b.ScatterElements(
                b.input(3, 51), b.input(2, 67, dtype="int64"), b.input(2, 67), axis=1, reduction=how
            ),
            b.ScatterND(b.input(53, 19), b.input(5, 7, 1, dtype="int64"), b.input(5, 7, 19), reduction=how),
        ],
    )
for order in (0, 1):
    case(
        f"MaxPool indices {order}",
        lambda b, order=order: b.MaxPool(
            b.input(2, 3, 7, 9, dtype="int8"),
            kernel_shape=[3, 2],
            strides=[2, 1],
            pads=[1, 0, 1, 1],
            dilations=[1, 2],
            storage_order=order,
            outputs=2,
        ),
    )
case(
    "MaxUnpool",
    lambda b: b.MaxUnpool(
        *b.MaxPool(b.input(2, 3, 6, 8), outputs=2, **(w := {"kernel_shape": [2, 2], "strides": [2, 2]})), **w
    ),
)
case(
    "Col2Im",
    lambda b: b.Col2Im(
        b.input(2, 18, 28), [7, 8], [3, 2], strides=[2, 1], pads=[1, 0, 1, 1], dilations=[1, 2]
    ),
)
for mode in ("linear", "cubic"):
    case(
        f"Resize {mode} antialias",
        lambda b, mode=mode: b.Resize(
            b.input(1, 3, 19, 7), "", "", [1, 3, 6, 11], mode=mode, antialias=1, exclude_outside=1
        ),
    )
for mode in ("linear", "nearest", "cubic"):
    for padding in ("zeros", "border", "reflection"):
        case(
            f"GridSample {mode} {padding}",
            lambda b, mode=mode, padding=padding: b.GridSample(
                b.input(2, 3, 5, 7),
                b.input(2, 3, 11, 2),
                mode=mode,
                padding_mode=padding,
                align_corners=int(mode != "linear"),
            ),
            20,
        )
case("GridSample of few pixels", lambda b: b.GridSample(b.input(2, 5, 13, 17), b.input(2, 1, 5, 2)), 20)
case("AffineGrid", lambda b: b.AffineGrid(b.input(2, 3, 4), [2, 1, 3, 5, 7]), 20)
for mode, ratio in (("avg", 0), ("max", 2)):
    case(
        f"RoiAlign {mode}",
        lambda b, mode=mode, ratio=ratio: b.RoiAlign(
            b.input(2, 3, 9, 11),
            b.given(np.float32([[0, 1, 9, 7], [2.5, -3, 14, 4], [1, 1, 1.5, 12]])),
            b.given([1, 0, 1]),
            mode=mode,
            sampling_ratio=ratio,
            output_height=3,
            output_width=2,
        ),
    )
case(
    "MaxRoiPool",
    lambda b: b.MaxRoiPool(
        b.input(2, 3, 9, 11),
        b.given(np.float32([[1, 0, 1, 19, 7], [0, 5, -3, 44, 9]])),
        pooled_shape=[3, 2],
        spatial_scale=0.5,
    ),
)
case(
    "DeformConv",
    lambda b: b.DeformConv(
        b.input(2, 4, 5, 7),
        b.weights(6, 2, 2, 3),
        b.input(2, 24, 3, 5),
        b.random(6),
        b.input(2, 12, 3, 5),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 1, 0],
    ),
)
case(
    "BatchNormalization training",
    lambda b: b.BatchNormalization(
        b.input(3, 5, 7), *(positive(b, 5) for _ in range(4)), training_mode=1, outputs=3
    ),
)
case("DFT", lambda b: [b.DFT(b.input(2, 256, 2, dtype="float64")), b.DFT(b.input(3, 19, 1), 32, onesided=1)])


def recurrent(b, op, gates, states, *more, **attributes):
    weights = (
        b.random(2, gates * 11, 5, scale=0.4),
        b.random(2, gates * 11, 11, scale=0.3),
        b.random(2, gates * 22),
    )
    lengths, initial = b.given(np.int32([7, 2, 5])), [b.input(2, 3, 11) for _ in range(states)]
    x = b.input(7, 3, 5, dims=["time", "batch", 5])
    return getattr(b, op)(
        x,
        *weights,
        lengths,
        *initial,
        *more,
        hidden_size=11,
        direction="bidirectional",
        outputs=1 + states,
        **attributes,
    )


case("RNN", lambda b: recurrent(b, "RNN", 1, 1, activations=["LeakyRelu", "Tanh"], activation_alpha=[0.3]))
case("GRU", lambda b: recurrent(b, "GRU", 3, 1, clip=1.5))
case("GRU linear", lambda b: recurrent(b, "GRU", 3, 1, linear_before_reset=1))
case("LSTM", lambda b: recurrent(b, "LSTM", 4, 2, b.random(2, 33)))
case("LSTM coupled", lambda b: recurrent(b, "LSTM", 4, 2, input_forget=1, clip=2.0))


@pytest.mark.parametrize("name", CASES)
def test_operator(name):
    build, opset = CASES[name]
    b = Builder(opset)
    model = b.model(build(b))
    reference = run_interpreted(model, b.feed)
    assert_same(reference, run_onnxruntime(model, b.feed))
    for target in TARGETS:
        assert_same(run_compiled(model, b.feed, target), reference)


def loosen(model, feed):
    """Makes the shapes symbolic, and the constants inputs."""
    for info in model.graph.input:
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            for dim in info.type.tensor_type.shape.dim:
                if dim.dim_value > 2:
                    dim.dim_param = f"n{dim.dim_value}"
    while model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        feed[tensor.name] = numpy_helper.to_array(tensor)


@pytest.mark.parametrize("name", sorted(CASES)[::4])
def test_operator_with_symbolic_shapes_and_no_constants(name):
    build, opset = CASES[name]
    b = Builder(opset)
    model = b.model(build(b))
    reference = run_interpreted(model, b.feed)
    loosen(model, b.feed)
    assert_same(run_compiled(model, b.feed), reference)


def test_bfloat16_accumulates_in_float32():
    b = Builder()
    model = b.model(b.MatMul(b.given(np.ones((3, 1024), "bfloat16")), np.ones((1024, 5), "bfloat16")))
    assert (run_compiled(model, b.feed)[0] == 1024).all()


def floats(values, *shape):
    return np.float32(values).reshape(shape or -1)


NAN = np.nan

# Inputs on which other compilers have gone wrong: the opset, the model and the answer.
KNOWN_ANSWERS = {
    "a last window may not start in the padding": (
        19,
        lambda b: b.AveragePool(
            b.given(floats([2, 4, 6, 8, 10], 1, 1, 5)),
            kernel_shape=[2],
            strides=[2],
            pads=[1, 1],
            ceil_mode=1,
        ),
        floats([2, 5, 9], 1, 1, 3),
    ),
    "padding on one side counts": (
        19,
        lambda b: b.AveragePool(
            b.given(floats(range(4, 25, 4), 1, 1, 2, 3)),
            kernel_shape=[2, 2],
            pads=[0, 0, 1, 0],
            count_include_pad=1,
        ),
        floats([12, 16, 9, 11], 1, 1, 2, 2),
    ),
    "SAME_UPPER crops the end": (
        19,
        lambda b: b.ConvTranspose(
            b.given(floats([1, 2, 3], 1, 1, 1, 3)),
            floats([1, 10, 100], 1, 1, 1, 3),
            strides=[1, 2],
            auto_pad="SAME_UPPER",
        ),
        floats([1, 10, 102, 20, 203, 30], 1, 1, 1, 6),
    ),
    "negative run-time indices": (
        19,
        lambda b: b.GatherElements(
            b.given(floats(range(10, 61, 10), 2, 3)), b.given([[-1, 0], [-3, -2]]), axis=-1
        ),
        floats([30, 10, 40, 50], 2, 2),
    ),
    "TopK takes every NaN for the largest, and the zeros for equal": (
        19,
        lambda b: b.TopK(b.given(floats([-0.0, -NAN, np.inf, 0, -np.inf, NAN, -0.0])), [7], outputs=2)[1],
        np.int64([1, 5, 2, 0, 3, 6, 4]),
    ),
    "a pixel with no weight may be infinite": (
        20,
        lambda b: b.GridSample(
            b.given(floats([3, np.inf, np.inf, np.inf], 1, 1, 2, 2)),
            b.given(floats([-1, -1, 5, 1, NAN, 9], 1, 1, 3, 2)),
            align_corners=1,
        ),
        floats([3, 0, 0], 1, 1, 1, 3),
    ),
    "a bound left out": (11, lambda b: b.Clip(b.given(floats([-7, 1, 9])), "", 4.0), floats([-7, 1, 4])),
    "allowzero": (19, lambda b: b.Reshape(b.input(3, 0), [0, 7], allowzero=1), floats([], 0, 7)),
    "zero copies a dimension": (
        19,
        lambda b: b.Reshape(floats(range(8), 2, 4), [0, 2, 2]),
        floats(range(8), 2, 2, 2),
    ),
    "NaN passes relu": (19, lambda b: b.Relu(b.given(floats([-4, NAN, 6]))), floats([0, NAN, 6])),
    "NaN passes min": (
        19,
        lambda b: b.Min(b.given(floats([NAN, 2, 5])), b.given(floats([3, NAN, 1]))),
        floats([NAN, NAN, 1]),
    ),
    "the first opsets broadcast from an axis": (
        6,
        lambda b: b.Add(b.given(floats(range(4), 2, 2)), floats([10, 20]), broadcast=1, axis=0),
        floats([10, 11, 22, 23], 2, 2),
    ),
    "a negative axis to squeeze": (
        11,
        lambda b: b.Squeeze(b.given(floats([1, 2, 3], 1, 3, 1)), axes=[-1]),
        floats([1, 2, 3], 1, 3),
    ),
}


@pytest.mark.parametrize("name", KNOWN_ANSWERS)
def test_known_answer(name):
    opset, build, answer = KNOWN_ANSWERS[name]
    b = Builder(opset)
    model = b.model(build(b))
    for run in (run_interpreted, run_compiled):
        np.testing.assert_array_equal(run(model, b.feed)[0], answer, strict=True)
