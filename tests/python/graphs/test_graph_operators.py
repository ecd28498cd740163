"""Each spelling of an operator, in Relay, Relax and topi, against numpy."""

import numpy as np
import pytest
import references as ref
from references import assert_close, nhwc, random

import tilewright as tw
from tilewright import relax, relay, te, topi

X, Y, ROW = random(3, 5, 7), random(3, 5, 7, seed=1), random(7)
POSITIVE = np.abs(X) + 0.5
INTS, DIVISORS = random(4, 6, dtype="int32"), np.array([2, -3, 5, -1, 4, 7], "int32")
IMAGE, WEIGHTS = random(2, 4, 9, 7), random(6, 4, 3, 2)
GAMMA, BETA, MEAN, VARIANCE = random(4), random(4, seed=1), random(4, seed=2), np.abs(random(4, seed=3))
PICKS = np.array([[4, 0], [2, 2]], "int32")
HALVES = np.array([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5], "float32")
ODD = np.array([np.nan, np.inf, -np.inf, 3], "float32")
BYTES, SIGNED = random(2, 4, 5, 5, dtype="uint8") * 25, random(3, 4, 3, 3, dtype="int8") * 12
Q, K, V = random(2, 3, 4, 8), random(2, 5, 2, 8, seed=1), random(2, 5, 2, 6, seed=2)


def channels(values):
    return values[:, None, None]


def attention(is_causal):
    k, v = (np.repeat(x, 2, 2) for x in (K, V))
    scores = np.einsum("bqhd,bkhd->bhqk", Q, k) / np.sqrt(8)
    scores = np.where(np.tri(3, 5, 2), scores, -np.inf) if is_causal else scores
    return np.einsum("bhqk,bkhd->bqhd", ref.softmax(scores), v)


def scattered(data, places, updates):
    result = data.copy()
    np.add.at(result, places, updates)
    return result


