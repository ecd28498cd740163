"""The layers of networks, in terms of those that Relay shares."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ..._frontend import layers, tensors
from ..._frontend.elementwise import Definition, normal_axis
from ..._frontend.expr import RELAX, on_graphs
from ..._frontend.images import IMAGES, POOLS, RANKS
from ..._frontend.layers import LAYERS
from ..._frontend.operator import missing_operator
from ..._frontend.tensors import Values, by_name
from ..._graph import Builder, Operand, Size, Value
from ...errors import ArgumentError


def _reordered(shared: Definition, order: str) -> Definition:
    """The same definition, with these of its parameters in this order."""

    def define(b: Builder, **arguments: object) -> Any:
        return shared(b, **arguments)

    parameters = inspect.signature(shared).parameters
    vars(define)["__signature__"] = inspect.Signature([parameters[name] for name in ["b", *order.split()]])
    return define


def batch_norm(
    b: Builder,
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    axis: int,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    momentum: float = 0.1,
    training: bool = True,
) -> Values:
    """In training, normalises by the batch's own statistics, and moves the others toward those."""
    if not training:
        return layers.batch_norm(b, data, gamma, beta, moving_mean, moving_var, axis, epsilon, center, scale)
    x, axes = b.widen(data), [d for d in range(data.rank) if d != normal_axis(axis, data.rank)]
    mean = b.op("mean", x, axes=axes, keep_dims=False)
    variance = b.op(
        "mean", b.op("square", x - layers.per_channel(b, mean, x, axis)), axes=axes, keep_dims=False
    )
    y = layers.batch_norm(b, data, gamma, beta, mean, variance, axis, epsilon, center, scale)[0]
    pairs = ((moving_mean, mean), (moving_var, variance))
    return (y, *(old * (1 - momentum) + b.cast(new, old.dtype) * momentum for old, new in pairs))


def layer_norm(
    b: Builder,
    data: Value,
    gamma: Value,
    beta: Value,
    axes: int | Sequence[int],
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Value:
    return layers.layer_norm(b, data, gamma, beta, axes, epsilon, center, scale)


def dropout(b: Builder, data: Value, rate: float = 0.5) -> Values:
    """Drops nothing, as in inference, so the mask is all ones."""
    return data, tensors.full_like(b, data, 1)


def pad(
    b: Builder, data: Value, pad_width: Sequence[Size], pad_mode: Any = "constant", pad_value: Operand = 0.0
) -> Value:
    """`pad_width` is before and after the first axis, then the second, and so on."""
    if not isinstance(pad_mode, str):  # Earlier programs give the value first.
        pad_mode, pad_value = pad_value if isinstance(pad_value, str) else "constant", pad_mode
    mode = {"replicate": "edge", "circular": "wrap"}.get(pad_mode, pad_mode)
    return layers.pad(b, data, list(zip(pad_width[::2], pad_width[1::2], strict=True)), pad_value, mode)


def attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None = None,
    scale: float | None = None,
    causal_mask: str | None = None,
) -> Value:
    """The shapes are (batch, length, heads, width). Several of the query's heads may share a key's."""
    if {query.rank, key.rank, value.rank} != {4} or causal_mask not in (None, "TopLeft", "BottomRight"):
        raise ArgumentError("needs tensors of four axes, and a causal_mask of None, TopLeft or BottomRight")
    groups = key.shape[2]
    sharing = query.shape[2] // groups

    def in_groups(x: Value) -> Value:
        """From (batch, heads, rows, columns). The heads that share keys get an axis, which those lack."""
        heads = [1, 1] if x.shape[1] == 1 else [groups, x.shape[1] // groups]
        return x if sharing == 1 else b.reshape(x, [x.shape[0], *heads, *x.shape[2:]])

    q, k, v = (in_groups(b.move_axis(x, 1, 2)) for x in (query, key, value))
    factor = tensors.known(q.shape[-1], "the width") ** -0.5 if scale is None else scale
    scores = b.op("matmul", q, k, transpose_a=False, transpose_b=True) * factor
    if bias is not None:
        scores += in_groups(b.reshape(bias, [*[1] * (4 - bias.rank), *bias.shape]))
    if causal_mask:
        rows, columns = scores.shape[-2:]
        scores = b.op("causal_mask", scores, reach=0 if causal_mask == "TopLeft" else columns - rows)
    y = b.move_axis(layers.matmul(b, b.op("softmax", scores, axis=-1), v), -2, 1)
    return b.reshape(y, [*y.shape[:2], query.shape[2], y.shape[-1]])


def cross_entropy_with_logits(b: Builder, predictions: Value, labels: Value) -> Value:
    total = b.reduce("sum", predictions * labels, range(predictions.rank))
    return -total / (predictions.shape[0] if predictions.rank > 1 else 1)


_LAYOUTS = "groups data_layout kernel_layout out_layout out_dtype"
_POOLING = "data pool_size strides padding dilation ceil_mode count_include_pad layout out_layout"
_ORDERS = {
    **{f"conv{rank}d": f"data weight strides padding dilation {_LAYOUTS}" for rank in RANKS},
    **{
        f"conv{rank}d_transpose": f"data weight strides padding output_padding dilation {_LAYOUTS}"
        for rank in RANKS
    },
    **{f"{kind}_pool{rank}d": _POOLING for kind, rank in POOLS},
}
_AS_IN_RELAY = (
    "relu",
    "gelu",
    "gelu_tanh",
    "silu",
    "softplus",
    "prelu",
    "softmax",
    "log_softmax",
    "rms_norm",
)

globals().update(
    on_graphs(
        RELAX + "nn.",
        {
            **{name: LAYERS[name] for name in (*_AS_IN_RELAY, "batch_flatten", "relu6")},
            **{name: _reordered(IMAGES[name], order) for name, order in _ORDERS.items()},
            **{name: define for name, define in IMAGES.items() if name.startswith("adaptive")},
            **by_name(batch_norm, layer_norm, dropout, pad, attention, cross_entropy_with_logits),
            "leakyrelu": layers.leaky_relu,
            "group_norm": layers.grouped_norm,
        },
    )
)
__getattr__ = missing_operator("relax.op.nn")