def adaptive_average(x, size):
    for axis in (2, 3):
        ends = [(n * x.shape[axis] // size, -(-(n + 1) * x.shape[axis] // size)) for n in range(size)]
        x = np.stack([x.take(range(*band), axis).mean(axis) for band in ends], axis)
    return x


def grouped_norm():
    return ref.normalized(IMAGE.reshape(2, 2, -1), 2).reshape(IMAGE.shape) * channels(GAMMA) + channels(BETA)


BATCH_NORM = (IMAGE - channels(MEAN)) / np.sqrt(channels(VARIANCE) + 1e-5) * channels(GAMMA) + channels(BETA)
POOLED = ref.windows(IMAGE, (3, 3), (2, 2), (1, 1, 1, 1), fill=np.nan)

# The call, on a module `m` and the inputs; the inputs; and the answer.
EVERYWHERE = {
    "add": (lambda m, x, y: m.add(x, y), [X, ROW], X + ROW),
    "other_names": (lambda m, x, y: m.subtract(x2=m.abs(x=x), x1=y), [X, Y], Y - np.abs(X)),
    "operators": (lambda m, x, y: (x - y) * x / 2 + 1, [X, Y], (X - Y) * X / 2 + 1),
    "greater": (lambda m, x, y: m.greater_equal(x, y), [X, Y], X >= Y),
    "power": (lambda m, x, y: m.power(x, y), [POSITIVE, Y], POSITIVE**Y),
    "divide": (lambda m, x, y: m.divide(x, y), [INTS, DIVISORS], np.fix(INTS / DIVISORS).astype("int32")),
    "floor_divide": (lambda m, x, y: m.floor_divide(x, y), [INTS, DIVISORS], INTS // DIVISORS),
    "floor_mod": (lambda m, x, y: m.floor_mod(x, y), [X, Y], X % Y),
    "mod": (lambda m, x, y: m.mod(x, y), [INTS, DIVISORS], np.fmod(INTS, DIVISORS)),
    "round": (lambda m, x: m.round(x), [HALVES], np.array([-3.0, -1, 0, 1, 2, 3])),
    "rsqrt": (lambda m, x: m.rsqrt(x), [POSITIVE], POSITIVE**-0.5),
    "isfinite": (lambda m, x: m.logical_xor(m.isfinite(x), m.isnan(x)), [ODD], ~np.isinf(ODD)),
    "clip": (lambda m, x: m.clip(x, -3, 1e20), [INTS], INTS.clip(-3)),
    "astype": (lambda m, x: x.astype("int32"), [X * 9], (X * 9).astype("int32")),
    "where": (lambda m, x, y: m.where(m.less(x, y), x, y), [X, Y], np.minimum(X, Y)),
    "sum": (lambda m, x: m.sum(x, [0, -1], True), [X], X.sum((0, 2), keepdims=True)),
    "max": (lambda m, x: m.max(x), [X], X.max()),
    "variance": (lambda m, x: m.std(x, 1), [X], X.std(1)),
    "argmax": (lambda m, x: m.argmax(x, 1), [X], X.argmax(1)),
    "argmin": (lambda m, x: m.argmin(x), [X], X.argmin()),
    "cumsum": (lambda m, x: m.cumsum(x, 1, exclusive=True), [X], X.cumsum(1) - X),
    "reshape": (lambda m, x: m.reshape(x, (7, -1)), [X], X.reshape(7, -1)),
    "squeeze": (lambda m, x: m.squeeze(m.expand_dims(x, -1)), [X], X),
    "stack": (lambda m, x, y: m.stack([x, y], 1), [X, Y], np.stack([X, Y], 1)),
    "split": (lambda m, x: list(m.split(x, [1, 4], 2)), [X], np.split(X, [1, 4], 2)),
    "repeat": (lambda m, x: m.tile(m.repeat(x, 2, 1), (2, 1)), [X], np.tile(X.repeat(2, 1), (2, 1))),
    "broadcast_to": (lambda m, x: m.broadcast_to(x, (2, 7)), [ROW], np.stack([ROW, ROW])),
    "take": (lambda m, x, i: m.take(x, i, 1), [X, PICKS], X.take(PICKS, 1)),
    "no_axes": (
        lambda m, x: [m.sum(x, axis=()), m.mean(x, axis=[]), m.variance(x, axis=()), m.argmax(x, axis=())],
        [X],
        [X, X, X * 0, np.zeros(X.shape, "int32")],
    ),
    "sort": (lambda m, x: [m.sort(x), m.argsort(x, axis=1, dtype="int32")], [X], [np.sort(X), X.argsort(1)]),
    "topk": (lambda m, x: list(m.topk(x, 2)), [X], [-np.sort(-X)[..., :2], (-X).argsort()[..., :2]]),
    "softmax": (lambda m, x: m.nn.log_softmax(m.nn.relu(x), 1), [X], np.log(ref.softmax(X.clip(0), 1))),
    "prelu": (
        lambda m, x, a: m.nn.prelu(x, a),
        [IMAGE, GAMMA],
        np.where(IMAGE < 0, IMAGE * channels(GAMMA), IMAGE),
    ),
}

GRAPHS = {
    "conv": (
        lambda m, x, w: m.nn.conv2d(x, w, (2, 1), (1, 0, 2, 3), 2),
        [IMAGE, WEIGHTS],
        ref.conv2d(IMAGE, WEIGHTS, (2, 1), (1, 0, 2, 3), 2),
    ),
    "conv_nhwc": (
        lambda m, x, w: m.nn.conv2d(x, w, padding=1, groups=2, data_layout="NHWC", kernel_layout="OHWI"),
        [nhwc(IMAGE), nhwc(WEIGHTS[:, :2])],
        nhwc(ref.conv2d(IMAGE, WEIGHTS[:, :2], pads=(1, 1, 1, 1), groups=2)),
    ),
    "depthwise": (
        lambda m, x, w: m.nn.conv2d(x, w, groups=4, data_layout="NHWC", kernel_layout="HWOI"),
        [nhwc(IMAGE), random(3, 3, 4, 2)],
        nhwc(ref.conv2d(IMAGE, random(3, 3, 4, 2).reshape(3, 3, 8, 1).transpose(2, 3, 0, 1), groups=4)),
    ),
    "conv_bytes": (
        lambda m, x, w: m.nn.conv2d(x, w, out_dtype="int32"),
        [BYTES, SIGNED],
        ref.conv2d(BYTES.astype("int32"), SIGNED.astype("int32")),
    ),
    "conv1d": (
        lambda m, x, w: m.nn.conv1d(x, w, padding=(1, 2)),
        [IMAGE[:, :, 0], WEIGHTS[:, :, 0]],
        ref.conv2d(IMAGE[:, :, :1], WEIGHTS[:, :, :1], pads=(0, 1, 0, 2))[:, :, 0],
    ),
    "conv_transpose": (
        lambda m, x, w: m.nn.conv2d_transpose(x, w, strides=2, padding=1, output_padding=1),
        [IMAGE, random(4, 3, 3, 3)],
        ref.conv2d_transpose(IMAGE, random(4, 3, 3, 3), 2, 1, 1),
    ),
    "max_pool": (
        lambda m, x: m.nn.max_pool2d(x, 3, 2, padding=1, layout="NHWC"),
        [nhwc(IMAGE)],
        nhwc(np.nanmax(POOLED, (4, 5))),
    ),
    "avg_pool": (lambda m, x: m.nn.avg_pool2d(x, 3, 2, padding=1), [IMAGE], np.nanmean(POOLED, (4, 5))),
    "adaptive_pool": (lambda m, x: m.nn.adaptive_avg_pool2d(x, 4), [IMAGE], adaptive_average(IMAGE, 4)),
    "layer_norm": (lambda m, x, g: m.nn.layer_norm(x, g, g, -1), [X, ROW], ref.normalized(X, 2) * ROW + ROW),
    "resize": (
        lambda m, x: m.image.resize2d(
            x, (1, 3), method="linear", coordinate_transformation_mode="align_corners"
        ),
        [IMAGE[:, :, :1, :2]],
        np.linspace(IMAGE[:, :, :1, 0], IMAGE[:, :, :1, 1], 3, axis=3),
    ),
    "zeros": (lambda m, x: m.ones((2, 7), "float32") * x + m.zeros_like(x), [ROW], np.stack([ROW, ROW])),
}

RELAY = {
    "reshape_codes": (lambda m, x: m.reshape(x, (-4, 1, -1, -3, -2)), [IMAGE], IMAGE.reshape(1, 2, 36, 7)),
    "transpose": (lambda m, x: m.transpose(x, (1, 2, 0)), [X], X.transpose(1, 2, 0)),
    "exclude": (lambda m, x: m.mean(x, 1, exclude=True), [X], X.mean((0, 2))),
    "logsumexp": (lambda m, x: m.logsumexp(x, 2), [X + 200], np.log(np.exp(X).sum(2)) + 200),
    "slice": (lambda m, x: m.strided_slice(x, [1, -1], [3, 0], [1, -2]), [X], X[1:3, -1:0:-2]),
    "slice_sizes": (lambda m, x: m.strided_slice(x, [1, 2], [-1, 2], slice_mode="size"), [X], X[1:, 2:4]),
    "slice_from_end": (
        lambda m, x: m.strided_slice(x, [-2, -3], [2, 2], slice_mode="size"),
        [X],
        X[-2:, -3:-1],
    ),
    "take_clips": (lambda m, x, i: m.take(x, i), [ROW, INTS], ROW.take(INTS, mode="clip")),
    "take_wraps": (lambda m, x, i: m.take(x, i, mode="wrap"), [ROW, INTS], ROW.take(INTS, mode="wrap")),
    "gather_nd": (lambda m, x, i: m.gather_nd(x, i), [X[0], PICKS], X[0][tuple(PICKS)]),
    "scatter_nd": (
        lambda m, x, i, u: m.scatter_nd(x, i, u, "add"),
        [X[0], PICKS, ROW[:2]],
        scattered(X[0], tuple(PICKS), ROW[:2]),
    ),
    "one_hot": (
        lambda m, i: m.one_hot(i, m.const(1), m.const(0), 5, -1, "float32"),
        [PICKS],
        np.eye(5)[PICKS],
    ),
    "arange": (
        lambda m, x: x + m.arange(m.const(1.0), m.const(4.4), m.const(0.5)),
        [ROW],
        ROW + np.arange(1, 4.4, 0.5),
    ),
    "argwhere": (lambda m, x: m.argwhere(x), [INTS > 3], np.argwhere(INTS > 3)),
    "shape_of": (lambda m, x, y: m.reshape(x, m.shape_of(y)), [X.ravel(), Y], X),
    "blocked_layout": (
        lambda m, x: m.layout_transform(x, "NCHW", "NCHW2c"),
        [IMAGE],
        IMAGE.reshape(2, 2, 2, 9, 7).transpose(0, 1, 3, 4, 2),
    ),
    "dense": (
        lambda m, x, w: m.nn.bias_add(m.nn.dense(x, w), m.const(ROW[:5]), -1),
        [X, Y[0]],
        X @ Y[0].T + ROW[:5],
    ),
    "dense_bytes": (
        lambda m, x, w: m.nn.dense(x, w, out_dtype="int32"),
        [SIGNED[0, 0], SIGNED[1, 1]],
        SIGNED[0, 0].astype("int32") @ SIGNED[1, 1].T,
    ),
    "batch_matmul": (lambda m, x, y: m.nn.batch_matmul(x, y), [X, Y], X @ Y.transpose(0, 2, 1)),
    "batch_norm": (lambda m, *xs: m.nn.batch_norm(*xs)[0], [IMAGE, GAMMA, BETA, MEAN, VARIANCE], BATCH_NORM),
    "group_norm": (
        lambda m, x, g, b: m.nn.group_norm(x, g, b, 2, 3),
        [nhwc(IMAGE), GAMMA, BETA],
        nhwc(grouped_norm()),
    ),
    "instance_norm": (
        lambda m, x, g, b: m.nn.instance_norm(x, g, b, center=False),
        [IMAGE, GAMMA, BETA],
        ref.normalized(IMAGE, (2, 3)) * channels(GAMMA),
    ),
    "pad": (
        lambda m, x: m.nn.pad(x, [(1, 0), (2, 3)], 5),
        [INTS],
        np.pad(INTS, [(1, 0), (2, 3)], constant_values=5),
    ),
    "mirror_pad": (
        lambda m, x: m.nn.mirror_pad(x, [(1, 0), (2, 3)]),
        [INTS],
        np.pad(INTS, [(1, 0), (2, 3)], "symmetric"),
    ),
    "upsampling": (lambda m, x: m.nn.upsampling(x, 2, 3), [IMAGE], IMAGE.repeat(2, 2).repeat(3, 3)),
    "depth_to_space": (
        lambda m, x: m.nn.depth_to_space(x, 2, "NHWC"),
        [nhwc(IMAGE)],
        nhwc(IMAGE).reshape(2, 9, 7, 2, 2).transpose(0, 1, 3, 2, 4).reshape(2, 18, 14, 1),
    ),
    "space_to_depth": (lambda m, x: m.nn.space_to_depth(m.nn.depth_to_space(x, 2), 2), [IMAGE], IMAGE),
    "space_to_batch": (
        lambda m, x: m.nn.space_to_batch_nd(x, [2, 3], [(0, 0), (2, 1)]),
        [IMAGE],
        np.concatenate(
            [np.pad(IMAGE, [(0, 0), (0, 0), (2, 1), (0, 0)])[:, i::2, j::3] for i, j in np.ndindex(2, 3)]
        ),
    ),
    "batch_to_space": (
        lambda m, x: m.nn.batch_to_space_nd(
            m.nn.space_to_batch_nd(x, [2, 3], [(0, 0), (2, 1)]), [2, 3], [(1, 0), (2, 1)]
        ),
        [IMAGE],
        IMAGE[:, 1:],
    ),
    "meshgrid": (lambda m, x, y: m.meshgrid([x, y], "xy"), [ROW, GAMMA], np.meshgrid(ROW, GAMMA)),
    "mean_variance": (lambda m, x: m.mean_variance(x, 1), [X], [X.mean(1), X.var(1)]),
    "sequence_mask": (
        lambda m, x, n: m.sequence_mask(x, n, axis=1),
        [X, PICKS.ravel()[:3]],
        X * (np.arange(5) < [[4], [0], [2]])[..., None],
    ),
    "scatter_add": (
        lambda m, x, i: m.scatter_add(x, i, x, 0),
        [GAMMA, PICKS.ravel() // 2],
        scattered(GAMMA, PICKS.ravel() // 2, GAMMA),
    ),
    "adv_index": (lambda m, x, i, j: m.adv_index([x, i, j]), [X[0], PICKS, PICKS[0]], X[0][PICKS, PICKS[0]]),
    "slice_like": (lambda m, x, y: m.slice_like(x, y, [1]), [X, PICKS], X[:, :2]),
    "collapse_sum": (lambda m, x: m.collapse_sum_to(x, (5, 1)), [X], X.sum((0, 2))[:, None]),
    "l2_normalize": (
        lambda m, x: m.nn.l2_normalize(x, 1e-9, [1]),
        [X],
        X / np.linalg.norm(X, axis=1, keepdims=True),
    ),
    "lrn": (
        lambda m, x: m.nn.lrn(x, 7, alpha=7.0),
        [IMAGE],
        IMAGE / (2 + (IMAGE**2).sum(1, keepdims=True)) ** 0.75,
    ),
    "global_pool": (lambda m, x: m.nn.batch_flatten(m.nn.global_max_pool2d(x)), [IMAGE], IMAGE.max((2, 3))),
}

RELAX = {
    "linear": (lambda m, x, w, b: m.linear(x, w, b), [X, Y[0], ROW[:5]], X @ Y[0].T + ROW[:5]),
    "permute_dims": (
        lambda m, x, y: m.matmul(x, m.permute_dims(y, [0, 2, 1])),
        [X, Y],
        X @ Y.transpose(0, 2, 1),
    ),
    "uneven_split": (lambda m, x: m.concat(m.split(x, 3, 2), 2), [X], X),
    "slice": (lambda m, x: m.strided_slice(x, [2, 0], [1, 0], [9, 2], [3, 1]), [X], X[:2, :, 1::3]),
    "triangle": (lambda m, x: m.tril(x, 1) - m.triu(x), [X], np.tril(X, 1) - np.triu(X)),
    "full": (lambda m, x: m.full(m.shape_of(x), m.const(2), "int64") + m.arange(7), [ROW], np.arange(7) + 2),
    "einsum": (lambda m, x, y: m.einsum([x, y], "abc,c->ba"), [X, ROW], np.einsum("abc,c->ba", X, ROW)),
    "unique": (lambda m, x: [m.unique(x), m.nonzero(x)], [INTS], [np.unique(INTS), np.array(INTS.nonzero())]),
    "activations": (lambda m, x: m.nn.gelu(x) + m.nn.silu(x), [X], ref.gelu(X) + X / (1 + np.exp(-X))),
    "rms_norm": (
        lambda m, x, g: m.nn.rms_norm(x, g),
        [X, ROW],
        X / np.sqrt((X * X).mean(2, keepdims=True) + 1e-5) * ROW,
    ),
    "group_norm": (
        lambda m, x, g, b: m.nn.group_norm(x, g, b, 2, 1, [2, 3]),
        [IMAGE, GAMMA, BETA],
        grouped_norm(),
    ),
    "batch_norm": (
        lambda m, *xs: [m.nn.batch_norm(*xs, 1, training=False)[0], m.nn.batch_norm(*xs, 1)[0]],
        [IMAGE, GAMMA, BETA, MEAN, VARIANCE],
        [BATCH_NORM, ref.normalized(IMAGE, (0, 2, 3)) * channels(GAMMA) + channels(BETA)],
    ),
    "pad": (
        lambda m, x: m.nn.pad(x, [1, 0, 2, 3], "reflect"),
        [INTS],
        np.pad(INTS, [(1, 0), (2, 3)], "reflect"),
    ),
    "outer": (
        lambda m, x, y: m.outer(x, y) + m.eye(7, 4, -1),
        [ROW, GAMMA],
        np.outer(ROW, GAMMA) + np.eye(7, 4, -1),
    ),
    "quantize": (
        lambda m, x, s, z: m.dequantize(m.quantize(x, s, z), s, z),
        [X, np.full(7, 0.01, "float32"), np.array(3, "int8")],
        ((np.round(X / np.float32(0.01)) + 3).clip(-128, 127) - 3) * 0.01,
    ),
    "attention": (lambda m, *xs: m.nn.attention(*xs), [Q, K, V], attention(False)),
    "causal": (lambda m, *xs: m.nn.attention(*xs, causal_mask="BottomRight"), [Q, K, V], attention(True)),
}

TOPI = {
    "promotion": (lambda m, x: 1 - x * 0.5, [INTS], 1 - INTS * 0.5),
    "matmul": (lambda m, x, y: m.matmul(x, y, transp_b=True), [X[0], Y[0]], X[0] @ Y[0].T),
    "dense": (lambda m, x, w, b: m.nn.dense(x, w, b), [X[0], Y[0], ROW[:5]], X[0] @ Y[0].T + ROW[:5]),
    "concatenate": (
        lambda m, x, y: m.concatenate((x, m.flip(y)), 1),
        [X, Y],
        np.concatenate([X, Y[::-1]], 1),
    ),
    "conv": (
        lambda m, x, w: m.nn.conv2d_nhwc(x, w, 1, "SAME", 1),
        [nhwc(IMAGE), WEIGHTS.transpose(2, 3, 1, 0)],
        nhwc(ref.conv2d(IMAGE, WEIGHTS, pads=(1, 1, 1, 0))),
    ),
    "pool": (
        lambda m, x: m.nn.pool2d(x, (3, 3), (2, 2), (1, 1), (1, 1, 1, 1), "avg"),
        [IMAGE],
        np.nan_to_num(POOLED).mean((4, 5)),
    ),
    "pad": (lambda m, x: m.nn.pad(x, [1, 2]), [INTS], np.pad(INTS, [(1, 1), (2, 2)])),
    "full": (lambda m, x: x + m.full((7,), "float32", 2.0), [ROW], ROW + 2),
    "unchanged": (lambda m, x: [m.identity(x), m.cast(x, "int32"), m.floor(x)], [INTS], [INTS] * 3),
    # These have other parameters than in Relay, or the same in another order.
    "lrn_by_position": (
        lambda m, x: m.nn.lrn(x, 7, 1, 7.0, 0.5, 3.0),
        [IMAGE],
        IMAGE / (3 + (IMAGE**2).sum(1, keepdims=True)) ** 0.5,
    ),
    "lrn_by_default": (
        lambda m, x: m.nn.lrn(x, 7),
        [IMAGE * 100],
        IMAGE * 100 / (2 + (IMAGE**2).sum(1, keepdims=True) / 7) ** 0.75,
    ),
    "last_argmax": (lambda m, x: m.argmax(x, 1, False, True), [PICKS], np.array([0, 1])),
    "adv_index": (lambda m, x, i: m.adv_index(x, [i]), [ROW, PICKS], ROW[PICKS]),
    "keywords": (
        lambda m, x: m.clip(x=m.concatenate(a_tuple=(x, x)), a_min=0, a_max=1),
        [ROW],
        np.tile(ROW, 2).clip(0, 1),
    ),
    "mirror_pad": (
        lambda m, x: m.nn.mirror_pad(x, [1, 2], [2, 0]),
        [INTS],
        np.pad(INTS, [(1, 2), (2, 0)], "symmetric"),
    ),
    "dilate": (lambda m, x: m.nn.dilate(x, (1, 2), 9), [PICKS], np.array([[4, 9, 0], [2, 9, 2]])),
    "prelu": (
        lambda m, x, s: m.nn.prelu(x, slope=s),
        [IMAGE, GAMMA],
        np.where(IMAGE > 0, IMAGE, IMAGE * channels(GAMMA)),
    ),
    "groups": (
        lambda m, x, g, b: m.nn.group_norm(x, g, b, 2, 1, [2, 3]),
        [IMAGE, GAMMA, BETA],
        ref.normalized(IMAGE.reshape(2, 2, -1), 2).reshape(IMAGE.shape) * channels(GAMMA) + channels(BETA),
    ),
    "instances": (
        lambda m, x, g, b: m.nn.instance_norm(x, g, b, 1, [2, 3]),
        [IMAGE, GAMMA, BETA],
        ref.normalized(IMAGE, (2, 3)) * channels(GAMMA) + channels(BETA),
    ),
    "rms": (
        lambda m, x, w: m.nn.rms_norm(x, w, axis=[2]),
        [X, ROW],
        X / np.sqrt((X**2).mean(2, keepdims=True) + 1e-5) * ROW,
    ),
    "conv1d": (
        lambda m, x, w: m.nn.conv1d(x, w, strides=2, groups=2),
        [IMAGE[:, :, 0], WEIGHTS[:, :2, 0]],
        ref.conv2d(IMAGE[:, :, :1], WEIGHTS[:, :2, :1], (1, 2), groups=2)[:, :, 0],
    ),
    "depthwise": (
        lambda m, x, w: m.nn.depthwise_conv2d_nhwc(x, w, 1, 0, 1, "HWIO"),
        [nhwc(IMAGE), WEIGHTS[:1].transpose(2, 3, 0, 1)],
        nhwc(ref.conv2d(IMAGE, WEIGHTS[:1].swapaxes(0, 1), groups=4)),
    ),
}


@pytest.mark.parametrize("last", [["int32"], [None, "int32"], ["HWOI", "int32"]])
def test_a_depthwise_convolution_takes_its_dtype_in_either_place(last):
    x, w = te.placeholder((1, 5, 5, 4), "int8"), te.placeholder((3, 3, 4, 2), "int8")
    y = topi.nn.depthwise_conv2d_nhwc(x, w, 1, 0, 1, *last)
    assert (y.dtype, y.shape) == ("int32", [1, 3, 3, 8])


def cases(*tables):
    return pytest.mark.parametrize(
        ("call", "arrays", "expected"),
        [pytest.param(*case, id=name) for t in tables for name, case in t.items()],
    )


def assert_typed(type_, result):
    if isinstance(result, tuple):
        for pair in zip(type_.fields, result, strict=True):
            assert_typed(*pair)
        return
    assert (type_.dtype, type_.ndim) == (result.dtype, result.ndim)
    assert all(
        isinstance(a, relay.Any) or a == b for a, b in zip(type_.shape or (), result.shape, strict=False)
    )


@cases(EVERYWHERE, GRAPHS, RELAY)
def test_relay(call, arrays, expected):
    inputs = [relay.var(f"x{n}", shape=x.shape, dtype=x.dtype) for n, x in enumerate(arrays)]
    function = relay.Function(inputs, call(relay, *inputs))
    result = relay.create_executor(target="interp").evaluate(function)(*arrays)
    assert_close(result, expected)
    assert_typed(function.ret_type, result)


@cases(EVERYWHERE, GRAPHS, RELAX)
def test_relax_after_printing_and_parsing(call, arrays, expected):
    inputs = [relax.Var(f"x{n}", relax.TensorStructInfo(x.shape, x.dtype)) for n, x in enumerate(arrays)]
    builder = relax.BlockBuilder()
    with builder.function("main", inputs):
        builder.emit_func_output(call(relax.op, *inputs))
    parsed = tw.script.from_source(builder.get().script())
    tw.ir.assert_structural_equal(parsed, builder.get())
    result = relax.VirtualMachine(relax.build(parsed, "interp"), tw.cpu())["main"](*arrays)
    assert_close(result, expected)
    assert_typed(parsed["main"].ret_struct_info, result)


@cases(EVERYWHERE, TOPI)
def test_topi(call, arrays, expected):
    inputs = [te.placeholder(x.shape, x.dtype) for x in arrays]
    results = call(topi, *inputs)
    tensors = results if isinstance(results, list) else [results]
    outputs = [tw.nd.empty(topi.utils.get_const_tuple(x.shape), x.dtype) for x in tensors]
    schedule = te.create_schedule([x.op for x in tensors])
    tw.build(schedule, inputs + tensors, "interp")(*map(tw.nd.array, arrays), *outputs)
    assert_close(outputs if isinstance(results, list) else outputs[0], expected)


def test_topis_default_types_are_not_relays():
    x = te.placeholder((1, 4, 4, 4), "float16")
    assert topi.topk(x)[1].dtype == "int64" and topi.argsort(x).dtype == "float32"
    assert topi.nn.conv2d_nhwc(x, x, 1, 0, 1).dtype == "float32"
    with pytest.raises(tw.UnsupportedError, match="valid_count"):
        topi.argsort(x, 1)


def test_topis_numpy_layers():
    numpy, expected = topi.testing, ref.conv2d(IMAGE, WEIGHTS, (2, 1), (1, 1, 1, 0))
    hwio, multiplied = WEIGHTS.transpose(2, 3, 1, 0), WEIGHTS.reshape(4, 6, 3, 2)
    assert_close(
        numpy.conv2d_hwcn_python(IMAGE.transpose(2, 3, 1, 0), hwio, (2, 1), "SAME"),
        expected.transpose(2, 3, 1, 0),
    )
    expected = ref.conv2d(IMAGE, WEIGHTS.reshape(24, 1, 3, 2), groups=4)
    assert_close(numpy.depthwise_conv2d_python_nchw(IMAGE, multiplied, 1, "VALID"), expected)
    assert_close(
        numpy.depthwise_conv2d_python_nhwc(nhwc(IMAGE), multiplied.transpose(2, 3, 0, 1), 1, 0),
        nhwc(expected),
    )
    assert_close(numpy.softmax_python(X), ref.softmax(X, 1))
    assert numpy.dilate_python(PICKS, (1, 2)).tolist() == [[4, 0, 0], [2, 0, 2]]


def test_topi_takes_symbolic_sizes_that_provably_agree():
    n, m = te.var("n"), te.var("m")
    a, b = te.placeholder((n, m), name="a"), te.placeholder((m,), name="b")
    c = topi.nn.softmax(a + b)
    assert (a + b).op.name == "T_add"
    result = tw.nd.empty((5, 7))
    tw.build(te.create_schedule(c.op), [a, b, c])(tw.nd.array(X[0]), tw.nd.array(ROW), result)
    assert_close(result, ref.softmax(X[0] + ROW))
    with pytest.raises(tw.ArgumentError, match="cannot be proved"):
        a + te.placeholder((n,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: relay.nn.conv2d(x, x, data_layout="NCH"), "nn.conv2d: cannot take the shape"),
        (lambda x: relay.nn.conv2d(x, x, channels=5), "channels is 5"),
        (lambda x: relay.nn.conv2d(x, x, strides=None), "nn.conv2d"),
        (lambda x: relay.nn.dense(x, relay.var("w")), "nothing gives the variable 'w' a type"),
        (lambda x: relay.nn.relu("x"), "must be an expression"),
        (lambda x: relay.nn.relu(x, alpha=1), "unexpected keyword"),
        (lambda x: relay.nn.relu(relay.Tuple([x])), "must be one tensor"),
        (lambda x: relay.reshape(x, (5, -1)), "cannot reshape"),
        (lambda x: relay.collapse_sum_to(x, IMAGE.shape[::-1]), "does not broadcast"),
        (lambda x: relay.sum(x, 4), "no axis 4"),
        (lambda x: relay.split(x, 2, 2)[0], "does not split"),
        (lambda x: x + relay.const(1), "int32"),
        (lambda x: x.astype("int8") * 0.5, "fraction"),
    ],
)
def test_a_mistake_names_its_cause(call, message):
    with pytest.raises(tw.ArgumentError, match=message):
        relay.transform.InferType()(tw.IRModule.from_expr(call(relay.var("x", shape=IMAGE.shape))))
